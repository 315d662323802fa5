//! GridSample, tile by tile: coordinates become taps, taps become sums, sums become the output.

pub mod attention;
mod blend;
mod dispatch;
pub mod gradient;
mod output_slice;
mod splat;
mod taps;
mod window_path;

use super::scratch::{Row, Scratch, TILE};
use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, RowsMut, Storable, prefetch};
use crate::spec::element::{Element, typed_mut};
use crate::spec::sampling::{Image, Layout, OutputFormat, SampleInputs};
use blend::KernelTable;
use dispatch::Staging;
pub use output_slice::{Origin, OutputSlice};
use std::ops::Range;
use taps::{Batch, TableKey, TapBuilder, Taps, Tile, Weighting};
pub use taps::{KernelKind, TapTable};
use tract_core::internal::*;
use window_path::WindowPath;

/// How the points of a call are walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traversal {
    /// Tile by tile, within each item.
    Tiles,
    /// Tile by tile across items, as if they were one image.
    Batch,
    /// In blocks of 4 by 4 points, whose pixels are held in registers.
    Window,
}

impl Traversal {
    /// Whether the kernels can walk these inputs that way, computing in `precision`.
    pub fn takes(self, level: Level, precision: Element, inputs: &SampleInputs) -> bool {
        match self {
            Self::Tiles => true,
            Self::Batch => Batch::new(inputs).is_some(),
            Self::Window => precision == Element::F32 && WindowPath::takes(level, inputs),
        }
    }
}

/// Where the pixels of a slice are read.
#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Image,
    /// The slice's channels, in packs of four.
    Packed(&'a [u8]),
}

impl Pixels<'_> {
    fn are_packed(self) -> bool {
        matches!(self, Self::Packed(_))
    }
}

pub struct Sampler<'a, R: Real> {
    level: Level,
    pub image: &'a Image<'a>,
    /// Per batch item.
    points: usize,
    /// Set if blocks of points can be read through a window.
    window: Option<WindowPath>,
    pub output_format: OutputFormat,
    taps: TapBuilder<'a, R>,
    /// The cached taps of a constant grid.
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
        inputs: &'a SampleInputs,
        output_format: OutputFormat,
        traversal: Traversal,
    ) -> TractResult<Self> {
        let verbatim = output_format.is_verbatim(inputs);
        let format = |element: Element| {
            if verbatim { Format::Raw(element.size()) } else { Format::Number(element) }
        };
        let input = format(inputs.image.data.element);
        let kernels: KernelTable<R> = R::select(input)
            .with_context(|| format!("no {:?} kernel takes {input:?}", R::ELEMENT))?;
        let codec = Codec::new(format(output_format.element))?;
        // Channel-last sums are laid out by the lanes of a vector, so all stages share a level.
        let level = (codec.level)((kernels.level)(level));
        let mut taps = TapBuilder::new(level, inputs, output_format.propagates_nan(inputs))?;
        let mut window = None;
        match traversal {
            Traversal::Tiles => {}
            Traversal::Batch => taps.batch = Batch::new(inputs),
            Traversal::Window => window = WindowPath::new(level, inputs, &taps.axes),
        }
        Ok(Self {
            level,
            image: &inputs.image,
            points: inputs.points,
            window,
            output_format,
            taps,
            table: None,
            kernels,
            codec,
            rounding: Rounding {
                tolerance: R::EPSILON * (4 + inputs.taps()) as f64,
                quantization: output_format.requantization.map(|q| (q.scale, q.output_zero)),
            },
            zero_point: R::of(output_format.requantization.map_or(0, |q| q.input_zero).into()),
            lanes: crate::simd::lane_count::<R>(level),
        })
    }

    /// Bytes of one point in a row of a slice.
    pub fn point_size(&self) -> usize {
        let values =
            if self.output_format.layout == Layout::Planar { 1 } else { self.image.channels };
        values * self.output_format.element.size()
    }

    /// The form of taps that the kernel reads.
    pub fn kind(&self, is_packed: bool) -> KernelKind {
        match self.image.layout {
            _ if is_packed => KernelKind::Packed,
            Layout::Planar => KernelKind::Planar,
            Layout::ChannelLast => KernelKind::ChannelLast,
        }
    }

    /// Slices are cut at multiples of this many points.
    pub fn granule(&self) -> usize {
        self.window.as_ref().map_or(TILE, WindowPath::band)
    }

    pub fn table_key(&self, kind: KernelKind) -> TableKey {
        TableKey {
            kind,
            precision: R::ELEMENT,
            image_sizes: self.image.sizes.clone(),
            items: self.image.items.len(),
            points: self.points,
        }
    }

    /// The taps of every point, for a grid that is a constant. `None` where they would not pay.
    pub fn tabulate(&self, kind: KernelKind, scratch: Scratch) -> TractResult<Option<TapTable>> {
        // The window kernel makes its own taps.
        rule_if!(self.window.is_none());
        TapTable::new(&self.taps, self.table_key(kind), scratch)
    }

    pub fn scratch_size(&self) -> usize {
        let window = self.window.as_ref().map_or(0, |_| WindowPath::scratch_size(self));
        self.taps.scratch_size() + 2 * Scratch::size::<Row<R>>(self.lanes) + window
    }

    /// Packs four channels from `channel` on, starting at `pixel`. The image's last channel fills up
    /// the last pack.
    pub fn pack(&self, Origin { item, channel, point: pixel }: Origin, packed: &mut [u8]) {
        let image = self.image;
        let mut planes = [&[][..]; PACK];
        for (channel, plane) in (channel..).zip(&mut planes) {
            *plane =
                image.data.bytes_from(image.start(item, channel.min(image.channels - 1)) + pixel);
        }
        (self.kernels.pack)(self.level, planes, self.zero_point, typed_mut(packed));
    }

    pub fn run(&self, mut slice: OutputSlice, pixels: Pixels, mut scratch: Scratch) {
        let tile = self.taps.tile(self.kind(pixels.are_packed()), &mut scratch);
        let points = scratch.take::<Row<R>>(self.lanes).as_flattened_mut();
        let mut workspace =
            Workspace { tile, staging: Staging { points, rows: scratch.take(self.lanes) } };
        match (&self.window, pixels) {
            (_, Pixels::Image) if self.taps.batch.is_some() => {
                self.run_batch(slice, &mut workspace)
            }
            (Some(window), Pixels::Image) => window.run(self, &mut slice, &mut workspace, scratch),
            _ => {
                let (items, _, bytes) = slice.output.dim();
                self.run_tiles(
                    &mut slice,
                    0..items * bytes / self.point_size(),
                    pixels,
                    &mut workspace,
                );
            }
        }
    }

    fn run_batch(&self, slice: OutputSlice, workspace: &mut Workspace<R>) {
        let first = slice.origin.item * self.points;
        let size = self.point_size();
        let output = slice.output.into_slice().expect("whole items of one channel");
        for (start, bytes) in (first..).step_by(TILE).zip(output.chunks_mut(TILE * size)) {
            let item = start / self.points;
            let len = bytes.len() / size;
            let taps = &self.taps.make(start..start + len, Weighting::Plain, &mut workspace.tile);
            self.prefetch(item, taps, 0..len);
            let output = RowsMut::within(bytes, 1, len * size, len * size);
            self.blend(
                taps,
                0..len,
                Pixels::Image,
                Origin { item, ..slice.origin },
                output,
                &mut workspace.staging,
            );
        }
    }

    /// Writes a range of a slice's points. A slice of several items has all their points, so the
    /// range and its tiles run on from one item into the next.
    fn run_tiles(
        &self,
        slice: &mut OutputSlice,
        range: Range<usize>,
        pixels: Pixels,
        workspace: &mut Workspace<R>,
    ) {
        let origin = slice.origin;
        let points = slice.output.dim().2 / self.point_size();
        let first = origin.item * self.points + origin.point;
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
                        origin.item + item + 1,
                        taps,
                        done + count..len.min(done + count + points),
                    );
                }
                let bytes = point * self.point_size()..(point + count) * self.point_size();
                let mut rows = slice.rows(item);
                let output = rows.part(0..rows.count(), bytes);
                let origin = Origin { item: origin.item + item, ..origin };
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
