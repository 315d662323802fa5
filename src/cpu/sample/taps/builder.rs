//! Makes the taps of a tile of points, from the grid.

use super::axis::{AxisConstants, SampleAxis};
use super::batch::Batch;
use super::product::{AxisProduct, Outcome};
use super::tile::{Taps, Tile};
use crate::cpu::grid_expr::Evaluator;
use crate::cpu::scratch::{Row, Scratch};
use crate::simd::prelude::*;
use crate::simd::{Offsets, Storable, lane_count};
use crate::spec::PerAxis;
use crate::spec::sampling::{Interpolation, Padding, SampleInputs};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use tract_core::prelude::TractResult;

/// What multiplies the weights.
#[derive(Clone, Copy)]
pub enum Weighting {
    Plain,
    /// The value of one more formula of the grid.
    Formula(usize),
    /// Nothing. The value of this formula is returned as `Taps::factors`.
    Apart(usize),
    /// They are differentiated by this coordinate.
    Slope(usize),
}

/// How taps that padding leaves out are written. See [`Taps`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Zeroed, unless a coordinate is NaN.
    Zeroed,
    /// Masked, if there are any.
    Masked,
}

pub struct TapBuilder<'a, R> {
    level: Level,
    lanes: usize,
    pub grid: Evaluator<'a, R>,
    /// In the order of a point's coordinates.
    pub axes: PerAxis<SampleAxis>,
    constants: PerAxis<AxisConstants<R>>,
    /// The smallest `SampleAxis::interior`.
    interior: R,
    deltas: SmallVec<[usize; 16]>,
    lines: usize,
    pub propagates_nan: bool,
    /// Two or three axes, each with room for all its taps: one pass takes them together.
    is_usual: bool,
    /// If set, offsets count from the item of a tile's first point.
    pub batch: Option<Batch>,
}

impl<'a, R: Storable> TapBuilder<'a, R> {
    /// The kernel will find neighbouring pixels `pixel_stride` elements apart.
    pub fn new(
        level: Level,
        inputs: &'a SampleInputs,
        pixel_stride: usize,
        propagates_nan: bool,
    ) -> TractResult<Self> {
        let sampling = inputs.sampling;
        let nan_is_first = !propagates_nan && sampling.padding != Padding::Zeros;
        let single_precision = sampling.mode == Interpolation::Nearest
            && inputs.image.data.element != R::ELEMENT
            && inputs.addressable_in_32_bits();
        let mut axes = PerAxis::new();
        let mut stride = pixel_stride;
        let mut deltas: SmallVec<[usize; 16]> = smallvec![0];
        for &size in inputs.image.sizes.iter().rev() {
            axes.push(SampleAxis { size, stride, sampling, nan_is_first, single_precision });
            let inner = deltas.len();
            for tap in inner..inner * size.min(sampling.mode.taps()) {
                deltas.push(deltas[tap - inner] + stride);
            }
            stride = stride.saturating_mul(size);
        }
        let is_usual = matches!(axes.len(), 2 | 3)
            && axes.iter().all(|axis| axis.size >= sampling.mode.taps());
        Ok(Self {
            level,
            lanes: lane_count::<R>(level),
            grid: Evaluator::new(level, &inputs.grid)?,
            constants: axes.iter().map(SampleAxis::constants).collect(),
            interior: R::of(axes.iter().map(SampleAxis::interior).fold(1.0, f64::min)),
            lines: axes[1..].iter().map(SampleAxis::slots).product(),
            axes,
            deltas,
            propagates_nan,
            is_usual,
            batch: None,
        })
    }

    /// Taps per point.
    pub fn count(&self) -> usize {
        self.deltas.len()
    }

    /// The bytes that `tile` takes.
    pub fn scratch_size(&self) -> usize {
        Scratch::size::<Row<R>>(self.grid.interleaving_rows() + 2 + self.count())
    }

    pub fn tile<'s>(&self, scratch: &mut Scratch<'s>) -> Tile<'s, R> {
        Tile {
            coordinates: scratch.take(self.grid.interleaving_rows()),
            offsets: &mut scratch.take(1)[0],
            nan_bias: &mut scratch.take(1)[0],
            weights: scratch.take(self.count()),
        }
    }

    /// `points` counts across batch items, and is at most a tile.
    #[inline]
    pub fn make<'t>(
        &'t self,
        points: Range<usize>,
        form: Form,
        weighting: Weighting,
        tile: &'t mut Tile<R>,
    ) -> Taps<'t, R> {
        let len = points.len();
        let slope = if let Weighting::Slope(axis) = weighting { Some(axis) } else { None };
        let outcome = self.multiply(points.clone(), form, slope, tile);
        if let Some(batch) = self.batch {
            dispatch!(self.level, simd => batch.offset::<R, _>(simd, points.start, len, tile.offsets));
        }
        let keeps_factors = match weighting {
            Weighting::Plain | Weighting::Slope(_) => false,
            Weighting::Formula(formula) => {
                self.grid.evaluate(formula, points, tile.coordinates);
                let is_scaled = dispatch!(self.level, simd => tile.scale(simd, len));
                !is_scaled
            }
            Weighting::Apart(formula) => {
                self.grid.evaluate(formula, points, tile.coordinates);
                true
            }
        };
        // A vector that starts at the last point reads this far.
        let whole = len.next_multiple_of(self.lanes);
        tile.offsets[whole..whole + MAX_LANES].fill(R::index(0));
        Taps {
            nan_bias: (outcome == Outcome::NeedsMasks).then_some(tile.nan_bias),
            factors: keeps_factors.then(|| &tile.coordinates[0]),
            ..self.zeroed(len, tile.offsets, tile.weights)
        }
    }

    /// The zeroed taps of `len` points, from the rows that `make` has left.
    #[inline(always)]
    pub fn zeroed<'t>(
        &'t self,
        len: usize,
        offsets: &'t Row<R::Index>,
        weights: &'t [Row<R>],
    ) -> Taps<'t, R> {
        Taps {
            offsets: dispatch!(self.level, simd => Offsets::new(simd, &offsets[..len.next_multiple_of(self.lanes) + self.lanes])),
            deltas: &self.deltas,
            weights,
            nan_bias: None,
            factors: None,
            run: self.axes[0].slots(),
            lines: self.lines,
            line_stride: self.axes.get(1).map_or(0, |axis| axis.stride),
        }
    }

    /// Fills the tile's offsets and weights.
    fn multiply(
        &self,
        points: Range<usize>,
        form: Form,
        slope: Option<usize>,
        tile: &mut Tile<R>,
    ) -> Outcome {
        let level = self.level;
        let count = self.axes.len();
        let mut product = AxisProduct {
            axes: &self.axes,
            constants: &self.constants,
            first: 0,
            interleaved: None,
            len: points.len(),
            interior: self.interior,
            slope,
            propagates_nan: self.propagates_nan,
        };
        if const { size_of::<R>() == 4 } && specializes(level) && self.is_usual {
            let end = points.start + points.len().next_multiple_of(MAX_LANES);
            product.interleaved =
                self.grid.stored.and_then(|grid| grid.get(points.start * count..end * count));
            if product.interleaved.is_none() {
                self.grid.coordinates(count, points, tile.coordinates);
            }
            if form == Form::Zeroed && slope.is_none() {
                let outcome = match count {
                    2 => product.run::<2, false>(level, tile),
                    _ => product.run::<3, false>(level, tile),
                };
                if outcome == Outcome::Plain {
                    return outcome;
                }
            }
            return match count {
                2 => product.run::<2, true>(level, tile),
                _ => product.run::<3, true>(level, tile),
            };
        }

        let mut outcome = Outcome::Plain;
        for first in 0..count {
            self.grid.evaluate(first, points.clone(), tile.coordinates);
            let slope = slope.filter(|&axis| axis == first).map(|_| 0);
            let pass = AxisProduct { first, slope, ..product };
            if pass.run::<1, true>(level, tile) == Outcome::NeedsMasks {
                outcome = Outcome::NeedsMasks;
            }
        }
        if outcome == Outcome::Plain || form == Form::Masked {
            return outcome;
        }
        let is_zeroed = dispatch!(level, simd => tile.zero_masks(simd, points.len()));
        if is_zeroed { Outcome::Plain } else { outcome }
    }
}
