//! DeformConv: a tiled product over parts of the samples, and then the sum of the parts.

use super::geometry::{Strides, Xyz};
use super::{Destination, scaled, slabs};
use crate::spec::deform::{DeformCall, DeformInputs};
use crate::spec::pooling::PoolAxis;
use crate::spec::sampling::Layout;
use crate::spec::swap::Swap;
use crate::vulkan::job::{Binding, Job, JobInput, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, WORKGROUP_THREADS, source, type_name};
use crate::vulkan::tensor::Pack4;
use crate::vulkan::{Packing, supported};
use tract_core::internal::*;

/// As in `deform_product.wgsl`.
const STEP: usize = 16;
const TILE_COLUMNS: usize = 64;
const THREAD_ROWS: usize = 8;

/// More would take too many registers.
const MAX_PACKS_PER_THREAD: usize = 2;

/// Software drivers such as lavapipe end a long loop early, so these bound the loops of both shaders.
const MAX_STEPS: usize = 64;
const MAX_PARTS: usize = 4096;

/// How the product is shared out. A *column* is a point, counted across items.
struct Tiling {
    /// Of one group.
    filters: usize,
    /// Of filters.
    packs_per_thread: usize,
    /// Workgroups for the same columns and the same part.
    rows: usize,
    parts: usize,
    /// In each part.
    steps: usize,
}

impl Tiling {
    fn new(call: &DeformCall, busy_threads: usize) -> Self {
        let filters = call.output[1] / call.groups;
        let packs_per_thread = filters.div_ceil(THREAD_ROWS * 4).min(MAX_PACKS_PER_THREAD);
        let rows = call.groups * filters.div_ceil(packs_per_thread * THREAD_ROWS * 4);
        let tiles = rows * (call.output[0] * call.points()).div_ceil(TILE_COLUMNS);
        let all_steps = call.depth().div_ceil(STEP);
        // These threads hold so many registers that half as many fill the device.
        let wanted = (busy_threads / 2 / WORKGROUP_THREADS / tiles).max(1);
        let steps = all_steps.div_ceil(wanted).min(MAX_STEPS);
        Self { filters, packs_per_thread, rows, parts: all_steps.div_ceil(steps), steps }
    }
}

pub fn convolve(mut job: Job, call: &DeformCall, to: Destination) -> TractResult<TVec<TValue>> {
    let DeformInputs { image, offsets, bias, mask, .. } = call.inputs;
    supported!(!call.output.contains(&0), "the output is empty");
    supported!(call.counts_in_f32(), "an axis or its window is too long for f32");
    let tiling = Tiling::new(call, job.limits().busy_threads());
    supported!(tiling.parts <= MAX_PARTS, "the shaders do not weigh {} samples", call.depth());
    let size = call.element.size();
    let items = call.output[0];
    let image_shape = Pack4 { items, channels: call.channels, pixels: call.pixels() };
    let is_channel_last =
        samples_together(call) && job.packing() != Packing::Never && job.fits(image.len() * size);
    let product = product_shader(call, &tiling, is_channel_last)?;
    let sum = Shader::new(source!("deform_sum"), tiling.filters)
        .constant("OUTPUT", type_name(call.element)?)
        .constant("BIAS", bias.is_some())
        .buffer("partial", Access::Array("vec4<f32>"))
        .buffer("output", Access::Write(size))
        .buffer_if(bias.is_some(), "bias", Access::Read(size));

    let weights = packed_weights(&mut job, call)?;
    let bias = bias.map(|bias| job.whole_row_major(bias)).transpose()?.map(|bias| bias.whole());
    let item_len: usize = call.output[1..].iter().product();
    let item_bytes = [item_len, image.len() / items, offsets.len() / items].map(|len| len * size);
    let output = job.output(to.buffers, image.datum_type(), &call.output, to.keep[0], None)?;
    let (layout, all_pixels) = if is_channel_last {
        let planes = job.whole_row_major(image)?;
        let swap = Swap { rows: call.channels, columns: call.pixels(), inner: 1 };
        (Layout::ChannelLast, JobInput::Device(job.transpose(&planes, swap)?))
    } else {
        (Layout::Planar, job.row_major(image)?)
    };
    let all_offsets = job.row_major(offsets)?;
    let all_masks = mask.map(|mask| job.row_major(mask)).transpose()?;
    let items_each = job.units_per_slab(items, &item_bytes, !to.keep[0]);
    let item_slabs = slabs(items, items_each)?;

    let all_packs = call.groups * tiling.filters.div_ceil(4);
    let column_len = tiling.parts * all_packs * 4;
    let columns_each =
        job.units_per_slab(items_each * call.points(), &[column_len * size_of::<f32>()], false);
    let partial = job.allocate(columns_each * column_len, size_of::<f32>(), None)?.whole();
    for slab in item_slabs {
        let mut read = |input: &JobInput, tensor: &Tensor| {
            job.read(input, scaled(&slab, tensor.len() / items))
        };
        let pixels = read(&all_pixels, image)?;
        let strides = Strides::row_major(layout, pixels.base, image_shape);
        let offsets = read(&all_offsets, offsets)?;
        let mask = all_masks.as_ref().zip(mask).map(|(all, mask)| read(all, mask)).transpose()?;
        let written = scaled(&slab, item_len);
        let results = job.write(&output, written.clone())?;
        for columns in slabs(slab.len() * call.points(), columns_each)? {
            let shared = Parameters::new()
                .uint("first_column", columns.start)
                .uint("columns", columns.len())
                .uint("filters", tiling.filters)
                .uint("groups", call.groups);
            let parameters = with_geometry(shared.clone(), call)
                .record("image", strides.members())
                .uint("offsets_base", offsets.base)
                .uint("mask_base", mask.as_ref().map_or(0, |mask| mask.base))
                .uint("part_len", tiling.steps * STEP);
            let bindings: Vec<_> =
                [&partial, &pixels, &weights, &offsets].into_iter().chain(&mask).collect();
            let tiles = tiling.parts * tiling.rows * columns.len().div_ceil(TILE_COLUMNS);
            let threads = Threads {
                count: tiles * WORKGROUP_THREADS,
                work_each: tiling.steps
                    * ((8 << call.axes.len()) + 2 * STEP * (1 + tiling.packs_per_thread)),
            };
            job.run(&product, &bindings, &parameters, threads)?;

            let parameters = shared
                .uint("parts", tiling.parts)
                .uint("points", call.points())
                .uint("output_base", results.base);
            let bindings: Vec<_> = [&partial, &results].into_iter().chain(&bias).collect();
            let threads = Threads { count: all_packs * columns.len(), work_each: tiling.parts + 8 };
            job.run(&sum, &bindings, &parameters, threads)?;
        }
        job.download_slab(&output, written, &results)?;
    }
    job.finish([output])
}

/// Whether no pack of channels spans two groups of either kind.
fn samples_together(call: &DeformCall) -> bool {
    [call.groups, call.offset_groups].iter().all(|groups| call.channels.is_multiple_of(4 * groups))
}

fn each_axis(call: &DeformCall, get: fn(&PoolAxis) -> usize) -> Xyz<usize> {
    Xyz::new(call.axes.iter().map(get), 1)
}

fn product_shader(
    call: &DeformCall,
    tiling: &Tiling,
    is_channel_last: bool,
) -> TractResult<Shader> {
    let size = call.element.size();
    let has_mask = call.inputs.mask.is_some();
    Ok(Shader::new(source!("deform_samples", "deform_product"), 4)
        .constant("INPUT", type_name(call.element)?)
        .number("AXES", call.axes.len())
        .constant("KERNEL", each_axis(call, |axis| axis.kernel).vec3())
        .constant("STRIDE", each_axis(call, |axis| axis.stride).vec3())
        .constant("DILATION", each_axis(call, |axis| axis.dilation).vec3())
        .constant("MASK", has_mask)
        .constant("TOGETHER", samples_together(call))
        .number("PACKS", tiling.packs_per_thread)
        .buffer("partial", Access::Array("vec4<f32>"))
        .buffer("image", if is_channel_last { Access::ReadPacks(size) } else { Access::Read(size) })
        .buffer("weights", Access::ReadPacks(size))
        .buffer("offsets", Access::Read(size))
        .buffer_if(has_mask, "mask", Access::Read(size)))
}

fn with_geometry(parameters: Parameters, call: &DeformCall) -> Parameters {
    parameters
        .record("input_size", each_axis(call, |axis| axis.input).members())
        .record("output_size", each_axis(call, |axis| axis.output).members())
        .record("pad", Xyz::new(call.axes.iter().map(|axis| axis.before), 0).members())
        .uint("group_channels", call.channels / call.groups)
        .uint("offset_channels", call.channels / call.offset_groups)
        .uint("offset_groups", call.offset_groups)
}

/// As `[groups, filters / 4, taps, channels, 4]`, which has the order of the samples.
fn packed_weights(job: &mut Job, call: &DeformCall) -> TractResult<Binding> {
    let weights = call.inputs.weights;
    let by_tap = Swap { rows: call.channels / call.groups, columns: call.taps(), inner: 1 };
    let filters = call.output[1] / call.groups;
    let packs = Pack4 { items: call.groups, channels: filters, pixels: call.depth() };
    let packed = job.rearranged(weights, &[filters, by_tap.rows, by_tap.columns], |job| {
        let stored = job.whole_row_major(weights)?;
        let transposed = job.transpose(&stored, by_tap)?;
        job.relayout(&transposed, Some(packs))
    })?;
    Ok(packed.whole())
}
