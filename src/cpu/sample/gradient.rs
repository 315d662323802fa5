//! The gradient of the grid. Along one coordinate, it is the upstream gradient times the sample with
//! differentiated weights, summed over channels.

use super::taps::Weighting;
use super::{Pixels, Sampler};
use crate::cpu::grid_expr::interleave;
use crate::cpu::scratch::{ROW, Row, Scratch, TILE};
use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{RowsMut, Storable};
use std::ops::Range;

pub struct Gradient<'a, R: Storable> {
    /// Of a planar image in the working type.
    pub sampler: Sampler<'a, R>,
    /// The gradient of the samples, `[items, channels, points]`.
    pub upstream: &'a [R],
}

impl<R: Storable> Gradient<'_, R> {
    pub fn scratch_size(&self) -> usize {
        self.sampler.taps.scratch_size()
            + Scratch::size::<Row<R>>(PACK + self.sampler.image.sizes.len())
    }

    /// Calls `visit` with each item, its points within a tile, and the first of them in the item.
    fn for_each_item(&self, tile: Range<usize>, mut visit: impl FnMut(usize, Range<usize>, usize)) {
        let points = self.sampler.points;
        let mut start = tile.start;
        while start < tile.end {
            let end = tile.end.min((start / points + 1) * points);
            visit(start / points, start - tile.start..end - tile.start, start % points);
            start = end;
        }
    }

    pub(super) fn upstream(
        &self,
        item: usize,
        channel: usize,
        first_point: usize,
        len: usize,
    ) -> &[R] {
        let plane = item * self.sampler.image.channels + channel;
        &self.upstream[plane * self.sampler.points + first_point..][..len]
    }

    /// Fills `gradient` from point `first` on. Packed pixels are those of the one item that it is in.
    pub fn of_grid(&self, first: usize, gradient: &mut [R], pixels: Pixels, mut scratch: Scratch) {
        let sampler = &self.sampler;
        let axes = self.sampler.image.sizes.len();
        let channels = self.sampler.image.channels;
        let mut tile = sampler.taps.tile(sampler.kind(pixels.are_packed()), &mut scratch);
        let (slopes, sums) = scratch.take::<Row<R>>(PACK + axes).split_at_mut(PACK);
        for (first, gradient) in (first..).step_by(TILE).zip(gradient.chunks_mut(TILE * axes)) {
            let points = first..first + gradient.len() / axes;
            for (axis, sums) in sums.iter_mut().enumerate() {
                let taps = &sampler.taps.make(points.clone(), Weighting::Slope(axis), &mut tile);
                sums.fill(R::of(0.0));
                self.for_each_item(points.clone(), |item, points, first_point| {
                    for first in (0..channels).step_by(PACK) {
                        let count = PACK.min(channels - first);
                        let len = points.len();
                        let rows = RowsMut::within(slopes.as_flattened_mut(), count, len.max(sampler.lanes), ROW);
                        sampler.blend_planes(sampler.args(taps, points.clone(), item, first), pixels, first, rows);
                        for (channel, slopes) in (first..).zip(&slopes[..count]) {
                            let upstream = self.upstream(item, channel, first_point, len);
                            dispatch!(sampler.level, _ => add_products(&mut sums[points.clone()], slopes, upstream));
                        }
                    }
                });
            }
            interleave(sampler.level, sums, points.len(), gradient);
        }
    }
}

#[inline(always)]
fn add_products<R: Real>(sums: &mut [R], slopes: &[R], upstream: &[R]) {
    for ((sum, &slope), &upstream) in sums.iter_mut().zip(slopes).zip(upstream) {
        *sum += slope * upstream;
    }
}
