//! The gradients of GridSample, from the same taps as its samples.

use super::blend::Patch;
use super::taps::{Taps, Weighting};
use super::{Part, Sampler};
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::{Lines, Storable, prefetch};
use crate::spec::element::typed_mut;
use crate::spec::sampling::Layout;
use std::ops::Range;

pub struct Gradient<'a, R: Storable> {
    /// Of a planar image in the working type.
    pub sampler: Sampler<'a, R>,
    /// The gradient of the samples, `[items, channels, points]`.
    pub upstream: &'a [R],
}

impl<R: Storable> Gradient<'_, R> {
    /// Calls `visit` with each item, its points within a tile, and the same within the item.
    fn for_each_item(&self, tile: Range<usize>, mut visit: impl FnMut(usize, Range<usize>, usize)) {
        let (points, mut start) = (self.sampler.points, tile.start);
        while start < tile.end {
            let end = tile.end.min((start / points + 1) * points);
            visit(start / points, start - tile.start..end - tile.start, start % points);
            start = end;
        }
    }

    fn upstream(&self, item: usize, channel: usize, first_point: usize, len: usize) -> &[R] {
        &self.upstream
            [(item * self.sampler.image.channels + channel) * self.sampler.points + first_point..]
            [..len]
    }

    /// Fills whole planes of the image's gradient. Each is summed in one order, whatever the part.
    pub fn of_image(&self, mut part: Part, mut scratch: Scratch) {
        let (sampler, [first_item, first_channel, _]) = (&self.sampler, part.origin);
        let (mut tile, shares) =
            (sampler.taps.tile(Layout::Planar, &mut scratch), &mut scratch.take::<Row<R>>(1)[0]);
        for item in 0..part.output.dim().0 {
            let mut planes = part.lines(item).cast::<R>();
            (0..planes.count()).for_each(|channel| planes.line(channel).fill(R::of(0.0)));
            for start in (0..sampler.points).step_by(TILE) {
                let (len, first) = (
                    TILE.min(sampler.points - start),
                    (first_item + item) * sampler.points + start,
                );
                let taps = sampler.taps.make(first..first + len, Weighting::Plain, &mut tile);
                for channel in 0..planes.count() {
                    let upstream =
                        self.upstream(first_item + item, first_channel + channel, start, len);
                    dispatch!(sampler.level, _ => splat(taps, upstream, shares, planes.line(channel)));
                }
            }
        }
    }

    /// Fills the grid's gradient from point `first` on. Along one coordinate, that is the upstream
    /// gradient times the sample with differentiated weights, summed over channels.
    pub fn of_grid(&self, first: usize, gradient: &mut [u8], mut scratch: Scratch) {
        let (sampler, image) = (&self.sampler, self.sampler.image);
        let (axes, mut tile) = (image.sizes.len(), sampler.taps.tile(Layout::Planar, &mut scratch));
        let (slopes, sums) =
            (scratch.take::<Row<R>>(sampler.lanes), &mut scratch.take::<Row<R>>(1)[0]);
        for (first, gradient) in
            (first..).step_by(TILE).zip(typed_mut::<R>(gradient).chunks_mut(TILE * axes))
        {
            let points = first..first + gradient.len() / axes;
            for axis in 0..axes {
                let taps = sampler.taps.make(points.clone(), Weighting::Slope(axis), &mut tile);
                sums.fill(R::of(0.0));
                self.for_each_item(points.clone(), |item, points, first_point| {
                    for first_channel in (0..image.channels).step_by(sampler.lanes) {
                        let (count, len) = (sampler.lanes.min(image.channels - first_channel), points.len());
                        let pixels = image.data.from(image.start(item, first_channel));
                        let patch = Patch { taps, points: points.clone(), image: pixels, stride: image.stride, zero_point: R::of(0.0) };
                        (sampler.blender.planar)(sampler.level, &patch, Lines::within(slopes.as_flattened_mut(), count, len, size_of::<Row<u8>>()));
                        for (channel, slopes) in (first_channel..).zip(&slopes[..count]) {
                            let upstream = self.upstream(item, channel, first_point, len);
                            dispatch!(sampler.level, _ => add_products(&mut sums[points.clone()], slopes, upstream));
                        }
                    }
                });
                gradient
                    .chunks_exact_mut(axes)
                    .zip(&*sums)
                    .for_each(|(point, sum)| point[axis] = *sum);
            }
        }
    }
}

#[inline(always)]
fn add_products<R: Real>(sums: &mut [R], slopes: &[R], upstream: &[R]) {
    for ((sum, &slope), &upstream) in sums.iter_mut().zip(slopes).zip(upstream) {
        *sum += slope * upstream;
    }
}

/// Adds each point's share to each of its taps. Tap by tap, successive additions seldom meet.
#[inline(always)]
fn splat<R: Real>(taps: Taps<R>, upstream: &[R], shares: &mut Row<R>, plane: &mut [R]) {
    let offsets = taps.offsets.slice(0, upstream.len());
    for line in (0..upstream.len()).step_by(MAX_LANES) {
        prefetch(upstream, line + TILE);
        prefetch(plane, offsets.get(line) + taps.furthest() + TILE);
    }
    for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
        for ((share, &weight), &upstream) in shares.iter_mut().zip(weights).zip(upstream) {
            *share =
                if weight.partial_cmp(&weight).is_some() { weight * upstream } else { R::of(0.0) };
        }
        offsets.add_into(&mut plane[delta..], shares);
    }
}
