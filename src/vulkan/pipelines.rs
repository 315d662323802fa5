//! Pipelines and descriptor sets, made once and reused.

use super::parameters::{Field, PushConstants};
use super::shader::{BindingTypes, Shader};
use tract_core::internal::*;
use vulkano::buffer::Subbuffer;
use vulkano::descriptor_set::allocator::StandardDescriptorSetAllocator;
use vulkano::descriptor_set::layout::{
    DescriptorSetLayout, DescriptorSetLayoutBinding, DescriptorSetLayoutCreateInfo,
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

#[derive(PartialEq, Eq, Hash)]
pub struct BoundBuffers {
    pub types: BindingTypes,
    pub buffers: Vec<Subbuffer<[u8]>>,
}

pub struct Pipelines {
    device: Arc<Device>,
    allocator: Arc<StandardDescriptorSetAllocator>,
    layouts: HashMap<BindingTypes, Arc<PipelineLayout>>,
    pipelines: HashMap<Shader, Compiled>,
    sets: HashMap<BoundBuffers, Arc<DescriptorSet>>,
    evictions: u64,
    pub set_creations: u64,
    pub compilations: u64,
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
            set_creations: 0,
            compilations: 0,
        }
    }

    fn layout(&mut self, types: &BindingTypes) -> TractResult<Arc<PipelineLayout>> {
        if !self.layouts.contains_key(types) {
            let stages = ShaderStages::COMPUTE;
            let binding = |&kind| DescriptorSetLayoutBinding {
                stages,
                ..DescriptorSetLayoutBinding::descriptor_type(kind)
            };
            let bindings = (0..).zip(types.iter().map(binding)).collect();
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
            self.layouts.insert(types.clone(), PipelineLayout::new(self.device.clone(), info)?);
        }
        Ok(self.layouts[types].clone())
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
        let info = ComputePipelineCreateInfo::stage_layout(stage, self.layout(&shader.bindings())?);
        let pipeline = ComputePipeline::new(self.device.clone(), None, info)?;
        if self.pipelines.len() >= MAX_PIPELINES {
            self.pipelines.clear();
        }
        let compiled = Compiled { fields: fields.to_vec(), pipeline: pipeline.clone() };
        self.pipelines.insert(shader.clone(), compiled);
        self.compilations += 1;
        Ok(pipeline)
    }

    pub fn set(&mut self, bound: BoundBuffers) -> TractResult<Arc<DescriptorSet>> {
        if let Some(set) = self.sets.get(&bound) {
            return Ok(set.clone());
        }
        let layout = self.layout(&bound.types)?.set_layouts()[0].clone();
        let writes = (0..)
            .zip(&bound.buffers)
            .map(|(binding, buffer)| WriteDescriptorSet::buffer(binding, buffer.clone()));
        let set = DescriptorSet::new(self.allocator.clone(), layout, writes, [])?;
        if self.sets.len() >= MAX_SETS {
            self.sets.clear();
        }
        self.sets.insert(bound, set.clone());
        self.set_creations += 1;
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
