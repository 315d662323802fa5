//! Sums taps that are gathered from planes, with a point in each lane.
//!
//! ```text
//! for channel in channels:
//!     for point in points:
//!         output[channel][point] = sum(weights[tap][point] * plane[offsets[point] + deltas[tap]])
//! ```
//!
//! Linear and cubic taps come in pairs of neighbours in a row, so one load brings two of them.
//! `CheckedGather` checks the largest offset once, in place of every load.

use super::sum::{BlendArgs, add_tap, finish};
use crate::cpu::scratch::TILE;
use crate::simd::prelude::*;
use crate::simd::{CheckedGather, RowsMut, prefetch, vector_starts};
use crate::spec::element::typed;

/// Elements from the one in use to the one that is prefetched.
const LOOKAHEAD: usize = TILE;

/// Fills one row per plane. Rows hold at least a vector.
pub fn blend<R: Real, T: Pixel<R>>(level: Level, args: &BlendArgs<R>, rows: RowsMut<R>) {
    let pairs = specializes(level) && args.taps.paired;
    match args.taps.deltas.len() {
        4 if const { T::COMMON } && pairs => {
            dispatch!(T::level(level), simd => fill::<R, T, _, 2>(simd, args, rows, 4))
        }
        taps if const { T::COMMON } && pairs => {
            dispatch!(T::level(level), simd => fill::<R, T, _, 2>(simd, args, rows, taps))
        }
        taps => {
            dispatch!(T::level(level), simd => fill::<R, T, _, 1>(simd, args, rows, if T::VERBATIM { 1 } else { taps }))
        }
    }
}

/// Takes `STEP` of the `count` taps from each load.
#[inline(always)]
fn fill<R: Real, T: Pixel<R>, S: Simd, const STEP: usize>(
    simd: S,
    args: &BlendArgs<R>,
    mut rows: RowsMut<R>,
    count: usize,
) {
    let BlendArgs { taps, ref points, stride, zero_point, .. } = *args;
    let image = typed::<T>(args.image);
    let lanes = lanes::<R, S>();
    let deltas = &taps.deltas[..count];
    let weights = &taps.weights[..count];
    let ahead = taps.furthest() + LOOKAHEAD;
    assert!(rows.len() >= lanes && rows.len() <= TILE && points.start <= TILE);
    for channel in 0..rows.count() {
        let plane = &image[channel * stride..];
        let row = rows.row(channel);
        let runs = CheckedGather::<R, T, STEP>::new(plane, taps.offsets, deltas, STEP);
        for at in vector_starts(row.len(), lanes) {
            let start = (points.start + at).min(TILE);
            let runs = runs.slice(start, lanes);
            let mut sum = R::read(simd, taps.nan_bias, start);
            // Most grids advance through the image as they do through the output.
            prefetch(runs.get(0, 0), ahead);
            for (load, weights) in weights.as_chunks::<STEP>().0.iter().enumerate() {
                let pixels = match STEP {
                    1 => {
                        [T::gather(
                            simd,
                            #[inline(always)]
                            |lane| runs.get(lane, load)[0],
                        ); 2]
                    }
                    _ => T::gather_pairs(
                        simd,
                        #[inline(always)]
                        |lane| runs.get(lane, load),
                    ),
                };
                for tap in 0..STEP {
                    let weight = R::read(simd, &weights[tap], start);
                    sum = add_tap::<R, T, S, true>(sum, weight, pixels[tap], zero_point);
                }
            }
            R::write::<S>(finish::<R, T, S>(sum), row, at);
        }
    }
}
