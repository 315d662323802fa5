//! The running maximum of a vector of windows.

use crate::simd::prelude::*;

/// The position of a window with no element yet. It stays negative when offsets are added.
#[inline(always)]
pub fn nowhere<R: Real>() -> i64 {
    -1 << (8 * size_of::<R>() - 1)
}

/// Values and their positions, in two buffers that each end in a spare vector.
pub struct Maxima<'a, R: Real> {
    pub values: &'a mut [R],
    pub positions: &'a mut [R::Index],
}

/// Without `INDICES` there are no positions, and NaN is skipped as in tract's own MaxPool.
#[derive(Clone, Copy)]
pub struct Best<R: Real, S: Simd, const INDICES: bool> {
    pub value: R::Vector<S>,
    pub position: R::Indices<S>,
}

impl<R: Real, S: Simd, const INDICES: bool> Best<R, S, INDICES> {
    #[inline(always)]
    pub fn empty(simd: S) -> Self {
        let value = R::splat(simd, if INDICES { f64::NEG_INFINITY } else { R::LOWEST });
        Self { value, position: R::splat_index(simd, nowhere::<R>()) }
    }

    /// Starts at the position of the first real element, so that a window of -inf has one.
    #[inline(always)]
    pub fn at(simd: S, position: R::Indices<S>) -> Self {
        Self { position, ..Self::empty(simd) }
    }

    /// The first maximum wins, and the last NaN.
    #[inline(always)]
    fn loses_to(self, next: Self) -> Mask<R, S> {
        let greater = next.value.simd_gt(self.value);
        if INDICES { greater | next.value.is_nan() } else { greater }
    }

    #[inline(always)]
    fn replace(self, lanes: Mask<R, S>, next: Self) -> Self {
        Self {
            value: lanes.select(next.value, self.value),
            position: lanes.select(next.position, self.position),
        }
    }

    #[inline(always)]
    pub fn or(self, next: Self) -> Self {
        self.replace(self.loses_to(next), next)
    }

    /// As `or`, where only the lanes in `real` hold an element.
    #[inline(always)]
    pub fn or_where(self, real: Mask<R, S>, next: Self) -> Self {
        self.replace(real & self.loses_to(next), next)
    }

    #[inline(always)]
    pub fn read(simd: S, from: &Maxima<R>, start: usize) -> Self {
        let position = if INDICES {
            R::read_indices(simd, from.positions, start)
        } else {
            R::splat_index(simd, 0)
        };
        Self { value: R::read(simd, from.values, start), position }
    }

    #[inline(always)]
    pub fn moved_by(self, offset: R::Indices<S>) -> Self {
        Self { position: self.position + offset, ..self }
    }

    #[inline(always)]
    pub fn write(self, to: &mut Maxima<R>, start: usize) {
        R::write::<S>(self.value, to.values, start);
        if INDICES {
            R::write_indices::<S>(self.position, to.positions, start);
        }
    }
}
