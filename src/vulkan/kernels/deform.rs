//! DeformConv.

use super::geometry::Xyz;
use super::{Destination, scaled, slabs};
use crate::spec::deform::{DeformCall, DeformInputs};
use crate::spec::pooling::PoolAxis;
use crate::vulkan::job::{Job, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::supported;
use tract_core::internal::*;

/// A thread loops over all the corners of its samples, and software drivers such as lavapipe end a
/// long loop early.
const MAX_CORNERS: usize = 1 << 15;

pub fn convolve(mut job: Job, call: &DeformCall, to: Destination) -> TractResult<TVec<TValue>> {
    let DeformInputs { image, weights, offsets, bias, mask } = call.inputs;
    let axes = &call.axes;
    supported!(!call.output.contains(&0), "the output is empty");
    supported!(
        call.depth() <= MAX_CORNERS >> axes.len(),
        "the shaders do not weigh {} samples",
        call.depth()
    );
    supported!(call.counts_in_f32(), "an axis or its window is too long for f32");
    let size = call.element.size();
    let items = call.output[0];
    let filters = call.output[1] / call.groups;
    let each_axis = |get: fn(&PoolAxis) -> usize| Xyz::new(axes.iter().map(get), 1);
    let shader = Shader::new(source!("deform_conv"), filters)
        .constant("INPUT", type_name(call.element)?)
        .number("AXES", axes.len())
        .constant("KERNEL", each_axis(|axis| axis.kernel).vec3())
        .constant("STRIDE", each_axis(|axis| axis.stride).vec3())
        .constant("DILATION", each_axis(|axis| axis.dilation).vec3())
        .constant("BIAS", bias.is_some())
        .constant("MASK", mask.is_some())
        .buffer("output", Access::Write(size))
        .buffer("image", Access::Read(size))
        .buffer("weights", Access::Read(size))
        .buffer("offsets", Access::Read(size))
        .buffer_if(bias.is_some(), "bias", Access::Read(size))
        .buffer_if(mask.is_some(), "mask", Access::Read(size));

    let item_len: usize = call.output[1..].iter().product();
    let item_bytes = [item_len, image.len() / items, offsets.len() / items].map(|len| len * size);
    let output = job.output(to.buffers, image.datum_type(), &call.output, to.keep[0], None)?;
    for slab in slabs(items, job.units_per_slab(items, &item_bytes, !to.keep[0]))? {
        let written = scaled(&slab, item_len);
        let mut bindings = vec![job.write(&output, written.clone())?];
        let mut bases = vec![("output", bindings[0].base)];
        for (name, tensor, is_batched) in [
            ("image", Some(image), true),
            ("weights", Some(weights), false),
            ("offsets", Some(offsets), true),
            ("bias", bias, false),
            ("mask", mask, true),
        ] {
            let Some(tensor) = tensor else {
                bases.push((name, 0));
                continue;
            };
            let input = job.row_major(tensor)?;
            let elements =
                if is_batched { scaled(&slab, tensor.len() / items) } else { 0..tensor.len() };
            let binding = job.read(&input, elements)?;
            bases.push((name, binding.base));
            bindings.push(binding);
        }
        let parameters = Parameters::new()
            .record("base", bases)
            .record("input_size", each_axis(|axis| axis.input).members())
            .record("output_size", each_axis(|axis| axis.output).members())
            .record("pad", Xyz::new(axes.iter().map(|axis| axis.before), 0).members())
            .uint("channels", call.channels)
            .uint("filters", filters)
            .uint("groups", call.groups)
            .uint("offset_groups", call.offset_groups);
        let threads = Threads {
            count: slab.len() * call.groups * filters.div_ceil(4) * call.points(),
            work_each: call.depth() * (8 + (1 << axes.len())),
        };
        job.run(&shader, &bindings.iter().collect::<Vec<_>>(), &parameters, threads)?;
        job.download_slab(&output, written, &bindings[0])?;
    }
    job.finish([output])
}
