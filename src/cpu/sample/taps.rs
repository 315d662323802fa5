//! The taps of a tile of points: the product of each axis's taps.
//!
//! Every kernel reads this one form, whatever the rank, the mode and the padding.

use super::axis::{Axis, Ruler};
use crate::cpu::field::Evaluator;
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::{Offsets, Storable};
use crate::spec::PerAxis;
use crate::spec::sampling::{Interpolation, Layout, Lookup, Padding};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use tract_core::prelude::TractResult;

/// Sample `p` is `seeds[p]` plus, for each tap `t`, `weights[t][p]` times the pixel at
/// `offsets[p] + deltas[t]`. Taps with a NaN weight are left out.
#[derive(Clone, Copy)]
pub struct Taps<'a, R: Real> {
    pub offsets: Offsets<'a, R>,
    pub deltas: &'a [usize],
    pub weights: &'a [Row<R>],
    /// For channel-last kernels: the weights with the seed in place of NaN.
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

/// Where a tile's taps are built.
pub struct Tile<'a, R: Real> {
    coordinates: &'a mut [Row<R>],
    offsets: &'a mut Row<R::Index>,
    seeds: &'a mut Row<R>,
    weights: &'a mut [Row<R>],
    zeroed: &'a mut [Row<R>],
}

/// What multiplies the weights.
#[derive(Clone, Copy)]
pub enum Weighting {
    Plain,
    /// The value of one more formula of the grid.
    Formula(usize),
    /// They are differentiated by this coordinate.
    Slope(usize),
}

pub struct TapMaker<'a, R> {
    level: Level,
    pub grid: Evaluator<'a, R>,
    /// In the order of a point's coordinates.
    pub axes: PerAxis<Axis>,
    deltas: SmallVec<[usize; 16]>,
    pub propagates_nan: bool,
}

impl<'a, R: Storable> TapMaker<'a, R> {
    pub fn new(level: Level, lookup: &'a Lookup, propagates_nan: bool) -> TractResult<Self> {
        let sampling = lookup.sampling;
        let nan_is_first = !propagates_nan && sampling.padding != Padding::Zeros;
        let single_precision = sampling.mode == Interpolation::Nearest
            && lookup.image.data.element != R::ELEMENT
            && lookup.addressable_in_32_bits();
        let (mut axes, mut stride) = (PerAxis::new(), 1);
        let mut deltas: SmallVec<[usize; 16]> = smallvec![0];
        for &size in lookup.image.sizes.iter().rev() {
            axes.push(Axis { size, stride, sampling, nan_is_first, single_precision });
            let inner = deltas.len();
            for tap in inner..inner * size.min(sampling.mode.taps()) {
                deltas.push(deltas[tap - inner] + stride);
            }
            stride *= size;
        }
        Ok(Self { level, grid: Evaluator::new(level, &lookup.grid)?, axes, deltas, propagates_nan })
    }

    pub fn scratch_size(&self) -> usize {
        Scratch::size::<Row<R>>(self.grid.rows() + 2 + 2 * self.deltas.len())
    }

    /// `layout` is that of the pixels that the taps are for.
    pub fn tile<'s>(&self, layout: Layout, scratch: &mut Scratch<'s>) -> Tile<'s, R> {
        Tile {
            coordinates: scratch.take(self.grid.rows()),
            offsets: &mut scratch.take(1)[0],
            seeds: &mut scratch.take(1)[0],
            weights: scratch.take(self.deltas.len()),
            zeroed: scratch.take(if layout == Layout::ChannelLast { self.deltas.len() } else { 0 }),
        }
    }

    /// `points` counts across batch items, and is at most a tile.
    pub fn make<'t>(
        &'t self,
        points: Range<usize>,
        weighting: Weighting,
        tile: &'t mut Tile<R>,
    ) -> Taps<'t, R> {
        let (len, mut taps, mut masked) = (points.len(), 1, false);
        for (index, &axis) in self.axes.iter().enumerate() {
            self.grid.evaluate(index, points.clone(), tile.coordinates);
            let slope = matches!(weighting, Weighting::Slope(of) if of == index);
            let pass =
                Pass { axis, first: index == 0, taps, len, propagates_nan: self.propagates_nan };
            masked |= match (axis.sampling.mode, slope) {
                (Interpolation::Nearest, _) => {
                    dispatch!(self.level, simd => pass.run::<R, _, 1, false>(simd, tile))
                }
                (Interpolation::Linear, false) => {
                    dispatch!(self.level, simd => pass.run::<R, _, 2, false>(simd, tile))
                }
                (Interpolation::Linear, true) => {
                    dispatch!(self.level, simd => pass.run::<R, _, 2, true>(simd, tile))
                }
                (Interpolation::Cubic, false) => {
                    dispatch!(self.level, simd => pass.run::<R, _, 4, false>(simd, tile))
                }
                (Interpolation::Cubic, true) => {
                    dispatch!(self.level, simd => pass.run::<R, _, 4, true>(simd, tile))
                }
            };
            taps *= axis.size.min(axis.sampling.mode.taps());
        }
        if let Weighting::Formula(formula) = weighting {
            self.grid.evaluate(formula, points, tile.coordinates);
            masked |= dispatch!(self.level, simd => scale::<R, _>(simd, tile, len));
        }
        if masked && !tile.zeroed.is_empty() {
            dispatch!(self.level, simd => zero_masked::<R, _>(simd, tile, len));
        }
        let zeroed = if masked { &*tile.zeroed } else { &*tile.weights };
        let padded = len.next_multiple_of(MAX_LANES);
        tile.offsets[padded..padded + MAX_LANES].fill(R::index(0));
        let offsets = &tile.offsets[..padded + MAX_LANES];
        let offsets = dispatch!(self.level, simd => Offsets::new(simd, offsets));
        let paired = self.axes[0].size.min(self.axes[0].sampling.mode.taps()).is_multiple_of(2);
        Taps {
            offsets,
            deltas: &self.deltas,
            weights: tile.weights,
            zeroed,
            seeds: tile.seeds,
            masked,
            paired,
        }
    }
}

/// Multiplies one more axis into a tile.
#[derive(Clone, Copy)]
struct Pass {
    axis: Axis,
    first: bool,
    /// Of the axes before this one.
    taps: usize,
    len: usize,
    propagates_nan: bool,
}

impl Pass {
    /// Returns whether any tap is masked.
    #[inline(always)]
    fn run<R: Real, S: Simd, const K: usize, const SLOPE: bool>(
        self,
        simd: S,
        tile: &mut Tile<R>,
    ) -> bool {
        // Spelling out the usual counts unrolls the loops over taps.
        let usual = size_of::<R>() == 4 && !SLOPE && self.axis.size >= K;
        match self.taps {
            1 if usual && self.first => {
                Self { first: true, taps: 1, ..self }.multiply::<R, S, K, SLOPE>(simd, tile, K)
            }
            taps if usual && !self.first && taps == K => {
                Self { first: false, taps: K, ..self }.multiply::<R, S, K, SLOPE>(simd, tile, K)
            }
            4 if usual && K == 2 => {
                Self { first: false, taps: 4, ..self }.multiply::<R, S, K, SLOPE>(simd, tile, K)
            }
            _ => self.multiply::<R, S, K, SLOPE>(simd, tile, self.axis.size.min(K)),
        }
    }

    /// `slots` is the number of pixels that the axis's taps cover.
    #[inline(always)]
    fn multiply<R: Real, S: Simd, const K: usize, const SLOPE: bool>(
        self,
        simd: S,
        tile: &mut Tile<R>,
        slots: usize,
    ) -> bool {
        let ruler = Ruler::<R, S>::new(simd, self.axis);
        let (coordinates, offsets, seeds) =
            (&tile.coordinates[0], &mut *tile.offsets, &mut *tile.seeds);
        let weights = &mut tile.weights[..self.taps * slots];
        let seed = R::splat(simd, if self.propagates_nan { f64::NAN } else { 0.0 });
        let mut masked = false;
        for vector in 0..self.len.next_multiple_of(MAX_LANES).min(TILE) / lanes::<R, S>() {
            let start = vector * lanes::<R, S>();
            let taps = ruler.taps::<K, SLOPE>(R::read(simd, coordinates, start));
            let index = R::to_indices::<S>(taps.first);
            if self.first {
                R::write_indices::<S>(index, offsets, start);
                R::write::<S>(R::splat(simd, 0.0), seeds, start);
                for (row, weight) in weights.iter_mut().zip(taps.weights) {
                    R::write::<S>(weight, row, start);
                }
            } else {
                let offset = R::read_indices(simd, offsets, start)
                    + index * R::index(self.axis.stride as i64);
                R::write_indices::<S>(offset, offsets, start);
                for tap in 0..self.taps {
                    let inner = R::read(simd, &weights[tap], start);
                    for slot in 0..K {
                        if slot < slots {
                            R::write::<S>(
                                inner * taps.weights[slot],
                                &mut weights[slot * self.taps + tap],
                                start,
                            );
                        }
                    }
                }
            }
            if taps.masked {
                masked = true;
                R::write::<S>(
                    taps.undefined.select(seed, R::read(simd, seeds, start)),
                    seeds,
                    start,
                );
            }
        }
        masked
    }
}

/// Multiplies the weights by the row of coordinates. Returns whether that needs the masked path.
#[inline(always)]
fn scale<R: Real, S: Simd>(simd: S, tile: &mut Tile<R>, len: usize) -> bool {
    let mut finite = Mask::<R, S>::splat(simd, true);
    for start in (0..len.min(TILE)).step_by(lanes::<R, S>()) {
        let factor = R::read(simd, &tile.coordinates[0], start);
        finite &= factor.is_finite();
        // A NaN factor would pass for a masked tap, so the seed carries it.
        R::write::<S>(R::read(simd, tile.seeds, start) * factor, tile.seeds, start);
        for row in tile.weights.iter_mut() {
            R::write::<S>(R::read(simd, row, start) * factor, row, start);
        }
    }
    finite.any_false()
}

#[inline(always)]
fn zero_masked<R: Real, S: Simd>(simd: S, tile: &mut Tile<R>, len: usize) {
    for (weights, zeroed) in tile.weights.iter().zip(tile.zeroed.iter_mut()) {
        for vector in 0..(len.min(TILE) + MAX_LANES) / lanes::<R, S>() {
            let start = vector * lanes::<R, S>();
            let weight = R::read(simd, weights, start);
            R::write::<S>(
                weight.is_nan().select(R::read(simd, tile.seeds, start), weight),
                zeroed,
                start,
            );
        }
    }
}
