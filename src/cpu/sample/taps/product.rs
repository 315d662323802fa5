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
//! Other ranks take one pass for each axis.

use super::axis::{AxisConstants, AxisMapper, SampleAxis};
use super::tile::{KernelKind, Tile};
use crate::cpu::scratch::TILE;
use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{Storable, load_every, prefetch, unrolled};
use crate::spec::sampling::Interpolation;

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
    pub mostly_interior: bool,
    pub propagates_nan: bool,
}

impl<R: Storable> AxisProduct<'_, R> {
    /// Takes one axis, or all of two or three. Returns whether any tap is masked.
    #[inline(always)]
    pub fn run<const AXES: usize>(self, level: Level, tile: &mut Tile<R>) -> bool {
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

    /// Points away from the edges need no padding, but a branch on that is often mispredicted. So
    /// where most points are interior, a first pass leaves padding out, and a second one repeats
    /// only the vectors that touched an edge.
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

    /// Writes `K` taps for each of `AXES` axes. Unless `PADDED`, taps outside the image are wrong.
    ///
    /// Bit `i` of `runs` selects the `MAX_LANES` points from `i * MAX_LANES` on. Returns the bits
    /// of the runs in which some point lacks one of its taps.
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
        let earlier: usize = self.axes[..first].iter().map(SampleAxis::slots).product();
        let scale = if tile.kind == KernelKind::Packed { PACK } else { 1 };
        let mut mappers = [AxisMapper { simd, constants: self.constants[first] }; AXES];
        let mut strides = [R::splat_index(simd, 0); AXES];
        for (at, axis) in self.axes[first..][..AXES].iter().enumerate() {
            mappers[at].constants = self.constants[first + at];
            strides[at] = R::splat_index(simd, (axis.stride * scale) as i64);
        }
        let rows = &tile.coordinates[..AXES];
        let offsets = &mut *tile.offsets;
        let nan_bias = &mut *tile.nan_bias;
        let weights = &mut tile.weights[..earlier * slots.pow(AXES as u32)];
        let undefined = R::splat(simd, if self.propagates_nan { f64::NAN } else { 0.0 });
        let mut partial = 0;
        let mut within = 0;
        while runs != 0 {
            let run = runs.trailing_zeros();
            let start = (run as usize * MAX_LANES + within).min(TILE);
            within = (within + lanes::<R, S>()) % MAX_LANES;
            runs &= runs - u32::from(within == 0);
            let mut taps = [mappers[0].interior_taps::<K>(undefined); AXES];
            unrolled::<AXES>(
                #[inline(always)]
                |axis| {
                    let coordinates = match self.interleaved {
                        Some(interleaved) if AXES > 1 => {
                            prefetch(
                                interleaved,
                                (start + LOOKAHEAD) * AXES + axis * lanes::<R, S>(),
                            );
                            load_every::<R, R, S, AXES>(simd, &interleaved[start * AXES..], axis)
                        }
                        _ => R::read(simd, &rows[axis], start),
                    };
                    let slope = self.slope == Some(axis);
                    taps[axis] = mappers[axis].interior_taps(coordinates);
                    // Only cubic padding costs more than a mispredicted branch.
                    if PADDED && (K < 4 || slots < K || slope || taps[axis].whole.any_false()) {
                        taps[axis] = mappers[axis].padded_taps(coordinates, slope);
                    }
                },
            );

            let mut whole = Mask::<R, S>::splat(simd, slots == K);
            let (mut offset, mut bias) = match first {
                0 => (R::splat_index(simd, 0), R::splat(simd, 0.0)),
                _ => (R::read_indices(simd, offsets, start), R::read(simd, nan_bias, start)),
            };
            unrolled::<AXES>(
                #[inline(always)]
                |axis| {
                    let taps = taps[axis];
                    let inner = earlier * slots.pow(axis as u32);
                    offset += R::to_indices::<S>(taps.first) * strides[axis];
                    bias = taps.undefined.select(undefined, bias);
                    whole &= taps.whole;
                    for tap in 0..inner {
                        let product = if first + axis == 0 {
                            R::splat(simd, 1.0)
                        } else {
                            R::read(simd, &weights[tap], start)
                        };
                        for slot in 0..K {
                            if slot < slots {
                                R::write::<S>(
                                    product * taps.weights[slot],
                                    &mut weights[slot * inner + tap],
                                    start,
                                );
                            }
                        }
                    }
                },
            );
            R::write_indices::<S>(offset, offsets, start);
            R::write::<S>(bias, nan_bias, start);
            partial |= u32::from(whole.any_false()) << run;
        }
        partial
    }
}
