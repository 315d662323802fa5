//! The running maximum of a vector of windows.

use crate::simd::prelude::*;
use std::ops::Range;

/// The position of a window with no element. It stays negative when offsets are added.
#[inline(always)]
pub fn nowhere<R: Real>() -> i64 {
    -1 << (8 * size_of::<R>() - 1)
}

/// `len` elements of a chunk. Any offset fits a position, and saying so spares a check for
/// overflow.
#[inline(always)]
pub fn span<R: Real>(start: usize, len: usize) -> Range<usize> {
    let start = R::index(start as i64).into() as usize;
    start..start + len
}

/// The level at which a pass runs. Few models pool f64 without indices, so that has only the
/// target's baseline. As a constant, it leaves the other levels out of a program.
#[inline(always)]
pub fn level_for<R: Real, const INDICES: bool>(best: Level) -> Level {
    if size_of::<R>() == 8 && !INDICES { Level::baseline() } else { best }
}

/// `next` where it is greater, and so `best` in a tie or if either is NaN.
#[inline(always)]
pub fn greater<R: Real, S: Simd>(best: R::Vector<S>, next: R::Vector<S>) -> R::Vector<S> {
    // x86's maximum is exactly this selection, and cheaper. Others order the zeros.
    match cfg!(target_arch = "x86_64") {
        true => next.max(best),
        false => next.simd_gt(best).select(next, best),
    }
}

/// Values and their positions, in two buffers of one length that end in a spare vector.
pub struct Maxima<'a, R: Real> {
    pub values: &'a mut [R],
    pub positions: &'a mut [R::Index],
}

impl<R: Real> Maxima<'_, R> {
    /// A copy that a loop can keep in registers, with one bounds check for both buffers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Maxima<'_, R> {
        Maxima { positions: &mut self.positions[..self.values.len()], values: self.values }
    }

    /// `COUNT` vectors from `start` on.
    #[inline(always)]
    pub fn read<S: Simd, const INDICES: bool, const COUNT: usize>(
        &self,
        simd: S,
        start: usize,
    ) -> [Best<R, S, INDICES>; COUNT] {
        let lanes = lanes::<R, S>();
        let range = span::<R>(start, COUNT * lanes);
        let values = &self.values[range.clone()];
        let positions = &self.positions[range];
        let mut vectors = [Best::empty(simd); COUNT];
        for (index, best) in vectors.iter_mut().enumerate() {
            best.value = R::read(simd, values, index * lanes);
            best.position = R::read_indices(simd, positions, index * lanes);
        }
        vectors
    }

    #[inline(always)]
    pub fn write<S: Simd, const INDICES: bool, const COUNT: usize>(
        &mut self,
        vectors: [Best<R, S, INDICES>; COUNT],
        start: usize,
    ) {
        let lanes = lanes::<R, S>();
        let range = span::<R>(start, COUNT * lanes);
        let values = &mut self.values[range.clone()];
        let positions = &mut self.positions[range];
        // By reference: an array that is iterated by value can go through the stack.
        for (index, best) in vectors.iter().enumerate() {
            R::write::<S>(best.value, values, index * lanes);
            if INDICES {
                R::write_indices::<S>(best.position, positions, index * lanes);
            }
        }
    }

    /// Writes no more than `len` lanes.
    #[inline(always)]
    pub fn write_some<S: Simd, const INDICES: bool>(
        &mut self,
        best: Best<R, S, INDICES>,
        len: usize,
        start: usize,
    ) {
        if len >= lanes::<R, S>() {
            return self.write([best], start);
        }
        let [mut merged] = self.read::<S, INDICES, 1>(best.value.token(), start);
        let is_new = R::lane_numbers(best.value.token()).simd_lt(R::index(len as i64));
        merged.value = is_new.select(best.value, merged.value);
        merged.position = is_new.select(best.position, merged.position);
        self.write([merged], start);
    }
}

/// Without `INDICES`, positions are never written, so the compiler drops them.
#[derive(Clone, Copy)]
pub struct Best<R: Real, S: Simd, const INDICES: bool> {
    pub value: R::Vector<S>,
    pub position: R::Indices<S>,
}

impl<R: Real, S: Simd, const INDICES: bool> Best<R, S, INDICES> {
    /// The maximum of no element. Without indices it is finite, as in tract's own MaxPool.
    #[inline(always)]
    pub fn empty(simd: S) -> Self {
        let value = R::splat(simd, if INDICES { f64::NEG_INFINITY } else { R::LOWEST });
        Self { value, position: R::splat_index(simd, nowhere::<R>()) }
    }

    /// The element that starts a comparison. A NaN would stay, so it is skipped here unless
    /// `nan.rs` is going to overwrite the window.
    #[inline(always)]
    pub fn first(self) -> Self {
        if INDICES { self } else { Self::empty(self.value.token()).or(self) }
    }

    /// `next` wins only if it is greater: not in a tie, and not if either is NaN.
    #[inline(always)]
    pub fn or(self, next: Self) -> Self {
        let wins = next.value.simd_gt(self.value);
        let value = greater::<R, S>(self.value, next.value);
        // As floats, the compiler knows that the mask selects whole lanes.
        let position: R::Vector<S> = wins.select(next.position.bitcast(), self.position.bitcast());
        Self { value, position: position.bitcast() }
    }

    #[inline(always)]
    pub fn moved_by(self, offset: R::Indices<S>) -> Self {
        Self { position: self.position + offset, ..self }
    }
}
