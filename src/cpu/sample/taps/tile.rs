//! The taps of a tile of points: the product of each axis's taps.

use crate::cpu::scratch::{Row, TILE};
use crate::simd::prelude::*;
use crate::simd::{Offsets, prefetch};
use crate::spec::sampling::Image;
use std::ops::Range;

/// Sample `p` is the sum, over each tap `t`, of `weights[t][p]` times the pixel at
/// `offsets[p] + deltas[t]`. Offsets and deltas count elements.
///
/// A tap that padding leaves out still points into the image. It takes one of two forms:
///
/// - *Zeroed*: its weight is 0. That costs a kernel nothing, but makes a NaN of a pixel that is not
///   finite, so points whose sums hold a NaN are blended again.
/// - *Masked*: its weight is NaN, and the kernel skips it.
#[derive(Clone, Copy)]
pub struct Taps<'a, R: Real> {
    pub offsets: Offsets<'a, R>,
    pub deltas: &'a [usize],
    pub weights: &'a [Row<R>],
    /// Set if taps are masked. Sums start from it: NaN for a NaN coordinate, else 0.
    pub nan_bias: Option<&'a Row<R>>,
    /// What each sample is still to be multiplied by, if that could not go into the weights.
    pub factors: Option<&'a Row<R>>,
    /// Taps come in runs of this many neighbouring pixels, one on each of `lines` lines of the image.
    pub run: usize,
    pub lines: usize,
    /// From one line of the image to the next.
    pub line_stride: usize,
}

impl<R: Real> Taps<'_, R> {
    #[inline(always)]
    pub fn are_masked(&self) -> bool {
        self.nan_bias.is_some()
    }

    /// The largest delta.
    #[inline(always)]
    pub fn furthest(&self) -> usize {
        self.deltas.last().copied().unwrap_or(0)
    }

    /// A few points in each of many images miss the cache in a way that no hardware predicts.
    pub fn prefetch(&self, image: &Image, item: usize, points: Range<usize>) {
        let plane = image.data.bytes_from(image.start(item, 0));
        let furthest = self.furthest();
        let size = image.data.element.size();
        prefetch(plane, self.offsets.get(points.start) * size);
        for point in points.step_by(4) {
            prefetch(plane, (self.offsets.get(point) + furthest) * size);
        }
    }
}

/// Where a tile's taps are built.
pub struct Tile<'a, R: Real> {
    pub coordinates: &'a mut [Row<R>],
    pub offsets: &'a mut Row<R::Index>,
    pub nan_bias: &'a mut Row<R>,
    pub weights: &'a mut [Row<R>],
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

    /// Turns masked taps into zeroed ones, unless a coordinate is NaN. Returns whether it has.
    #[inline(always)]
    pub fn zero_masks<S: Simd>(&mut self, simd: S, len: usize) -> bool {
        let starts = (0..len.min(TILE)).step_by(lanes::<R, S>());
        for start in starts.clone() {
            if R::read(simd, self.nan_bias, start).is_nan().any_true() {
                return false;
            }
        }
        for row in self.weights.iter_mut() {
            for start in starts.clone() {
                let weight = R::read(simd, row, start);
                R::write::<S>(weight.is_nan().select(R::splat(simd, 0.0), weight), row, start);
            }
        }
        true
    }
}
