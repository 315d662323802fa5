//! GridSample, tile by tile: coordinates become taps, taps become sums, sums become the output.

pub mod attention;
mod axis;
mod blend;
pub mod gradient;
pub mod pack;
mod panels;
mod part;
mod taps;
#[cfg(target_arch = "x86_64")]
mod window;

use super::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Lines, Rounding, Storable, prefetch};
use crate::spec::element::Element;
use crate::spec::sampling::{Delivery, Image, Layout, Lookup};
use blend::{Blender, Patch};
use panels::Panels;
pub use part::Part;
use std::ops::Range;
use taps::{TapMaker, Taps, Tile, Weighting};
use tract_core::internal::*;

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
    /// Set if blocks of points can be read through a window.
    panels: Option<Panels>,
    pub delivery: Delivery,
    taps: TapMaker<'a, R>,
    blender: Blender<R>,
    codec: Codec<R>,
    rounding: Rounding,
    zero_point: R,
    /// Channels in a block.
    pub lanes: usize,
}

/// A thread's working memory.
struct Bench<'a, R: Real> {
    tile: Tile<'a, R>,
    staging: Staging<'a, R>,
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
            panels: Panels::new::<R>(level, lookup, input),
            delivery,
            taps: TapMaker::new(level, lookup, delivery.propagates_nan(lookup))?,
            blender: R::select(input)
                .with_context(|| format!("no {:?} kernel takes {input:?}", R::ELEMENT))?,
            codec: Codec::new(format(delivery.element))?,
            rounding: Rounding {
                tolerance: R::EPSILON * (4 + lookup.taps()) as f64,
                quantization: delivery.requantization.map(|q| (q.scale, q.output_zero)),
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

    fn layout(&self, pixels: Pixels) -> Layout {
        if matches!(pixels, Pixels::Image) { self.image.layout } else { Layout::ChannelLast }
    }

    /// Whether smooth grids are read through a window, rather than gathered.
    pub fn has_window(&self) -> bool {
        self.panels.is_some()
    }

    /// Parts are cut at multiples of this many points.
    pub fn granule(&self) -> usize {
        self.panels.as_ref().map_or(TILE, Panels::band)
    }

    pub fn scratch_size(&self) -> usize {
        let panels = self.panels.as_ref().map_or(0, |_| Panels::scratch_size(self));
        self.taps.scratch_size() + 2 * Scratch::size::<Row<R>>(self.lanes) + panels
    }

    pub fn run(&self, mut part: Part, pixels: Pixels, mut scratch: Scratch) {
        let tile = self.taps.tile(self.layout(pixels), &mut scratch);
        let points = scratch.take::<Row<R>>(self.lanes).as_flattened_mut();
        let mut bench = Bench { tile, staging: Staging { points, rows: scratch.take(self.lanes) } };
        match (&self.panels, pixels) {
            (Some(panels), Pixels::Image) => panels.run(self, &mut part, &mut bench, scratch),
            _ => {
                let (items, _, bytes) = part.output.dim();
                self.run_tiles(&mut part, 0..items * bytes / self.point_size(), pixels, &mut bench);
            }
        }
    }

    /// Writes a range of a part's points. A part of several items has all their points, so the
    /// range and its tiles run on from one item into the next.
    fn run_tiles(
        &self,
        part: &mut Part,
        range: Range<usize>,
        pixels: Pixels,
        bench: &mut Bench<R>,
    ) {
        let [first_item, first_channel, first_point] = part.origin;
        let (points, first) =
            (part.output.dim().2 / self.point_size(), first_item * self.points + first_point);
        let (mut item, mut point) = (range.start / points, range.start % points);
        for start in range.clone().step_by(TILE) {
            let len = TILE.min(range.end - start);
            let taps = self.taps.make(
                first + start..first + start + len,
                Weighting::Plain,
                &mut bench.tile,
            );
            let mut done = 0;
            while done < len {
                let count = (len - done).min(points - point);
                if self.points < TILE && done + count < len {
                    self.prefetch_item(
                        first_item + item + 1,
                        taps,
                        done + count..len.min(done + count + points),
                    );
                }
                let bytes = point * self.point_size()..(point + count) * self.point_size();
                let mut lines = part.lines(item);
                let output = lines.part(0..lines.count(), bytes);
                let origin = [first_item + item, first_channel];
                self.blend(taps, done..done + count, pixels, origin, output, &mut bench.staging);
                done += count;
                (item, point) =
                    if point + count == points { (item + 1, 0) } else { (item, point + count) };
            }
        }
    }

    /// A few points in each of many images miss the cache in a way that no hardware predicts.
    fn prefetch_item(&self, item: usize, taps: Taps<R>, points: Range<usize>) {
        let (plane, furthest) = (self.image.data.from(self.image.start(item, 0)), taps.furthest());
        for point in points.step_by(4) {
            prefetch(plane, (taps.offsets.get(point) + furthest) * self.image.data.element.size());
        }
    }

    /// Writes some points of one item.
    fn blend(
        &self,
        taps: Taps<R>,
        points: Range<usize>,
        pixels: Pixels,
        [item, first_channel]: [usize; 2],
        mut output: Lines<u8>,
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
            let output = output.line(0);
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
        let planar = self.layout(pixels) == Layout::Planar;

        for channel in (0..output.count()).step_by(self.lanes) {
            let width = self.lanes.min(output.count() - channel);
            let block = output.part(channel..channel + width, 0..output.len());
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
                    pack::unpack(level, staging.points, rows);
                }
            });
        }
    }

    /// Lets `fill` write `len` values per channel: in place if the output has the working type.
    fn write_rows(
        &self,
        mut block: Lines<u8>,
        len: usize,
        staging: &mut [Row<R>],
        fill: impl FnOnce(Lines<R>),
    ) {
        if self.delivery.element == R::ELEMENT {
            return fill(block.cast());
        }
        fill(Lines::within(staging.as_flattened_mut(), block.count(), len, size_of::<Row<u8>>()));
        for (channel, staged) in staging[..block.count()].iter().enumerate() {
            self.codec.encode(self.level, self.rounding, staged, block.line(channel));
        }
    }
}
