//! The taps of a tile of points: the product of each axis's taps.
//!
//! Every kernel but the window reads this one form, whatever the rank, the mode and the padding.

use crate::cpu::scratch::{Row, TILE};
use crate::simd::Offsets;
use crate::simd::prelude::*;

/// Sample `p` is `nan_bias[p]` plus, for each tap `t`, `weights[t][p]` times the pixel at
/// `offsets[p] + deltas[t]`. Taps with a NaN weight are left out.
#[derive(Clone, Copy)]
pub struct Taps<'a, R: Real> {
    pub offsets: Offsets<'a, R>,
    pub deltas: &'a [usize],
    pub weights: &'a [Row<R>],
    /// For channel-last pixels and for pairs of packs: the weights with `nan_bias` in place of NaN.
    pub zeroed: &'a [Row<R>],
    /// NaN for a point whose coordinate is NaN, else 0.
    pub nan_bias: &'a Row<R>,
    /// What each sample is still to be multiplied by, if that could not go into the weights.
    pub factors: Option<&'a Row<R>>,
    /// False promises that no weight and no `nan_bias` is NaN.
    pub masked: bool,
    /// Taps come in pairs of neighbouring pixels.
    pub paired: bool,
}

impl<R: Real> Taps<'_, R> {
    /// The largest delta.
    #[inline(always)]
    pub fn furthest(&self) -> usize {
        self.deltas.last().copied().unwrap_or(0)
    }
}

/// The kernel that taps are made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelKind {
    Planar,
    /// Offsets and deltas count elements, four to a pixel.
    Packed,
    ChannelLast,
}

/// Where a tile's taps are built.
pub struct Tile<'a, R: Real> {
    pub kind: KernelKind,
    pub coordinates: &'a mut [Row<R>],
    pub offsets: &'a mut Row<R::Index>,
    pub nan_bias: &'a mut Row<R>,
    pub weights: &'a mut [Row<R>],
    pub zeroed: &'a mut [Row<R>],
}

impl<R: Real> Tile<'_, R> {
    /// Multiplies the weights by the first row of coordinates, unless one of those is not finite:
    /// that would make NaN of a weight of 0. Returns whether it has.
    #[inline(always)]
    pub fn scale<S: Simd>(&mut self, simd: S, len: usize) -> bool {
        let starts = (0..len.min(TILE)).step_by(lanes::<R, S>());
        let factors = &mut self.coordinates[0];
        R::write::<S>(R::splat(simd, 0.0), factors, len.min(TILE));
        let mut finite = Mask::<R, S>::splat(simd, true);
        for start in starts.clone() {
            finite &= R::read(simd, factors, start).is_finite();
        }
        if finite.any_false() {
            return false;
        }
        for start in starts {
            let factor = R::read(simd, factors, start);
            for row in self.weights.iter_mut() {
                R::write::<S>(R::read(simd, row, start) * factor, row, start);
            }
        }
        true
    }

    #[inline(always)]
    pub fn zero_masked<S: Simd>(&mut self, simd: S, len: usize) {
        for (weights, zeroed) in self.weights.iter().zip(self.zeroed.iter_mut()) {
            for vector in 0..(len.min(TILE) + MAX_LANES) / lanes::<R, S>() {
                let start = vector * lanes::<R, S>();
                let weight = R::read(simd, weights, start);
                R::write::<S>(
                    weight.is_nan().select(R::read(simd, self.nan_bias, start), weight),
                    zeroed,
                    start,
                );
            }
        }
    }
}
