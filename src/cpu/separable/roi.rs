//! RoiAlign, with a channel in each lane.
//!
//! ```text
//! for box in boxes, for bin_row in box:
//!     line = sum(weight * image[channel, y] for y, weight in rows[bin_row])
//!     for bin in bin_row:
//!         output[box, channel, bin] = sum(weight * line[x] for x, weight in columns[bin])
//! ```
//!
//! 1. The samples of a bin are folded into one weight for each row and each column beforehand, once
//!    for all channels.
//! 2. Rows are blended straight from the planes, and only the result is transposed. So there is no
//!    packed copy of the image, which a few boxes could not pay for.
//! 3. A few channels go through all boxes from top to bottom, so their planes stay in the cache.
//!    No CPU foresees the jumps from box to box, so planes and output are prefetched.
//! 4. Weights are never negative, so a maximum separates just as a sum does.

use super::columns::{Columns, store_rows};
use super::reduce::{Max, Reduce, Sum};
use crate::cpu::convert::Converter;
use crate::cpu::scratch::{CACHE_LINE, Scratch};
use crate::simd::prelude::*;
use crate::simd::{Rounding, RowsMut, Storable, lane_count, prefetch, read_padded};
use crate::spec::axis_taps::Tap;
use crate::spec::roi::{Boxes, Reduction};
use std::ops::Range;
use tract_core::internal::*;

/// Bytes of output. The CPU follows a longer stretch by itself.
const MAX_PREFETCH: usize = 2048;

/// Pixels. Where boxes of this size would cover a plane, all of it is prefetched.
const TYPICAL_BOX: usize = 512;

/// Planes are prefetched this far below the top of the current box.
const ROWS_AHEAD: usize = 32;

pub struct Aligner<'a, R> {
    level: Level,
    pub lanes: usize,
    boxes: &'a Boxes,
    image: &'a [u8],
    converter: Converter<R>,
    /// For each box.
    columns: Vec<Columns<R>>,
    strip_len: usize,
}

/// The memory that one box is computed in.
struct Workspace<'a, R> {
    strip: &'a mut [R],
    /// A vector for each bin.
    sums: &'a mut [R],
}

impl<'a, R: Storable> Aligner<'a, R> {
    pub fn new(level: Level, boxes: &'a Boxes, image: &'a [u8]) -> TractResult<Self> {
        let lanes = lane_count::<R>(level);
        let lists: Vec<_> = boxes.columns.lists().collect();
        let columns: Vec<_> =
            lists.chunks(boxes.bins[1]).map(|lists| Columns::new(lists, lanes)).collect();
        let strip_len = columns.iter().map(Columns::strip_len).max().unwrap_or(0);
        let converter = Converter::new(level, boxes.element, Rounding::EXACT)?;
        Ok(Self { level, lanes, boxes, image, converter, columns, strip_len })
    }

    fn bins(&self) -> usize {
        self.boxes.bins[0] * self.boxes.bins[1]
    }

    /// The strip, the sums, and the stages of the planes and of the output.
    fn scratch_lens(&self) -> [usize; 4] {
        let planes = self.lanes.min(self.boxes.image[1]) * self.boxes.plane();
        let sums = self.lanes.saturating_mul(self.bins());
        [self.strip_len, sums, self.converter.stage_len(planes), self.converter.stage_len(sums)]
    }

    pub fn scratch_size(&self) -> usize {
        Scratch::total::<R>(&self.scratch_lens())
    }

    /// `output` has a row for each box from `first_box` on, with the bins of `channels`.
    pub fn run(
        &self,
        first_box: usize,
        channels: Range<usize>,
        mut output: RowsMut<u8>,
        mut scratch: Scratch,
    ) {
        let Boxes { items, rows, bins, .. } = self.boxes;
        let [strip, sums, plane_stage, output_stage] =
            self.scratch_lens().map(|len| scratch.take::<R>(len));
        let mut workspace = Workspace { strip, sums };
        let plane_bytes = self.boxes.plane() * self.converter.element_size;
        let bin_bytes = self.bins() * self.converter.element_size;

        let top = |index: usize| rows.list(index * bins[0]).first().map(|tap| tap.index);
        let mut order: Vec<_> = (first_box..first_box + output.count()).collect();
        order.sort_unstable_by_key(|&index| (items[index], top(index)));
        for channel in channels.clone().step_by(self.lanes) {
            let count = self.lanes.min(channels.end - channel);
            let start = (channel - channels.start) * bin_bytes;
            for of_one_item in order.chunk_by(|&a, &b| items[a] == items[b]) {
                let first_plane = items[of_one_item[0]] * self.boxes.image[1] + channel;
                let planes = &self.image[first_plane * plane_bytes..][..count * plane_bytes];
                let planes = self.converter.read(planes, plane_stage);
                let is_dense = of_one_item.len() * TYPICAL_BOX >= self.boxes.plane();
                let mut fetched = 0;
                for &index in of_one_item {
                    if is_dense {
                        let row = top(index).unwrap_or(0) + ROWS_AHEAD;
                        let end = self.boxes.plane().min(row * self.boxes.image[3]);
                        for plane in planes.chunks_exact(self.boxes.plane()) {
                            prefetch_all(&plane[fetched..end]);
                        }
                        fetched = end;
                    }
                    let bytes = &mut output.row(index - first_box)[start..][..count * bin_bytes];
                    prefetch_all(&bytes[..bytes.len().min(MAX_PREFETCH)]);
                    self.converter.write(bytes, output_stage, |output| {
                        self.align(index, planes, count, &mut workspace, output);
                    });
                }
            }
        }
    }

    /// One box, in `count` planes.
    fn align(
        &self,
        index: usize,
        planes: &[R],
        count: usize,
        workspace: &mut Workspace<R>,
        output: &mut [R],
    ) {
        let level = self.level;
        match self.boxes.reduction {
            Reduction::Average => {
                dispatch!(level, simd => self.reduce::<_, Sum>(simd, index, planes, count, workspace));
            }
            Reduction::Max => {
                dispatch!(level, simd => self.reduce::<_, Max>(simd, index, planes, count, workspace));
            }
        }
        store_rows(level, workspace.sums, output, count, self.bins());
    }

    #[inline(always)]
    fn reduce<S: Simd, F: Reduce>(
        &self,
        simd: S,
        index: usize,
        planes: &[R],
        count: usize,
        Workspace { strip, sums }: &mut Workspace<R>,
    ) {
        let lanes = lanes::<R, S>();
        let Boxes { rows, bins, image: [.., width], .. } = self.boxes;
        let plane_len = self.boxes.plane();
        // Spare lanes repeat the last plane. With one length, all share a bounds check.
        let mut lane_planes = [&planes[..plane_len]; MAX_LANES];
        for (lane, plane) in lane_planes[..lanes].iter_mut().enumerate() {
            *plane = &planes[lane.min(count - 1) * plane_len..][..plane_len];
        }
        let columns = &self.columns[index];
        for (bin_row, sums) in sums.chunks_exact_mut(columns.outputs() * lanes).enumerate() {
            let taps = rows.list(index * bins[0] + bin_row);
            columns.fill_strip(
                simd,
                strip,
                #[inline(always)]
                |column| blend_rows::<R, S, F>(simd, &lane_planes, *width, taps, column),
            );
            columns.blend::<S, F>(simd, strip, sums);
        }
    }
}

fn prefetch_all<T>(values: &[T]) {
    (0..values.len()).step_by(CACHE_LINE / size_of::<T>()).for_each(|at| prefetch(values, at));
}

/// For each plane, the vector at `column` of a blend of its rows.
#[inline(always)]
fn blend_rows<R: Real, S: Simd, F: Reduce>(
    simd: S,
    planes: &[&[R]; MAX_LANES],
    width: usize,
    taps: &[Tap],
    column: usize,
) -> [R::Vector<S>; MAX_LANES] {
    let lanes = lanes::<R, S>();
    let mut square = [R::splat(simd, if taps.is_empty() { 0.0 } else { F::START }); MAX_LANES];
    for tap in taps {
        let start = tap.index * width + column;
        let weight = R::splat(simd, tap.weight);
        for (sum, plane) in square[..lanes].iter_mut().zip(planes) {
            *sum = F::next::<R, S>(*sum, read_padded(simd, plane, start), weight);
        }
    }
    square
}
