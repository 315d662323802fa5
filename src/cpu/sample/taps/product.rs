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
//! Other ranks take one pass for each axis. A vector of points that is away from the edges skips
//! the padding, as long as the branch on that can be predicted.

use super::axis::{AxisConstants, AxisMapper, AxisTaps, SampleAxis};
use super::tile::Tile;
use crate::cpu::scratch::{Row, TILE};
use crate::simd::blocks::{self, BLOCK};
use crate::simd::prelude::*;
use crate::simd::{NanCheck, Storable, load_every, prefetch, unrolled};
use crate::spec::sampling::{Interpolation, Padding};
use bytemuck::must_cast_slice;

/// Points from the one in use to the one whose coordinates are prefetched.
const LOOKAHEAD: usize = TILE;

#[derive(Clone, Copy)]
pub struct AxisProduct<'a, R> {
    pub axes: &'a [SampleAxis],
    pub constants: &'a [AxisConstants<R>],
    /// The first axis of this pass. The tile already has the product of those before it.
    pub first: usize,
    /// The coordinates side by side. Without it, they are in the tile's rows.
    pub interleaved: Option<&'a [R]>,
    pub len: usize,
    /// The axis whose weights are differentiated, counted from `first`.
    pub slope: Option<usize>,
    pub propagates_nan: bool,
}

impl<R: Storable> AxisProduct<'_, R> {
    /// Takes one axis, or all of two or three.
    ///
    /// Returns whether the taps are special: if `MASKED`, that one of them may be masked, and if not,
    /// that a coordinate is NaN, which zeroed taps cannot express.
    #[inline(always)]
    pub fn run<const AXES: usize, const MASKED: bool>(
        self,
        level: Level,
        tile: &mut Tile<R>,
    ) -> bool {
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
    ) -> bool {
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
    ) -> bool {
        let lanes = lanes::<R, S>();
        // With all axes in one pass, these are constants, and the loops over taps unroll.
        let first = if AXES > 1 { 0 } else { self.first };
        let slots = if AXES > 1 { K } else { self.axes[first].slots() };
        let earlier: usize = self.axes[..first].iter().map(SampleAxis::slots).product();
        let mut mappers = [AxisMapper { simd, constants: self.constants[first] }; AXES];
        let mut strides = [R::splat_index(simd, 0); AXES];
        for (at, axis) in self.axes[first..][..AXES].iter().enumerate() {
            mappers[at].constants = self.constants[first + at];
            mappers[at].constants.padding = padding;
            strides[at] = R::splat_index(simd, axis.stride as i64);
        }
        // Clamping to the border costs no more than the test.
        let tries_interior = !MASKED && K == 2 && padding != Padding::Border;
        let mut edges = EdgeHistory::default();
        let vectors = self.len.min(TILE).div_ceil(lanes);
        let interleaved =
            interleaved.filter(|_| AXES > 1).map(|grid| &grid[..vectors * lanes * AXES]);
        let rows = &tile.coordinates[..AXES];
        let offsets = &mut *tile.offsets;
        let nan_bias = &mut *tile.nan_bias;
        let weights = &mut tile.weights[..earlier * slots.pow(AXES as u32)];
        let undefined = R::splat(simd, if self.propagates_nan { f64::NAN } else { 0.0 });
        let mut special = Mask::<R, S>::splat(simd, slots < K);
        let mut nan = NanCheck::<R, S>::new(simd);
        for vector in 0..vectors {
            let start = vector * lanes;
            let (mut offset, mut bias) = match first {
                0 => (R::splat_index(simd, 0), R::splat(simd, 0.0)),
                _ => (R::read_indices(simd, offsets, start), R::read(simd, nan_bias, start)),
            };
            let coordinates = match interleaved {
                Some(grid) => deinterleave::<R, S, AXES>(simd, &grid[start * AXES..]),
                None => read_rows::<R, S, AXES>(simd, rows, start),
            };
            let (mut all, is_interior) = interior_taps::<R, S, K, AXES>(&mappers, coordinates);
            if !(tries_interior && edges.is_predictable() && is_interior) {
                edges.note(vector);
                all = self.padded_taps::<S, K, AXES, MASKED>(&mappers, coordinates, all, &mut nan);
            }
            unrolled::<AXES>(
                #[inline(always)]
                |axis| {
                    let taps = all[axis];
                    offset += R::to_indices::<S>(taps.first) * strides[axis];
                    bias = taps.position.is_nan().select(undefined, bias);
                    if MASKED {
                        special |= !taps.whole
                    }
                    let inner = earlier * slots.pow(axis as u32);
                    for tap in 0..inner {
                        let product = match first + axis {
                            0 => R::splat(simd, 1.0),
                            _ => R::read(simd, &weights[tap], start),
                        };
                        for slot in 0..K {
                            if slot < slots {
                                let row = &mut weights[slot * inner + tap];
                                R::write::<S>(product * taps.weights[slot], row, start);
                            }
                        }
                    }
                },
            );
            R::write_indices::<S>(offset, offsets, start);
            if MASKED {
                R::write::<S>(bias, nan_bias, start);
            }
        }
        special.any_true() || nan.found()
    }

    /// Replaces `taps` by those that are right at the edges too.
    #[inline(always)]
    fn padded_taps<S: Simd, const K: usize, const AXES: usize, const MASKED: bool>(
        &self,
        mappers: &[AxisMapper<R, S>; AXES],
        coordinates: [R::Vector<S>; AXES],
        mut taps: [AxisTaps<R, S, K>; AXES],
        nan: &mut NanCheck<R, S>,
    ) -> [AxisTaps<R, S, K>; AXES] {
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

/// How often the vectors of a tile have gone from the interior to an edge.
#[derive(Default)]
struct EdgeHistory {
    exits: usize,
    /// The vector after the last that was at an edge.
    after_edge: usize,
}

impl EdgeHistory {
    const MAX_EXITS: usize = 4;

    #[inline(always)]
    fn note(&mut self, vector_at_edge: usize) {
        self.exits += usize::from(vector_at_edge != self.after_edge);
        self.after_edge = vector_at_edge + 1;
    }

    #[inline(always)]
    fn is_predictable(&self) -> bool {
        self.exits < Self::MAX_EXITS
    }
}

/// The taps without padding, and whether no point needs any.
#[inline(always)]
fn interior_taps<R: Real, S: Simd, const K: usize, const AXES: usize>(
    mappers: &[AxisMapper<R, S>; AXES],
    coordinates: [R::Vector<S>; AXES],
) -> ([AxisTaps<R, S, K>; AXES], bool) {
    let mut all = [mappers[0].interior_taps(coordinates[0], false); AXES];
    let mut whole = all[0].whole;
    for axis in 1..AXES {
        all[axis] = mappers[axis].interior_taps(coordinates[axis], false);
        whole &= all[axis].whole;
    }
    (all, whole.all_true())
}

#[inline(always)]
fn read_rows<R: Real, S: Simd, const AXES: usize>(
    simd: S,
    rows: &[Row<R>],
    start: usize,
) -> [R::Vector<S>; AXES] {
    let mut coordinates = [R::splat(simd, 0.0); AXES];
    for (coordinates, row) in coordinates.iter_mut().zip(rows) {
        *coordinates = R::read(simd, row, start);
    }
    coordinates
}

/// The coordinates of a vector of points, from the start of `grid`.
#[inline(always)]
fn deinterleave<R: Storable, S: Simd, const AXES: usize>(
    simd: S,
    grid: &[R],
) -> [R::Vector<S>; AXES] {
    let grid = &grid[..AXES * lanes::<R, S>()];
    let mut coordinates = [R::splat(simd, 0.0); AXES];
    for (axis, coordinates) in coordinates.iter_mut().enumerate() {
        prefetch(grid, LOOKAHEAD * AXES + axis * lanes::<R, S>());
        *coordinates = load_every::<R, R, S, AXES>(simd, grid, axis);
    }
    // Two coordinates need only one shuffle each, if the loads put their blocks in order.
    if AXES == 2 && size_of::<R>() == size_of::<f32>() {
        let mut halves = [S::f32s::splat(simd, 0.0); 2];
        for (half, points) in halves.iter_mut().enumerate() {
            *points = blocks::join(
                simd,
                #[inline(always)]
                |block| blocks::load(simd, must_cast_slice(&grid[(2 * block + half) * BLOCK..])),
            );
        }
        let [x, y] = blocks::unzip::<S>(halves[0], halves[1]);
        coordinates[0] = x.bitcast();
        coordinates[AXES - 1] = y.bitcast();
    }
    coordinates
}
