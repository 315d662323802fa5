//! Reads the taps of some points and sums them.
//!
//! Both kernels add taps in the same order, so the choice between them never changes a result.

use super::taps::Taps;
use crate::cpu::scratch::TILE;
use crate::simd::prelude::*;
use crate::simd::{ForPixel, Lines, prefetch, store_some, vector_starts};
use crate::spec::element::typed;
use std::ops::Range;

/// Elements from the one in use to the one that is prefetched.
const LOOKAHEAD: usize = 2 * TILE;

/// Some points of a tile, on the image that they read.
#[derive(Clone)]
pub struct Patch<'a, R: Real> {
    pub taps: Taps<'a, R>,
    pub points: Range<usize>,
    /// From the first channel to be read to the end of the tensor.
    pub image: &'a [u8],
    /// Elements between planes, or between the pixels of a channel-last image.
    pub stride: usize,
    /// Subtracted from integer pixels.
    pub zero_point: R,
}

/// The kernels of one pixel type.
#[derive(Clone, Copy)]
pub struct Blender<R: Real> {
    /// Fills one line per plane, with a point in each lane.
    pub planar: fn(Level, &Patch<R>, Lines<R>),
    /// Writes one vector per point, with a channel in each lane, or adds to it if asked.
    pub channel_last: fn(Level, &Patch<R>, &mut [R], bool),
}

/// Points that are read together. Their addresses stay in registers for all taps.
const GROUP: usize = 8;

impl<R: Real + Pixel<R>> ForPixel<R> for Blender<R> {
    fn for_pixel<T: Pixel<R>>() -> Self {
        // Specialized loops are only worth their size in single precision.
        Self {
            planar: |level, patch, lines| match (patch.taps.paired, patch.taps.masked) {
                (true, false) if const { size_of::<R>() == 4 && !T::VERBATIM } => {
                    dispatch!(level, simd => planar::<R, T, _, true, false>(simd, patch, lines));
                }
                (true, true) if const { size_of::<R>() == 4 && !T::VERBATIM } => {
                    dispatch!(level, simd => planar::<R, T, _, true, true>(simd, patch, lines));
                }
                _ => dispatch!(level, simd => planar::<R, T, _, false, true>(simd, patch, lines)),
            },
            channel_last: |level, patch, sums, add| {
                let reach =
                    (patch.taps.offsets.max() + patch.taps.furthest()) * patch.stride + MAX_LANES;
                let mut done = 0;
                if const { size_of::<R>() == 4 } && reach * size_of::<T>() <= patch.image.len() {
                    done =
                        dispatch!(level, simd => channel_last::<R, T, _>(simd, patch, sums, add));
                }
                if done < patch.points.len() {
                    dispatch!(level, simd => channel_last_masked::<R, T, _>(simd, patch, done, sums, add));
                }
            },
        }
    }
}

#[inline(always)]
pub fn add_tap<R: Real, T: Pixel<R>, S: Simd, const MASKED: bool>(
    sum: R::Vector<S>,
    weight: R::Vector<S>,
    pixels: R::Vector<S>,
    zero_point: R,
) -> R::Vector<S> {
    let pixels = if T::INTEGER { pixels - zero_point } else { pixels };
    let added = if T::VERBATIM { pixels } else { pixels.mul_add(weight, sum) };
    if MASKED { weight.is_nan().select(sum, added) } else { added }
}

#[inline(always)]
fn planar<R: Real + Pixel<R>, T: Pixel<R>, S: Simd, const PAIRED: bool, const MASKED: bool>(
    simd: S,
    patch: &Patch<R>,
    mut lines: Lines<R>,
) {
    let Patch { taps, ref points, stride, zero_point, .. } = *patch;
    let (image, lanes, ahead) =
        (typed::<T>(patch.image), lanes::<R, S>(), taps.furthest() + LOOKAHEAD);
    for channel in 0..lines.count() {
        let (plane, line) = (&image[channel * stride..], lines.line(channel));
        for at in vector_starts(line.len(), lanes) {
            let start = (points.start + at).min(TILE);
            let offsets = taps.offsets.slice(start, lanes);
            let mut sum =
                if MASKED { R::read(simd, taps.seeds, start) } else { R::splat(simd, 0.0) };
            // Most grids advance through the image as they do through the output.
            prefetch(plane, offsets.get(0) + ahead);
            prefetch(line, at + LOOKAHEAD);
            if PAIRED {
                for (&[delta, _], weights) in
                    taps.deltas.as_chunks().0.iter().zip(taps.weights.as_chunks::<2>().0)
                {
                    let [left, right] =
                        T::gather_pairs(simd, offsets.reader(&plane[delta..], 1, 2));
                    sum = add_tap::<R, T, S, MASKED>(
                        sum,
                        R::read(simd, &weights[0], start),
                        left,
                        zero_point,
                    );
                    sum = add_tap::<R, T, S, MASKED>(
                        sum,
                        R::read(simd, &weights[1], start),
                        right,
                        zero_point,
                    );
                }
            } else {
                for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
                    let read = offsets.reader(&plane[delta..], 1, 1);
                    let values = T::gather(
                        simd,
                        #[inline(always)]
                        |lane| read(lane)[0],
                    );
                    sum = add_tap::<R, T, S, MASKED>(
                        sum,
                        R::read(simd, weights, start),
                        values,
                        zero_point,
                    );
                }
            }
            store_some::<R, R, S>(simd, sum, &mut line[at..]);
        }
    }
}

/// Gives masked taps a weight of 0, which is right unless a NaN comes of it. Stops at the first
/// group where one does, and returns how many points it has done.
#[inline(always)]
fn channel_last<R: Real, T: Pixel<R>, S: Simd>(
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
            R::write::<S>(sum, sums, point * lanes);
        }
    }
    points.len()
}

/// Takes any points after the first `done`, even where a vector of channels would pass the end of
/// the tensor.
#[inline(always)]
fn channel_last_masked<R: Real, T: Pixel<R>, S: Simd>(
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
        if add { sum + R::read(simd, sums, 0) } else { sum }.store_slice(sums);
    }
}
