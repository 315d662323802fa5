//! Tensors that move or change shape without being computed.

use crate::vulkan::job::Job;
use crate::vulkan::supported;
use crate::vulkan::tensor::Packed;
use tract_core::internal::*;

/// A copy of `tensor` that stays on the device.
pub fn upload(job: Job, tensor: &Tensor) -> TractResult<TValue> {
    reshape(job, tensor, tensor.shape())
}

/// A row-major tensor is only renamed, and a packed one stays packed.
pub fn reshape(mut job: Job, tensor: &Tensor, shape: &[usize]) -> TractResult<TValue> {
    let input = job.input(tensor)?;
    let size = tensor.datum_type().size_of();
    supported!(tensor.len() * size <= job.limits().memory_bytes, "a tensor is too large to keep");
    let mut stored = job.store(&input)?;
    let layout = Packed::of(shape)
        .filter(|layout| stored.packed.is_some() && job.fits(4 * layout.texels() * size));
    if stored.packed != layout {
        stored = job.relayout(&stored, layout)?;
    }
    job.keep(stored, tensor.datum_type(), shape)
}
