//! Walks the points of a slice in tiles.

use super::blend::SamplePrecision;
use super::output_slice::{Origin, OutputSlice};
use super::sampler::{Sampler, Segment};
use super::taps::{Form, TapTable, Tile, Weighting};
use super::writer::Staging;
use crate::cpu::scratch::{Scratch, TILE};
use crate::simd::RowsMut;
use crate::simd::prelude::*;
use std::ops::Range;

/// What was made for a slice beforehand.
#[derive(Clone, Copy, Default)]
pub struct Prepared<'a> {
    /// The slice's channels, if the method has packs.
    pub packs: &'a [u8],
    /// With the bytes that it has filled.
    pub table: Option<(TapTable, &'a [u8])>,
}

/// A thread's working memory.
pub(super) struct Workspace<'a, R: Real> {
    tile: Tile<'a, R>,
    /// For the masked taps of a segment that is blended again.
    spare: Tile<'a, R>,
    staging: Staging<'a, R>,
}

impl<R: SamplePrecision> Sampler<'_, R> {
    pub(super) fn workspace_size(&self) -> usize {
        2 * self.taps.scratch_size() + self.staging_size()
    }

    pub(super) fn workspace<'s>(&self, scratch: &mut Scratch<'s>) -> Workspace<'s, R> {
        Workspace {
            tile: self.taps.tile(scratch),
            staging: self.staging(scratch),
            spare: self.taps.tile(scratch),
        }
    }

    /// Writes a range of a slice's points. A slice of several items has all their points, so the
    /// range and its tiles run on from one item into the next.
    pub(super) fn run_tiles(
        &self,
        slice: &mut OutputSlice,
        range: Range<usize>,
        prepared: Prepared,
        workspace: &mut Workspace<R>,
    ) {
        let Workspace { tile, spare, staging } = workspace;
        let point_size = self.point_size();
        let points = slice.output.dim().2 / point_size;
        let first = slice.origin.item * self.points + slice.origin.point;
        let mut item = range.start / points;
        let mut point = range.start % points;
        for start in range.clone().step_by(TILE) {
            let len = TILE.min(range.end - start);
            let span = first + start..first + start + len;
            let kept =
                prepared.table.and_then(|(table, bytes)| table.get(&self.taps, bytes, &span));
            let taps = &kept.unwrap_or_else(|| {
                self.taps.make(span.clone(), Form::Zeroed, Weighting::Plain, tile)
            });
            let mut done = 0;
            while done < len {
                let count = (len - done).min(points - point);
                let origin = Origin { item: slice.origin.item + item, ..slice.origin };
                if self.points < TILE && done + count < len {
                    taps.prefetch(
                        self.image,
                        origin.item + 1,
                        done + count..len.min(done + count + points),
                    );
                }
                let mut rows = slice.rows(item);
                let output =
                    rows.part(0..rows.count(), point * point_size..(point + count) * point_size);
                let segment =
                    Segment { taps, points: done..done + count, origin, packs: prepared.packs };
                self.write_exactly(&segment, span.start + done, output, spare, staging);
                done += count;
                point += count;
                if point == points {
                    item += 1;
                    point = 0;
                }
            }
        }
    }

    /// Writes whole items of one channel, whose offsets count from the first item of each tile.
    pub(super) fn run_batch(&self, slice: OutputSlice, workspace: &mut Workspace<R>) {
        let Workspace { tile, spare, staging } = workspace;
        let first = slice.origin.item * self.points;
        let size = self.point_size();
        let output = slice.output.into_slice().expect("whole items of one channel");
        for (start, bytes) in (first..).step_by(TILE).zip(output.chunks_mut(TILE * size)) {
            let origin = Origin { item: start / self.points, ..slice.origin };
            let len = bytes.len() / size;
            let taps = &self.taps.make(start..start + len, Form::Zeroed, Weighting::Plain, tile);
            taps.prefetch(self.image, origin.item, 0..len);
            let segment = Segment { taps, points: 0..len, origin, packs: &[] };
            self.write_exactly(
                &segment,
                start,
                RowsMut::within(bytes, 1, len * size, len * size),
                spare,
                staging,
            );
        }
    }

    /// Writes a segment again with masked taps if zeroed ones may have made a NaN. `first` is its first
    /// point, counted across items.
    fn write_exactly(
        &self,
        segment: &Segment<R>,
        first: usize,
        mut output: RowsMut<u8>,
        spare: &mut Tile<R>,
        staging: &mut Staging<R>,
    ) {
        if self.write(segment, output.reborrow(), staging) && !segment.taps.are_masked() {
            let len = segment.points.len();
            let taps = &self.taps.make(first..first + len, Form::Masked, Weighting::Plain, spare);
            if taps.are_masked() {
                self.write(&Segment { taps, points: 0..len, ..*segment }, output, staging);
            }
        }
    }
}
