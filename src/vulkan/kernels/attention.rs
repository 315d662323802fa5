//! Deformable attention, a launch to a level.

use super::grid_expr::{position, quantized, with_formulas, with_taps};
use super::{Destination, scaled, slabs};
use crate::spec::attention::BoundLevel;
use crate::vulkan::job::Job;
use crate::vulkan::shader::{Access, Program, Shader, type_name};
use crate::vulkan::supported;
use tract_core::internal::*;

/// A thread loops over them, and software devices cut long loops short.
const MAX_SAMPLES: usize = 256;

pub fn attend(
    mut job: Job,
    shape: [usize; 4],
    levels: &[BoundLevel],
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let [batch, queries, heads, channels] = shape;
    let output = job.output(to.buffers, DatumType::F32, &shape, to.keep[0], None)?;
    let mut launches = vec![];
    for BoundLevel { lookup: level, quantizers } in levels {
        let image = &level.image;
        let samples = level.points / queries;
        supported!(
            (1..=MAX_SAMPLES).contains(&samples) && level.batch() * level.points < 1 << 31,
            "a level has {samples} samples for each of {queries} queries"
        );
        let (mut shader, sizes) =
            with_taps(Shader::new(Program::Attention, channels), level, true)?;
        shader.header += &format!(
            "fn item_start(item: u32) -> u32 {{ return {}; }}\n",
            position(&image.items, "item")
        );
        let sample = quantizers.samples.iter().fold("sample".into(), quantized);
        let term = quantizers.products.iter().fold(format!("{sample} * weight"), quantized);
        shader.header +=
            &format!("fn term(sample: vec4<f32>, weight: f32) -> vec4<f32> {{ return {term}; }}\n");
        let mut numbers = image.items.steps().map(|step| step.stride).chain([
            image.items.at(0),
            image.stride,
            channels,
        ]);
        let access = if numbers.all(|number| number.is_multiple_of(4)) {
            Access::ReadPacks(image.data.element.size())
        } else {
            Access::Read(image.data.element.size())
        };
        let shader = shader
            .constant("IMAGE", type_name(image.data.element)?)
            .buffer("output", Access::Array("f32"))
            .buffer("image", access);
        let values = job.row_major(image.data.tensor)?;
        let values = job.read(&values, 0..image.data.len())?;
        let (shader, operands) = with_formulas(shader, &mut job, &level.grid)?;
        let parameters =
            [&[0, 0, 4, image.stride, 1][..], &sizes, &[channels, heads, queries, samples]]
                .concat();
        launches.push((shader, values, operands, parameters));
    }
    for rows in slabs(
        batch * queries,
        job.units_per_slab(batch * queries, &[heads * channels * size_of::<f32>()], false),
    )? {
        let sums = job.write(&output, scaled(&rows, heads * channels))?;
        for (index, (shader, values, operands, parameters)) in launches.iter().enumerate() {
            let bindings: Vec<_> = [&sums, values].into_iter().chain(operands).collect();
            job.run(
                shader,
                &bindings,
                &[parameters, &[rows.start, sums.base, index][..]].concat(),
                rows.len() * heads * channels.div_ceil(4),
            )?;
        }
        job.download_slab(&output, scaled(&rows, heads * channels), &sums)?;
    }
    job.finish([output])
}
