//! Sums taps of either form, for any type, rank and layout, with one load for each value.
//!
//! The other kernels are faster, and leave to these what they do not take.

use super::sum::{BlendArgs, PixelSums, add_tap, finish};
use crate::cpu::scratch::TILE;
use crate::simd::prelude::*;
use crate::simd::{NanCheck, RowsMut, vector_starts};
use crate::spec::element::typed;

/// A lane is a point. Fills one row for each channel. Rows hold at least a vector.
pub fn by_point<R: Real, T: Pixel<R>>(level: Level, args: &BlendArgs<R>, rows: RowsMut<R>) -> bool {
    dispatch!(T::level(level), simd => fill_rows::<R, T, _>(simd, args, rows))
}

/// A lane is a channel.
pub fn by_channel<R: Real, T: Pixel<R>>(
    level: Level,
    args: &BlendArgs<R>,
    sums: PixelSums<R>,
) -> bool {
    dispatch!(T::level(level), simd => fill_pixels::<R, T, _>(simd, args, sums))
}

#[inline(always)]
fn fill_rows<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    args: &BlendArgs<R>,
    mut rows: RowsMut<R>,
) -> bool {
    let BlendArgs { taps, ref points, channel_stride, zero_point, .. } = *args;
    let lanes = lanes::<R, S>();
    let mut nan = NanCheck::<R, S>::new(simd);
    for channel in 0..rows.count() {
        let plane = &typed::<T>(args.image)[channel * channel_stride..];
        let row = rows.row(channel);
        for at in vector_starts(row.len(), lanes) {
            let start = (points.start + at).min(TILE);
            let read = taps.offsets.slice(start, lanes).reader(plane, taps.furthest() + 1);
            let mut sum = match taps.nan_bias {
                Some(bias) => R::read(simd, bias, start),
                None => R::splat(simd, 0.0),
            };
            for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
                let pixels = T::gather(
                    simd,
                    #[inline(always)]
                    |lane| read(lane)[delta],
                );
                sum = add_tap::<R, T, S, true>(
                    sum,
                    R::read(simd, weights, start),
                    pixels,
                    zero_point,
                );
            }
            nan.see::<T>(&[sum]);
            R::write::<S>(finish::<R, T, S>(sum), row, at);
        }
    }
    nan.found()
}

#[inline(always)]
fn fill_pixels<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    args: &BlendArgs<R>,
    sums: PixelSums<R>,
) -> bool {
    let BlendArgs { taps, ref points, channel_stride, zero_point, .. } = *args;
    let image = typed::<T>(args.image);
    let lanes = lanes::<R, S>();
    let mut nan = NanCheck::<R, S>::new(simd);
    for (index, point) in points.clone().enumerate() {
        let bias = taps.nan_bias.map_or(R::of(0.0), |bias| bias[point]);
        for channel in (0..sums.vectors * lanes).step_by(lanes) {
            let first = taps.offsets.get(point) + channel * channel_stride;
            let mut sum = R::Vector::<S>::splat(simd, bias);
            for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
                let values =
                    load_channels::<R, T, S>(simd, &image[first + delta..], channel_stride);
                let weight = R::Vector::<S>::splat(simd, weights[point]);
                sum = add_tap::<R, T, S, true>(sum, weight, values, zero_point);
            }
            nan.see::<T>(&[sum]);
            let at = index * sums.pitch + channel;
            let total = match sums.accumulates {
                true => sum + R::read(simd, sums.values, at),
                false => finish::<R, T, S>(sum),
            };
            R::write::<S>(total, sums.values, at);
        }
    }
    nan.found()
}

/// Lanes past the end of the tensor repeat its last element.
#[inline(always)]
fn load_channels<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    pixel: &[T],
    stride: usize,
) -> R::Vector<S> {
    if stride == 1 && pixel.len() >= lanes::<R, S>() {
        return T::load(simd, pixel);
    }
    let last = pixel.len() - 1;
    T::gather(
        simd,
        #[inline(always)]
        |lane| pixel[(lane * stride).min(last)],
    )
}
