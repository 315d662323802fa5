//! Each operator's launches: which shader, on which slabs, with which parameters.
//!
//! A *slab* is a part of a tensor that is small enough for one binding.

mod attention;
mod deform;
mod geometry;
mod gradient;
mod grid;
mod grid_expr;
mod image;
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

use super::supported;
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

/// How many of `count` units a thread takes if it may take `most`, so that all take about as many.
fn even_share(count: usize, most: usize) -> usize {
    count.div_ceil(count.div_ceil(most))
}
