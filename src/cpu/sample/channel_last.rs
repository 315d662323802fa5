//! Sums taps from a channel-last image, with a channel in each lane.

use super::blend::{Patch, add_tap, finish};
use crate::cpu::scratch::TILE;
use crate::simd::prelude::*;
use crate::simd::{Lines, transpose, vector_starts};
use crate::spec::element::typed;

/// Points that are read together. Their addresses stay in registers for all taps.
const GROUP: usize = 8;

pub fn blend<R: Real, T: Pixel<R>>(level: Level, patch: &Patch<R>, sums: &mut [R], add: bool) {
    let reach = (patch.taps.offsets.max() + patch.taps.furthest()) * patch.stride + MAX_LANES;
    let mut done = 0;
    if const { T::COMMON || (T::VERBATIM && size_of::<R>() == 4) }
        && specializes(level)
        && reach * size_of::<T>() <= patch.image.len()
    {
        done = dispatch!(level, simd => in_groups::<R, T, _>(simd, patch, sums, add));
    }
    if done < patch.points.len() {
        dispatch!(T::level(level), simd => one_by_one::<R, T, _>(simd, patch, done, sums, add));
    }
}

/// Gives masked taps a weight of 0, which is right unless a NaN comes of it. Stops at the first
/// group where one does, and returns how many points it has done.
#[inline(always)]
fn in_groups<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    patch: &Patch<R>,
    sums: &mut [R],
    add: bool,
) -> usize {
    let Patch { taps, ref points, stride, zero_point, .. } = *patch;
    let (image, lanes) = (typed::<T>(patch.image), lanes::<R, S>());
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
                let (weight, values) = (
                    R::Vector::<S>::splat(simd, weights[start + point]),
                    T::load(simd, &pixels[point][at..]),
                );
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
    patch: &Patch<R>,
    done: usize,
    sums: &mut [R],
    add: bool,
) {
    let Patch { taps, ref points, stride, zero_point, .. } = *patch;
    let (image, lanes) = (typed::<T>(patch.image), lanes::<R, S>());
    for (point, sums) in points.clone().zip(sums.chunks_exact_mut(lanes)).skip(done) {
        let mut sum = R::Vector::<S>::splat(simd, taps.seeds[point]);
        for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
            let (mut pixel, mut padded) =
                (&image[(taps.offsets.get(point) + delta) * stride..], [T::zeroed(); MAX_LANES]);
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

/// Spreads a vector of channels per point over one line per channel. `points` ends in a whole
/// square of lanes.
pub fn to_planar<R: Real + Pixel<R>>(level: Level, points: &[R], lines: Lines<R>) {
    dispatch!(level, simd => spread::<R, _>(simd, points, lines));
}

#[inline(always)]
fn spread<R: Real + Pixel<R>, S: Simd>(simd: S, points: &[R], mut lines: Lines<R>) {
    let lanes = lanes::<R, S>();
    for start in vector_starts(lines.len(), lanes) {
        let (points, mut square) =
            (&points[start * lanes..][..lanes * lanes], [R::splat(simd, 0.0); MAX_LANES]);
        for (point, channels) in square[..lanes].iter_mut().enumerate() {
            *channels = R::read(simd, points, point * lanes);
        }
        let square = transpose::<R, S>(square);
        for (channel, values) in square[..lanes].iter().enumerate() {
            if channel < lines.count() {
                R::write::<S>(*values, lines.line(channel), start);
            }
        }
    }
}
