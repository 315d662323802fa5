//! The gradient of the grid.
//!
//! ```text
//! for point in points:
//!     dots[tap] = sum(upstream[channel][point] * image[channel][offsets[point] + deltas[tap]])
//!     for axis in axes:
//!         gradient[point][axis] = sum(dots[tap] * slopes[axis][tap][point])
//! ```
//!
//! A slope is the derivative of a tap's weight. Channels are summed first, so the image is read once
//! for all axes.

use super::dots::{self, PackedChannels, PlanarChannels};
use super::inputs::{GROUP, Gradient};
use crate::cpu::grid_expr::interleave;
use crate::cpu::sample::blend::relayout::Planes;
use crate::cpu::sample::blend::{FillPack, SamplePrecision};
use crate::cpu::sample::taps::{Form, Taps, Tile, Weighting};
use crate::cpu::scratch::{ROW, Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::spec::element::typed;
use std::ops::Range;

struct GridWorkspace<'a, R: Real> {
    tile: Tile<'a, R>,
    /// A row for each tap.
    dots: &'a mut [Row<R>],
    /// A row for each axis.
    sums: &'a mut [Row<R>],
}

impl<R: SamplePrecision> Gradient<'_, R> {
    /// Fills `gradient` from point `first` on, counted across items.
    pub fn of_grid(&self, first: usize, gradient: &mut [R], mut scratch: Scratch) {
        let axes = self.taps.axes.len();
        let mut workspace = GridWorkspace {
            tile: self.taps.tile(&mut scratch),
            dots: scratch.take(self.taps.count()),
            sums: scratch.take(axes),
        };
        let Some(pack) = self.pack else {
            for (first, gradient) in (first..).step_by(TILE).zip(gradient.chunks_mut(TILE * axes)) {
                let points = first..first + gradient.len() / axes;
                self.write_tile(first, gradient, &mut workspace, |taps, dots| {
                    self.dots_of_planes(taps, points.clone(), dots)
                });
            }
            return;
        };
        let mut rest = gradient;
        for (item, points) in self.by_item(first..first + rest.len() / axes) {
            let gradient = rest.split_off_mut(..points.len() * axes).unwrap_or_default();
            self.write_from_packs(
                pack,
                item,
                points.start,
                gradient,
                &mut workspace,
                Scratch(&mut *scratch.0),
            );
        }
    }

    /// Cuts points that are counted across items into those of each item.
    fn by_item(
        &self,
        points: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + use<R> {
        let each = self.points;
        (points.start / each..points.end.div_ceil(each)).map(move |item| {
            (item, points.start.saturating_sub(item * each)..each.min(points.end - item * each))
        })
    }

    fn write_tile(
        &self,
        first: usize,
        gradient: &mut [R],
        workspace: &mut GridWorkspace<R>,
        mut fill_dots: impl FnMut(&Taps<R>, &mut [Row<R>]),
    ) {
        let GridWorkspace { tile, dots, sums } = workspace;
        let len = gradient.len() / sums.len();
        for (axis, sums) in sums.iter_mut().enumerate() {
            let slopes =
                &self.taps.make(first..first + len, Form::Masked, Weighting::Slope(axis), tile);
            if axis == 0 {
                fill_dots(slopes, dots);
            }
            dispatch!(self.level, simd => weigh::<R, _>(simd, slopes, dots, len, sums));
        }
        interleave(self.level, sums, len, gradient);
    }

    fn dots_of_planes(&self, taps: &Taps<R>, tile: Range<usize>, dots: &mut [Row<R>]) {
        let mut done = 0;
        for (item, points) in self.by_item(tile.clone()).filter(|_| self.points < TILE) {
            taps.prefetch(self.image, item, done..done + points.len());
            done += points.len();
        }
        let mut done = 0;
        for (item, points) in self.by_item(tile) {
            let channels = PlanarChannels {
                count: self.image.channels,
                image: &typed(self.image.data.bytes)[self.image.start(item, 0)..],
                image_stride: self.image.stride,
                upstream: self.upstream(item, 0, points.start),
                upstream_stride: self.points,
            };
            dots::of_planes(self.level, taps, done..done + points.len(), channels, dots);
            done += points.len();
        }
    }

    /// `gradient` starts at point `first` of `item`. Each group of channels adds its share.
    fn write_from_packs(
        &self,
        pack: FillPack<R>,
        item: usize,
        first: usize,
        gradient: &mut [R],
        workspace: &mut GridWorkspace<R>,
        mut scratch: Scratch,
    ) {
        let image = self.image;
        let axes = self.taps.axes.len();
        let share = scratch.take::<Row<R>>(axes).as_flattened_mut();
        let upstream = scratch.take::<Row<R>>(GROUP).as_flattened_mut();
        let packs = scratch.take::<R>(self.packs_in_group() * self.pack_len());
        for group in (0..image.channels).step_by(GROUP) {
            let channels = (group..image.channels.min(group + GROUP)).step_by(self.lanes);
            for (channel, pixels) in channels.clone().zip(packs.chunks_exact_mut(self.pack_len())) {
                pack(
                    self.level,
                    Planes::of(image, item, channel, self.lanes),
                    R::of(0.0),
                    self.lanes,
                    pixels,
                );
            }
            for (start, gradient) in (first..).step_by(TILE).zip(gradient.chunks_mut(TILE * axes)) {
                let len = gradient.len() / axes;
                for (channel, pixels) in
                    channels.clone().zip(upstream.chunks_exact_mut(ROW * self.lanes))
                {
                    self.pack_upstream(pack, item, channel, start..start + len, pixels);
                }
                let packed = PackedChannels {
                    count: channels.len(),
                    image: packs,
                    pack_len: self.pack_len(),
                    upstream,
                };
                let target = if group == 0 { &mut *gradient } else { &mut share[..len * axes] };
                self.write_tile(item * self.points + start, target, workspace, |taps, dots| {
                    dots::of_packs(self.level, taps, len, packed, dots)
                });
                if group > 0 {
                    gradient.iter_mut().zip(&*share).for_each(|(sum, &share)| *sum += share);
                }
            }
        }
    }
}

#[inline(always)]
fn weigh<R: Real, S: Simd>(
    simd: S,
    slopes: &Taps<R>,
    dots: &[Row<R>],
    len: usize,
    sums: &mut Row<R>,
) {
    for start in (0..len.min(TILE)).step_by(lanes::<R, S>()) {
        let mut sum = match slopes.nan_bias {
            Some(bias) => R::read(simd, bias, start),
            None => R::splat(simd, 0.0),
        };
        for (slopes, dots) in slopes.weights.iter().zip(dots) {
            let slope = R::read(simd, slopes, start);
            sum = slope.is_nan().select(sum, R::read(simd, dots, start).mul_add(slope, sum));
        }
        R::write::<S>(sum, sums, start);
    }
}
