//! Pipelines and descriptor sets, made once and reused.

use super::parameters::{Field, PushConstants};
use super::shader::Shader;
use tract_core::internal::*;
use vulkano::buffer::Subbuffer;
use vulkano::descriptor_set::allocator::StandardDescriptorSetAllocator;
use vulkano::descriptor_set::layout::{
    DescriptorSetLayout, DescriptorSetLayoutBinding, DescriptorSetLayoutCreateInfo, DescriptorType,
};
use vulkano::descriptor_set::{DescriptorSet, WriteDescriptorSet};
use vulkano::device::Device;
use vulkano::pipeline::compute::ComputePipelineCreateInfo;
use vulkano::pipeline::layout::{PipelineLayoutCreateInfo, PushConstantRange};
use vulkano::pipeline::{ComputePipeline, PipelineLayout, PipelineShaderStageCreateInfo};
use vulkano::shader::{ShaderModule, ShaderModuleCreateInfo, ShaderStages};

/// A cache that grows past these starts again.
const MAX_PIPELINES: usize = 256;
const MAX_SETS: usize = 1024;

/// A pipeline serves only the fields that it was compiled for. They are compared and not hashed,
/// which is quicker, since a shader has the same ones at every launch.
struct Compiled {
    fields: Vec<Field>,
    pipeline: Arc<ComputePipeline>,
}

pub struct Pipelines {
    device: Arc<Device>,
    allocator: Arc<StandardDescriptorSetAllocator>,
    /// By their number of buffers.
    layouts: HashMap<usize, Arc<PipelineLayout>>,
    pipelines: HashMap<Shader, Compiled>,
    sets: HashMap<Vec<Subbuffer<[u8]>>, Arc<DescriptorSet>>,
    evictions: u64,
    pub creations: u64,
}

impl Pipelines {
    pub fn new(device: Arc<Device>) -> Self {
        let allocator =
            Arc::new(StandardDescriptorSetAllocator::new(device.clone(), Default::default()));
        Self {
            device,
            allocator,
            layouts: HashMap::new(),
            pipelines: HashMap::new(),
            sets: HashMap::new(),
            evictions: 0,
            creations: 0,
        }
    }

    fn layout(&mut self, buffers: usize) -> TractResult<Arc<PipelineLayout>> {
        if !self.layouts.contains_key(&buffers) {
            let stages = ShaderStages::COMPUTE;
            let binding = DescriptorSetLayoutBinding {
                stages,
                ..DescriptorSetLayoutBinding::descriptor_type(DescriptorType::StorageBuffer)
            };
            let bindings = (0..buffers as u32).map(|number| (number, binding.clone())).collect();
            let set = DescriptorSetLayout::new(
                self.device.clone(),
                DescriptorSetLayoutCreateInfo { bindings, ..Default::default() },
            )?;
            let push_constant_ranges = vec![PushConstantRange {
                stages,
                offset: 0,
                size: size_of::<PushConstants>() as u32,
            }];
            let info = PipelineLayoutCreateInfo {
                set_layouts: vec![set],
                push_constant_ranges,
                ..Default::default()
            };
            self.layouts.insert(buffers, PipelineLayout::new(self.device.clone(), info)?);
        }
        Ok(self.layouts[&buffers].clone())
    }

    pub fn pipeline(
        &mut self,
        shader: &Shader,
        fields: &[Field],
    ) -> TractResult<Arc<ComputePipeline>> {
        if let Some(known) = self.pipelines.get(shader).filter(|known| known.fields == fields) {
            return Ok(known.pipeline.clone());
        }
        let words = shader.compile(fields, self.device.enabled_features().robust_buffer_access)?;
        // SAFETY: naga has validated the module, for no capability but `Shader`.
        let module =
            unsafe { ShaderModule::new(self.device.clone(), ShaderModuleCreateInfo::new(&words)) }?;
        let stage = PipelineShaderStageCreateInfo::new(
            module.entry_point("main").context("the shader has no entry point")?,
        );
        let info = ComputePipelineCreateInfo::stage_layout(stage, self.layout(shader.bindings())?);
        let pipeline = ComputePipeline::new(self.device.clone(), None, info)?;
        if self.pipelines.len() >= MAX_PIPELINES {
            self.pipelines.clear();
        }
        let compiled = Compiled { fields: fields.to_vec(), pipeline: pipeline.clone() };
        self.pipelines.insert(shader.clone(), compiled);
        self.creations += 1;
        Ok(pipeline)
    }

    pub fn set(&mut self, buffers: Vec<Subbuffer<[u8]>>) -> TractResult<Arc<DescriptorSet>> {
        if let Some(set) = self.sets.get(&buffers) {
            return Ok(set.clone());
        }
        let layout = self.layout(buffers.len())?.set_layouts()[0].clone();
        let writes = (0..)
            .zip(&buffers)
            .map(|(binding, buffer)| WriteDescriptorSet::buffer(binding, buffer.clone()));
        let set = DescriptorSet::new(self.allocator.clone(), layout, writes, [])?;
        if self.sets.len() >= MAX_SETS {
            self.sets.clear();
        }
        self.sets.insert(buffers, set.clone());
        self.creations += 1;
        Ok(set)
    }

    /// Forgets all sets if the pool has evicted a buffer since the last call. A set that names
    /// that buffer would keep its memory alive.
    pub fn follow_evictions(&mut self, evictions: u64) {
        if std::mem::replace(&mut self.evictions, evictions) != evictions {
            self.sets.clear();
        }
    }
}
