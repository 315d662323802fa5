//! GridSample, tile by tile: coordinates become taps, taps become sums, sums become the output.

pub mod attention;
mod axis;
mod batch;
mod blend;
mod channel_last;
mod deliver;
pub mod gradient;
mod maker;
mod pack;
mod panels;
mod part;
mod pass;
mod planar;
mod quads;
mod splat;
mod table;
mod taps;
#[cfg(target_arch = "x86_64")]
mod window;

use super::scratch::{Row, Scratch, TILE};
use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, RowsMut, Storable, prefetch};
use crate::spec::element::{Element, typed_mut};
use crate::spec::sampling::{Image, Layout, OutputFormat, SampleInputs};
use batch::Batch;
use deliver::{KernelTable, Staging};
use maker::{TapBuilder, Weighting};
use panels::WindowPath;
pub use part::OutputSlice;
use std::ops::Range;
pub use table::TapTable;
use taps::{KernelKind, Taps, Tile};
use tract_core::internal::*;

/// Where the pixels of a part are read.
#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Image,
    /// The part's channels, in quads.
    Packed(&'a [u8]),
}

pub struct Sampler<'a, R: Real> {
    level: Level,
    pub image: &'a Image<'a>,
    /// Per batch item.
    points: usize,
    /// Set if blocks of points can be read through a window.
    panels: Option<WindowPath>,
    pub output_format: OutputFormat,
    taps: TapBuilder<'a, R>,
    /// Taps that were made before, for the pixels that will be read.
    pub table: Option<&'a TapTable>,
    kernels: KernelTable<R>,
    codec: Codec<R>,
    rounding: Rounding,
    zero_point: R,
    /// Channels in a block.
    pub lanes: usize,
}

/// A thread's working memory.
struct Workspace<'a, R: Real> {
    tile: Tile<'a, R>,
    staging: Staging<'a, R>,
}

impl<'a, R: Storable> Sampler<'a, R> {
    pub fn new(
        level: Level,
        lookup: &'a SampleInputs,
        output_format: OutputFormat,
    ) -> TractResult<Self> {
        let verbatim = output_format.is_verbatim(lookup);
        let format = |element: Element| {
            if verbatim { Format::Raw(element.size()) } else { Format::Number(element) }
        };
        let input = format(lookup.image.data.element);
        let kernels: KernelTable<R> = R::select(input)
            .with_context(|| format!("no {:?} kernel takes {input:?}", R::ELEMENT))?;
        let codec = Codec::new(format(output_format.element))?;
        // Channel-last sums are laid out by the lanes of a vector, so all stages share a level.
        let level = (codec.level)((kernels.level)(level));
        let mut taps = TapBuilder::new(level, lookup, output_format.propagates_nan(lookup))?;
        taps.batch = Batch::new(lookup).filter(|_| !output_format.weighted);
        Ok(Self {
            level,
            image: &lookup.image,
            points: lookup.points,
            panels: WindowPath::new::<R>(level, lookup, &taps.axes)
                .filter(|_| taps.batch.is_none()),
            output_format,
            taps,
            table: None,
            kernels,
            codec,
            rounding: Rounding {
                tolerance: R::EPSILON * (4 + lookup.taps()) as f64,
                quantization: output_format.requantization.map(|q| (q.scale, q.output_zero)),
            },
            zero_point: R::of(output_format.requantization.map_or(0, |q| q.input_zero).into()),
            lanes: crate::simd::lane_count::<R>(level),
        })
    }

    /// Bytes of one point in a row of a part.
    pub fn point_size(&self) -> usize {
        let values =
            if self.output_format.layout == Layout::Planar { 1 } else { self.image.channels };
        values * self.output_format.element.size()
    }

    fn kind(&self, pixels: Pixels) -> KernelKind {
        match (pixels, self.image.layout) {
            (Pixels::Packed(_), _) => KernelKind::Packed,
            (Pixels::Image, Layout::Planar) => KernelKind::Planar,
            (Pixels::Image, Layout::ChannelLast) => KernelKind::ChannelLast,
        }
    }

    /// Whether smooth grids are read through a window, rather than gathered.
    pub fn has_window(&self) -> bool {
        self.panels.is_some()
    }

    /// Parts are cut at multiples of this many points.
    pub fn granule(&self, pixels: Pixels) -> usize {
        self.panels
            .as_ref()
            .filter(|_| matches!(pixels, Pixels::Image))
            .map_or(TILE, WindowPath::band)
    }

    pub fn scratch_size(&self) -> usize {
        let panels = self.panels.as_ref().map_or(0, |_| WindowPath::scratch_size(self));
        self.taps.scratch_size() + 2 * Scratch::size::<Row<R>>(self.lanes) + panels
    }

    /// Packs the quad of channels from `channel` on, and the pixels from `pixel` on. The image's last
    /// channel fills up the last quad.
    pub fn pack(&self, [item, channel, pixel]: [usize; 3], packed: &mut [u8]) {
        let image = self.image;
        let mut planes = [&[][..]; PACK];
        for (channel, plane) in (channel..).zip(&mut planes) {
            *plane =
                image.data.bytes_from(image.start(item, channel.min(image.channels - 1)) + pixel);
        }
        (self.kernels.pack)(self.level, planes, self.zero_point, typed_mut(packed));
    }

    pub fn run(&self, mut part: OutputSlice, pixels: Pixels, mut scratch: Scratch) {
        let tile = self.taps.tile(self.kind(pixels), &mut scratch);
        let points = scratch.take::<Row<R>>(self.lanes).as_flattened_mut();
        let mut workspace =
            Workspace { tile, staging: Staging { points, rows: scratch.take(self.lanes) } };
        match (&self.panels, pixels) {
            (_, Pixels::Image) if self.taps.batch.is_some() => self.run_batch(part, &mut workspace),
            (Some(panels), Pixels::Image) => panels.run(self, &mut part, &mut workspace, scratch),
            _ => {
                let (items, _, bytes) = part.output.dim();
                self.run_tiles(
                    &mut part,
                    0..items * bytes / self.point_size(),
                    pixels,
                    &mut workspace,
                );
            }
        }
    }

    fn run_batch(&self, part: OutputSlice, workspace: &mut Workspace<R>) {
        let first = part.origin[0] * self.points;
        let size = self.point_size();
        let output = part.output.into_slice().expect("whole items of one channel");
        for (start, bytes) in (first..).step_by(TILE).zip(output.chunks_mut(TILE * size)) {
            let item = start / self.points;
            let len = bytes.len() / size;
            let taps = &self.taps.make(start..start + len, Weighting::Plain, &mut workspace.tile);
            self.prefetch(item, taps, 0..len);
            let output = RowsMut::within(bytes, 1, len * size, len * size);
            self.blend(taps, 0..len, Pixels::Image, [item, 0], output, &mut workspace.staging);
        }
    }

    /// Writes a range of a part's points. A part of several items has all their points, so the
    /// range and its tiles run on from one item into the next.
    fn run_tiles(
        &self,
        part: &mut OutputSlice,
        range: Range<usize>,
        pixels: Pixels,
        workspace: &mut Workspace<R>,
    ) {
        let [first_item, first_channel, first_point] = part.origin;
        let points = part.output.dim().2 / self.point_size();
        let first = first_item * self.points + first_point;
        let mut item = range.start / points;
        let mut point = range.start % points;
        for start in range.clone().step_by(TILE) {
            let len = TILE.min(range.end - start);
            let tile = first + start..first + start + len;
            let stored = self.table.and_then(|table| table.get(&self.taps, &tile));
            let taps = &stored
                .unwrap_or_else(|| self.taps.make(tile, Weighting::Plain, &mut workspace.tile));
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
                self.blend(
                    taps,
                    done..done + count,
                    pixels,
                    origin,
                    output,
                    &mut workspace.staging,
                );
                done += count;
                (item, point) =
                    if point + count == points { (item + 1, 0) } else { (item, point + count) };
            }
        }
    }

    /// A few points in each of many images miss the cache in a way that no hardware predicts.
    fn prefetch(&self, item: usize, taps: &Taps<R>, points: Range<usize>) {
        let plane = self.image.data.bytes_from(self.image.start(item, 0));
        let furthest = taps.furthest();
        for point in points.step_by(4) {
            prefetch(plane, (taps.offsets.get(point) + furthest) * self.image.data.element.size());
        }
    }
}
