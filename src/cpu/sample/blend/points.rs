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
//!    other line's, where the tensor always has some.
//! 3. Bounds are checked once, for the largest offset.

use super::general;
use super::sum::{BlendArgs, add_tap, finish, no_taps};
use crate::cpu::scratch::{CACHE_LINE, Row, TILE};
use crate::simd::prelude::*;
use crate::simd::runs::{Runs, loaded_bytes};
use crate::simd::{Gather, Lanes, NanCheck, Narrow, RowsMut, prefetch, unrolled, vector_starts};
use crate::spec::element::typed;
use bytemuck::must_cast_slice;

/// The most channels that may be interleaved.
pub const MAX_INTERLEAVED: usize = 4;

/// Fills one row for each channel. Rows hold at least a vector.
pub fn blend<T: Narrow>(level: Level, args: &BlendArgs<f32>, mut rows: RowsMut<f32>) -> bool {
    let done = match args.pixel_stride {
        _ if args.taps.are_masked() => None,
        1 => blend_planes::<T>(level, args, rows.reborrow()),
        2 => blend_channels::<T, 2, true>(level, args, rows.reborrow()),
        3 => blend_channels::<T, 3, true>(level, args, rows.reborrow()),
        4 => blend_channels::<T, 4, true>(level, args, rows.reborrow()),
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
            3 => blend_channels::<T, 3, false>(level, args, rows)?,
            _ => blend_channels::<T, 1, false>(level, args, rows)?,
        };
        first += count;
    }
    Some(has_nan)
}

/// `None` for a run of another length, and if a load would pass the end of the tensor.
fn blend_channels<T: Narrow, const CHANNELS: usize, const INTERLEAVED: bool>(
    level: Level,
    args: &BlendArgs<f32>,
    rows: RowsMut<f32>,
) -> Option<bool> {
    let lines = args.taps.deltas.len() / args.taps.run;
    macro_rules! fill {
        ($run:literal, $lines:expr, $zero_point:expr) => {
            dispatch!(level, simd => fill::<T, _, CHANNELS, INTERLEAVED, $run>(simd, args, rows, $lines, $zero_point))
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
        _ if const { !INTERLEAVED && CHANNELS > 1 } => None,
        (2, _) => fill!(2, lines, args.zero_point),
        (4, _) => fill!(4, lines, args.zero_point),
        _ => None,
    }
}

/// A point has `lines` runs of `RUN` taps.
#[inline(always)]
fn fill<T: Narrow, S: Simd, const CHANNELS: usize, const INTERLEAVED: bool, const RUN: usize>(
    simd: S,
    args: &BlendArgs<f32>,
    mut rows: RowsMut<f32>,
    lines: usize,
    zero_point: f32,
) -> Option<bool> {
    let BlendArgs { taps, ref points, .. } = *args;
    let lanes = S::f32s::LEN;
    let len = rows.len();
    let channel_stride = if INTERLEAVED { 0 } else { args.channel_stride };
    let pixel_stride = if INTERLEAVED { CHANNELS } else { 1 };
    let loaded = loaded_bytes(RUN * pixel_stride * size_of::<T>()) / size_of::<T>();
    let spare = loaded - RUN * pixel_stride;
    let weights = &taps.weights.as_chunks::<RUN>().0[..lines];
    let deltas = &taps.deltas.as_chunks::<RUN>().0[..lines];
    let last = if lines == 1 { 0 } else { deltas[lines - 1][0].checked_sub(spare)? };
    let offsets = taps.offsets.slice(points.start, len);
    let furthest = (CHANNELS - 1) * channel_stride + last;
    let gather = Gather::new(typed::<T>(args.image), offsets, furthest, loaded)?;
    assert!(len >= lanes && len <= TILE && points.start <= TILE && rows.count() == CHANNELS);
    let ahead = last + taps.line_stride;

    let mut nan = NanCheck::<f32, S>::new(simd);
    for at in vector_starts(len, lanes) {
        let start = (points.start + at) % TILE;
        let reader = LineReader::<T, S, INTERLEAVED> {
            simd,
            lanes: gather.lanes(at, lanes),
            channel_stride,
            loaded,
            start,
            zero_point,
        };
        for plane in 0..CHANNELS / pixel_stride {
            // The next row of most grids reads the next line of the image.
            for lane in (0..lanes)
                .step_by((CACHE_LINE / size_of::<T>() / pixel_stride).next_power_of_two() / 2)
            {
                prefetch(reader.lanes.run(lane, plane * channel_stride), ahead);
            }
        }
        let mut sums = [no_taps::<f32, T, S>(simd); CHANNELS];
        reader.add(&mut sums, &weights[0], 0, 0);
        for line in 1..lines {
            let delta = if line == lines - 1 { last } else { deltas[line][0] - spare };
            reader.add(&mut sums, &weights[line], delta, spare);
        }
        nan.see::<T>(&sums);
        for (channel, &sum) in sums.iter().enumerate() {
            f32::write::<S>(finish::<f32, T, S>(sum), rows.row(channel), at);
        }
    }
    Some(nan.found())
}

/// Reads the lines under a vector of points.
struct LineReader<'a, T, S, const INTERLEAVED: bool> {
    simd: S,
    lanes: Lanes<'a, T>,
    channel_stride: usize,
    /// Elements in a load.
    loaded: usize,
    /// The first of the points, in their tile.
    start: usize,
    zero_point: f32,
}

impl<T: Narrow, S: Simd, const INTERLEAVED: bool> LineReader<'_, T, S, INTERLEAVED> {
    /// Adds the runs that start `skipped` elements after `delta`.
    #[inline(always)]
    fn add<const CHANNELS: usize, const RUN: usize>(
        &self,
        sums: &mut [S::f32s; CHANNELS],
        weights: &[Row<f32>; RUN],
        delta: usize,
        skipped: usize,
    ) {
        let mut runs = self.gather(delta);
        unrolled::<CHANNELS>(
            #[inline(always)]
            |channel| {
                if !INTERLEAVED && channel > 0 {
                    runs = self.gather(delta + channel * self.channel_stride);
                }
                for (tap, weights) in weights.iter().enumerate() {
                    let element =
                        skipped + if INTERLEAVED { tap * CHANNELS + channel } else { tap };
                    let pixels = T::from_words(self.simd, runs.words_at(element * size_of::<T>()));
                    let weight = f32::read(self.simd, weights, self.start);
                    sums[channel] =
                        add_tap::<f32, T, S, false>(sums[channel], weight, pixels, self.zero_point);
                }
            },
        );
    }

    #[inline(always)]
    fn gather(&self, delta: usize) -> Runs<S> {
        Runs::gather(
            self.simd,
            self.loaded * size_of::<T>(),
            #[inline(always)]
            |lane| must_cast_slice(self.lanes.run(lane, delta)),
        )
    }
}
