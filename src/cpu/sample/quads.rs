//! Sums taps from a packed image, in which one load brings two pixels of four channels.

use super::blend::{Patch, add_tap, finish};
use crate::cpu::scratch::{Row, TILE};
use crate::simd::prelude::*;
use crate::simd::quad::{self, QUAD};
use crate::simd::{Lines, Runs, unrolled, vector_starts};
use crate::spec::element::typed;

/// Fills one line per channel. Lines hold at least a vector. `VERBATIM` is that of the image's type.
pub fn blend<R: Real + Pixel<R>, const VERBATIM: bool>(
    level: Level,
    patch: &Patch<R>,
    mut lines: Lines<R>,
) {
    if const { size_of::<R>() != 4 } {
        unreachable!("quads are f32");
    }
    let (count, lines) = (patch.taps.deltas.len(), &mut lines);
    let done = const { !VERBATIM }
        && specializes(level)
        && patch.taps.paired
        && match count {
            4 => dispatch!(level, simd => fill::<R, _, 2, false>(simd, patch, lines, 4)),
            _ => dispatch!(level, simd => fill::<R, _, 2, false>(simd, patch, lines, count)),
        };
    if !done {
        dispatch!(level, simd => fill::<R, _, 1, VERBATIM>(simd, patch, lines, count));
    }
}

/// Takes `STEP` of the `count` taps from each load. In pairs, masked taps get a weight of 0, which
/// is right unless a NaN comes of it: then this returns false.
#[inline(always)]
fn fill<R: Real + Pixel<R>, S: Simd, const STEP: usize, const VERBATIM: bool>(
    simd: S,
    patch: &Patch<R>,
    lines: &mut Lines<R>,
    count: usize,
) -> bool {
    let Patch { taps, ref points, stride, .. } = *patch;
    let count = if VERBATIM { 1 } else { count };
    let (image, lanes, mut lines) = (typed::<R>(patch.image), lanes::<R, S>(), lines.reborrow());
    let weights = if STEP == 2 { taps.zeroed } else { taps.weights }[..count].as_chunks::<STEP>().0;
    let mut total = R::splat(simd, 0.0);
    assert!((lanes..=TILE).contains(&lines.len()) && points.start <= TILE && count >= STEP);
    for first in (0..lines.count()).step_by(QUAD) {
        // The last pair of the image ends in a spare pixel.
        let runs = Runs::new(
            &image[first / QUAD * stride..],
            taps.offsets,
            &taps.deltas[..count],
            2 * QUAD,
        );
        for at in vector_starts(lines.len(), lanes) {
            let start = (points.start + at).min(TILE);
            let sums = sum::<R, S, STEP, VERBATIM>(simd, runs.slice(start, lanes), weights, start);
            // Any NaN reaches this.
            total = sums[0].mul_add(sums[1], sums[2].mul_add(sums[3], total));
            let (seeds, absent) =
                (R::read(simd, taps.seeds, start), R::read(simd, &weights[0][0], start).is_nan());
            for (channel, values) in quad::transpose::<R, S>(sums).into_iter().enumerate() {
                let values = match STEP {
                    _ if VERBATIM => absent.select(seeds, values),
                    1 => values + seeds,
                    _ => finish::<R, R, S>(values),
                };
                // The last channel fills up the last quad, and is written again.
                R::write::<S>(values, lines.line((first + channel).min(lines.count() - 1)), at);
            }
        }
    }
    STEP == 1 || !taps.masked || total.is_nan().all_false()
}

/// Of a vector of points, sum number `lane` has the one in that lane of each quad.
#[inline(always)]
fn sum<R: Real + Pixel<R>, S: Simd, const STEP: usize, const VERBATIM: bool>(
    simd: S,
    runs: Runs<R, R, STEP>,
    weights: &[[Row<R>; STEP]],
    start: usize,
) -> [R::Vector<S>; QUAD] {
    let mut sums = [R::splat(simd, 0.0); QUAD];
    // Two sums at a time hide each other's latency, and their addresses still fit the registers.
    unrolled::<2>(
        #[inline(always)]
        |half| {
            for (load, weights) in weights.iter().enumerate() {
                unrolled::<2>(
                    #[inline(always)]
                    |lane| {
                        let lane = 2 * half + lane;
                        let pair = quad::load_pairs::<R, S, STEP>(simd, runs, lane, load);
                        for (weights, pixels) in weights.iter().zip(pair) {
                            let weight = quad::spread::<R, S>(R::read(simd, weights, start), lane);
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
