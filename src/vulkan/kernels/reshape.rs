//! Tensors that move or change shape without being computed.

use crate::spec::swap::Swap;
use crate::vulkan::job::Job;
use crate::vulkan::supported;
use crate::vulkan::tensor::Pack4;
use tract_core::internal::*;

/// A copy of `tensor` that stays on the device.
pub fn upload(job: Job, tensor: &Tensor) -> TractResult<TValue> {
    reshape(job, tensor, tensor.shape())
}

/// A row-major tensor keeps its memory. One in pack4 is copied, into pack4 if that fits.
pub fn reshape(mut job: Job, tensor: &Tensor, shape: &[usize]) -> TractResult<TValue> {
    let input = job.input(tensor)?;
    let size = tensor.datum_type().size_of();
    supported!(tensor.len() * size <= job.limits().memory_bytes, "a tensor is too large to keep");
    let mut data = job.on_device(&input)?;
    let layout = Pack4::of(shape)
        .filter(|layout| data.pack4.is_some() && job.fits(4 * layout.packs() * size));
    if data.pack4 != layout {
        data = job.relayout(&data, layout)?;
    }
    job.keep(data, tensor.datum_type(), shape)
}

/// Moves an axis of a tensor that stays on the device.
pub fn transpose(mut job: Job, tensor: &Tensor, from: usize, to: usize) -> TractResult<TValue> {
    let (swap, shape) = Swap::of_move(tensor.shape(), from, to);
    let data = job.whole_row_major(tensor)?;
    let moved = job.transpose(&data, swap)?;
    job.keep(moved, tensor.datum_type(), &shape)
}
