//! A first pass for any stride, in which each lane reads its own window.
//!
//! ```text
//! for window in windows:
//!     for row in rows under the window:
//!         for tap in real taps of the row:
//!             if input[tap] > best: (best, position) = (input[tap], tap)
//! ```
//!
//! A lane is one window. The tricks:
//!
//! 1. Lanes run on from one row or plane into the next, so that short rows fill them too.
//! 2. A lane loads a run of four taps at once, and a transposition gives each tap its vector.
//! 3. The last run of a row overlaps the one before. A tap that comes twice cannot win twice.
//! 4. Only a vector that reaches the padding masks its taps.

use super::best::{Best, Maxima, span};
use super::layout::{ChunkLayout, InputRow, MARGIN};
use crate::cpu::scratch::CACHE_LINE;
use crate::simd::blocks::BLOCK;
use crate::simd::prelude::*;
use crate::simd::runs::Runs;
use crate::simd::{Offsets, prefetch};
use crate::spec::pooling::PoolAxis;

/// The taps that one load brings.
pub fn run_len<R: Real>(axis: &PoolAxis) -> usize {
    if size_of::<R>() == 4 && axis.dilation == 1 && axis.most_taps() > 1 { BLOCK } else { 1 }
}

/// Every window has its rows at the same distances as the first, and `data` has margins.
pub fn pool<R: Real + Pixel<R>, const INDICES: bool>(
    level: Level,
    layout: &ChunkLayout<R>,
    data: &[R],
    to: &mut Maxima<R>,
) {
    let data = &data[MARGIN..];
    let layout = *layout;
    if size_of::<R>() == 4 && run_len::<R>(&layout.axis) == BLOCK {
        dispatch!(level, simd => Gather::<R, BLOCK> { layout, data }.pool::<_, INDICES>(simd, to));
    } else {
        dispatch!(level, simd => Gather::<R, 1> { layout, data }.pool::<_, INDICES>(simd, to));
    }
}

/// Prefetches the next chunk at the pace at which this one is read.
struct Ahead {
    offset: usize,
    pace: usize,
}

impl Ahead {
    #[inline(always)]
    fn prefetch<R>(&mut self, data: &[R], len: usize) {
        let line = CACHE_LINE / size_of::<R>();
        for index in 0..len.div_ceil(line) {
            prefetch(data, self.offset + index * line);
        }
        self.offset += self.pace;
    }
}

struct Gather<'a, R: Real, const RUN: usize> {
    layout: ChunkLayout<'a, R>,
    data: &'a [R],
}

impl<R: Real + Pixel<R>, const RUN: usize> Gather<'_, R, RUN> {
    #[inline(always)]
    fn pool<S: Simd, const INDICES: bool>(self, simd: S, to: &mut Maxima<R>) {
        let ChunkLayout { axis, rows, depth, windows, .. } = self.layout;
        let Some(window_rows) = rows.get(..depth) else { return };
        let to = &mut to.reborrow();
        let lanes = lanes::<R, S>();
        let len = rows.len() / depth * axis.output;
        let reach = window_rows[depth - 1].offset + self.last_run() + RUN;
        let chunk_len = self.data.len() - MARGIN;
        let pace = chunk_len.div_ceil(len.div_ceil(lanes) * depth * self.runs());
        let mut ahead = Ahead { offset: chunk_len, pace };
        let mut buffer = [R::index(0); MAX_LANES];
        for at in (0..len).step_by(lanes) {
            let starts = R::read_indices(simd, windows.offsets, at);
            let counts = R::read_indices(simd, windows.counts, at);
            let mut best = Best::<R, S, INDICES>::empty(simd);
            // Where nothing is greater, the first real element is the maximum.
            best.position = R::splat_index(simd, 0);
            let is_whole = counts.simd_eq(R::index(self.taps() as i64)).all_true();
            if is_whole && reach <= self.data.len() {
                let starts = Offsets::clamped(simd, starts, self.data.len() - reach, &mut buffer);
                for row in window_rows {
                    best = self.whole_row(best, row, starts, &mut ahead);
                }
            } else {
                for row in window_rows {
                    best = self.masked_row(best, row, starts, counts, &mut ahead);
                }
            }
            to.write([best.moved_by(R::read_indices(simd, windows.positions, at))], at);
        }
    }

    /// The taps that are read in a row of a window.
    #[inline(always)]
    fn taps(&self) -> usize {
        self.layout.axis.most_taps().max(RUN)
    }

    #[inline(always)]
    fn runs(&self) -> usize {
        self.taps().div_ceil(RUN)
    }

    /// From the first tap of a whole row to its last run.
    #[inline(always)]
    fn last_run(&self) -> usize {
        (self.taps() - RUN) * self.layout.axis.dilation
    }

    /// Continues `best` through a row in which every tap is real.
    #[inline(always)]
    fn whole_row<S: Simd, const INDICES: bool>(
        &self,
        mut best: Best<R, S, INDICES>,
        row: &InputRow,
        starts: Offsets<R>,
        ahead: &mut Ahead,
    ) -> Best<R, S, INDICES> {
        let simd = best.value.token();
        let positions_in =
            |distance: usize| R::index(distance.wrapping_mul(self.layout.step) as i64);
        let pitch = RUN * self.layout.axis.dilation;
        let mut distance = 0;
        let mut position = R::splat_index(simd, row.position as i64);
        let last_position = position + positions_in(self.last_run());
        for _ in 0..self.runs() {
            let elements = &self.data[span::<R>(row.offset + distance, starts.max() + RUN)];
            let values = Self::load(simd, elements, starts);
            best = best.or(self.fold(simd, values).moved_by(position));
            distance = self.last_run().min(distance + pitch);
            position = last_position.min(position + positions_in(pitch));
            ahead.prefetch(self.data, RUN * lanes::<R, S>());
        }
        best
    }

    /// Continues `best` through a row whose first `counts` taps are real.
    #[inline(always)]
    fn masked_row<S: Simd, const INDICES: bool>(
        &self,
        mut best: Best<R, S, INDICES>,
        row: &InputRow,
        starts: R::Indices<S>,
        counts: R::Indices<S>,
        ahead: &mut Ahead,
    ) -> Best<R, S, INDICES> {
        let simd = best.value.token();
        let mut buffer = [R::index(0); MAX_LANES];
        for first in (0..self.runs()).map(|run| run * RUN) {
            let distance = first * self.layout.axis.dilation;
            let offsets = starts + R::index((row.offset + distance) as i64);
            let offsets = Offsets::clamped(simd, offsets, self.data.len() - RUN, &mut buffer);
            let mut values = Self::load(simd, self.data, offsets);
            for (tap, value) in (first..).zip(&mut values) {
                let is_real = counts.simd_gt(R::index(tap as i64));
                *value = is_real.select(*value, R::splat(simd, f64::NEG_INFINITY));
            }
            let position =
                R::splat_index(simd, (row.position + distance * self.layout.step) as i64);
            best = best.or(self.fold(simd, values).moved_by(position));
            ahead.prefetch(self.data, RUN * lanes::<R, S>());
        }
        best
    }

    /// A vector for each tap of the runs at `starts`.
    #[inline(always)]
    fn load<S: Simd>(simd: S, data: &[R], starts: Offsets<R>) -> [R::Vector<S>; RUN] {
        let run = starts.reader(data, RUN);
        if RUN == 1 {
            let taps = R::gather(
                simd,
                #[inline(always)]
                |lane| run(lane)[0],
            );
            return [taps; RUN];
        }
        let runs = Runs::gather::<R, 1, RUN>(simd, &run);
        let mut taps = [R::splat(simd, 0.0); RUN];
        for (tap, vector) in taps.iter_mut().enumerate() {
            *vector = runs.words_at(tap * size_of::<R>()).bitcast();
        }
        taps
    }

    /// The maxima of a run, with positions from its first tap.
    #[inline(always)]
    fn fold<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        values: [R::Vector<S>; RUN],
    ) -> Best<R, S, INDICES> {
        let mut best = Best { value: values[0], position: R::splat_index(simd, 0) }.first();
        for (tap, &value) in values.iter().enumerate().skip(1) {
            let position = R::splat_index(simd, (tap * self.layout.step) as i64);
            best = best.or(Best { value, position });
        }
        best
    }
}
