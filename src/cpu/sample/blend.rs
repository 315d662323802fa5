//! Reads the taps of some points and sums them.
//!
//! Both kernels add taps in the same order, so the choice between them never changes a result.

use super::taps::Taps;
use crate::simd::prelude::*;
use crate::simd::{ForPixel, store_some, vector_starts};
use crate::spec::element::typed;
use std::ops::Range;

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
    /// Fills one row per plane, with a point in each lane.
    pub planar: fn(Level, &Patch<R>, &mut [&mut [R]]),
    /// Writes one vector per point, with a channel in each lane, or adds to it if asked.
    pub channel_last: fn(Level, &Patch<R>, &mut [R], bool),
}

impl<R: Real + Pixel<R>> ForPixel<R> for Blender<R> {
    fn for_pixel<T: Pixel<R>>() -> Self {
        // Specialized loops are only worth their size in single precision.
        Self {
            planar: |level, patch, rows| match (patch.taps.paired, patch.taps.masked) {
                (true, false) if const { size_of::<R>() == 4 && !T::VERBATIM } => {
                    dispatch!(level, simd => planar::<R, T, _, true, false>(simd, patch, rows));
                }
                (true, true) if const { size_of::<R>() == 4 && !T::VERBATIM } => {
                    dispatch!(level, simd => planar::<R, T, _, true, true>(simd, patch, rows));
                }
                _ => dispatch!(level, simd => planar::<R, T, _, false, true>(simd, patch, rows)),
            },
            channel_last: |level, patch, sums, add| {
                let reach = patch.taps.offsets.max() + patch.taps.deltas.last().unwrap_or(&0);
                let has_room =
                    (reach * patch.stride + MAX_LANES) * size_of::<T>() <= patch.image.len();
                match (has_room, patch.taps.masked) {
                    (true, false) if const { size_of::<R>() == 4 } => {
                        dispatch!(level, simd => channel_last::<R, T, _, false>(simd, patch, sums, add));
                    }
                    (true, true) if const { size_of::<R>() == 4 } => {
                        dispatch!(level, simd => channel_last::<R, T, _, true>(simd, patch, sums, add));
                    }
                    _ => {
                        dispatch!(level, simd => channel_last_at_end::<R, T, _>(simd, patch, sums, add))
                    }
                }
            },
        }
    }
}

#[inline(always)]
fn add_tap<R: Real, T: Pixel<R>, S: Simd, const MASKED: bool>(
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
    rows: &mut [&mut [R]],
) {
    let Patch { taps, ref points, stride, zero_point, .. } = *patch;
    let (image, lanes) = (typed::<T>(patch.image), lanes::<R, S>());
    for (channel, row) in rows.iter_mut().enumerate() {
        let plane = &image[channel * stride..];
        for at in vector_starts(points.len(), lanes) {
            let start = points.start + at;
            let offsets = taps.offsets.slice(start, lanes);
            let mut sum =
                if MASKED { R::read(simd, taps.seeds, start) } else { R::splat(simd, 0.0) };
            if PAIRED {
                for (deltas, weights) in
                    taps.deltas.chunks_exact(2).zip(taps.weights.chunks_exact(2))
                {
                    let [left, right] =
                        T::gather_pairs(simd, offsets.reader(&plane[deltas[0]..], 1, 2));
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
                    let pixels = T::gather(
                        simd,
                        #[inline(always)]
                        |lane| read(lane)[0],
                    );
                    sum = add_tap::<R, T, S, MASKED>(
                        sum,
                        R::read(simd, weights, start),
                        pixels,
                        zero_point,
                    );
                }
            }
            store_some::<R, R, S>(simd, sum, &mut row[at..]);
        }
    }
}

/// Points whose sums are in flight together, to hide the latency of each.
const GROUP: usize = 8;

#[inline(always)]
fn start_sum<R: Real, S: Simd>(simd: S, seed: R, sum: &[R], add: bool) -> R::Vector<S> {
    let seed = R::Vector::<S>::splat(simd, seed);
    if add { R::read(simd, sum, 0) + seed } else { seed }
}

#[inline(always)]
fn channel_last<R: Real, T: Pixel<R>, S: Simd, const MASKED: bool>(
    simd: S,
    patch: &Patch<R>,
    sums: &mut [R],
    add: bool,
) {
    let Patch { taps, ref points, stride, zero_point, .. } = *patch;
    let (image, lanes) = (typed::<T>(patch.image), lanes::<R, S>());
    for (start, sums) in points.clone().step_by(GROUP).zip(sums.chunks_exact_mut(GROUP * lanes)) {
        let (offsets, seeds) = (taps.offsets.slice(start, GROUP), &taps.seeds[start..][..GROUP]);
        let mut group = [R::splat(simd, 0.0); GROUP];
        if MASKED || add {
            for point in 0..GROUP {
                group[point] = start_sum::<R, S>(simd, seeds[point], &sums[point * lanes..], add);
            }
        }
        for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
            let (read, weights) = (
                offsets.reader(&image[delta * stride..], stride, lanes),
                &weights[start..][..GROUP],
            );
            for point in 0..GROUP {
                let weight = R::Vector::<S>::splat(simd, weights[point]);
                group[point] = add_tap::<R, T, S, MASKED>(
                    group[point],
                    weight,
                    T::load(simd, read(point)),
                    zero_point,
                );
            }
        }
        for (point, sum) in group.into_iter().enumerate() {
            R::write::<S>(sum, sums, point * lanes);
        }
    }
}

/// For tiles in which a whole vector of channels could run past the end of the tensor.
#[inline(always)]
fn channel_last_at_end<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    patch: &Patch<R>,
    sums: &mut [R],
    add: bool,
) {
    let Patch { taps, ref points, stride, zero_point, .. } = *patch;
    let (image, lanes) = (typed::<T>(patch.image), lanes::<R, S>());
    for (point, sums) in points.clone().zip(sums.chunks_exact_mut(lanes)) {
        let mut sum = start_sum::<R, S>(simd, taps.seeds[point], sums, add);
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
        sum.store_slice(sums);
    }
}
