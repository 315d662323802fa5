//! GridSample.

use super::grid_expr::{with_formulas, with_stored_grid, with_taps};
use super::{Destination, packed_input, packed_strides, planar_strides, scaled, slabs};
use crate::spec::sampling::{Layout, SampleCall, SampleInputs};
use crate::vulkan::job::Job;
use crate::vulkan::shader::{Access, Shader, kind};
use crate::vulkan::tensor::Packed;
use std::ops::Range;
use tract_core::internal::*;

/// With fewer threads than this, each takes fewer channels.
const BUSY_THREADS: usize = 1 << 18;

/// Groups of channels that share one computation of the taps, at most.
const MAX_GROUPS_PER_THREAD: usize = 8;

/// Items, channels and points. A slab that cuts one axis has one position of those before it.
type Slab = [Range<usize>; 3];

pub fn sample(mut job: Job, call: &SampleCall, to: Destination) -> TractResult<TVec<TValue>> {
    let SampleCall { lookup, output_format, .. } = call;
    let image = &lookup.image;
    let points = lookup.points;
    let items = lookup.batch();
    let channels = image.channels;
    let pixels = image.pixels();
    let axes = image.sizes.len();
    let input_size = image.data.element.size();
    let output_size = output_format.element.size();
    let (shader, sizes) = with_taps(
        Shader::new("grid_sample", channels),
        lookup,
        output_format.propagates_nan(lookup),
    )?;
    let shader = shader
        .constant("IMAGE", kind(image.data.element)?)
        .constant("OUTPUT", kind(output_format.element)?);
    let shader = shader
        .constant("VERBATIM", output_format.is_verbatim(lookup))
        .constant("QUANTIZED", output_format.requantization.is_some());

    // Packing costs a launch and a pass over the image, and then each load serves four channels.
    let stored_grid = lookup.grid.stored_grid();
    let texels = Packed { items, channels, pixels: points };
    let pays = channels >= 8 && points >= 4 * pixels;
    let can_pack = image.layout == Layout::Planar
        && stored_grid.is_none_or(|grid| job.fits(grid.len() * grid.element.size()));
    let packed = if can_pack {
        packed_input(&mut job, image.data.tensor, pays, texels, 4 * output_size)?
    } else {
        None
    };
    // Narrow elements are written as whole texels, and unpacked a word at a time.
    let packs_output = packed.is_some() && (to.keep[0] || output_size < 4);
    let output = job.output(
        to.buffers,
        call.datum_type,
        &call.shape,
        to.keep[0],
        packs_output.then_some(texels),
    )?;
    let shader = shader.buffer(
        "image",
        if packed.is_some() { Access::ReadTexels(input_size) } else { Access::Read(input_size) },
    );
    let shader = shader.buffer(
        "output",
        if packs_output { Access::WriteTexels(output_size) } else { Access::Write(output_size) },
    );
    let (shader, operands) = match stored_grid {
        Some(grid) => (with_stored_grid(shader, grid)?, vec![]),
        None => with_formulas(shader, &mut job, &lookup.grid)?,
    };
    let grid = stored_grid.map(|grid| job.planar(grid.tensor)).transpose()?;
    let input = packed.is_none().then(|| job.planar(image.data.tensor)).transpose()?;

    let grid_size = stored_grid.map_or(0, |grid| axes * grid.element.size());
    let all = if packed.is_some() {
        vec![[0..items, 0..channels, 0..points]]
    } else {
        cut(&job, call, grid_size, !to.keep[0])?
    };
    for [items, planes, some] in all {
        let first_point = items.start * points + some.start;
        let count = items.len() * some.len();
        let grid = grid
            .as_ref()
            .map(|grid| job.read(grid, scaled(&(first_point..first_point + count), axes)))
            .transpose()?;
        let all_planes =
            items.start * channels + planes.start..(items.end - 1) * channels + planes.end;
        let (pixel_slab, image_strides) = match (&packed, &input) {
            (Some(stored), _) => (stored.whole(), packed_strides(Packed { pixels, ..texels })),
            (None, input) => {
                let slab = job.read(
                    input.as_ref().context("the image is nowhere")?,
                    scaled(&all_planes, pixels),
                )?;
                let strides = strides(image.layout, slab.base, channels, pixels);
                (slab, strides)
            }
        };
        let start = all_planes.start * points
            + some.start * if output_format.layout == Layout::Planar { 1 } else { channels };
        let written = start..start + count * planes.len();
        let samples = job.write(&output, written.clone())?;
        let output_strides = if packs_output {
            packed_strides(texels)
        } else {
            strides(output_format.layout, samples.base, channels, points)
        };

        let groups = planes.len().div_ceil(4);
        let groups_each = (count * groups / BUSY_THREADS).clamp(1, MAX_GROUPS_PER_THREAD);
        let (first_point, grid_base) =
            grid.as_ref().map_or((first_point, 0), |grid| (0, grid.base));
        let quantization = output_format
            .requantization
            .map_or([0.0; 3], |q| [q.input_zero as f32, q.scale, q.output_zero as f32]);
        let counts = [planes.len(), some.len(), count, first_point, groups_each, grid_base];
        let parameters = [
            &image_strides[..],
            &output_strides,
            &sizes,
            &counts,
            &quantization.map(|value| value.to_bits() as usize),
        ]
        .concat();
        let bindings: Vec<_> =
            [&pixel_slab, &samples].into_iter().chain(&grid).chain(&operands).collect();
        job.run(&shader, &bindings, &parameters, count * groups.div_ceil(groups_each))?;
        job.deliver(&output, written, &samples)?;
    }
    job.finish([output])
}

fn strides(layout: Layout, base: usize, channels: usize, pixels: usize) -> [usize; 5] {
    if layout == Layout::Planar {
        planar_strides(base, channels, pixels)
    } else {
        [base, channels * pixels, 4, channels, 1]
    }
}

/// Cuts between items if they are small, else between channels, else between points.
fn cut(
    job: &Job,
    SampleCall { lookup, output_format, .. }: &SampleCall,
    grid_size: usize,
    overlaps: bool,
) -> TractResult<Vec<Slab>> {
    let SampleInputs { image, points, .. } = lookup;
    let items = lookup.batch();
    let plane = image.pixels() * image.data.element.size();
    let samples = points * output_format.element.size();
    let channels = image.channels;
    let is_planar = image.layout == Layout::Planar;
    let items_each = job.units_per_slab(
        items,
        &[channels * plane, channels * samples, points * grid_size],
        overlaps,
    );
    let channels_each = if is_planar && job.fits(points * grid_size) {
        job.units_per_slab(channels, &[plane, samples], overlaps)
    } else {
        0
    };
    let each_item = |slabs: Vec<[Range<usize>; 2]>| {
        (0..items)
            .flat_map(|item| {
                slabs.iter().cloned().map(move |[planes, some]| [item..item + 1, planes, some])
            })
            .collect()
    };
    if items_each > 1 || (items_each == 1 && channels_each == 0) {
        return Ok(slabs(items, items_each)?
            .map(|items| [items, 0..channels, 0..*points])
            .collect());
    }
    if channels_each > 0 {
        return Ok(each_item(
            slabs(channels, channels_each)?.map(|planes| [planes, 0..*points]).collect(),
        ));
    }
    crate::vulkan::supported!(
        output_format.layout == image.layout,
        "a channel-last image is larger than a binding"
    );
    let width = if is_planar { 1 } else { channels };
    let some: Vec<_> = slabs(
        *points,
        job.units_per_slab(*points, &[width * output_format.element.size(), grid_size], overlaps),
    )?
    .collect();
    Ok(each_item(
        slabs(channels, width)?
            .flat_map(|planes| some.iter().map(move |some| [planes.clone(), some.clone()]))
            .collect(),
    ))
}
