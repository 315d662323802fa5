//! The taps of a tile of points: the product of each axis's taps.
//!
//! Every kernel reads this one form, whatever the rank, the mode and the padding.

use super::axis::{Axis, Marks, Ruler};
use super::batch::Batch;
use crate::cpu::field::Evaluator;
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::quad::QUAD;
use crate::simd::{Offsets, Storable, load_every, prefetch, unrolled};
use crate::spec::PerAxis;
use crate::spec::sampling::{Interpolation, Lookup, Padding};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use tract_core::prelude::TractResult;

/// Points from the one in use to the one whose coordinates are prefetched.
const LOOKAHEAD: usize = TILE;

/// Sample `p` is `seeds[p]` plus, for each tap `t`, `weights[t][p]` times the pixel at
/// `offsets[p] + deltas[t]`. Taps with a NaN weight are left out.
#[derive(Clone, Copy)]
pub struct Taps<'a, R: Real> {
    pub offsets: Offsets<'a, R>,
    pub deltas: &'a [usize],
    pub weights: &'a [Row<R>],
    /// For all but the planar kernel: the weights with the seed in place of NaN.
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Planar,
    /// Offsets and deltas count elements, four to a pixel.
    Quads,
    ChannelLast,
}

/// Where a tile's taps are built.
pub struct Tile<'a, R: Real> {
    reader: Reader,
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
    marks: PerAxis<Marks<R>>,
    deltas: SmallVec<[usize; 16]>,
    quad_deltas: SmallVec<[usize; 16]>,
    pub propagates_nan: bool,
    /// Two or three axes, each with room for all its taps: one pass takes them together.
    is_usual: bool,
    /// Rows are long, or padding is dear: it pays to try without.
    mostly_interior: bool,
    /// If set, planar offsets count from the item of a tile's first point.
    pub batch: Option<Batch>,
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
        let is_usual = matches!(axes.len(), 2 | 3)
            && axes.iter().all(|axis| axis.size >= sampling.mode.taps());
        Ok(Self {
            level,
            grid: Evaluator::new(level, &lookup.grid)?,
            marks: axes.iter().map(Axis::marks).collect(),
            axes,
            quad_deltas: deltas.iter().map(|delta| delta.saturating_mul(QUAD)).collect(),
            deltas,
            propagates_nan,
            is_usual,
            mostly_interior: sampling.padding == Padding::Reflection
                || (sampling.mode == Interpolation::Linear && lookup.width >= 8 * MAX_LANES),
            batch: None,
        })
    }

    pub fn scratch_size(&self) -> usize {
        Scratch::size::<Row<R>>(self.grid.weaving_rows() + 2 + 2 * self.deltas.len())
    }

    pub fn tile<'s>(&self, reader: Reader, scratch: &mut Scratch<'s>) -> Tile<'s, R> {
        Tile {
            reader,
            coordinates: scratch.take(self.grid.weaving_rows()),
            offsets: &mut scratch.take(1)[0],
            seeds: &mut scratch.take(1)[0],
            weights: scratch.take(self.deltas.len()),
            zeroed: scratch.take(if self.zeroes(reader) { self.deltas.len() } else { 0 }),
        }
    }

    /// Whether a kernel takes weights of 0 in place of masked ones.
    fn zeroes(&self, reader: Reader) -> bool {
        reader == Reader::ChannelLast || (reader == Reader::Quads && self.is_paired())
    }

    fn is_paired(&self) -> bool {
        self.axes[0].slots().is_multiple_of(2)
    }

    /// `points` counts across batch items, and is at most a tile.
    pub fn make<'t>(
        &'t self,
        points: Range<usize>,
        weighting: Weighting,
        tile: &'t mut Tile<R>,
    ) -> Taps<'t, R> {
        let level = self.level;
        let (start, len, count) = (points.start, points.len(), self.axes.len());
        let slope = if let Weighting::Slope(axis) = weighting { Some(axis) } else { None };
        let pass = Pass {
            axes: &self.axes,
            marks: &self.marks,
            first: 0,
            woven: None,
            len,
            slope,
            mostly_interior: self.mostly_interior,
            propagates_nan: self.propagates_nan,
        };
        let mut masked = false;
        if const { size_of::<R>() == 4 } && specializes(level) && self.is_usual {
            let whole_vectors =
                points.start * count..(points.start + len.next_multiple_of(MAX_LANES)) * count;
            let pass =
                Pass { woven: self.grid.stored.and_then(|grid| grid.get(whole_vectors)), ..pass };
            for axis in (0..count).filter(|_| pass.woven.is_none()) {
                self.grid.evaluate(axis, points.clone(), &mut tile.coordinates[axis..]);
            }
            masked =
                if count == 2 { pass.run::<2>(level, tile) } else { pass.run::<3>(level, tile) };
        } else {
            for first in 0..count {
                self.grid.evaluate(first, points.clone(), tile.coordinates);
                let slope = slope.filter(|&axis| axis == first).map(|_| 0);
                masked |= Pass { first, slope, ..pass }.run::<1>(level, tile);
            }
        }
        if let Weighting::Formula(formula) = weighting {
            self.grid.evaluate(formula, points, tile.coordinates);
            masked |= dispatch!(self.level, simd => scale::<R, _>(simd, tile, len));
        }
        if masked && !tile.zeroed.is_empty() {
            dispatch!(self.level, simd => zero_masked::<R, _>(simd, tile, len));
        }
        if let Some(batch) = self.batch.filter(|_| tile.reader == Reader::Planar) {
            dispatch!(self.level, simd => batch.offset::<R, _>(simd, start, len, tile.offsets));
        }
        let zeroed = if masked { &*tile.zeroed } else { &*tile.weights };
        let padded = len.next_multiple_of(MAX_LANES);
        tile.offsets[padded..padded + MAX_LANES].fill(R::index(0));
        let offsets = &tile.offsets[..padded + MAX_LANES];
        let offsets = dispatch!(self.level, simd => Offsets::new(simd, offsets));
        Taps {
            offsets,
            deltas: if tile.reader == Reader::Quads { &self.quad_deltas } else { &self.deltas },
            weights: tile.weights,
            zeroed,
            seeds: tile.seeds,
            masked,
            paired: self.is_paired(),
        }
    }
}

/// Multiplies some more axes into a tile.
#[derive(Clone, Copy)]
struct Pass<'a, R> {
    axes: &'a [Axis],
    marks: &'a [Marks<R>],
    first: usize,
    /// The coordinates side by side. Without it, they are in the tile's rows.
    woven: Option<&'a [R]>,
    len: usize,
    /// Counts from `first`.
    slope: Option<usize>,
    mostly_interior: bool,
    propagates_nan: bool,
}

impl<R: Storable> Pass<'_, R> {
    /// Takes one axis, or all of a usual lookup. Returns whether any tap is masked.
    #[inline(always)]
    fn run<const AXES: usize>(self, level: Level, tile: &mut Tile<R>) -> bool {
        match self.axes[0].sampling.mode {
            Interpolation::Nearest => {
                dispatch!(level, simd => self.multiply::<_, 1, AXES>(simd, tile))
            }
            Interpolation::Linear => {
                dispatch!(level, simd => self.multiply::<_, 2, AXES>(simd, tile))
            }
            Interpolation::Cubic => {
                dispatch!(level, simd => self.multiply::<_, 4, AXES>(simd, tile))
            }
        }
    }

    /// A branch to spare the vectors that are away from the edges would often be mispredicted. So if
    /// they are many, all are first taken to be, and the others are then done again.
    #[inline(always)]
    fn multiply<S: Simd, const K: usize, const AXES: usize>(
        self,
        simd: S,
        tile: &mut Tile<R>,
    ) -> bool {
        const { assert!(TILE / MAX_LANES <= u32::BITS as usize) };
        let mut pending = u32::MAX >> (u32::BITS as usize - self.len.div_ceil(MAX_LANES));
        if AXES > 1 && K < 4 && self.mostly_interior && self.slope.is_none() {
            pending = self.write::<S, K, AXES, false>(simd, tile, pending);
        }
        pending != 0 && self.write::<S, K, AXES, true>(simd, tile, pending) != 0
    }

    /// `runs` has a bit for each `MAX_LANES` points to write. Returns those that are not whole.
    #[inline(always)]
    fn write<S: Simd, const K: usize, const AXES: usize, const PADDED: bool>(
        self,
        simd: S,
        tile: &mut Tile<R>,
        mut runs: u32,
    ) -> u32 {
        // With all axes in one pass, these are constants, and the loops over taps unroll.
        let (first, slots) =
            if AXES > 1 { (0, K) } else { (self.first, self.axes[self.first].slots()) };
        let earlier: usize = self.axes[..first].iter().map(Axis::slots).product();
        let scale = if tile.reader == Reader::Quads { QUAD } else { 1 };
        let mut rulers = [Ruler { simd, marks: self.marks[first] }; AXES];
        let mut strides = [R::splat_index(simd, 0); AXES];
        for (at, axis) in self.axes[first..][..AXES].iter().enumerate() {
            rulers[at].marks = self.marks[first + at];
            strides[at] = R::splat_index(simd, (axis.stride * scale) as i64);
        }
        let (rows, offsets, seeds) =
            (&tile.coordinates[..AXES], &mut *tile.offsets, &mut *tile.seeds);
        let weights = &mut tile.weights[..earlier * slots.pow(AXES as u32)];
        let undefined = R::splat(simd, if self.propagates_nan { f64::NAN } else { 0.0 });
        let mut partial = 0;
        let mut within = 0;
        while runs != 0 {
            let run = runs.trailing_zeros();
            let start = (run as usize * MAX_LANES + within).min(TILE);
            within = (within + lanes::<R, S>()) % MAX_LANES;
            runs &= runs - u32::from(within == 0);
            let mut taps = [rulers[0].interior_taps::<K>(undefined); AXES];
            unrolled::<AXES>(
                #[inline(always)]
                |axis| {
                    let coordinates = match self.woven {
                        Some(woven) if AXES > 1 => {
                            prefetch(woven, (start + LOOKAHEAD) * AXES + axis * lanes::<R, S>());
                            load_every::<R, R, S, AXES>(simd, &woven[start * AXES..], axis)
                        }
                        _ => R::read(simd, &rows[axis], start),
                    };
                    let slope = self.slope == Some(axis);
                    taps[axis] = rulers[axis].interior_taps(coordinates);
                    // Only cubic padding costs more than a mispredicted branch.
                    if PADDED && (K < 4 || slots < K || slope || taps[axis].whole.any_false()) {
                        taps[axis] = rulers[axis].padded_taps(coordinates, slope);
                    }
                },
            );

            let mut whole = Mask::<R, S>::splat(simd, slots == K);
            let (mut offset, mut seed) = match first {
                0 => (R::splat_index(simd, 0), R::splat(simd, 0.0)),
                _ => (R::read_indices(simd, offsets, start), R::read(simd, seeds, start)),
            };
            unrolled::<AXES>(
                #[inline(always)]
                |axis| {
                    let (taps, inner) = (taps[axis], earlier * slots.pow(axis as u32));
                    offset += R::to_indices::<S>(taps.first) * strides[axis];
                    seed = taps.undefined.select(undefined, seed);
                    whole &= taps.whole;
                    for tap in 0..inner {
                        let product = if first + axis == 0 {
                            R::splat(simd, 1.0)
                        } else {
                            R::read(simd, &weights[tap], start)
                        };
                        for slot in (0..K).filter(|&slot| slot < slots) {
                            R::write::<S>(
                                product * taps.weights[slot],
                                &mut weights[slot * inner + tap],
                                start,
                            );
                        }
                    }
                },
            );
            R::write_indices::<S>(offset, offsets, start);
            R::write::<S>(seed, seeds, start);
            partial |= u32::from(whole.any_false()) << run;
        }
        partial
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
