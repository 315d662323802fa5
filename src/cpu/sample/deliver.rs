//! Picks the kernel for some points of a tile, and brings its sums to the output.

use super::blend::Patch;
use super::taps::Taps;
use super::{Pixels, Sampler, channel_last, pack, planar, quads};
use crate::cpu::scratch::{ROW, Row};
use crate::simd::prelude::*;
use crate::simd::quad::QUAD;
use crate::simd::{ForPixel, Lines, Storable};
use crate::spec::sampling::Layout;
use std::ops::Range;

type Pack<R> = fn(Level, [&[u8]; QUAD], R, &mut [[R; QUAD]]);

/// The kernels of one pixel type.
#[derive(Clone, Copy)]
pub struct Blender<R: Real> {
    pub level: fn(Level) -> Level,
    pub planar: fn(Level, &Patch<R>, Lines<R>),
    pub pack: Pack<R>,
    pub quads: fn(Level, &Patch<R>, Lines<R>),
    /// Writes one vector per point, or adds to it if asked.
    pub channel_last: fn(Level, &Patch<R>, &mut [R], bool),
}

impl<R: Real + Pixel<R>> ForPixel<R> for Blender<R> {
    fn for_pixel<T: Pixel<R>>() -> Self {
        Self {
            level: T::level,
            planar: planar::blend::<R, T>,
            pack: pack::pack::<R, T>,
            quads: if T::VERBATIM { quads::blend::<R, true> } else { quads::blend::<R, false> },
            channel_last: channel_last::blend::<R, T>,
        }
    }
}

/// Sums on their way to the output.
pub struct Staging<'a, R> {
    /// A vector of channels per point.
    pub points: &'a mut [R],
    /// A row of points per channel.
    pub rows: &'a mut [Row<R>],
}

impl<R: Storable> Sampler<'_, R> {
    /// Writes some points of one item.
    pub(super) fn blend(
        &self,
        taps: &Taps<R>,
        points: Range<usize>,
        pixels: Pixels,
        [item, first_channel]: [usize; 2],
        mut output: Lines<u8>,
        staging: &mut Staging<R>,
    ) {
        let (level, len) = (self.level, points.len());
        if self.delivery.layout == Layout::ChannelLast {
            let (channels, output) = (self.image.channels, output.line(0));
            // The last block may be narrow and spill into the next pixel, so it goes first.
            for channel in (0..channels).step_by(self.lanes).rev() {
                let patch = self.patch(taps, points.clone(), item, channel);
                (self.blender.channel_last)(level, &patch, staging.points, false);
                let (sums, start) =
                    (&staging.points[..len * self.lanes], channel * self.delivery.element.size());
                self.codec.encode_apart(level, self.rounding, sums, channels, &mut output[start..]);
            }
            return;
        }
        let in_place = self.writes_in_place(len) && self.image.layout == Layout::Planar;
        let step = if in_place { output.count() } else { self.lanes };
        for channel in (0..output.count()).step_by(step) {
            let block = output.part(channel..output.count().min(channel + step), 0..output.len());
            let patch = self.patch(taps, points.clone(), item, first_channel + channel);
            self.write_rows(block, len, staging.rows, |rows| match self.image.layout {
                Layout::Planar => self.blend_planes(patch, pixels, channel, rows),
                Layout::ChannelLast => {
                    (self.blender.channel_last)(level, &patch, staging.points, false);
                    channel_last::to_planar(level, staging.points, rows);
                }
            });
        }
    }

    pub(super) fn patch<'p>(
        &'p self,
        taps: &'p Taps<'p, R>,
        points: Range<usize>,
        item: usize,
        channel: usize,
    ) -> Patch<'p, R> {
        let image = self.image.data.from(self.image.start(item, channel));
        Patch { taps, points, image, stride: self.image.stride, zero_point: self.zero_point }
    }

    /// Fills a line for each channel of a planar image. `channel` counts from the first packed one.
    pub(super) fn blend_planes(
        &self,
        patch: Patch<R>,
        pixels: Pixels,
        channel: usize,
        lines: Lines<R>,
    ) {
        let Pixels::Packed(quads) = pixels else {
            return (self.blender.planar)(self.level, &patch, lines);
        };
        let (image, stride) = (
            &quads[channel / QUAD * self.image.quad_bytes()..],
            self.image.quad_bytes() / size_of::<R>(),
        );
        (self.blender.quads)(self.level, &Patch { image, stride, ..patch }, lines);
    }

    /// Kernels write whole vectors of the working type.
    fn writes_in_place(&self, len: usize) -> bool {
        self.delivery.element == R::ELEMENT && len >= self.lanes
    }

    /// Lets `fill` write `len` values per channel, and at least a vector.
    fn write_rows(
        &self,
        mut block: Lines<u8>,
        len: usize,
        staging: &mut [Row<R>],
        fill: impl FnOnce(Lines<R>),
    ) {
        if self.writes_in_place(len) {
            return fill(block.cast());
        }
        fill(Lines::within(staging.as_flattened_mut(), block.count(), len.max(self.lanes), ROW));
        for (channel, staged) in staging[..block.count()].iter().enumerate() {
            self.codec.encode(self.level, self.rounding, staged, block.line(channel));
        }
    }
}
