//! MaxPoolWithIndices.

use super::{Destination, pack4_input, pack4_strides, planar_strides, scaled, slabs};
use crate::spec::limits;
use crate::spec::pooling::{PoolAxis, Pooling};
use crate::vulkan::job::Job;
use crate::vulkan::shader::{Access, Program, Shader, type_name};
use crate::vulkan::supported;
use crate::vulkan::tensor::Pack4;
use tract_core::internal::*;

/// A thread loops over its whole window. Software devices cut long loops short, and the CPU pools
/// large windows one axis at a time.
const MAX_TAPS: u64 = 4096;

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
    let each_axis = |missing: usize, get: &dyn Fn(usize) -> usize| {
        [1, 2, 3].map(|axis| axes.len().checked_sub(axis).map_or(missing, get))
    };
    let vector = |get: fn(&PoolAxis) -> usize| {
        let [x, y, z] = each_axis(1, &|axis| get(&axes[axis]));
        format!("vec3({x}u, {y}u, {z}u)")
    };
    let size = element.size();
    let input_plane = pooling.input_plane();
    let output_plane = pooling.output_plane();
    let numbers = pooling.numbering.is_some();
    let kind = type_name(element)?;

    let output_pack4 = Pack4 { items: shape[0], channels: shape[1], pixels: output_plane };
    let pack4 = pack4_input(&mut job, input, false, output_pack4, 4 * size_of::<i64>())?;
    let values = job.output(
        to.buffers,
        input.datum_type(),
        &shape,
        to.keep[0],
        pack4.as_ref().map(|_| output_pack4),
    )?;
    let indices = numbers
        .then(|| job.output(to.buffers, DatumType::I64, &shape, to.keep[1], None))
        .transpose()?;
    let planar = pack4.is_none().then(|| job.row_major(input)).transpose()?;
    let [reads, writes] = if pack4.is_some() {
        [Access::ReadPacks(size), Access::WritePacks(size)]
    } else {
        [Access::Read(size), Access::Write(size)]
    };
    let shader = Shader::new(Program::MaxPool, pooling.planes)
        .constant("INPUT", kind)
        .constant("KERNEL", vector(|axis| axis.kernel))
        .constant("STRIDE", vector(|axis| axis.stride))
        .constant("DILATION", vector(|axis| axis.dilation))
        .constant("PADDED", axes.iter().any(|axis| axis.is_padded(&(0..axis.output))))
        .constant("INDICES", numbers)
        .buffer("output", writes)
        .buffer("input", reads)
        .buffer_if(numbers, "indices", Access::Array("vec2<u32>"));
    let geometry = [
        each_axis(1, &|axis| axes[axis].input),
        each_axis(1, &|axis| axes[axis].output),
        each_axis(0, &|axis| axes[axis].before as usize),
        each_axis(0, &|axis| pooling.index_step(axis)),
    ];

    let index_size = if numbers { size_of::<i64>() } else { 0 };
    let plane_bytes = [input_plane * size, output_plane * size, output_plane * index_size];
    let planes_each = if pack4.is_some() {
        pooling.planes
    } else {
        job.units_per_slab(pooling.planes, &plane_bytes, !to.keep[0])
    };
    for planes in slabs(pooling.planes, planes_each)? {
        let written = scaled(&planes, output_plane);
        let pixels = match (&pack4, &planar) {
            (Some(stored), _) => stored.whole(),
            (None, planar) => job.read(
                planar.as_ref().context("the input is nowhere")?,
                scaled(&planes, input_plane),
            )?,
        };
        let maxima = job.write(&values, written.clone())?;
        let positions =
            indices.as_ref().map(|indices| job.write(indices, written.clone())).transpose()?;
        // In row-major order, the planes of all items are the channels of one.
        let (Pack4 { items, channels, .. }, strides) = match pack4 {
            Some(_) => (
                output_pack4,
                [
                    pack4_strides(Pack4 { pixels: input_plane, ..output_pack4 }),
                    pack4_strides(output_pack4),
                ],
            ),
            None => (
                Pack4 { items: 1, channels: planes.len(), ..output_pack4 },
                [
                    planar_strides(pixels.base, 0, input_plane),
                    planar_strides(maxima.base, 0, output_plane),
                ],
            ),
        };
        let numbering = [
            pooling.plane_step(),
            planes.start,
            positions.as_ref().map_or(0, |positions| positions.base),
        ];
        let parameters =
            [strides.as_flattened(), &[channels], geometry.as_flattened(), &numbering].concat();
        job.run(
            &shader,
            &[&maxima, &pixels].into_iter().chain(&positions).collect::<Vec<_>>(),
            &parameters,
            items * channels.div_ceil(4) * output_plane,
        )?;
        job.download_slab(&values, written.clone(), &maxima)?;
        if let Some((indices, positions)) = indices.as_ref().zip(positions) {
            job.download_slab(indices, written, &positions)?;
        }
    }
    job.finish([values].into_iter().chain(indices))
}
