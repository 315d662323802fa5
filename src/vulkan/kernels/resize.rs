//! Resize. The host makes the taps, so that `nearest` picks the same pixels as on the CPU.

use super::geometry::Xyz;
use super::tap_lists::{TapLists, check_taps};
use super::{Destination, even_share, scaled, slabs};
use crate::spec::axis_taps::Tap;
use crate::spec::limits;
use crate::spec::resize::ResizeCall;
use crate::vulkan::job::{Job, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::supported;
use std::ops::Range;
use tract_core::internal::*;

const AXES: usize = 3;

/// A thread reads its taps once, and uses them for up to this many planes.
const MAX_PLANES_PER_THREAD: usize = 16;

/// That of `cubic`. Longer lists antialias, and their length changes with the size.
const MAX_UNROLLED_TAPS: usize = 4;

pub fn resize(
    mut job: Job,
    call: &ResizeCall,
    input: &Tensor,
    to: Destination,
) -> TractResult<TVec<TValue>> {
    supported!(!call.output.contains(&0), "the output is empty");
    let span = match (call.axes.first(), call.axes.last()) {
        (Some(first), Some(last)) => first.axis..last.axis + 1,
        _ => call.input.len()..call.input.len(),
    };
    supported!(span.len() <= AXES, "the shaders resize at most {AXES} neighbouring axes");
    let element_taps = limits::work(call.axes.iter().map(|axis| axis.taps.longest()));
    check_taps(element_taps)?;
    let size = call.element.size();
    let channels: usize = call.input[span.end..].iter().product();
    let shader = Shader::new(source!("tap_lists", "resize"), 1)
        .constant("INPUT", type_name(call.element)?)
        .constant("COPIES", call.copies())
        .constant("ROUNDS", call.rounds())
        .constant("LIST_LEN", Xyz::new(span.clone().map(|axis| unrolled_len(call, axis)), 1).vec3())
        .constant("DEEP", span.len() == AXES)
        .constant("INTERLEAVED", channels > 1)
        .buffer("output", Access::Write(size))
        .buffer("input", Access::Read(size))
        .buffer("table", Access::Read(size_of::<u32>()));
    let taps = table(call, span.clone())?.bind(&mut job)?;
    let extrapolated = call.extrapolated(input.datum_type())?;
    let extrapolated =
        extrapolated.as_bytes().iter().rfold(0, |bits, &it| bits << 8 | u32::from(it));

    let planes = call.input[..span.start].iter().product();
    let input_plane: usize = call.input[span.start..].iter().product();
    let output_plane: usize = call.output[span.start..].iter().product();
    let sizes = |shape: &[usize]| Xyz::new(shape[span.clone()].iter().copied(), 1).members();
    let output = job.output(to.buffers, input.datum_type(), &call.output, to.keep[0], None)?;
    let input = job.row_major(input)?;
    let plane_bytes = [input_plane * size, output_plane * size];
    for slab in slabs(planes, job.units_per_slab(planes, &plane_bytes, !to.keep[0]))? {
        let written = scaled(&slab, output_plane);
        let pixels = job.read(&input, scaled(&slab, input_plane))?;
        let resized = job.write(&output, written.clone())?;
        let parameters = Parameters::new()
            .record("input_size", sizes(&call.input))
            .record("output_size", sizes(&call.output))
            .uint("channels", channels)
            .uint("planes", slab.len())
            .uint("input_base", pixels.base)
            .uint("output_base", resized.base)
            .uint("extrapolated", extrapolated)
            .float("nudge", 1.0 + call.tolerance(f32::EPSILON.into()).min(1.0 / 512.0) as f32);
        let most = (written.len() / job.limits().busy_threads()).clamp(1, MAX_PLANES_PER_THREAD);
        let planes_each = even_share(slab.len(), most);
        let threads = Threads {
            count: slab.len().div_ceil(planes_each) * output_plane,
            work_each: (planes_each + 2) * (element_taps as usize + 4),
        };
        let shader = shader.clone().number("PLANES", planes_each);
        job.run(&shader, &[&resized, &pixels, &taps], &parameters, threads)?;
        job.download_slab(&output, written, &resized)?;
    }
    job.finish([output])
}

/// The length of all lists of an axis, or 0 if they differ or are long.
fn unrolled_len(call: &ResizeCall, axis: usize) -> usize {
    let Some(resized) = call.axes.iter().find(|resized| resized.axis == axis) else { return 1 };
    resized.taps.common_len().filter(|&len| len <= MAX_UNROLLED_TAPS).unwrap_or(0)
}

/// The lists of z, y and x. An axis that is missing or does not change has lists of one tap.
fn table(call: &ResizeCall, span: Range<usize>) -> TractResult<TapLists> {
    let longest = call.output[span.clone()].iter().copied().fold(1, usize::max);
    let identity: Vec<_> = (0..longest).map(|index| Tap { index, weight: 1.0 }).collect();
    let mut lists = vec![&identity[..1]; AXES - span.len()];
    for axis in span {
        match call.axes.iter().find(|resized| resized.axis == axis) {
            Some(resized) => lists.extend(resized.taps.lists()),
            None => lists.extend(identity[..call.output[axis]].chunks(1)),
        }
    }
    TapLists::new(&lists)
}
