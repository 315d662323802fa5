//! Multiplies the taps of each axis into those of a tile.
//!
//! ```text
//! for point in tile:
//!     offset = 0; weights = [1]
//!     for axis in axes:
//!         (first, along) = taps of coordinates[point][axis]
//!         offset += first * stride[axis]
//!         weights = [w * a for a in along for w in weights]
//! ```
//!
//! Images of two or three axes take all their axes in one pass, with loops of constant length.
//! Other ranks take one pass for each axis. Points that are away from the edges have a loop of
//! their own, which skips the padding.

use super::axis::{AxisConstants, AxisMapper, AxisTaps, SampleAxis};
use super::stored::deinterleave;
use super::tap_writer::{TapRows, TapWriter};
use super::tile::Tile;
use crate::cpu::scratch::{Row, TILE};
use crate::simd::prelude::*;
use crate::simd::{NanCheck, Storable, unrolled};
use crate::spec::sampling::{Interpolation, Padding};

/// After a vector at an edge, this many are padded without asking whether they need it. The number
/// doubles each time in a tile, which bounds the branches that can be mispredicted.
const FIRST_PADDED_VECTORS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The weights can be used as they are.
    Plain,
    /// Only masked taps can express the tile. If zeroed ones were written, they are wrong.
    NeedsMasks,
}

#[derive(Clone, Copy)]
pub struct AxisProduct<'a, R> {
    pub axes: &'a [SampleAxis],
    pub constants: &'a [AxisConstants<R>],
    /// The first axis of this pass. The tile already has the product of those before it.
    pub first: usize,
    /// The coordinates side by side. Without it, they are in the tile's rows.
    pub interleaved: Option<&'a [R]>,
    pub len: usize,
    /// The smallest `SampleAxis::interior`.
    pub interior: R,
    /// The axis whose weights are differentiated, counted from `first`.
    pub slope: Option<usize>,
    pub propagates_nan: bool,
}

impl<R: Storable> AxisProduct<'_, R> {
    /// Takes one axis, or all of two or three. Without `MASKED`, it writes zeroed taps.
    #[inline(always)]
    pub fn run<const AXES: usize, const MASKED: bool>(
        self,
        level: Level,
        tile: &mut Tile<R>,
    ) -> Outcome {
        match self.axes[0].sampling.mode {
            Interpolation::Nearest => {
                dispatch!(level, simd => self.specialize::<_, 1, AXES, MASKED>(simd, tile))
            }
            Interpolation::Linear => {
                dispatch!(level, simd => self.specialize::<_, 2, AXES, MASKED>(simd, tile))
            }
            Interpolation::Cubic => {
                dispatch!(level, simd => self.specialize::<_, 4, AXES, MASKED>(simd, tile))
            }
        }
    }

    /// The usual taps get a loop without branches for each padding and each source of coordinates.
    #[inline(always)]
    fn specialize<S: Simd, const K: usize, const AXES: usize, const MASKED: bool>(
        self,
        simd: S,
        tile: &mut Tile<R>,
    ) -> Outcome {
        let padding = self.axes[0].sampling.padding;
        macro_rules! write {
            ($padding:expr) => {
                match self.interleaved {
                    Some(grid) => {
                        self.write::<S, K, AXES, MASKED>(simd, $padding, Some(grid), tile)
                    }
                    None => self.write::<S, K, AXES, MASKED>(simd, $padding, None, tile),
                }
            };
        }
        match padding {
            _ if const { MASKED || K == 4 } => {
                self.write::<S, K, AXES, MASKED>(simd, padding, self.interleaved, tile)
            }
            Padding::Zeros => write!(Padding::Zeros),
            Padding::Border => write!(Padding::Border),
            Padding::Reflection => write!(Padding::Reflection),
        }
    }

    /// Writes `K` taps for each of `AXES` axes.
    #[inline(always)]
    fn write<S: Simd, const K: usize, const AXES: usize, const MASKED: bool>(
        self,
        simd: S,
        padding: Padding,
        interleaved: Option<&[R]>,
        tile: &mut Tile<R>,
    ) -> Outcome {
        let lanes = lanes::<R, S>();
        let first = if AXES > 1 { 0 } else { self.first };
        let mappers = AxisMapper::for_axes::<AXES>(simd, &self.constants[first..], padding);
        let last = (self.len.next_multiple_of(lanes) - lanes).min(TILE - lanes);
        let interleaved = interleaved.filter(|_| AXES > 1).map(|grid| grid.as_chunks::<AXES>().0);
        let rows = &tile.coordinates[..AXES];
        let mut writer = TapWriter::<R, S, K, AXES, MASKED>::new(
            simd,
            &self.axes[..first + AXES],
            self.propagates_nan,
            TapRows { offsets: tile.offsets, nan_bias: tile.nan_bias, weights: tile.weights },
        );

        // Clamping to the border costs no more than the test.
        let tries_interior = !MASKED && K == 2 && padding != Padding::Border && writer.is_small;
        let mut padded_len = if tries_interior { FIRST_PADDED_VECTORS * lanes } else { TILE };
        let mut nan = NanCheck::<R, S>::new(simd);
        let mut start = 0;
        while start <= last {
            while tries_interior && start <= last {
                let coordinates = coordinates::<R, S, AXES>(simd, interleaved, rows, start);
                if !are_within::<R, S, AXES>(coordinates, self.interior) {
                    break;
                }
                writer.write(interior_taps::<R, S, K, AXES>(&mappers, coordinates), start);
                start += lanes;
            }
            let last_padded = last.min(start + padded_len - lanes);
            while start <= last_padded {
                let coordinates = coordinates::<R, S, AXES>(simd, interleaved, rows, start);
                let taps = self.padded_taps::<S, K, AXES, MASKED>(&mappers, coordinates, &mut nan);
                writer.write(taps, start);
                start += lanes;
            }
            padded_len *= 2;
        }
        if writer.has_masked() || nan.found() { Outcome::NeedsMasks } else { Outcome::Plain }
    }

    /// The taps that are right at the edges too.
    #[inline(always)]
    fn padded_taps<S: Simd, const K: usize, const AXES: usize, const MASKED: bool>(
        &self,
        mappers: &[AxisMapper<R, S>; AXES],
        coordinates: [R::Vector<S>; AXES],
        nan: &mut NanCheck<R, S>,
    ) -> [AxisTaps<R, S, K>; AXES] {
        // Any taps would do to start with. The compiler drops these.
        let mut taps = [mappers[0].interior_taps(coordinates[0], false); AXES];
        let mut positions = coordinates;
        unrolled::<AXES>(
            #[inline(always)]
            |axis| {
                taps[axis] = if const { MASKED } {
                    mappers[axis].masked_taps(coordinates[axis], self.slope == Some(axis))
                } else {
                    mappers[axis].zeroed_taps(coordinates[axis])
                };
                positions[axis] = taps[axis].position;
            },
        );
        if !MASKED && K > 1 {
            nan.see::<R>(&positions);
        }
        taps
    }
}

/// Whether no coordinate is as far from 0 as `bound`, or NaN.
#[inline(always)]
fn are_within<R: Real, S: Simd, const AXES: usize>(
    coordinates: [R::Vector<S>; AXES],
    bound: R,
) -> bool {
    // As integers, the bits of NaN are above those of any number.
    let mut furthest = coordinates[0].abs().bitcast::<R::Indices<S>>();
    for coordinates in &coordinates[1..] {
        furthest = furthest.max(coordinates.abs().bitcast::<R::Indices<S>>());
    }
    furthest.bitcast::<R::Vector<S>>().simd_lt(bound).all_true()
}

#[inline(always)]
fn interior_taps<R: Real, S: Simd, const K: usize, const AXES: usize>(
    mappers: &[AxisMapper<R, S>; AXES],
    coordinates: [R::Vector<S>; AXES],
) -> [AxisTaps<R, S, K>; AXES] {
    let mut taps = [mappers[0].interior_taps(coordinates[0], false); AXES];
    for axis in 1..AXES {
        taps[axis] = mappers[axis].interior_taps(coordinates[axis], false);
    }
    taps
}

/// Of the vector of points at `start`: from `interleaved` if there is one, and else from `rows`.
#[inline(always)]
fn coordinates<R: Storable, S: Simd, const AXES: usize>(
    simd: S,
    interleaved: Option<&[[R; AXES]]>,
    rows: &[Row<R>],
    start: usize,
) -> [R::Vector<S>; AXES] {
    if let Some(grid) = interleaved {
        return deinterleave::<R, S, AXES>(simd, &grid[start..start + lanes::<R, S>()]);
    }
    let mut coordinates = [R::splat(simd, 0.0); AXES];
    for (coordinates, row) in coordinates.iter_mut().zip(rows) {
        *coordinates = R::read(simd, row, start);
    }
    coordinates
}
