//! GridSample, tile by tile: coordinates become taps, taps become sums, sums become the output.

pub mod attention;
mod axis;
mod batch;
mod blend;
mod channel_last;
pub mod gradient;
mod pack;
mod panels;
mod part;
mod planar;
mod quads;
mod splat;
mod taps;
#[cfg(target_arch = "x86_64")]
mod window;

use super::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::quad::QUAD;
use crate::simd::{Codec, ForPixel, Format, Lines, Rounding, Storable, prefetch};
use crate::spec::element::{Element, typed_mut};
use crate::spec::sampling::{Delivery, Image, Layout, Lookup};
use batch::Batch;
use blend::Patch;
use panels::Panels;
pub use part::Part;
use std::ops::Range;
use taps::{Reader, TapMaker, Taps, Tile, Weighting};
use tract_core::internal::*;

/// Where the pixels of a part are read.
#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Image,
    /// The part's channels, in quads.
    Packed(&'a [u8]),
}

/// The kernels of one pixel type.
#[derive(Clone, Copy)]
struct Blender<R: Real> {
    level: fn(Level) -> Level,
    planar: fn(Level, &Patch<R>, Lines<R>),
    pack: fn(Level, [&[u8]; QUAD], R, &mut [[R; QUAD]]),
    quads: fn(Level, &Patch<R>, Lines<R>),
    /// Writes one vector per point, or adds to it if asked.
    channel_last: fn(Level, &Patch<R>, &mut [R], bool),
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

pub struct Sampler<'a, R: Real> {
    level: Level,
    pub image: &'a Image<'a>,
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
        let blender: Blender<R> = R::select(input)
            .with_context(|| format!("no {:?} kernel takes {input:?}", R::ELEMENT))?;
        let codec = Codec::new(format(delivery.element))?;
        // Channel-last sums are laid out by the lanes of a vector, so all stages share a level.
        let level = (codec.level)((blender.level)(level));
        let mut taps = TapMaker::new(level, lookup, delivery.propagates_nan(lookup))?;
        taps.batch = Batch::new(lookup).filter(|_| !delivery.weighted);
        Ok(Self {
            level,
            image: &lookup.image,
            points: lookup.points,
            panels: Panels::new::<R>(level, lookup, &taps.axes).filter(|_| taps.batch.is_none()),
            delivery,
            taps,
            blender,
            codec,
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

    fn reader(&self, pixels: Pixels) -> Reader {
        match (pixels, self.image.layout) {
            (Pixels::Packed(_), _) => Reader::Quads,
            (Pixels::Image, Layout::Planar) => Reader::Planar,
            (Pixels::Image, Layout::ChannelLast) => Reader::ChannelLast,
        }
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

    /// Packs the quad of channels from `channel` on, and the pixels from `pixel` on. The image's last
    /// channel fills up the last quad.
    pub fn pack(&self, [item, channel, pixel]: [usize; 3], packed: &mut [u8]) {
        let (image, mut planes) = (self.image, [&[][..]; QUAD]);
        for (channel, plane) in (channel..).zip(&mut planes) {
            *plane = image.data.from(image.start(item, channel.min(image.channels - 1)) + pixel);
        }
        (self.blender.pack)(self.level, planes, self.zero_point, typed_mut(packed));
    }

    pub fn run(&self, mut part: Part, pixels: Pixels, mut scratch: Scratch) {
        let tile = self.taps.tile(self.reader(pixels), &mut scratch);
        let points = scratch.take::<Row<R>>(self.lanes).as_flattened_mut();
        let mut bench = Bench { tile, staging: Staging { points, rows: scratch.take(self.lanes) } };
        match (&self.panels, pixels) {
            (_, Pixels::Image) if self.taps.batch.is_some() => self.run_batch(part, &mut bench),
            (Some(panels), Pixels::Image) => panels.run(self, &mut part, &mut bench, scratch),
            _ => {
                let (items, _, bytes) = part.output.dim();
                self.run_tiles(&mut part, 0..items * bytes / self.point_size(), pixels, &mut bench);
            }
        }
    }

    fn run_batch(&self, part: Part, bench: &mut Bench<R>) {
        let (first, size) = (part.origin[0] * self.points, self.point_size());
        let output = part.output.into_slice().expect("whole items of one channel");
        for (start, bytes) in (first..).step_by(TILE).zip(output.chunks_mut(TILE * size)) {
            let (item, len) = (start / self.points, bytes.len() / size);
            let taps = &self.taps.make(start..start + len, Weighting::Plain, &mut bench.tile);
            self.prefetch(item, taps, 0..len);
            let output = Lines::within(bytes, 1, len * size, len * size);
            self.blend(taps, 0..len, Pixels::Image, [item, 0], output, &mut bench.staging);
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
            let taps = &self.taps.make(
                first + start..first + start + len,
                Weighting::Plain,
                &mut bench.tile,
            );
            let mut done = 0;
            while done < len {
                let count = (len - done).min(points - point);
                if matches!(pixels, Pixels::Image) && self.points < TILE && done + count < len {
                    self.prefetch(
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
    fn prefetch(&self, item: usize, taps: &Taps<R>, points: Range<usize>) {
        let (plane, furthest) = (self.image.data.from(self.image.start(item, 0)), taps.furthest());
        for point in points.step_by(4) {
            prefetch(plane, (taps.offsets.get(point) + furthest) * self.image.data.element.size());
        }
    }

    /// Writes some points of one item.
    fn blend(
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

    fn patch<'p>(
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
    fn blend_planes(&self, patch: Patch<R>, pixels: Pixels, channel: usize, lines: Lines<R>) {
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
        fill(Lines::within(
            staging.as_flattened_mut(),
            block.count(),
            len.max(self.lanes),
            size_of::<Row<u8>>(),
        ));
        for (channel, staged) in staging[..block.count()].iter().enumerate() {
            self.codec.encode(self.level, self.rounding, staged, block.line(channel));
        }
    }
}
