//! Multiplies the taps of axes into those of a tile.

use super::axis::{AxisConstants, AxisMapper, SampleAxis};
use super::taps::{KernelKind, Tile};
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
    pub first: usize,
    /// The coordinates side by side. Without it, they are in the tile's rows.
    pub interleaved: Option<&'a [R]>,
    pub len: usize,
    /// Counts from `first`.
    pub slope: Option<usize>,
    pub mostly_interior: bool,
    pub propagates_nan: bool,
}

impl<R: Storable> AxisProduct<'_, R> {
    /// Takes one axis, or all of a usual lookup. Returns whether any tap is masked.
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
            let (mut offset, mut seed) = match first {
                0 => (R::splat_index(simd, 0), R::splat(simd, 0.0)),
                _ => (R::read_indices(simd, offsets, start), R::read(simd, nan_bias, start)),
            };
            unrolled::<AXES>(
                #[inline(always)]
                |axis| {
                    let taps = taps[axis];
                    let inner = earlier * slots.pow(axis as u32);
                    offset += R::to_indices::<S>(taps.first) * strides[axis];
                    seed = taps.undefined.select(undefined, seed);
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
            R::write::<S>(seed, nan_bias, start);
            partial |= u32::from(whole.any_false()) << run;
        }
        partial
    }
}
