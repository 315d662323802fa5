//! Launches shaders.

use super::{Binding, Job};
use crate::spec::swap::Swap;
use crate::vulkan::commands::Launch;
use crate::vulkan::parameters::Parameters;
use crate::vulkan::pipelines::BoundBuffers;
use crate::vulkan::shader::{Access, Shader, WORKGROUP_THREADS, source};
use crate::vulkan::supported;
use crate::vulkan::tensor::{DeviceTensor, Pack4};
use tract_core::internal::*;
use vulkano::descriptor_set::layout::DescriptorType;

/// How much a shader has to do.
#[derive(Clone, Copy)]
pub struct Threads {
    pub count: usize,
    /// About how many loads and stores one of them makes at most.
    pub work_each: usize,
}

impl Job<'_> {
    /// Threads for a shader that gains from large workgroups. A small GPU may lack their registers.
    pub fn large_workgroup(&self) -> usize {
        let properties = self.gpu.queue.device().physical_device().properties();
        let most = properties
            .max_compute_work_group_invocations
            .min(properties.max_compute_work_group_size[0]);
        if self.gpu.is_discrete {
            (most as usize).min(2 * WORKGROUP_THREADS)
        } else {
            WORKGROUP_THREADS
        }
    }

    /// Runs a shader, in as many launches as the limits on workgroups and on work ask.
    pub(in crate::vulkan) fn run(
        &mut self,
        shader: &Shader,
        bindings: &[&Binding],
        parameters: &Parameters,
        Threads { count: threads, work_each }: Threads,
    ) -> TractResult<()> {
        let types = shader.bindings();
        ensure!(bindings.len() == types.len(), "a shader has the wrong number of buffers");
        let limits = self.limits();
        let storage = types.iter().filter(|&&kind| kind == DescriptorType::StorageBuffer).count();
        supported!(
            storage <= limits.bindings,
            "a shader needs {storage} buffers, and the device has {}",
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
        let set = self.gpu.lock().pipelines.set(BoundBuffers { types, buffers })?;
        bindings.iter().for_each(|binding| self.commands.hold(binding.block.clone()));
        let group_work = work_each.max(1).saturating_mul(shader.workgroup_threads);
        let most_groups = (limits.work / group_work).clamp(1, limits.groups);
        for first in (0..threads).step_by(most_groups * shader.workgroup_threads) {
            let workgroups = (threads - first).div_ceil(shader.workgroup_threads).min(most_groups);
            let launch = Launch {
                pipeline: pipeline.clone(),
                set: set.clone(),
                parameters: parameters.for_threads(first..threads).push_constants()?,
                workgroups: workgroups as u32,
                work: workgroups.saturating_mul(group_work),
            };
            // SAFETY: there is a buffer for each binding, and `commands` holds their blocks.
            // The device or else `Shader::compile` keeps every access inside its buffer.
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
        self.run(&shader, &[binding], &parameters, Threads { count: len, work_each: 1 })
    }

    /// A row-major tensor with two groups of axes swapped.
    pub fn transpose(&mut self, from: &DeviceTensor, swap: Swap) -> TractResult<DeviceTensor> {
        let result = self.allocate(from.len, from.element_size, None)?;
        // An element of 8 bytes moves as two words.
        let size = from.element_size.min(4);
        let len = from.size() / size;
        let inner = swap.inner * from.element_size / size;
        let shader = Shader::new(source!("transpose"), 4)
            .constant("BY_COLUMN", inner == 1 && swap.rows.is_multiple_of(4))
            .buffer("input", Access::Read(size))
            .buffer("output", Access::WritePacks(size));
        let parameters = Parameters::new()
            .uint("len", len)
            .uint("rows", swap.rows)
            .uint("columns", swap.columns)
            .uint("inner", inner);
        let threads = Threads { count: len.div_ceil(4), work_each: 5 };
        self.run(&shader, &[&from.whole(), &result.whole()], &parameters, threads)?;
        Ok(result)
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
        let threads =
            Threads { count: to.map_or(from.len.div_ceil(4), Pack4::packs), work_each: 5 };
        self.run(&shader, &[&from.whole(), &result.whole()], &parameters, threads)?;
        self.gpu.count(|statistics| statistics.relayouts += 1);
        Ok(result)
    }
}
