//! Each operator's launches: which shader, on which slabs, with which parameters.
//!
//! A *slab* is a part of a tensor that is small enough for one binding.

mod attention;
mod deform;
mod geometry;
mod gradient;
mod grid;
mod grid_expr;
mod pool;
mod reshape;
mod resize;
mod roi;
mod sample;
mod sample_slabs;
mod tap_lists;
mod unpool;

pub use attention::attend;
pub use deform::convolve;
pub use gradient::differentiate;
pub use grid::store_grid;
pub use pool::pool;
pub use reshape::{reshape, transpose, upload};
pub use resize::resize;
pub use roi::align;
pub use sample::sample;
pub use unpool::unpool;

use super::job::{Job, JobInput};
use super::tensor::{DeviceTensor, Pack4};
use super::{Packing, supported};
use crate::host::buffers::Buffers;
use std::ops::Range;
use tract_core::internal::*;

/// Where a node's outputs go.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub buffers: &'a Buffers,
    /// For each output, whether it stays on the device.
    pub keep: &'a [bool],
}

/// `0..count` in steps of `each`, which is 0 if not even one unit fits.
fn slabs(count: usize, each: usize) -> TractResult<impl Iterator<Item = Range<usize>>> {
    supported!(each > 0, "a plane or an item is larger than a binding");
    Ok((0..count).step_by(each).map(move |start| start..count.min(start + each)))
}

/// The elements of some units, each of which has `len`.
fn scaled(units: &Range<usize>, len: usize) -> Range<usize> {
    units.start * len..units.end * len
}

/// The input in pack4, or `None` if the kernel is to read it row-major.
///
/// With `Packing::Auto`, pack4 is taken if the input has it already or converting it `pays`. It is
/// never cut into slabs, so the input and the output each have to fit one binding.
fn pack4_input(
    job: &mut Job,
    tensor: &Tensor,
    pays: bool,
    output: Pack4,
    output_pack_bytes: usize,
) -> TractResult<Option<DeviceTensor>> {
    let input: JobInput = job.input(tensor)?;
    let Some(layout) = Pack4::of(tensor.shape()) else { return Ok(None) };
    let wanted = match job.packing() {
        Packing::Auto => pays || input.pack4().is_some(),
        packing => packing == Packing::Always,
    };
    if !wanted
        || !job.fits(4 * layout.packs() * tensor.datum_type().size_of())
        || !job.fits(output.packs() * output_pack_bytes)
    {
        return Ok(None);
    }
    let data = job.on_device(&input)?;
    if data.pack4 == Some(layout) {
        Ok(Some(data))
    } else {
        job.relayout(&data, Some(layout)).map(Some)
    }
}
