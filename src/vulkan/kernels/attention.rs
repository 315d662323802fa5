//! Deformable attention, with one launch for each level.

use super::grid_expr::{point_work, quantized, taps_parameters, with_formulas, with_taps};
use super::{Destination, scaled, slabs};
use crate::spec::attention::BoundLevel;
use crate::vulkan::job::{Binding, Job, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::supported;
use crate::vulkan::uniforms::Uniforms;
use tract_core::internal::*;

/// A thread loops over the samples of a query. Software drivers such as lavapipe end a long loop
/// early, so longer ones are left to the CPU.
const MAX_SAMPLES: usize = 256;

/// The part of a level's launch that is the same for every slab of the output.
struct LevelLaunch {
    shader: Shader,
    values: Binding,
    operands: Vec<Binding>,
    parameters: Parameters,
    work_each: usize,
}

pub fn attend(
    mut job: Job,
    shape: [usize; 4],
    levels: &[BoundLevel],
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let [batch, queries, heads, channels] = shape;
    let output = job.output(to.buffers, DatumType::F32, &shape, to.keep[0], None)?;
    let mut launches = vec![];
    for BoundLevel { inputs: level, quantizers } in levels {
        let image = &level.image;
        let samples = level.points / queries;
        supported!(
            (1..=MAX_SAMPLES).contains(&samples) && level.batch() * level.points < 1 << 31,
            "a level has {samples} samples for each of {queries} queries"
        );
        let mut shader =
            with_taps(Shader::new(source!("taps", "blend", "attention"), channels), level, true)?;
        let mut uniforms = Uniforms::default();
        shader.header += &format!(
            "fn item_start(item: u32) -> u32 {{ return {}; }}\n",
            uniforms.position(&image.items, "item")?
        );
        let sample = quantizers.samples.iter().fold("sample".into(), quantized);
        let term = quantizers.products.iter().fold(format!("{sample} * weight"), quantized);
        shader.header +=
            &format!("fn term(sample: vec4<f32>, weight: f32) -> vec4<f32> {{ return {term}; }}\n");
        // Channel-last values can be read as packs if every pixel starts at a multiple of four.
        let mut offsets = image.items.steps().map(|step| step.stride).chain([
            image.items.at(0),
            image.stride,
            channels,
        ]);
        let access = if offsets.all(|offset| offset.is_multiple_of(4)) {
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
        let (shader, operands) = with_formulas(shader, &mut job, &level.grid, uniforms)?;
        let parameters = taps_parameters(level)
            .record("image", [("channel", 1), ("pixel", image.stride)])
            .uint("channels", channels)
            .uint("heads", heads)
            .uint("queries", queries)
            .uint("samples", samples);
        let work_each = samples * point_work(level, 4);
        launches.push(LevelLaunch { shader, values, operands, parameters, work_each });
    }
    for rows in slabs(
        batch * queries,
        job.units_per_slab(batch * queries, &[heads * channels * size_of::<f32>()], false),
    )? {
        let sums = job.write(&output, scaled(&rows, heads * channels))?;
        for (index, LevelLaunch { shader, values, operands, parameters, work_each }) in
            launches.iter().enumerate()
        {
            let bindings: Vec<_> = [&sums, values].into_iter().chain(operands).collect();
            let parameters = parameters
                .clone()
                // Counted across the batch.
                .uint("first_query", rows.start)
                .uint("output_base", sums.base)
                .uint("is_first_level", index == 0);
            let threads =
                Threads { count: rows.len() * heads * channels.div_ceil(4), work_each: *work_each };
            job.run(shader, &bindings, &parameters, threads)?;
        }
        job.download_slab(&output, scaled(&rows, heads * channels), &sums)?;
    }
    job.finish([output])
}
