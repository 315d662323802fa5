//! Working memory, cut from one buffer that the caller lends.

use crate::simd::MAX_LANES;
use crate::spec::element::typed_mut;
use bytemuck::Pod;

pub const CACHE_LINE: usize = 64;

/// Points that go through each stage together. A tile's rows stay in the L1 cache.
pub const TILE: usize = 768;

/// One value per point of a tile, and a spare vector so that no stage needs a scalar tail.
pub const ROW: usize = TILE + MAX_LANES;

pub type Row<T> = [T; ROW];

/// Holds whatever its last user left.
pub struct Scratch<'a>(pub &'a mut [u8]);

impl<'a> Scratch<'a> {
    /// The bytes that `take` uses.
    pub fn size<T>(len: usize) -> usize {
        len.saturating_mul(size_of::<T>()).saturating_add(CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE
    }

    /// The bytes for a slice of each of these lengths.
    pub fn total<T>(lens: &[usize]) -> usize {
        lens.iter().fold(0, |total, &len| total.saturating_add(Self::size::<T>(len)))
    }

    pub fn take<T: Pod>(&mut self, len: usize) -> &'a mut [T] {
        let (taken, rest) = std::mem::take(&mut self.0).split_at_mut(Self::size::<T>(len));
        self.0 = rest;
        typed_mut(&mut taken[..len * size_of::<T>()])
    }
}
