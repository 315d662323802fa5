//! The taps of a tile of points: the product of each axis's taps.
//!
//! Every kernel reads this one form, whatever the rank, the mode and the padding.

use crate::cpu::scratch::{Row, TILE};
use crate::simd::Offsets;
use crate::simd::prelude::*;

/// Sample `p` is `seeds[p]` plus, for each tap `t`, `weights[t][p]` times the pixel at
/// `offsets[p] + deltas[t]`. Taps with a NaN weight are left out.
#[derive(Clone, Copy)]
pub struct Taps<'a, R: Real> {
    pub offsets: Offsets<'a, R>,
    pub deltas: &'a [usize],
    pub weights: &'a [Row<R>],
    /// For channel-last pixels and for pairs of quads: the weights with the seed in place of NaN.
    pub zeroed: &'a [Row<R>],
    /// NaN for a point whose coordinate is NaN, else 0.
    pub seeds: &'a Row<R>,
    /// False promises that no weight or seed is NaN.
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
pub enum Reader {
    Planar,
    /// Offsets and deltas count elements, four to a pixel.
    Quads,
    ChannelLast,
}

/// Where a tile's taps are built.
pub struct Tile<'a, R: Real> {
    pub reader: Reader,
    pub coordinates: &'a mut [Row<R>],
    pub offsets: &'a mut Row<R::Index>,
    pub seeds: &'a mut Row<R>,
    pub weights: &'a mut [Row<R>],
    pub zeroed: &'a mut [Row<R>],
}

impl<R: Real> Tile<'_, R> {
    /// Multiplies the weights by the row of coordinates. Returns whether that needs the masked path.
    #[inline(always)]
    pub fn scale<S: Simd>(&mut self, simd: S, len: usize) -> bool {
        let mut finite = Mask::<R, S>::splat(simd, true);
        for start in (0..len.min(TILE)).step_by(lanes::<R, S>()) {
            let factor = R::read(simd, &self.coordinates[0], start);
            finite &= factor.is_finite();
            // A NaN factor would pass for a masked tap, so the seed carries it.
            R::write::<S>(R::read(simd, self.seeds, start) * factor, self.seeds, start);
            for row in self.weights.iter_mut() {
                R::write::<S>(R::read(simd, row, start) * factor, row, start);
            }
        }
        finite.any_false()
    }

    #[inline(always)]
    pub fn zero_masked<S: Simd>(&mut self, simd: S, len: usize) {
        for (weights, zeroed) in self.weights.iter().zip(self.zeroed.iter_mut()) {
            for vector in 0..(len.min(TILE) + MAX_LANES) / lanes::<R, S>() {
                let start = vector * lanes::<R, S>();
                let weight = R::read(simd, weights, start);
                R::write::<S>(
                    weight.is_nan().select(R::read(simd, self.seeds, start), weight),
                    zeroed,
                    start,
                );
            }
        }
    }
}
