//! Sums zeroed taps with a point in each lane, from planes or from up to four interleaved channels.
//!
//! ```text
//! for point in points:
//!     for channel in channels:
//!         output[channel][point] = sum(weights[tap][point] * image[offsets[point] + deltas[tap]][channel])
//! ```
//!
//! 1. The taps on one line of the image are neighbours, and so are interleaved channels. One load for
//!    each lane brings all of that run: 8 bytes are two RGBA pixels.
//! 2. A run of 6 bytes is loaded as 8. The spare bytes lie after the first line's run and before each
//!    other line's, where the tensor has some. With one line it may have none, and `general` takes over.
//! 3. Bounds are checked once, for the largest offset, and then for each line.

use super::general;
use super::sum::{BlendArgs, add_tap, finish, no_taps};
use crate::cpu::scratch::{CACHE_LINE, Row, TILE};
use crate::simd::prelude::*;
use crate::simd::runs::{Runs, loaded_len};
use crate::simd::{Gather, Lanes, NanCheck, Narrow, RowsMut, prefetch, unrolled, vector_starts};
use crate::spec::element::typed;
use std::ops::Range;

/// The most channels that may be interleaved.
pub const MAX_INTERLEAVED: usize = 4;

/// Fills one row for each channel. Rows hold at least a vector.
pub fn blend<T: Narrow>(level: Level, args: &BlendArgs<f32>, mut rows: RowsMut<f32>) -> bool {
    let done = match args.pixel_stride {
        _ if args.taps.are_masked() => None,
        1 => blend_planes::<T>(level, args, rows.reborrow()),
        2 => blend_runs::<T, 1, 2>(level, args, rows.reborrow()),
        3 => blend_runs::<T, 1, 3>(level, args, rows.reborrow()),
        4 => blend_runs::<T, 1, 4>(level, args, rows.reborrow()),
        _ => None,
    };
    done.unwrap_or_else(|| general::by_point::<f32, T>(level, args, rows))
}

/// With few taps, three planes at a time share the loads of offsets and weights.
fn blend_planes<T: Narrow>(
    level: Level,
    args: &BlendArgs<f32>,
    mut rows: RowsMut<f32>,
) -> Option<bool> {
    let is_plain = matches!((args.taps.run, args.taps.deltas.len()), (1, 1) | (2, 4));
    let mut has_nan = false;
    let mut first = 0;
    while first < rows.count() {
        let count = if first + 3 <= rows.count() && is_plain { 3 } else { 1 };
        let image = &args.image[first * args.channel_stride * size_of::<T>()..];
        let args = &BlendArgs { image, ..args.clone() };
        let rows = rows.part(first..first + count, 0..rows.len());
        has_nan |= match count {
            3 => blend_runs::<T, 3, 1>(level, args, rows)?,
            _ => blend_runs::<T, 1, 1>(level, args, rows)?,
        };
        first += count;
    }
    Some(has_nan)
}

/// Takes `PLANES` planes, or `CHANNELS` interleaved channels: one of the two is 1. `None` for a run
/// of another length, and if a load would pass the end of the tensor.
fn blend_runs<T: Narrow, const PLANES: usize, const CHANNELS: usize>(
    level: Level,
    args: &BlendArgs<f32>,
    rows: RowsMut<f32>,
) -> Option<bool> {
    let lines = args.taps.lines;
    macro_rules! fill {
        ($run:literal, $lines:expr, $zero_point:expr) => {
            dispatch!(level, simd => fill::<T, _, PLANES, CHANNELS, $run>(simd, args, rows, $lines, $zero_point))
        };
    }
    // Each arm is a loop for each type, layout and SIMD level, so those that cannot occur are left out.
    match (args.taps.run, lines) {
        _ if !specializes(level) => None,
        (1, 1) if const { <T as Narrow>::VERBATIM || <T as Narrow>::INTEGER } => {
            fill!(1, 1, args.zero_point)
        }
        _ if const { <T as Narrow>::VERBATIM } => None,
        // Frames from a camera have no zero point, and then pay for none.
        (2, 2) if const { <T as Narrow>::INTEGER } && args.zero_point == 0.0 => fill!(2, 2, 0.0),
        (2, 2) => fill!(2, 2, args.zero_point),
        _ if const { PLANES > 1 } => None,
        (2, 4) if const { size_of::<T>() == 4 && CHANNELS <= 2 } => fill!(2, 4, args.zero_point),
        (2, _) => fill!(2, lines, args.zero_point),
        (4, _) => fill!(4, lines, args.zero_point),
        _ => None,
    }
}

/// A point has `lines` runs of `RUN` taps.
#[inline(always)]
fn fill<T: Narrow, S: Simd, const PLANES: usize, const CHANNELS: usize, const RUN: usize>(
    simd: S,
    args: &BlendArgs<f32>,
    mut rows: RowsMut<f32>,
    lines: usize,
    zero_point: f32,
) -> Option<bool> {
    let BlendArgs { taps, ref points, channel_stride, .. } = *args;
    let lanes = S::f32s::LEN;
    let len = rows.len();
    let loaded = const { loaded_len::<T>(RUN * CHANNELS) };
    let spare = loaded - RUN * CHANNELS;
    let weights = &taps.weights.as_chunks::<RUN>().0[..lines];
    let deltas = &taps.deltas.as_chunks::<RUN>().0[..lines];
    let last = if lines == 1 { 0 } else { deltas[lines - 1][0].checked_sub(spare)? };
    let first_point = points.start;
    let offsets = taps.offsets.slice(first_point, len);
    let furthest = (PLANES - 1) * channel_stride + last;
    let gather = Gather::new(typed::<T>(args.image), offsets, furthest, loaded)?;
    assert!(len >= lanes && len <= TILE && rows.count() == PLANES * CHANNELS);
    // The next row of most grids reads the next line of the image.
    let ahead = last + taps.line_stride;
    let lanes_per_prefetch =
        const { (CACHE_LINE / size_of::<T>() / CHANNELS).next_power_of_two() / 2 };

    let mut nan = NanCheck::<f32, S>::new(simd);
    for at in vector_starts(len, lanes) {
        let reader = LineReader {
            simd,
            lanes: gather.lanes(at, lanes),
            channel_stride,
            points: first_point..first_point + len,
            at,
            zero_point,
        };
        for plane in 0..PLANES {
            for lane in (0..lanes).step_by(lanes_per_prefetch) {
                prefetch(reader.lanes.run(lane, plane * channel_stride), ahead);
            }
        }
        let mut sums = [[no_taps::<f32, T, S>(simd); CHANNELS]; PLANES];
        reader.add(&mut sums, &weights[0], 0, 0);
        for line in 1..lines {
            let delta = if line == lines - 1 { last } else { deltas[line][0] - spare };
            reader.add(&mut sums, &weights[line], delta, spare);
        }
        nan.see::<T>(sums.as_flattened());
        for (channel, &sum) in sums.as_flattened().iter().enumerate() {
            f32::write::<S>(finish::<f32, T, S>(sum), rows.row(channel), at);
        }
    }
    Some(nan.found())
}

/// Reads the lines under a vector of points.
struct LineReader<'a, T, S> {
    simd: S,
    lanes: Lanes<'a, T>,
    channel_stride: usize,
    /// All that are blended, in their tile.
    points: Range<usize>,
    /// Where the vector starts among them.
    at: usize,
    zero_point: f32,
}

impl<T: Narrow, S: Simd> LineReader<'_, T, S> {
    /// Adds the runs that start `skipped` elements after `delta`.
    #[inline(always)]
    fn add<const PLANES: usize, const CHANNELS: usize, const RUN: usize>(
        &self,
        sums: &mut [[S::f32s; CHANNELS]; PLANES],
        weights: &[Row<f32>; RUN],
        delta: usize,
        skipped: usize,
    ) {
        unrolled::<PLANES>(
            #[inline(always)]
            |plane| {
                let delta = delta + plane * self.channel_stride;
                let runs = Runs::gather::<T, RUN, CHANNELS>(
                    self.simd,
                    #[inline(always)]
                    |lane| self.lanes.run(lane, delta),
                );
                unrolled::<RUN>(
                    #[inline(always)]
                    |tap| {
                        let weight =
                            f32::read(self.simd, &weights[tap][self.points.clone()], self.at);
                        for (channel, sum) in sums[plane].iter_mut().enumerate() {
                            let byte = (skipped + tap * CHANNELS + channel) * size_of::<T>();
                            let pixels = T::from_words(self.simd, runs.words_at(byte));
                            *sum =
                                add_tap::<f32, T, S, false>(*sum, weight, pixels, self.zero_point);
                        }
                    },
                );
            },
        );
    }
}
