//! Inputs that the user writes straight into memory which the device can read.

use super::Job;
use crate::spec::element::typed_mut;
use crate::vulkan::gpu::Gpu;
use crate::vulkan::memory::{Block, Place};
use crate::vulkan::tensor::{DeviceTensor, Resident};
use bytemuck::Pod;
use tract_core::internal::*;

/// The memory of one input, not yet filled.
pub struct MappedInput<'g> {
    gpu: &'g Arc<Gpu>,
    block: Arc<Block>,
}

impl<'g> MappedInput<'g> {
    pub fn new(gpu: &'g Arc<Gpu>, size: usize) -> TractResult<Self> {
        Ok(Self { gpu, block: gpu.block(Place::Download, size)? })
    }

    /// `shape` has the size that `new` was given.
    pub fn fill<T: Datum + Pod>(
        self,
        shape: &[usize],
        fill: impl FnOnce(&mut [T]) -> TractResult<()>,
    ) -> TractResult<Tensor> {
        let Self { gpu, block } = self;
        let len = shape.iter().product();
        let element_size = size_of::<T>();
        fill(typed_mut(&mut block.buffer.write()?[..len * element_size]))?;
        let data = DeviceTensor { block, len, element_size, pack4: None };
        Ok(Resident::tensor(gpu, data, Job::fetch, T::datum_type(), shape))
    }
}
