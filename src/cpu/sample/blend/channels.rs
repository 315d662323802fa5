//! Sums zeroed taps with a channel in each lane, from a channel-last image or from a pack.
//!
//! ```text
//! for point in points:
//!     output[point][..] = sum(weights[tap][point] * image[offsets[point] + deltas[tap]][..])
//! ```
//!
//! 1. A tap is one plain load, and its weight one broadcast. No pixel is shuffled.
//! 2. For a channel-last output, several vectors of channels share each broadcast.
//! 3. For a planar output, a square of points by channels is transposed just before it is stored.

use super::general;
use super::sum::{BlendArgs, PixelSums, add_tap, finish, no_taps};
use crate::cpu::scratch::{Row, TILE};
use crate::simd::blocks::{self, BLOCK};
use crate::simd::prelude::*;
use crate::simd::{Gather, NanCheck, Narrow, RowsMut, lane_count, transpose, vector_starts};
use crate::spec::element::typed;
use bytemuck::must_cast_slice;

/// The taps of bilinear sampling, for which the loop over taps is unrolled.
const BILINEAR: usize = 4;

/// A channel-last output.
pub fn to_pixels<T: Narrow>(level: Level, args: &BlendArgs<f32>, mut sums: PixelSums<f32>) -> bool {
    let taps = args.taps;
    let lanes = lane_count::<f32>(level);
    let fits = taps.offsets.fit(typed::<T>(args.image), taps.furthest() + sums.vectors * lanes);
    if taps.are_masked() || args.channel_stride != 1 || !fits || !specializes(level) {
        return general::by_channel::<f32, T>(level, args, sums);
    }
    let mut has_nan = false;
    let mut first = 0;
    macro_rules! fill {
        ($($vectors:literal),*) => {$(
            while sums.vectors - first >= $vectors {
                has_nan |= match taps.deltas.len() {
                    BILINEAR if const { !<T as Narrow>::VERBATIM } => dispatch!(level, simd => fill_pixels::<T, _, $vectors>(simd, args, BILINEAR, first, &mut sums)),
                    count => dispatch!(level, simd => fill_pixels::<T, _, $vectors>(simd, args, count, first, &mut sums)),
                };
                first += $vectors;
            }
        )*};
    }
    fill!(4, 2, 1);
    has_nan
}

/// A planar output of at most a vector of channels. Rows hold at least a vector, the taps are zeroed,
/// and the image has a whole vector of channels.
pub fn to_rows<T: Narrow>(level: Level, args: &BlendArgs<f32>, rows: RowsMut<f32>) -> bool {
    match args.taps.deltas.len() {
        _ if const { <T as Narrow>::VERBATIM } => {
            dispatch!(level, simd => fill_rows::<T, _>(simd, args, 1, rows))
        }
        BILINEAR => dispatch!(level, simd => fill_rows::<T, _>(simd, args, BILINEAR, rows)),
        count => dispatch!(level, simd => fill_rows::<T, _>(simd, args, count, rows)),
    }
}

/// Takes `VECTORS` vectors of channels from number `first` on. A point has `count` taps.
#[inline(always)]
fn fill_pixels<T: Narrow, S: Simd, const VECTORS: usize>(
    simd: S,
    args: &BlendArgs<f32>,
    count: usize,
    first: usize,
    sums: &mut PixelSums<f32>,
) -> bool {
    let BlendArgs { taps, ref points, zero_point, .. } = *args;
    let PixelSums { pitch, accumulates, .. } = *sums;
    let lanes = S::f32s::LEN;
    let run_len = VECTORS * lanes;
    let image = &typed::<T>(args.image)[first * lanes..];
    let gather = Gather::new(image, taps.offsets.slice(0, points.end), taps.furthest(), run_len)
        .expect("the vectors fit");
    let weights = &taps.weights[..count];
    let mut copy = [0; BILINEAR];
    let deltas = in_registers(&taps.deltas[..count], &mut copy);
    let mut nan = NanCheck::<f32, S>::new(simd);
    let mut at = first * lanes;
    let values = &mut *sums.values;
    for point in points.start..points.end.min(TILE) {
        let pixels = gather.lanes(point, 1);
        let mut totals = [no_taps::<f32, T, S>(simd); VECTORS];
        for (&delta, weights) in deltas.iter().zip(weights) {
            let pixel = pixels.run(0, delta);
            let weight = S::f32s::splat(simd, weights[point]);
            for (vector, total) in totals.iter_mut().enumerate() {
                let channels = <T as Pixel<f32>>::load(simd, &pixel[vector * lanes..]);
                *total = add_tap::<f32, T, S, false>(*total, weight, channels, zero_point);
            }
        }
        nan.see::<T>(&totals);
        let output = &mut values[at..][..run_len];
        for (vector, &total) in totals.iter().enumerate() {
            let total = match accumulates {
                true => total + f32::read(simd, output, vector * lanes),
                false => finish::<f32, T, S>(total),
            };
            f32::write::<S>(total, output, vector * lanes);
        }
        at += pitch;
    }
    nan.found()
}

#[inline(always)]
fn fill_rows<T: Narrow, S: Simd>(
    simd: S,
    args: &BlendArgs<f32>,
    count: usize,
    rows: RowsMut<f32>,
) -> bool {
    // Whole packs get a loop with no test before each store.
    match rows.count() == S::f32s::LEN {
        true => fill_squares::<T, S>(simd, args, count, S::f32s::LEN, rows),
        false => fill_squares::<T, S>(simd, args, count, rows.count(), rows),
    }
}

#[inline(always)]
fn fill_squares<T: Narrow, S: Simd>(
    simd: S,
    args: &BlendArgs<f32>,
    count: usize,
    channels: usize,
    mut rows: RowsMut<f32>,
) -> bool {
    let BlendArgs { taps, ref points, zero_point, .. } = *args;
    let lanes = S::f32s::LEN;
    let len = rows.len();
    let first_point = points.start;
    let offsets = taps.offsets.slice(first_point, len);
    let gather = Gather::new(typed::<T>(args.image), offsets, taps.furthest(), lanes)
        .expect("a whole vector");
    let weights: &[Row<f32>] = &taps.weights[..count];
    let mut copy = [0; BILINEAR];
    let deltas = in_registers(&taps.deltas[..count], &mut copy);
    assert!(len >= lanes && len <= TILE);
    let spreads = spreads(simd);
    let mut nan = NanCheck::<f32, S>::new(simd);
    for at in vector_starts(len, lanes) {
        let pixels = gather.lanes(at, lanes);
        let mut square = [no_taps::<f32, T, S>(simd); MAX_LANES];
        for (&delta, weights) in deltas.iter().zip(weights) {
            let weights = &weights[first_point..][..len][at..][..lanes];
            let first_block = blocks::load(simd, must_cast_slice(weights));
            let first_block = blocks::join(
                simd,
                #[inline(always)]
                |_| first_block,
            );
            for (point, sum) in square[..lanes].iter_mut().enumerate() {
                let values = <T as Pixel<f32>>::load(simd, pixels.run(point, delta));
                // x86 is short of loads here, and SSE cannot broadcast from memory at all.
                let weight = match point {
                    ..BLOCK if cfg!(target_arch = "x86_64") => {
                        first_block.swizzle_dyn_within_blocks(spreads[point])
                    }
                    _ => S::f32s::splat(simd, weights[point]),
                };
                *sum = add_tap::<f32, T, S, false>(*sum, weight, values, zero_point);
            }
        }
        nan.see::<T>(&square[..lanes]);
        let square = transpose::<f32, S>(square);
        for (channel, values) in square[..lanes].iter().enumerate() {
            if channel < channels {
                f32::write::<S>(finish::<f32, T, S>(*values), rows.row(channel), at);
            }
        }
    }
    nan.found()
}

/// For each lane of a block, the shuffle that fills the block with it.
#[inline(always)]
fn spreads<S: Simd>(simd: S) -> [S::u8s; BLOCK] {
    let mut spreads = [S::u8s::splat(simd, 0); BLOCK];
    for (lane, spread) in spreads.iter_mut().enumerate() {
        *spread = S::u8s::from_fn(simd, |byte| (4 * lane + byte % 4) as u8);
    }
    // Where it can, the compiler would turn such a shuffle back into a load.
    if S::f32s::LEN > BLOCK { std::hint::black_box(spreads) } else { spreads }
}

/// The compiler cannot tell that stores leave the deltas alone, unless they are a local copy.
#[inline(always)]
fn in_registers<'a>(deltas: &'a [usize], copy: &'a mut [usize; BILINEAR]) -> &'a [usize] {
    if deltas.len() != BILINEAR {
        return deltas;
    }
    copy.copy_from_slice(deltas);
    copy
}
