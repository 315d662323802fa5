//! For each tap of each point, the dot product of its pixel's channels with the upstream gradient.

use super::inputs::read_padded;
use crate::cpu::sample::taps::Taps;
use crate::cpu::scratch::{ROW, Row, TILE};
use crate::simd::prelude::*;
use crate::simd::{Gather, Storable, prefetch, transpose, unrolled, vector_starts};
use std::ops::Range;

/// Both tensors start at the first channel, and `upstream` at the first point.
#[derive(Clone, Copy)]
pub struct PlanarChannels<'a, R> {
    pub count: usize,
    pub image: &'a [R],
    pub image_stride: usize,
    pub upstream: &'a [R],
    pub upstream_stride: usize,
}

#[derive(Clone, Copy)]
pub struct PackedChannels<'a, R> {
    /// Of packs.
    pub count: usize,
    pub image: &'a [R],
    pub pack_len: usize,
    /// For each pack, `ROW` vectors.
    pub upstream: &'a [R],
}

/// A lane is a point. The last vector spills into the dots after `points`.
pub fn of_planes<R: Storable>(
    level: Level,
    taps: &Taps<R>,
    points: Range<usize>,
    channels: PlanarChannels<R>,
    dots: &mut [Row<R>],
) {
    let mut first = 0;
    while first < channels.count {
        let points = points.clone();
        // One load brings two neighbouring taps, and three planes share the loads of offsets.
        first += match (taps.run % 2, channels.count - first) {
            (0, 3..) => {
                dispatch!(level, simd => gather::<R, _, 2, 3>(simd, taps, points, channels, first, dots))
            }
            (0, _) => {
                dispatch!(level, simd => gather::<R, _, 2, 1>(simd, taps, points, channels, first, dots))
            }
            _ => {
                dispatch!(level, simd => gather::<R, _, 1, 1>(simd, taps, points, channels, first, dots))
            }
        };
    }
}

/// A lane is a channel.
pub fn of_packs<R: Real>(
    level: Level,
    taps: &Taps<R>,
    len: usize,
    channels: PackedChannels<R>,
    dots: &mut [Row<R>],
) {
    dispatch!(level, simd => multiply::<R, _>(simd, taps, len, channels, dots));
}

/// Adds `PLANES` channels from `first` on, and returns that number.
#[inline(always)]
fn gather<R: Storable, S: Simd, const STEP: usize, const PLANES: usize>(
    simd: S,
    taps: &Taps<R>,
    points: Range<usize>,
    channels: PlanarChannels<R>,
    first: usize,
    dots: &mut [Row<R>],
) -> usize {
    let PlanarChannels { image_stride, upstream_stride, .. } = channels;
    let lanes = lanes::<R, S>();
    let len = points.len().next_multiple_of(lanes);
    let offsets = taps.offsets.slice(points.start, len);
    let upstream = &channels.upstream[first * upstream_stride..];
    for (deltas, dots) in
        taps.deltas.as_chunks::<STEP>().0.iter().zip(dots.as_chunks_mut::<STEP>().0)
    {
        let image = &channels.image[first * image_stride + deltas[0]..];
        let gather = Gather::new(image, offsets, (PLANES - 1) * image_stride, STEP)
            .expect("taps lie in the image");
        for at in vector_starts(len, lanes) {
            let start = (points.start + at) % TILE;
            let pixels = gather.lanes(at, lanes);
            let mut sums = [R::splat(simd, 0.0); STEP];
            for (sum, dots) in sums.iter_mut().zip(&*dots).filter(|_| first > 0) {
                *sum = R::read(simd, dots, start);
            }
            unrolled::<PLANES>(
                #[inline(always)]
                |plane| {
                    let delta = plane * image_stride;
                    let upstream = &upstream[plane * upstream_stride + at..];
                    prefetch(pixels.run(0, delta), taps.line_stride);
                    prefetch(upstream, TILE);
                    let values = match STEP {
                        1 => {
                            [R::gather(
                                simd,
                                #[inline(always)]
                                |lane| pixels.run(lane, delta)[0],
                            ); 2]
                        }
                        _ => R::gather_pairs(
                            simd,
                            #[inline(always)]
                            |lane| pixels.run(lane, delta),
                        ),
                    };
                    let factors = read_padded::<R, S>(simd, upstream);
                    for (sum, values) in sums.iter_mut().zip(&values) {
                        *sum = values.mul_add(factors, *sum);
                    }
                },
            );
            for (&sum, dots) in sums.iter().zip(dots.iter_mut()) {
                R::write::<S>(sum, dots, start);
            }
        }
    }
    PLANES
}

/// Packs are summed lane by lane. One transposition then adds up the lanes of a whole vector of points.
#[inline(always)]
fn multiply<R: Real, S: Simd>(
    simd: S,
    taps: &Taps<R>,
    len: usize,
    channels: PackedChannels<R>,
    dots: &mut [Row<R>],
) {
    let lanes = lanes::<R, S>();
    let furthest = (channels.count - 1) * channels.pack_len + taps.furthest();
    let gather =
        Gather::new(channels.image, taps.offsets, furthest, lanes).expect("taps lie in the image");
    for start in (0..len.min(TILE)).step_by(lanes) {
        let pixels = gather.lanes(start, lanes);
        for (&delta, dots) in taps.deltas.iter().zip(dots.iter_mut()) {
            let mut square = [R::splat(simd, 0.0); MAX_LANES];
            for pack in 0..channels.count {
                let upstream = &channels.upstream[(pack * ROW + start) * lanes..][..lanes * lanes];
                for (point, sum) in square[..lanes].iter_mut().enumerate() {
                    let values =
                        R::read(simd, pixels.run(point, pack * channels.pack_len + delta), 0);
                    *sum = values.mul_add(R::read(simd, upstream, point * lanes), *sum);
                }
            }
            let mut terms = transpose::<R, S>(square);
            let mut count = lanes;
            unrolled::<4>(
                #[inline(always)]
                |_| {
                    count /= 2;
                    for term in 0..count {
                        terms[term] += terms[term + count];
                    }
                },
            );
            R::write::<S>(terms[0], dots, start);
        }
    }
}
