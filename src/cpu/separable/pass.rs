//! One pass of a Resize over a stack of planes: along their rows, their columns or both.
//!
//! ```text
//! if the planes get taller:
//!     output = blend_rows(blend_columns(input))
//! else:
//!     output = blend_columns(blend_rows(input))
//! ```
//!
//! 1. Columns cost the most, so they are blended on the side with fewer rows.
//! 2. Between the two steps there are only a few rows, which stay in the cache.
//! 3. Interleaved channels are just more columns.
//! 4. `shuffle.rs` blends the columns of planar f32 rows that grow, with two or four taps to an output.
//!    `columns.rs` blends all others.

use super::columns::{Columns, store_rows};
use super::reduce::Sum;
use super::rows::{self, RowTaps, Source};
use super::shuffle::Shuffles;
use crate::cpu::scratch::Scratch;
use crate::simd::prelude::*;
use crate::simd::{lane_count, read_padded};
use crate::spec::axis_taps::{AxisTaps, Tap};
use std::ops::Range;

/// The outputs of a row are blended in segments of about this many, whose strip stays in the cache.
const SEGMENT: usize = 128;

/// Rows between the steps. It is a power of two, with room for a group and the taps of a cubic.
const fn ring_rows(lanes: usize) -> usize {
    if lanes < 4 { 8 } else { 2 * lanes }
}

/// What a pass does along a row.
pub struct ColumnTaps<'a> {
    pub taps: &'a AxisTaps,
    /// Values in a pixel.
    pub channels: usize,
}

enum ColumnKernel<R> {
    /// Rows keep their length.
    None,
    Shuffles(Shuffles<R>),
    Segments(Vec<Columns<R>>),
}

impl<R: Real> ColumnKernel<R> {
    fn new(level: Level, columns: &ColumnTaps, input_len: usize) -> Self {
        let lanes = lane_count::<R>(level);
        (columns.channels == 1 && specializes(level))
            .then(|| Shuffles::new(columns.taps, input_len, lanes))
            .flatten()
            .map_or_else(|| Self::Segments(segments(columns, lanes)), Self::Shuffles)
    }

    fn segments(&self) -> &[Columns<R>] {
        if let Self::Segments(segments) = self { segments } else { &[] }
    }
}

pub struct Pass<'a, R> {
    level: Level,
    lanes: usize,
    rows: Option<RowTaps<'a>>,
    columns: ColumnKernel<R>,
    columns_first: bool,
    /// Values in a row.
    pub input_len: usize,
    pub output_len: usize,
}

struct Workspace<'a, R> {
    strip: &'a mut [R],
    sums: &'a mut [R],
}

impl<'a, R: Real> Pass<'a, R> {
    pub fn new(
        level: Level,
        rows: Option<RowTaps<'a>>,
        columns: Option<ColumnTaps>,
        input_len: usize,
    ) -> Self {
        let lanes = lane_count::<R>(level);
        let output_len = columns.as_ref().map_or(input_len, |it| it.taps.len() * it.channels);
        let columns =
            columns.map_or(ColumnKernel::None, |it| ColumnKernel::new(level, &it, input_len));
        let grows = |rows: RowTaps| rows.taps.len() > rows.input_rows && rows.taps.longest() <= 4;
        let columns_first = rows.is_some_and(grows);
        Self { level, lanes, rows, columns, columns_first, input_len, output_len }
    }

    fn keeps_columns(&self) -> bool {
        matches!(self.columns, ColumnKernel::None)
    }

    /// A task of a multiple of this many rows leaves no lane idle.
    pub fn group_rows(&self) -> usize {
        match self.rows {
            _ if self.keeps_columns() => 1,
            // Neighbouring tasks both blend the columns of the rows between them.
            Some(rows) if self.columns_first => {
                2 * self.lanes * (rows.taps.len() / rows.input_rows)
            }
            _ => self.lanes,
        }
    }

    /// The rows of the input that some rows of the output read.
    pub fn reach(&self, output: Range<usize>) -> Range<usize> {
        let Some(rows) = self.rows else { return output };
        let spans = rows.spans(output.start).take(output.len());
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    /// The strip, the sums, and the rows between the steps.
    fn scratch_lens(&self) -> [usize; 3] {
        let most = |len: fn(&Columns<R>) -> usize| {
            self.columns.segments().iter().map(len).max().unwrap_or(0)
        };
        let between = match self.rows {
            Some(_) if self.keeps_columns() => 0,
            Some(_) if self.columns_first => ring_rows(self.lanes).saturating_mul(self.output_len),
            Some(_) => self.lanes.saturating_mul(self.input_len),
            None => 0,
        };
        [most(Columns::strip_len), most(Columns::outputs) * self.lanes, between]
    }

    pub fn scratch_size(&self) -> usize {
        Scratch::total::<R>(&self.scratch_lens())
    }

    /// Fills `output` with its rows from `first` on. `source` holds their `reach`.
    pub fn run(&self, source: Source<R>, first: usize, output: &mut [R], mut scratch: Scratch) {
        let [strip, sums, between] = self.scratch_lens().map(|len| scratch.take::<R>(len));
        let workspace = &mut Workspace { strip, sums };
        match self.rows {
            Some(rows) if self.keeps_columns() => {
                rows::blend(self.level, rows, first, source, output);
            }
            Some(rows) if self.columns_first => {
                self.columns_then_rows(rows, source, first, output, between, workspace);
            }
            _ => {
                let groups = output.chunks_mut(self.lanes * self.output_len);
                for (first, group) in (first..).step_by(self.lanes).zip(groups) {
                    let Some(rows) = self.rows else {
                        self.blend_columns(source.from(first), group, workspace);
                        continue;
                    };
                    let len = group.len() / self.output_len * self.input_len;
                    rows::blend(self.level, rows, first, source, &mut between[..len]);
                    self.blend_columns(between, group, workspace);
                }
            }
        }
    }

    fn columns_then_rows(
        &self,
        rows: RowTaps,
        source: Source<R>,
        mut first: usize,
        mut output: &mut [R],
        ring: &mut [R],
        workspace: &mut Workspace<R>,
    ) {
        let ring_rows = ring_rows(self.lanes);
        let source_end = source.first + source.values.len() / self.input_len;
        let mut spans = rows.spans(first).take(output.len() / self.output_len);
        let mut next = spans.next();
        // The ring starts with row `origin`, and now holds the rows `held`.
        let mut origin = source.first;
        let mut held = origin..origin;
        while let Some(span) = next.take() {
            if !(held.start..=held.end).contains(&span.start) {
                origin = span.start;
                held = origin..origin;
            }
            while held.end < span.end {
                let count = self.lanes.min(source_end - held.end);
                let group = &mut ring[(held.end - origin) % ring_rows * self.output_len..];
                let group = &mut group[..count * self.output_len];
                self.blend_columns(source.from(held.end), group, workspace);
                held.end += count;
                held.start = held.start.max(held.end.saturating_sub(ring_rows));
            }
            let mut ready = 1;
            for span in &mut spans {
                if span.start < held.start || span.end > held.end {
                    next = Some(span);
                    break;
                }
                ready += 1;
            }
            let ring = Source { mask: ring_rows - 1, ..Source::new(ring, self.output_len, origin) };
            let (now, later) = output.split_at_mut(ready * self.output_len);
            rows::blend(self.level, rows, first, ring, now);
            first += ready;
            output = later;
        }
    }

    /// Fills `output`, which has at most a row for each lane.
    fn blend_columns(&self, input: &[R], output: &mut [R], workspace: &mut Workspace<R>) {
        if let ColumnKernel::Shuffles(shuffles) = &self.columns {
            return shuffles.blend(self.level, input, output);
        }
        let level = self.level;
        let count = output.len() / self.output_len;
        let mut start = 0;
        for columns in self.columns.segments() {
            let sums = &mut workspace.sums[..columns.outputs() * self.lanes];
            dispatch!(level, simd => self.blend_segment(simd, columns, input, count, workspace.strip, sums));
            store_rows(level, sums, &mut output[start..], count, self.output_len);
            start += columns.outputs();
        }
    }

    #[inline(always)]
    fn blend_segment<S: Simd>(
        &self,
        simd: S,
        columns: &Columns<R>,
        input: &[R],
        count: usize,
        strip: &mut [R],
        sums: &mut [R],
    ) {
        let lanes = lanes::<R, S>();
        // Spare lanes repeat the last row. With one length, all share a bounds check.
        let len = input.len() - (count - 1) * self.input_len;
        let mut rows = [&input[..len]; MAX_LANES];
        for (lane, row) in rows[..lanes].iter_mut().enumerate() {
            *row = &input[lane.min(count - 1) * self.input_len..][..len];
        }
        columns.fill_strip(
            simd,
            strip,
            #[inline(always)]
            |column| {
                let mut square = [R::splat(simd, 0.0); MAX_LANES];
                for (vector, row) in square[..lanes].iter_mut().zip(rows) {
                    *vector = read_padded(simd, row, column);
                }
                square
            },
        );
        columns.blend::<S, Sum>(simd, strip, sums);
    }
}

fn segments<R: Real>(&ColumnTaps { taps, channels }: &ColumnTaps, lanes: usize) -> Vec<Columns<R>> {
    let count = (taps.len() * channels).div_ceil(SEGMENT);
    let pixels_each = taps.len().div_ceil(count).next_multiple_of(lanes);
    let mut spread = vec![];
    let segment = |first: usize| {
        // The last one takes up any few that would be left, so that it fills a vector.
        let is_last = first + pixels_each + lanes > taps.len();
        let pixels = first..if is_last { taps.len() } else { first + pixels_each };
        let lists = pixels.flat_map(|pixel| (0..channels).map(move |it| (taps.list(pixel), it)));
        spread.clear();
        for (list, channel) in lists.clone() {
            spread.extend(
                list.iter().map(|tap| Tap { index: tap.index * channels + channel, ..*tap }),
            );
        }
        let mut rest = &spread[..];
        let lists: Vec<_> = lists.filter_map(|(list, _)| rest.split_off(..list.len())).collect();
        Columns::new(&lists, lanes)
    };
    (0..=taps.len().saturating_sub(lanes)).step_by(pixels_each).map(segment).collect()
}
