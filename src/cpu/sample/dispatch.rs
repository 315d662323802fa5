//! Calls the blending kernel for some points of a tile, and converts its sums to the output's type.

use super::blend::{BlendArgs, channel_last};
use super::taps::Taps;
use super::{Origin, Pixels, Sampler};
use crate::cpu::scratch::{ROW, Row};
use crate::simd::pack4::PACK;
use crate::simd::{RowsMut, Storable};
use crate::spec::sampling::Layout;
use std::ops::Range;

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
        Origin { item, channel: first_channel, .. }: Origin,
        mut output: RowsMut<u8>,
        staging: &mut Staging<R>,
    ) {
        let level = self.level;
        let len = points.len();
        if self.output_format.layout == Layout::ChannelLast {
            let channels = self.image.channels;
            let output = output.row(0);
            // The last block may be narrow and spill into the next pixel, so it goes first.
            for channel in (0..channels).step_by(self.lanes).rev() {
                let args = self.args(taps, points.clone(), item, channel);
                (self.kernels.channel_last)(level, &args, staging.points, false);
                let sums = &staging.points[..len * self.lanes];
                let start = channel * self.output_format.element.size();
                self.codec.encode_apart(level, self.rounding, sums, channels, &mut output[start..]);
            }
            return;
        }
        let in_place = self.writes_in_place(len) && self.image.layout == Layout::Planar;
        let step = if in_place { output.count() } else { self.lanes };
        for channel in (0..output.count()).step_by(step) {
            let block = output.part(channel..output.count().min(channel + step), 0..output.len());
            let args = self.args(taps, points.clone(), item, first_channel + channel);
            self.write_rows(block, len, staging.rows, |rows| match self.image.layout {
                Layout::Planar => self.blend_planes(args, pixels, channel, rows),
                Layout::ChannelLast => {
                    (self.kernels.channel_last)(level, &args, staging.points, false);
                    channel_last::to_planar(level, staging.points, rows);
                }
            });
        }
    }

    pub(super) fn args<'p>(
        &'p self,
        taps: &'p Taps<'p, R>,
        points: Range<usize>,
        item: usize,
        channel: usize,
    ) -> BlendArgs<'p, R> {
        let image = self.image.data.bytes_from(self.image.start(item, channel));
        BlendArgs { taps, points, image, stride: self.image.stride, zero_point: self.zero_point }
    }

    /// Fills a row for each channel of a planar image. `channel` counts from the first packed one.
    pub(super) fn blend_planes(
        &self,
        args: BlendArgs<R>,
        pixels: Pixels,
        channel: usize,
        rows: RowsMut<R>,
    ) {
        let Pixels::Packed(packed) = pixels else {
            return (self.kernels.planar)(self.level, &args, rows);
        };
        let image = &packed[channel / PACK * self.image.pack_bytes()..];
        let stride = self.image.pack_bytes() / size_of::<R>();
        (self.kernels.packed)(self.level, &BlendArgs { image, stride, ..args }, rows);
    }

    /// Kernels write whole vectors of the working type.
    fn writes_in_place(&self, len: usize) -> bool {
        self.output_format.element == R::ELEMENT && len >= self.lanes
    }

    /// Lets `fill` write `len` values per channel, and at least a vector.
    fn write_rows(
        &self,
        mut block: RowsMut<u8>,
        len: usize,
        staging: &mut [Row<R>],
        fill: impl FnOnce(RowsMut<R>),
    ) {
        if self.writes_in_place(len) {
            return fill(block.cast());
        }
        fill(RowsMut::within(staging.as_flattened_mut(), block.count(), len.max(self.lanes), ROW));
        for (channel, staged) in staging[..block.count()].iter().enumerate() {
            self.codec.encode(self.level, self.rounding, staged, block.row(channel));
        }
    }
}
