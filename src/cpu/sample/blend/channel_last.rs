//! Sums taps from a channel-last image, with a channel in each lane.
//!
//! ```text
//! for point in points:
//!     sums[point][..] = sum(weights[tap][point] * image[offsets[point] + deltas[tap]][..])
//! ```
//!
//! The channels of a pixel are one plain load. Several points are summed at a time, so that one
//! does not wait for the latency of its own additions.

use super::sum::{BlendArgs, add_tap, finish};
use crate::cpu::scratch::TILE;
use crate::simd::prelude::*;
use crate::simd::{RowsMut, transpose, vector_starts};
use crate::spec::element::typed;

/// Points that are read together. Their addresses stay in registers for all taps.
const GROUP: usize = 8;

pub fn blend<R: Real, T: Pixel<R>>(level: Level, args: &BlendArgs<R>, sums: &mut [R], add: bool) {
    let reach = (args.taps.offsets.max() + args.taps.furthest()) * args.stride + MAX_LANES;
    let mut done = 0;
    if const { T::COMMON || (T::VERBATIM && size_of::<R>() == 4) }
        && specializes(level)
        && reach * size_of::<T>() <= args.image.len()
    {
        done = dispatch!(level, simd => in_groups::<R, T, _>(simd, args, sums, add));
    }
    if done < args.points.len() {
        dispatch!(T::level(level), simd => one_by_one::<R, T, _>(simd, args, done, sums, add));
    }
}

/// A tap outside the image is given a weight of 0 and still read. That is wrong if the pixel is not
/// finite, which shows as a NaN: then this stops. Returns how many points it has done.
#[inline(always)]
fn in_groups<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    args: &BlendArgs<R>,
    sums: &mut [R],
    add: bool,
) -> usize {
    let BlendArgs { taps, ref points, stride, zero_point, .. } = *args;
    let image = typed::<T>(args.image);
    let lanes = lanes::<R, S>();
    let reach = taps.furthest() * stride + lanes;
    let weights = if T::VERBATIM { taps.weights } else { taps.zeroed };
    for (done, sums) in (0..points.len()).step_by(GROUP).zip(sums.chunks_exact_mut(GROUP * lanes)) {
        let start = (points.start + done).min(TILE);
        let read = taps.offsets.slice(start, GROUP).reader(image, stride, reach);
        let pixels = [read(0), read(1), read(2), read(3), read(4), read(5), read(6), read(7)];
        let mut group = [R::splat(simd, 0.0); GROUP];
        for (delta, weights) in taps.deltas.iter().zip(weights) {
            let at = (delta * stride).min(reach - lanes);
            for point in 0..GROUP {
                let weight = R::Vector::<S>::splat(simd, weights[start + point]);
                let values = T::load(simd, &pixels[point][at..]);
                group[point] = match T::VERBATIM {
                    true => add_tap::<R, T, S, true>(group[point], weight, values, zero_point),
                    false => add_tap::<R, T, S, false>(group[point], weight, values, zero_point),
                };
            }
        }
        if taps.masked && !T::VERBATIM {
            let [a, b, c, d, e, f, g, h] = group;
            if ((a + b) + (c + d) + ((e + f) + (g + h))).is_nan().any_true() {
                return done;
            }
        }
        if add {
            for (point, sum) in group.iter_mut().enumerate() {
                *sum += R::read(simd, sums, point * lanes);
            }
        }
        for (point, sum) in group.into_iter().enumerate() {
            R::write::<S>(finish::<R, T, S>(sum), sums, point * lanes);
        }
    }
    points.len()
}

/// Takes any points after the first `done`, even where a vector of channels would pass the end of
/// the tensor.
#[inline(always)]
fn one_by_one<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    args: &BlendArgs<R>,
    done: usize,
    sums: &mut [R],
    add: bool,
) {
    let BlendArgs { taps, ref points, stride, zero_point, .. } = *args;
    let image = typed::<T>(args.image);
    let lanes = lanes::<R, S>();
    for (point, sums) in points.clone().zip(sums.chunks_exact_mut(lanes)).skip(done) {
        let mut sum = R::Vector::<S>::splat(simd, taps.nan_bias[point]);
        for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
            let mut pixel = &image[(taps.offsets.get(point) + delta) * stride..];
            let mut padded = [T::zeroed(); MAX_LANES];
            if pixel.len() < lanes {
                padded[..pixel.len()].copy_from_slice(pixel);
                pixel = &padded;
            }
            let weight = R::Vector::<S>::splat(simd, weights[point]);
            sum = add_tap::<R, T, S, true>(sum, weight, T::load(simd, pixel), zero_point);
        }
        if add { sum + R::read(simd, sums, 0) } else { finish::<R, T, S>(sum) }.store_slice(sums);
    }
}

/// Spreads a vector of channels per point over one row per channel. `points` ends in a whole
/// square of lanes.
pub fn to_planar<R: Real + Pixel<R>>(level: Level, points: &[R], rows: RowsMut<R>) {
    dispatch!(level, simd => spread::<R, _>(simd, points, rows));
}

#[inline(always)]
fn spread<R: Real + Pixel<R>, S: Simd>(simd: S, points: &[R], mut rows: RowsMut<R>) {
    let lanes = lanes::<R, S>();
    for start in vector_starts(rows.len(), lanes) {
        let points = &points[start * lanes..][..lanes * lanes];
        let mut square = [R::splat(simd, 0.0); MAX_LANES];
        for (point, channels) in square[..lanes].iter_mut().enumerate() {
            *channels = R::read(simd, points, point * lanes);
        }
        let square = transpose::<R, S>(square);
        for (channel, values) in square[..lanes].iter().enumerate() {
            if channel < rows.count() {
                R::write::<S>(*values, rows.row(channel), start);
            }
        }
    }
}
