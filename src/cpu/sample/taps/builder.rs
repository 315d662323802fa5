//! Makes the taps of a tile of points, from the grid.

use super::axis::{AxisConstants, SampleAxis};
use super::batch::Batch;
use super::product::AxisProduct;
use super::tile::{KernelKind, Taps, Tile};
use crate::cpu::grid_expr::Evaluator;
use crate::cpu::scratch::{Row, Scratch};
use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{Offsets, Storable};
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

pub struct TapBuilder<'a, R> {
    level: Level,
    pub grid: Evaluator<'a, R>,
    /// In the order of a point's coordinates.
    pub axes: PerAxis<SampleAxis>,
    constants: PerAxis<AxisConstants<R>>,
    deltas: SmallVec<[usize; 16]>,
    packed_deltas: SmallVec<[usize; 16]>,
    pub propagates_nan: bool,
    /// Two or three axes, each with room for all its taps: one pass takes them together.
    is_usual: bool,
    /// Whether to make taps without padding first, and repeat those at the edges.
    mostly_interior: bool,
    /// If set, planar offsets count from the item of a tile's first point.
    pub batch: Option<Batch>,
}

impl<'a, R: Storable> TapBuilder<'a, R> {
    pub fn new(level: Level, inputs: &'a SampleInputs, propagates_nan: bool) -> TractResult<Self> {
        let sampling = inputs.sampling;
        let nan_is_first = !propagates_nan && sampling.padding != Padding::Zeros;
        let single_precision = sampling.mode == Interpolation::Nearest
            && inputs.image.data.element != R::ELEMENT
            && inputs.addressable_in_32_bits();
        let mut axes = PerAxis::new();
        let mut stride = 1;
        let mut deltas: SmallVec<[usize; 16]> = smallvec![0];
        for &size in inputs.image.sizes.iter().rev() {
            axes.push(SampleAxis { size, stride, sampling, nan_is_first, single_precision });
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
            grid: Evaluator::new(level, &inputs.grid)?,
            constants: axes.iter().map(SampleAxis::constants).collect(),
            axes,
            packed_deltas: deltas.iter().map(|delta| delta.saturating_mul(PACK)).collect(),
            deltas,
            propagates_nan,
            is_usual,
            mostly_interior: sampling.padding == Padding::Reflection
                || (sampling.mode == Interpolation::Linear && inputs.width >= 8 * MAX_LANES),
            batch: None,
        })
    }

    /// Taps per point.
    pub fn count(&self) -> usize {
        self.deltas.len()
    }

    /// The rows of a tile's taps: offsets, nan_bias, weights and any zeroed weights.
    pub fn rows(&self, kind: KernelKind) -> usize {
        2 + self.count() * (1 + usize::from(self.zeroes(kind)))
    }

    pub fn scratch_size(&self) -> usize {
        Scratch::size::<Row<R>>(self.grid.interleaving_rows() + self.rows(KernelKind::ChannelLast))
    }

    pub fn tile<'s>(&self, kind: KernelKind, scratch: &mut Scratch<'s>) -> Tile<'s, R> {
        Tile {
            kind,
            coordinates: scratch.take(self.grid.interleaving_rows()),
            offsets: &mut scratch.take(1)[0],
            nan_bias: &mut scratch.take(1)[0],
            weights: scratch.take(self.deltas.len()),
            zeroed: scratch.take(if self.zeroes(kind) { self.deltas.len() } else { 0 }),
        }
    }

    /// Whether a kernel takes weights of 0 in place of masked ones.
    fn zeroes(&self, kind: KernelKind) -> bool {
        kind == KernelKind::ChannelLast || (kind == KernelKind::Packed && self.is_paired())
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
        let start = points.start;
        let len = points.len();
        let count = self.axes.len();
        let slope = if let Weighting::Slope(axis) = weighting { Some(axis) } else { None };
        let pass = AxisProduct {
            axes: &self.axes,
            constants: &self.constants,
            first: 0,
            interleaved: None,
            len,
            slope,
            mostly_interior: self.mostly_interior,
            propagates_nan: self.propagates_nan,
        };
        let mut masked = false;
        if const { size_of::<R>() == 4 } && specializes(level) && self.is_usual {
            let whole_vectors =
                points.start * count..(points.start + len.next_multiple_of(MAX_LANES)) * count;
            let pass = AxisProduct {
                interleaved: self.grid.stored.and_then(|grid| grid.get(whole_vectors)),
                ..pass
            };
            for axis in (0..count).filter(|_| pass.interleaved.is_none()) {
                self.grid.evaluate(axis, points.clone(), &mut tile.coordinates[axis..]);
            }
            masked =
                if count == 2 { pass.run::<2>(level, tile) } else { pass.run::<3>(level, tile) };
        } else {
            for first in 0..count {
                self.grid.evaluate(first, points.clone(), tile.coordinates);
                let slope = slope.filter(|&axis| axis == first).map(|_| 0);
                masked |= AxisProduct { first, slope, ..pass }.run::<1>(level, tile);
            }
        }
        let mut scaled = true;
        if let Weighting::Formula(formula) | Weighting::Apart(formula) = weighting {
            self.grid.evaluate(formula, points, tile.coordinates);
            scaled = matches!(weighting, Weighting::Formula(_))
                && dispatch!(self.level, simd => tile.scale(simd, len));
        }
        if masked && !tile.zeroed.is_empty() {
            dispatch!(self.level, simd => tile.zero_masked(simd, len));
        }
        if let Some(batch) = self.batch.filter(|_| tile.kind == KernelKind::Planar) {
            dispatch!(self.level, simd => batch.offset::<R, _>(simd, start, len, tile.offsets));
        }
        let padded = len.next_multiple_of(MAX_LANES);
        tile.offsets[padded..padded + MAX_LANES].fill(R::index(0));
        let zeroed = if masked { &*tile.zeroed } else { &*tile.weights };
        let taps = self.taps(
            tile.kind,
            &tile.offsets[..padded + MAX_LANES],
            [tile.weights, zeroed],
            tile.nan_bias,
            masked,
        );
        Taps { factors: (!scaled).then(|| &tile.coordinates[0]), ..taps }
    }

    pub fn taps<'t>(
        &'t self,
        kind: KernelKind,
        offsets: &'t [R::Index],
        [weights, zeroed]: [&'t [Row<R>]; 2],
        nan_bias: &'t Row<R>,
        masked: bool,
    ) -> Taps<'t, R> {
        Taps {
            offsets: dispatch!(self.level, simd => Offsets::new(simd, offsets)),
            deltas: if kind == KernelKind::Packed { &self.packed_deltas } else { &self.deltas },
            weights,
            zeroed,
            nan_bias,
            factors: None,
            masked,
            paired: self.is_paired(),
        }
    }
}
