//! Where a pass puts its maxima.

use super::best::{Best, Maxima, span};
use super::keys::Keys;
use super::lanes::{Order, reorder, widen_in_order};
use crate::simd::prefetch;
use crate::simd::prelude::*;

/// Outputs from the one that is written to the one that is prefetched.
const LOOKAHEAD: usize = 128;

pub trait Sink<R: Real> {
    /// The whole vector at `start`. It is taken before its maxima are computed: with a bounds check
    /// between their loads and their store, the compiler puts off half the work, and spills.
    fn slot<S: Simd>(&mut self, start: usize) -> impl Slot<R>;
}

/// Room for one vector of maxima.
pub trait Slot<R: Real> {
    /// The lanes of `best` are as `lanes::every` leaves them for `step`.
    fn put<S: Simd, const INDICES: bool>(self, best: Best<R, S, INDICES>, step: usize);
}

impl<R: Real> Sink<R> for Maxima<'_, R> {
    #[inline(always)]
    fn slot<S: Simd>(&mut self, start: usize) -> impl Slot<R> {
        let range = span::<R>(start, lanes::<R, S>());
        Maxima { values: &mut self.values[range.clone()], positions: &mut self.positions[range] }
    }
}

impl<R: Real> Slot<R> for Maxima<'_, R> {
    #[inline(always)]
    fn put<S: Simd, const INDICES: bool>(mut self, best: Best<R, S, INDICES>, step: usize) {
        let value = reorder(best.value, step, Order::Natural);
        let position = reorder(best.position, step, Order::Natural);
        self.write([Best::<R, S, INDICES> { value, position }], 0);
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
}

/// A `PoolOutput` that takes keys, from windows that are not empty. Positions are their own indices.
pub struct TypedOutput<'a, K: Keys<f32>, const HAS_INDICES: bool> {
    pub keys: K,
    pub values: &'a mut [K::Element],
    pub indices: &'a mut [i64],
}

impl<K: Keys<f32>, const HAS_INDICES: bool> Sink<f32> for TypedOutput<'_, K, HAS_INDICES> {
    #[inline(always)]
    fn slot<S: Simd>(&mut self, start: usize) -> impl Slot<f32> {
        let range = span::<f32>(start, lanes::<f32, S>());
        TypedOutput::<K, HAS_INDICES> {
            keys: self.keys,
            values: &mut self.values[range.clone()],
            indices: if HAS_INDICES { &mut self.indices[range] } else { &mut [] },
        }
    }
}

impl<K: Keys<f32>, const HAS_INDICES: bool> Slot<f32> for TypedOutput<'_, K, HAS_INDICES> {
    #[inline(always)]
    fn put<S: Simd, const INDICES: bool>(self, best: Best<f32, S, INDICES>, step: usize) {
        let simd = best.value.token();
        prefetch(self.values, LOOKAHEAD);
        self.keys.store(simd, reorder(best.value, step, Order::Natural), self.values);
        if HAS_INDICES {
            prefetch(self.indices, LOOKAHEAD);
            let [low, high] = widen_in_order::<S>(best.position, step);
            let (first_half, second_half) = self.indices.split_at_mut(S::i64s::LEN);
            low.store_slice(first_half);
            high.store_slice(second_half);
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
