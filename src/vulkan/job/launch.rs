//! Launches shaders.

use super::{Binding, Job};
use crate::vulkan::commands::Launch;
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, WORKGROUP_THREADS, source};
use crate::vulkan::supported;
use crate::vulkan::tensor::{DeviceTensor, Pack4};
use tract_core::internal::*;

impl Job<'_> {
    /// Runs `threads` threads of a shader, in as many launches as the limit on workgroups asks.
    pub(in crate::vulkan) fn run(
        &mut self,
        shader: &Shader,
        bindings: &[&Binding],
        parameters: &Parameters,
        threads: usize,
    ) -> TractResult<()> {
        ensure!(bindings.len() == shader.bindings(), "a shader has the wrong number of buffers");
        let limits = self.limits();
        supported!(
            bindings.len() <= limits.bindings,
            "a shader needs {} buffers, and the device has {}",
            bindings.len(),
            limits.bindings
        );
        supported!(
            bindings.iter().all(|binding| binding.bytes.len() <= limits.binding_bytes),
            "a tensor cannot be split to fit {} bytes",
            limits.binding_bytes
        );
        let buffers = bindings.iter().map(|binding| binding.buffer()).collect();
        let pipeline = self
            .gpu
            .lock()
            .pipelines
            .pipeline(shader, parameters.for_threads(0..threads).fields())?;
        let set = self.gpu.lock().pipelines.set(buffers)?;
        bindings.iter().for_each(|binding| self.commands.hold(binding.block.clone()));
        for first in (0..threads).step_by(limits.groups * WORKGROUP_THREADS) {
            let workgroups =
                (threads - first).div_ceil(WORKGROUP_THREADS).min(limits.groups) as u32;
            let launch = Launch {
                pipeline: pipeline.clone(),
                set: set.clone(),
                parameters: parameters.for_threads(first..threads).push_constants()?,
                workgroups,
            };
            // SAFETY: there is a buffer for each binding, and `commands` holds their blocks.
            // `Shader::compile` keeps every access inside its buffer.
            unsafe { self.commands.launch(launch) }?;
        }
        Ok(())
    }

    /// Sets the first `len` elements of a binding to `bits`.
    pub fn fill(
        &mut self,
        binding: &Binding,
        element_size: usize,
        len: usize,
        bits: u32,
    ) -> TractResult<()> {
        let shader = Shader::new(source!("fill"), 1).buffer("output", Access::Write(element_size));
        let parameters = Parameters::new().uint("output_base", binding.base).uint("bits", bits);
        self.run(&shader, &[binding], &parameters, len)
    }

    /// The same elements in another layout.
    pub fn relayout(
        &mut self,
        from: &DeviceTensor,
        to: Option<Pack4>,
    ) -> TractResult<DeviceTensor> {
        let size = from.element_size;
        let result = self.allocate(from.len, from.element_size, to)?;
        let shader = Shader::new(source!("relayout"), 1)
            .constant("FROM_PACK4", from.pack4.is_some())
            .constant("TO_PACK4", to.is_some())
            .buffer("input", Access::Read(size))
            .buffer("output", Access::WritePacks(size));
        // The shader ignores the shape of a side that is row-major.
        let shape = |pack4: Option<Pack4>| {
            [
                ("channels", pack4.map_or(1, |pack4| pack4.channels)),
                ("pixels", pack4.map_or(1, |pack4| pack4.pixels)),
            ]
        };
        let parameters = Parameters::new()
            .uint("len", from.len)
            .record("input", shape(from.pack4))
            .record("output", shape(to));
        let threads = to.map_or(from.len.div_ceil(4), Pack4::packs);
        self.run(&shader, &[&from.whole(), &result.whole()], &parameters, threads)?;
        self.gpu.count(|statistics| statistics.relayouts += 1);
        Ok(result)
    }
}
