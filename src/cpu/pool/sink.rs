//! Where a pass puts its maxima.

use super::best::{Best, Maxima, span};
use super::keys::Keys;
use super::lanes::{Order, reorder, widen_in_order};
use crate::simd::prefetch;
use crate::simd::prelude::*;

/// Outputs from the one that is written to the one that is prefetched.
const LOOKAHEAD: usize = 128;

pub trait Sink<R: Real> {
    /// Writes a whole vector at `start`. Its lanes are as `lanes::every` leaves them for `step`.
    fn put<S: Simd, const INDICES: bool>(
        &mut self,
        best: Best<R, S, INDICES>,
        step: usize,
        start: usize,
    );
}

impl<R: Real> Sink<R> for Maxima<'_, R> {
    #[inline(always)]
    fn put<S: Simd, const INDICES: bool>(
        &mut self,
        best: Best<R, S, INDICES>,
        step: usize,
        start: usize,
    ) {
        let value = reorder(best.value, step, Order::Natural);
        let position = reorder(best.position, step, Order::Natural);
        self.write([Best::<R, S, INDICES> { value, position }], start);
    }
}

/// The output tensors, from a chunk's first element on.
pub struct PoolOutput<'a> {
    pub values: &'a mut [u8],
    /// Empty if there are none.
    pub indices: &'a mut [i64],
}

impl<'a> PoolOutput<'a> {
    pub fn reborrow(&mut self) -> PoolOutput<'_> {
        PoolOutput { values: self.values, indices: self.indices }
    }

    /// Takes away the first `len` elements, whose values have `size` bytes.
    pub fn split_off(&mut self, len: usize, size: usize) -> PoolOutput<'a> {
        PoolOutput {
            values: self.values.split_off_mut(..len * size).unwrap_or_default(),
            indices: self.indices.split_off_mut(..len).unwrap_or_default(),
        }
    }

    /// Fills this output from the start of a longer one.
    pub fn copy_from(&mut self, source: &PoolOutput) {
        self.values.copy_from_slice(&source.values[..self.values.len()]);
        self.indices.copy_from_slice(&source.indices[..self.indices.len()]);
    }
}

/// A `PoolOutput` that takes keys, from windows that are not empty.
pub struct TypedOutput<'a, K: Keys<f32>> {
    pub keys: K,
    pub values: &'a mut [K::Element],
    pub indices: &'a mut [i64],
    /// The index of position 0.
    pub first_index: i64,
}

impl<K: Keys<f32>> Sink<f32> for TypedOutput<'_, K> {
    #[inline(always)]
    fn put<S: Simd, const INDICES: bool>(
        &mut self,
        best: Best<f32, S, INDICES>,
        step: usize,
        start: usize,
    ) {
        let simd = best.value.token();
        let lanes = lanes::<f32, S>();
        let range = span::<f32>(start, lanes);
        // With a bounds check between the stores, the compiler puts off half the work, and spills.
        let values = &mut self.values[range.clone()];
        let indices = if INDICES { &mut self.indices[range] } else { &mut [] };
        prefetch(values, LOOKAHEAD);
        self.keys.store(simd, reorder(best.value, step, Order::Natural), values);
        if INDICES {
            prefetch(indices, LOOKAHEAD);
            let [low, high] = widen_in_order::<S>(best.position, step);
            (low + self.first_index).store_slice(&mut indices[..lanes / 2]);
            (high + self.first_index).store_slice(&mut indices[lanes / 2..]);
        }
    }
}

/// Turns positions into indices, and that of an empty window into -1.
#[inline(always)]
pub fn widen<R: Real>(positions: &[R::Index], first_index: i64, indices: &mut [i64]) {
    for (index, &position) in indices.iter_mut().zip(positions) {
        let position: u64 = position.into();
        let is_somewhere = position >> (8 * size_of::<R>() - 1) == 0;
        *index = if is_somewhere { first_index + position as i64 } else { -1 };
    }
}
