//! Calls the blending kernel for a segment of a tile, and converts its sums to the output's type.

use super::blend::{PixelSums, SamplePrecision, relayout};
use super::kernel::Kernel;
use super::sampler::{Sampler, Segment};
use crate::cpu::scratch::{ROW, Row, Scratch};
use crate::simd::RowsMut;
use crate::spec::element::typed_mut;
use crate::spec::sampling::Layout;

/// Values of a channel-last output that are written together. With the pixels that they are made of,
/// they fit the L1 cache.
const CHUNK: usize = 2048;

/// Sums on their way to the output.
pub struct Staging<'a, R> {
    /// The channels of each point side by side.
    pixels: &'a mut [R],
    /// A row of points for each lane.
    rows: &'a mut [Row<R>],
}

impl<R: SamplePrecision> Sampler<'_, R> {
    fn staged_pixels(&self) -> usize {
        match (self.method.kernel, self.output_format.layout) {
            (Kernel::Channels, Layout::Planar) => self.lanes * ROW,
            (Kernel::Channels, Layout::ChannelLast) => CHUNK.max(self.image.channels) + self.lanes,
            _ => 0,
        }
    }

    pub(super) fn staging_size(&self) -> usize {
        Scratch::size::<R>(self.staged_pixels()) + Scratch::size::<Row<R>>(self.lanes)
    }

    pub(super) fn staging<'s>(&self, scratch: &mut Scratch<'s>) -> Staging<'s, R> {
        Staging { pixels: scratch.take(self.staged_pixels()), rows: scratch.take(self.lanes) }
    }

    /// Returns whether a sum is NaN.
    pub(super) fn write(
        &self,
        segment: &Segment<R>,
        mut output: RowsMut<u8>,
        staging: &mut Staging<R>,
    ) -> bool {
        match (self.method.kernel, self.output_format.layout) {
            (_, Layout::Planar) => self.write_planes(segment, output, staging),
            (Kernel::Channels, _) => self.write_pixels(segment, output.row(0), staging.pixels),
            _ => self.write_interleaved(segment, output.row(0), staging.rows),
        }
    }

    fn write_planes(
        &self,
        segment: &Segment<R>,
        mut output: RowsMut<u8>,
        staging: &mut Staging<R>,
    ) -> bool {
        let len = segment.points.len();
        let channels = output.count();
        // Kernels write whole vectors of the working type.
        let in_place = self.output_format.element == R::ELEMENT && len >= self.lanes;
        let by_point = self.method.kernel != Kernel::Channels;
        let step = if in_place && by_point { channels } else { self.lanes };
        let mut has_nan = false;
        // The last vector of a channel-last image overlaps the one before it, and so stays in its pixel.
        let overlaps = !by_point && self.method.pack_channels.is_none();
        let mut next = 0;
        while next < channels {
            let first = if overlaps { next.min(channels.saturating_sub(step)) } else { next };
            next += step;
            let count = step.min(channels - first);
            let mut output = output.part(first..first + count, 0..output.len());
            if in_place {
                has_nan |= self.blend_rows(segment, first, output.cast(), staging.pixels);
                continue;
            }
            let rows =
                RowsMut::within(staging.rows.as_flattened_mut(), count, len.max(self.lanes), ROW);
            has_nan |= self.blend_rows(segment, first, rows, staging.pixels);
            for (channel, sums) in staging.rows[..count].iter().enumerate() {
                self.codec.encode(self.method.level, self.rounding, sums, output.row(channel));
            }
        }
        has_nan
    }

    /// Fills a row for each channel from `first` on.
    #[inline(always)]
    fn blend_rows(
        &self,
        segment: &Segment<R>,
        first: usize,
        rows: RowsMut<R>,
        pixels: &mut [R],
    ) -> bool {
        let level = self.method.level;
        let args = self.args(segment, first);
        if self.method.kernel != Kernel::Channels {
            return (self.kernels.by_point)(level, &args, rows);
        }
        let span = (segment.taps.furthest() + self.lanes) * size_of::<R>();
        let loads_vectors = args.channel_stride == 1
            && segment.taps.offsets.max() * size_of::<R>() + span <= args.image.len();
        match self.kernels.by_channel_to_rows {
            Some(kernel) if loads_vectors && !segment.taps.are_masked() => {
                kernel(level, &args, rows)
            }
            _ => {
                let sums =
                    PixelSums { values: pixels, pitch: self.lanes, vectors: 1, accumulates: false };
                let has_nan = (self.kernels.by_channel)(level, &args, sums);
                relayout::to_rows(level, self.lanes, pixels, rows);
                has_nan
            }
        }
    }

    /// A channel-last output, with a point in each lane.
    fn write_interleaved(
        &self,
        segment: &Segment<R>,
        output: &mut [u8],
        rows: &mut [Row<R>],
    ) -> bool {
        let level = self.method.level;
        let channels = self.image.channels;
        let sums = RowsMut::within(
            rows.as_flattened_mut(),
            channels,
            segment.points.len().max(self.lanes),
            ROW,
        );
        let has_nan = (self.kernels.by_point)(level, &self.args(segment, 0), sums);
        let interleave = self.output_kernels.interleave.expect("the method suits the output");
        interleave(level, self.rounding, &rows[..channels], output);
        has_nan
    }

    /// A channel-last output, with a channel in each lane.
    fn write_pixels(&self, segment: &Segment<R>, output: &mut [u8], staged: &mut [R]) -> bool {
        let level = self.method.level;
        let channels = self.image.channels;
        let in_place = self.output_format.element == R::ELEMENT && channels >= self.lanes;
        let each = (CHUNK / channels).max(1);
        let mut has_nan = false;
        for (start, bytes) in
            segment.points.clone().step_by(each).zip(output.chunks_mut(each * self.point_size()))
        {
            let chunk = Segment { points: start..segment.points.end.min(start + each), ..*segment };
            let values = if in_place { typed_mut(bytes) } else { &mut *staged };
            let mut blend = |first: usize, vectors: usize| {
                let sums = PixelSums {
                    values: &mut values[first..],
                    pitch: channels,
                    vectors,
                    accumulates: false,
                };
                has_nan |= (self.kernels.by_channel)(level, &self.args(&chunk, first), sums);
            };
            blend(0, (channels / self.lanes).max(1));
            if channels > self.lanes && !channels.is_multiple_of(self.lanes) {
                // The last vector overlaps the one before it.
                blend(channels - self.lanes, 1);
            }
            if !in_place {
                self.codec.encode(level, self.rounding, staged, bytes);
            }
        }
        has_nan
    }
}
