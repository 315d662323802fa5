//! MaxPoolWithIndices.

use super::geometry::{Strides, Xyz};
use super::image::{Image, Pack4Use};
use super::{Destination, scaled, slabs};
use crate::spec::limits;
use crate::spec::pooling::{PoolAxis, Pooling};
use crate::spec::sampling::Layout;
use crate::vulkan::job::{Job, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::supported;
use crate::vulkan::tensor::Pack4;
use tract_core::internal::*;

/// A thread loops over its whole window, and software drivers such as lavapipe end a long loop
/// early. Larger windows are left to the CPU, which pools them one axis at a time.
const MAX_TAPS: u64 = 4096;

/// The windows that one thread takes along y, and the lines of the input that they cover.
#[derive(Clone, Copy)]
struct Band {
    rows: usize,
    lines: usize,
    line_step: usize,
}

impl Band {
    const MAX_ROWS: usize = 4;

    /// Takes several windows if they share lines, and enough `threads` are left.
    fn new(axes: &[PoolAxis], threads: usize, busy_threads: usize) -> Self {
        let Some(y) = axes.iter().rev().nth(1) else {
            return Self { rows: 1, lines: 1, line_step: 1 };
        };
        let rows = (threads / busy_threads).clamp(1, Self::MAX_ROWS.min(y.output).max(1));
        let lines = ((rows - 1) * y.stride).saturating_add((y.kernel - 1) * y.dilation + 1);
        if lines < rows * y.kernel {
            Self { rows, lines, line_step: 1 }
        } else {
            Self { rows: 1, lines: y.kernel, line_step: y.dilation }
        }
    }
}

pub fn pool(
    mut job: Job,
    pooling: &Pooling,
    input: &Tensor,
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let element = Pooling::element(input.datum_type())?;
    let axes = &pooling.axes;
    let shape = pooling.output_shape(input.shape());
    let taps = limits::work(axes.iter().map(|axis| axis.kernel));
    supported!(
        axes.len() <= 3 && taps <= MAX_TAPS && pooling.addressable_in_32_bits(),
        "the shaders do not pool {taps} taps on {} axes",
        axes.len()
    );
    let each_axis = |get: fn(&PoolAxis) -> usize| Xyz::new(axes.iter().map(get), 1);
    let size = element.size();
    let input_plane = pooling.input_plane();
    let output_plane = pooling.output_plane();
    let has_indices = pooling.numbering.is_some();
    let kind = type_name(element)?;

    let output_pack4 = Pack4 { items: shape[0], channels: shape[1], pixels: output_plane };
    let can_pack = job.fits(4 * output_pack4.packs() * size_of::<i64>());
    let image = Image::new(&mut job, input, Pack4Use::new(can_pack, false))?;
    let is_pack4 = image.is_pack4();
    let values = job.output(
        to.buffers,
        input.datum_type(),
        &shape,
        to.keep[0],
        is_pack4.then_some(output_pack4),
    )?;
    let indices = has_indices
        .then(|| job.output(to.buffers, DatumType::I64, &shape, to.keep[1], None))
        .transpose()?;
    let writes = if is_pack4 { Access::WritePacks(size) } else { Access::Write(size) };
    let busy_threads = job.limits().busy_threads();
    // Channels share the arithmetic of their indices, but few windows need all the threads they can get.
    let is_sparse = !is_pack4 && 4 * output_pack4.packs() < busy_threads;
    let lanes = if is_sparse { 1 } else { pooling.planes.min(4) };
    let band = Band::new(axes, output_pack4.packs(), busy_threads);
    let shader = Shader::new(source!("max_pool"), lanes)
        .constant("INPUT", kind)
        .constant("KERNEL", each_axis(|axis| axis.kernel).vec3())
        .constant("STRIDE", each_axis(|axis| axis.stride).vec3())
        .constant("DILATION", each_axis(|axis| axis.dilation).vec3())
        .constant("PADDED", axes.iter().any(|axis| axis.is_padded(&(0..axis.output))))
        .constant("INDICES", has_indices)
        .number("ROWS", band.rows)
        .number("LINES", band.lines)
        .number("LINE_STEP", band.line_step)
        .constant("DEEP", axes.len() == 3)
        .constant("ONE_ITEM", !is_pack4 || shape[0] == 1)
        .buffer("output", writes)
        .buffer("input", image.access(size))
        .buffer_if(has_indices, "indices", Access::Array("vec2<u32>"));
    // Pads are passed as they are, never negated: it is the shader's subtraction that wraps.
    let pads = Xyz::new(axes.iter().map(|axis| axis.before), 0);
    let index_steps = Xyz::new((0..axes.len()).map(|axis| pooling.index_step(axis)), 0);

    let kernel = each_axis(|axis| axis.kernel);
    let height = each_axis(|axis| axis.output).y;
    let bands = output_plane / height * height.div_ceil(band.rows);
    let index_size = if has_indices { size_of::<i64>() } else { 0 };
    let plane_bytes = [input_plane * size, output_plane * size, output_plane * index_size];
    let planes_each = if is_pack4 {
        pooling.planes
    } else {
        job.units_per_slab(pooling.planes, &plane_bytes, !to.keep[0])
    };
    for planes in slabs(pooling.planes, planes_each)? {
        let written = scaled(&planes, output_plane);
        // In row-major order, the planes of all items are the channels of one.
        let slab_shape = match is_pack4 {
            true => output_pack4,
            false => Pack4 { items: 1, channels: planes.len(), pixels: output_plane },
        };
        let input_shape = Pack4 { pixels: input_plane, ..slab_shape };
        let (pixels, input_strides) =
            image.read(&mut job, Layout::Planar, input_shape, scaled(&planes, input_plane))?;
        let maxima = job.write(&values, written.clone())?;
        let positions =
            indices.as_ref().map(|indices| job.write(indices, written.clone())).transpose()?;
        let output_strides = match is_pack4 {
            true => Strides::pack4(slab_shape),
            false => Strides::row_major(Layout::Planar, maxima.base, slab_shape),
        };
        let parameters = Parameters::new()
            .record("input", input_strides.members())
            .record("output", output_strides.members())
            .uint("channels", slab_shape.channels)
            .record("input_size", each_axis(|axis| axis.input).members())
            .record("output_size", each_axis(|axis| axis.output).members())
            .record("pad", pads.members())
            .record("index_step", index_steps.members())
            .uint("plane_step", pooling.plane_step())
            .uint("first_plane", planes.start)
            .uint("indices_base", positions.as_ref().map_or(0, |positions| positions.base));
        let bindings: Vec<_> = [&maxima, &pixels].into_iter().chain(&positions).collect();
        let threads = Threads {
            count: slab_shape.items * slab_shape.channels.div_ceil(lanes) * bands,
            work_each: lanes * (kernel.z * band.lines * kernel.x + 2 * band.rows),
        };
        job.run(&shader, &bindings, &parameters, threads)?;
        job.download_slab(&values, written.clone(), &maxima)?;
        if let Some((indices, positions)) = indices.as_ref().zip(positions) {
            job.download_slab(indices, written, &positions)?;
        }
    }
    job.finish([values].into_iter().chain(indices))
}
