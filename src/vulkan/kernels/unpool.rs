//! MaxUnpool.

use super::geometry::Xyz;
use super::{Destination, scaled, slabs};
use crate::spec::element::Element;
use crate::spec::unpooling::{Addressing, Doubling, Unpooling};
use crate::vulkan::job::{Binding, Job, JobInput, Output, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::supported;
use std::ops::Range;
use tract_core::internal::*;

/// A thread reads a value and its index, and writes a window of up to 2x2x2.
const MAX_ACCESSES: usize = 10;

/// `max_unpool.wgsl` explains these.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Expand,
    Claim,
    Write,
}

struct Unpooler<'a, 'g> {
    job: Job<'g>,
    unpooling: Unpooling,
    element_size: usize,
    values: JobInput<'a>,
    indices: JobInput<'a>,
    output: Output,
}

pub fn unpool(
    mut job: Job,
    unpooling: Unpooling,
    inputs: &[TValue],
    shape: &[usize],
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let element = Element::of(inputs[0].datum_type(), "the input")?;
    type_name(element)?;
    let values = job.row_major(&inputs[0])?;
    let indices = job.row_major(&inputs[1])?;
    let output = job.output(to.buffers, inputs[0].datum_type(), shape, to.keep[0], None)?;
    let mut unpooler =
        Unpooler { job, unpooling, element_size: element.size(), values, indices, output };
    if !unpooling.doubling.map_or(Ok(false), |doubling| unpooler.expand(doubling, !to.keep[0]))? {
        // The CPU then takes the call, and reports which index it was.
        supported!(unpooler.scatter()?, "an index is out of range");
    }
    unpooler.job.finish([unpooler.output])
}

impl Unpooler<'_, '_> {
    fn shader(&self, stage: Stage, axes: usize) -> Shader {
        let name = match stage {
            Stage::Expand => "EXPAND",
            Stage::Claim => "CLAIM",
            Stage::Write => "WRITE",
        };
        let addressing = self.unpooling.addressing;
        let words = Access::Array("atomic<u32>");
        Shader::new(source!("max_unpool"), 1)
            .constant("STAGE", name)
            .number("AXES", axes)
            .constant("COUNTS_PER_PLANE", self.unpooling.counts_per_plane())
            .constant("WRAPS", addressing != Addressing::Tensor)
            .constant("STAYS_IN_PLANE", addressing == Addressing::ScatterWithinPlane)
            .buffer("indices", Access::Array("vec2<u32>"))
            .buffer_if(stage != Stage::Claim, "values", Access::Read(self.element_size))
            .buffer_if(stage != Stage::Claim, "output", Access::Write(self.element_size))
            .buffer_if(stage != Stage::Expand, "claims", words)
            .buffer_if(stage != Stage::Write, "failed", words)
    }

    /// Runs a stage on the values at `sources`. `others` are the last bindings of its shader.
    fn run(
        &mut self,
        shader: &Shader,
        sources: Range<usize>,
        targets: &Range<usize>,
        output: Option<&Binding>,
        others: &[&Binding],
    ) -> TractResult<()> {
        let Unpooling { planes, input_plane, output_plane, background, doubling, .. } =
            self.unpooling;
        let indices = self.job.read(&self.indices, sources.clone())?;
        let values = output.map(|_| self.job.read(&self.values, sources.clone())).transpose()?;
        let base = |binding: Option<&Binding>| binding.map_or(0, |binding| binding.base);
        // Only `Stage::Expand` reads these, and it only runs with a doubling.
        let input_size = doubling.map_or([1; 3], |doubling| doubling.input);
        let output_size = doubling.map_or([1; 3], |doubling| doubling.output);
        let parameters = Parameters::new()
            // This launch's part of the input,
            .uint("first_value", sources.start)
            .uint("values_base", base(values.as_ref()))
            .uint("indices_base", indices.base)
            // and the part of the output that is bound.
            .uint("first_target", targets.start)
            .uint("targets", targets.len())
            .uint("output_base", base(output))
            .uint("input_plane", input_plane)
            .uint("output_plane", output_plane)
            .uint("output_len", planes * output_plane)
            .uint("background", background)
            .record("input_size", Xyz::new(input_size.into_iter(), 1).members())
            .record("output_size", Xyz::new(output_size.into_iter(), 1).members());
        let bindings: Vec<_> = [&indices]
            .into_iter()
            .chain(&values)
            .chain(output)
            .chain(others.iter().copied())
            .collect();
        let threads = Threads { count: sources.len(), work_each: MAX_ACCESSES };
        self.job.run(shader, &bindings, &parameters, threads)
    }

    /// Returns false if a value is not in its own window.
    fn expand(&mut self, doubling: Doubling, overlaps: bool) -> TractResult<bool> {
        let Unpooling { planes, input_plane, output_plane, background, .. } = self.unpooling;
        let plane_bytes = [
            input_plane * self.element_size,
            input_plane * size_of::<i64>(),
            output_plane * self.element_size,
        ];
        let Ok(all) = slabs(planes, self.job.units_per_slab(planes, &plane_bytes, overlaps)) else {
            return Ok(false);
        };
        let shader = self.shader(Stage::Expand, doubling.axes);
        let failed = self.job.flag()?;
        for planes in all {
            let targets = scaled(&planes, output_plane);
            let output = self.job.write(&self.output, targets.clone())?;
            if output_plane > input_plane << doubling.axes {
                self.job.fill(&output, self.element_size, targets.len(), background.into())?;
            }
            self.run(&shader, scaled(&planes, input_plane), &targets, Some(&output), &[&failed])?;
            self.job.download_slab(&self.output, targets, &output)?;
        }
        Ok(!self.job.is_raised(&failed)?)
    }

    /// Any value may land in any slab of the output. Returns false if an index is out of range.
    fn scatter(&mut self) -> TractResult<bool> {
        let Unpooling { planes, input_plane, output_plane, background, .. } = self.unpooling;
        let count = planes * input_plane;
        let len = planes * output_plane;
        let failed = self.job.flag()?;
        let claim = self.shader(Stage::Claim, 0);
        let write = self.shader(Stage::Write, 0);
        let values_each = self.job.units_per_slab(count, &[size_of::<i64>()], false);
        let targets_each = self.job.units_per_slab(len, &[size_of::<u32>()], false);
        let claims = self.job.allocate(targets_each, size_of::<u32>(), None)?.whole();
        for targets in slabs(len, targets_each)? {
            let output = self.job.write(&self.output, targets.clone())?;
            self.job.fill(&claims, size_of::<u32>(), targets.len(), 0)?;
            self.job.fill(&output, self.element_size, targets.len(), background.into())?;
            slabs(count, values_each)?.try_for_each(|sources| {
                self.run(&claim, sources, &targets, None, &[&claims, &failed])
            })?;
            slabs(count, values_each)?.try_for_each(|sources| {
                self.run(&write, sources, &targets, Some(&output), &[&claims])
            })?;
            self.job.download_slab(&self.output, targets, &output)?;
        }
        Ok(!self.job.is_raised(&failed)?)
    }
}
