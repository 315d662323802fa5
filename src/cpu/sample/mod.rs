//! GridSample, tile by tile: coordinates become taps, taps become sums, sums become the output.

mod axis;
mod blend;
pub mod pack;
mod taps;

use super::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, Storable};
use crate::spec::element::{Element, typed_mut};
use crate::spec::sampling::{Delivery, Image, Layout, Lookup};
use blend::{Blender, Patch};
use std::ops::Range;
use taps::{TapMaker, Taps, Weighting};
use tract_core::internal::*;
use tract_ndarray::{ArrayViewMut2, ArrayViewMut3, Axis};

/// A box of the output, as `[items, channels, bytes]`. A channel-last output has one "channel".
pub struct Part<'a> {
    /// The first item, channel and point.
    pub origin: [usize; 3],
    pub output: ArrayViewMut3<'a, u8>,
}

/// Where the pixels of a part are read.
#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Image,
    /// The part's channels in blocks of a vector, each block channel-last.
    Packed(&'a [u8]),
}

pub struct Sampler<'a, R: Real> {
    level: Level,
    image: &'a Image<'a>,
    /// Per batch item.
    points: usize,
    pub delivery: Delivery,
    taps: TapMaker<'a, R>,
    blender: Blender<R>,
    codec: Codec<R>,
    rounding: Rounding,
    zero_point: R,
    /// Channels in a block.
    pub lanes: usize,
}

/// Sums on their way to the output.
struct Staging<'a, R> {
    /// A vector of channels per point.
    points: &'a mut [R],
    /// A row of points per channel.
    rows: &'a mut [Row<R>],
}

impl<'a, R: Storable> Sampler<'a, R> {
    pub fn new(level: Level, lookup: &'a Lookup, delivery: Delivery) -> TractResult<Self> {
        let verbatim = delivery.is_verbatim(lookup);
        let format = |element: Element| {
            if verbatim { Format::Raw(element.size()) } else { Format::Number(element) }
        };
        let input = format(lookup.image.data.element);
        Ok(Self {
            level,
            image: &lookup.image,
            points: lookup.points,
            delivery,
            taps: TapMaker::new(level, lookup, delivery.propagates_nan(lookup))?,
            blender: R::select(input)
                .with_context(|| format!("no {:?} kernel takes {input:?}", R::ELEMENT))?,
            codec: Codec::new(format(delivery.element))?,
            rounding: match delivery.requantization {
                Some(q) => Rounding::Quantize { scale: q.scale, zero_point: q.output_zero },
                None => Rounding::Truncate { tolerance: R::EPSILON * (4 + lookup.taps()) as f64 },
            },
            zero_point: R::of(delivery.requantization.map_or(0, |q| q.input_zero).into()),
            lanes: crate::simd::lane_count::<R>(level),
        })
    }

    /// Bytes of one point in a row of a part.
    pub fn point_size(&self) -> usize {
        let values = if self.delivery.layout == Layout::Planar { 1 } else { self.image.channels };
        values * self.delivery.element.size()
    }

    pub fn scratch_size(&self) -> usize {
        self.taps.scratch_size() + 2 * Scratch::size::<Row<R>>(self.lanes)
    }

    pub fn run(&self, mut part: Part, pixels: Pixels, mut scratch: Scratch) {
        let mut tile = self.taps.tile(&mut scratch);
        let mut staging = Staging {
            points: scratch.take::<Row<R>>(self.lanes).as_flattened_mut(),
            rows: scratch.take(self.lanes),
        };
        let [first_item, first_channel, first_point] = part.origin;
        let (items, _, bytes) = part.output.dim();
        // A part of several items has all their points, so a tile runs on from one to the next.
        let (points, first) = (bytes / self.point_size(), first_item * self.points + first_point);
        let (mut item, mut point) = (0, 0);
        for start in (0..items * points).step_by(TILE) {
            let len = TILE.min(items * points - start);
            let taps =
                self.taps.make(first + start..first + start + len, Weighting::Plain, &mut tile);
            let mut done = 0;
            while done < len {
                let count = (len - done).min(points - point);
                let bytes = point * self.point_size()..(point + count) * self.point_size();
                let mut output = part.output.index_axis_mut(Axis(0), item);
                output.slice_axis_inplace(Axis(1), bytes.into());
                let origin = [first_item + item, first_channel];
                self.blend(taps, done..done + count, pixels, origin, output, &mut staging);
                done += count;
                (item, point) =
                    if point + count == points { (item + 1, 0) } else { (item, point + count) };
            }
        }
    }

    /// Writes some points of one item.
    fn blend(
        &self,
        taps: Taps<R>,
        points: Range<usize>,
        pixels: Pixels,
        [item, first_channel]: [usize; 2],
        mut output: ArrayViewMut2<u8>,
        staging: &mut Staging<R>,
    ) {
        let (image, level, len) = (self.image, self.level, points.len());
        let patch = |channel: usize, width: usize| {
            let (image, stride) = match pixels {
                Pixels::Image => {
                    (image.data.from(image.start(item, first_channel + channel)), image.stride)
                }
                Pixels::Packed(blocks) => {
                    (&blocks[channel * image.pixels() * image.data.element.size()..], width)
                }
            };
            Patch { taps, points: points.clone(), image, stride, zero_point: self.zero_point }
        };
        if self.delivery.layout == Layout::ChannelLast {
            let output = contiguous(output.row_mut(0));
            // The last block may be narrow and spill into the next pixel, so it goes first.
            for channel in (0..image.channels).step_by(self.lanes).rev() {
                (self.blender.channel_last)(
                    level,
                    &patch(channel, self.lanes),
                    staging.points,
                    false,
                );
                let output = &mut output[channel * self.delivery.element.size()..];
                self.codec.encode_apart(
                    level,
                    self.rounding,
                    &staging.points[..len * self.lanes],
                    image.channels,
                    output,
                );
            }
            return;
        }
        let planar = image.layout == Layout::Planar && matches!(pixels, Pixels::Image);
        for channel in (0..output.nrows()).step_by(self.lanes) {
            let width = self.lanes.min(output.nrows() - channel);
            let block = output.slice_axis_mut(Axis(0), (channel..channel + width).into());
            self.write_rows(block, len, staging.rows, |rows| {
                if planar {
                    (self.blender.planar)(level, &patch(channel, width), rows);
                } else {
                    (self.blender.channel_last)(
                        level,
                        &patch(channel, width),
                        staging.points,
                        false,
                    );
                    pack::unpack(level, staging.points, self.lanes, rows);
                }
            });
        }
    }

    /// Lets `fill` write `len` values per channel: in place if the output has the working type.
    fn write_rows(
        &self,
        mut block: ArrayViewMut2<u8>,
        len: usize,
        staging: &mut [Row<R>],
        fill: impl FnOnce(&mut [&mut [R]]),
    ) {
        let (mut rows, width): ([&mut [R]; MAX_LANES], _) = (Default::default(), block.nrows());
        if self.delivery.element == R::ELEMENT {
            rows.iter_mut()
                .zip(block.outer_iter_mut())
                .for_each(|(row, output)| *row = typed_mut(contiguous(output)));
            return fill(&mut rows[..width]);
        }
        rows.iter_mut().zip(staging.iter_mut()).for_each(|(row, staged)| *row = &mut staged[..len]);
        fill(&mut rows[..width]);
        for (staged, output) in staging.iter().zip(block.outer_iter_mut()) {
            self.codec.encode(self.level, self.rounding, staged, contiguous(output));
        }
    }
}

#[inline(always)]
fn contiguous(row: tract_ndarray::ArrayViewMut1<'_, u8>) -> &mut [u8] {
    row.into_slice().expect("parts are cut from a row-major tensor")
}
