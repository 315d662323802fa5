//! Sums taps from a packed image, which has four channels side by side in each pixel.
//!
//! ```text
//! for pack in packs:
//!     for point in points:
//!         sums[0..4] = sum(weights[tap][point] * pack[offsets[point] + deltas[tap]][0..4])
//!         output[4 * pack + 0..4][point] = sums[0..4]
//! ```
//!
//! One load brings two neighbouring pixels of four channels, where a gather has those of one
//! channel. A vector holds one point in every four lanes, and four such vectors are transposed into
//! rows.

use super::sum::{BlendArgs, add_tap, finish};
use crate::cpu::scratch::{Row, TILE};
use crate::simd::pack4::{self, PACK};
use crate::simd::prelude::*;
use crate::simd::{CheckedGather, RowsMut, unrolled, vector_starts};
use crate::spec::element::typed;

/// Fills one row per channel. Rows hold at least a vector. `VERBATIM` is that of the image's type.
pub fn blend<R: Real + Pixel<R>, const VERBATIM: bool>(
    level: Level,
    args: &BlendArgs<R>,
    mut rows: RowsMut<R>,
) {
    if const { size_of::<R>() != 4 } {
        unreachable!("packs are f32");
    }
    let count = args.taps.deltas.len();
    let rows = &mut rows;
    let done = const { !VERBATIM }
        && specializes(level)
        && args.taps.paired
        && match count {
            4 => dispatch!(level, simd => fill::<R, _, 2, false>(simd, args, rows, 4)),
            _ => dispatch!(level, simd => fill::<R, _, 2, false>(simd, args, rows, count)),
        };
    if !done {
        dispatch!(level, simd => fill::<R, _, 1, VERBATIM>(simd, args, rows, count));
    }
}

/// Takes `STEP` of the `count` taps from each load. With pairs, a tap outside the image is given a
/// weight of 0 and still read. That is wrong if the pixel is not finite, which shows as a NaN: then
/// this returns false, and the caller repeats it tap by tap.
#[inline(always)]
fn fill<R: Real + Pixel<R>, S: Simd, const STEP: usize, const VERBATIM: bool>(
    simd: S,
    args: &BlendArgs<R>,
    rows: &mut RowsMut<R>,
    count: usize,
) -> bool {
    let BlendArgs { taps, ref points, stride, .. } = *args;
    let count = if VERBATIM { 1 } else { count };
    let image = typed::<R>(args.image);
    let lanes = lanes::<R, S>();
    let mut rows = rows.reborrow();
    let weights = if STEP == 2 { taps.zeroed } else { taps.weights }[..count].as_chunks::<STEP>().0;
    let mut total = R::splat(simd, 0.0);
    assert!((lanes..=TILE).contains(&rows.len()) && points.start <= TILE && count >= STEP);
    for first in (0..rows.count()).step_by(PACK) {
        // The last pair of the image ends in a spare pixel.
        let runs = CheckedGather::new(
            &image[first / PACK * stride..],
            taps.offsets,
            &taps.deltas[..count],
            2 * PACK,
        );
        for at in vector_starts(rows.len(), lanes) {
            let start = (points.start + at).min(TILE);
            let sums = sum::<R, S, STEP, VERBATIM>(simd, runs.slice(start, lanes), weights, start);
            // Any NaN reaches this.
            total = sums[0].mul_add(sums[1], sums[2].mul_add(sums[3], total));
            let nan_bias = R::read(simd, taps.nan_bias, start);
            let absent = R::read(simd, &weights[0][0], start).is_nan();
            for (channel, values) in pack4::transpose::<R, S>(sums).into_iter().enumerate() {
                let values = match STEP {
                    _ if VERBATIM => absent.select(nan_bias, values),
                    1 => values + nan_bias,
                    _ => finish::<R, R, S>(values),
                };
                // The last channel fills up the last pack, and is written again.
                R::write::<S>(values, rows.row((first + channel).min(rows.count() - 1)), at);
            }
        }
    }
    STEP == 1 || !taps.masked || total.is_nan().all_false()
}

/// Sums one vector of points. Result `i` has the four channels of points `i`, `i + 4`, `i + 8`, ….
#[inline(always)]
fn sum<R: Real + Pixel<R>, S: Simd, const STEP: usize, const VERBATIM: bool>(
    simd: S,
    runs: CheckedGather<R, R, STEP>,
    weights: &[[Row<R>; STEP]],
    start: usize,
) -> [R::Vector<S>; PACK] {
    let mut sums = [R::splat(simd, 0.0); PACK];
    // Two sums at a time hide each other's latency, and their addresses still fit the registers.
    unrolled::<2>(
        #[inline(always)]
        |half| {
            for (load, weights) in weights.iter().enumerate() {
                unrolled::<2>(
                    #[inline(always)]
                    |lane| {
                        let lane = 2 * half + lane;
                        let pair = pack4::load_pairs::<R, S, STEP>(simd, runs, lane, load);
                        for (weights, pixels) in weights.iter().zip(pair) {
                            let weight = pack4::spread::<R, S>(R::read(simd, weights, start), lane);
                            sums[lane] = match STEP {
                                _ if VERBATIM => pixels,
                                1 => {
                                    add_tap::<R, R, S, true>(sums[lane], weight, pixels, R::of(0.0))
                                }
                                _ => add_tap::<R, R, S, false>(
                                    sums[lane],
                                    weight,
                                    pixels,
                                    R::of(0.0),
                                ),
                            };
                        }
                    },
                );
            }
        },
    );
    sums
}
