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
//! 2. A lane loads a run of up to 16 bytes at once, and a transposition gives each tap its vector.
//! 3. The last run of a row overlaps the one before. A tap that comes twice cannot win twice.
//! 4. Only a vector that reaches the padding masks its taps.

use super::best::{Best, Maxima, level_for, span};
use super::layout::{ChunkLayout, InputRow, MARGIN};
use crate::cpu::scratch::CACHE_LINE;
use crate::simd::blocks::BLOCK;
use crate::simd::prelude::*;
use crate::simd::runs::Runs;
use crate::simd::{NanCheck, Offsets, prefetch};
use crate::spec::pooling::PoolAxis;

/// The shorter run: for windows of two taps, and for f64, of which it fills a block.
const PAIR: usize = 2;

/// The taps that one load brings.
pub fn run_len<R: Real>(axis: &PoolAxis) -> usize {
    match size_of::<R>() {
        _ if axis.dilation > 1 || axis.most_taps() <= 1 => 1,
        4 if axis.most_taps() > PAIR => BLOCK,
        _ => PAIR,
    }
}

/// Every window has its rows at the same distances as the first, and `data` has margins. Returns
/// false if it is sure that no window holds a NaN.
pub fn pool<R: Real + Pixel<R>, const INDICES: bool>(
    level: Level,
    layout: &ChunkLayout<R>,
    data: &[R],
    to: &mut Maxima<R>,
) -> bool {
    match run_len::<R>(&layout.axis) {
        1 => pool_runs::<R, 1, INDICES>(level, layout, data, to),
        BLOCK if const { size_of::<R>() == 4 } => {
            pool_runs::<R, BLOCK, INDICES>(level, layout, data, to)
        }
        _ => pool_runs::<R, PAIR, INDICES>(level, layout, data, to),
    }
}

fn pool_runs<R: Real + Pixel<R>, const RUN: usize, const INDICES: bool>(
    level: Level,
    layout: &ChunkLayout<R>,
    data: &[R],
    to: &mut Maxima<R>,
) -> bool {
    let taps = layout.axis.most_taps().max(RUN);
    let gather = Gather::<R, RUN> { layout: *layout, data: &data[MARGIN..], taps };
    dispatch!(level_for::<R, INDICES>(level), simd => gather.pool::<_, INDICES>(simd, to))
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
    /// The taps that are read in a row of a window.
    taps: usize,
}

impl<R: Real + Pixel<R>, const RUN: usize> Gather<'_, R, RUN> {
    #[inline(always)]
    fn pool<S: Simd, const INDICES: bool>(self, simd: S, to: &mut Maxima<R>) -> bool {
        let ChunkLayout { axis, rows, depth, windows, .. } = self.layout;
        let Some(window_rows) = rows.get(..depth) else { return false };
        let to = &mut to.reborrow();
        let lanes = lanes::<R, S>();
        let len = rows.len() / depth * axis.output;
        let reach = window_rows[depth - 1].offset + self.last_run() + RUN;
        let chunk_len = self.data.len() - MARGIN;
        let pace = chunk_len.div_ceil(len.div_ceil(lanes) * depth * self.runs());
        let mut ahead = Ahead { offset: chunk_len, pace };
        let mut check = NanCheck::new(simd);
        let mut buffer = [R::index(0); MAX_LANES];
        for at in (0..len).step_by(lanes) {
            let starts = R::read_indices(simd, windows.offsets, at);
            let counts = R::read_indices(simd, windows.counts, at);
            let mut best = Best::<R, S, INDICES>::empty(simd);
            // Where nothing is greater, the first real element is the maximum.
            best.position = R::splat_index(simd, 0);
            let is_whole = counts.simd_eq(R::index(self.taps as i64)).all_true();
            if is_whole && reach <= self.data.len() {
                let starts = Offsets::clamped(simd, starts, self.data.len() - reach, &mut buffer);
                for row in window_rows {
                    best = self.whole_row(best, row, starts, &mut ahead, &mut check);
                }
            } else {
                for row in window_rows {
                    best = self.masked_row(best, row, starts, counts, &mut ahead, &mut check);
                }
            }
            to.write([best.moved_by(R::read_indices(simd, windows.positions, at))], at);
        }
        !INDICES || check.found()
    }

    #[inline(always)]
    fn runs(&self) -> usize {
        self.taps.div_ceil(RUN)
    }

    /// From the first tap of a whole row to its last run.
    #[inline(always)]
    fn last_run(&self) -> usize {
        (self.taps - RUN) * self.layout.axis.dilation
    }

    /// Continues `best` through a row in which every tap is real.
    #[inline(always)]
    fn whole_row<S: Simd, const INDICES: bool>(
        &self,
        mut best: Best<R, S, INDICES>,
        row: &InputRow,
        starts: Offsets<R>,
        ahead: &mut Ahead,
        check: &mut NanCheck<R, S>,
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
            check.see::<R>(&values);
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
        check: &mut NanCheck<R, S>,
    ) -> Best<R, S, INDICES> {
        let simd = best.value.token();
        let mut buffer = [R::index(0); MAX_LANES];
        for first in (0..self.runs()).map(|run| run * RUN) {
            let distance = first * self.layout.axis.dilation;
            let offsets = starts + R::index((row.offset + distance) as i64);
            let offsets = Offsets::clamped(simd, offsets, self.data.len() - RUN, &mut buffer);
            let mut values = Self::load(simd, self.data, offsets);
            check.see::<R>(&values);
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
        let mut taps = [R::splat(simd, 0.0); RUN];
        match RUN {
            1 => {
                taps[0] = R::gather(
                    simd,
                    #[inline(always)]
                    |lane| run(lane)[0],
                )
            }
            PAIR => taps.copy_from_slice(&R::gather_pairs(simd, &run)),
            _ => {
                let runs = Runs::gather::<R, 1, RUN>(simd, &run);
                for (tap, vector) in taps.iter_mut().enumerate() {
                    *vector = runs.words_at(tap * size_of::<R>()).bitcast();
                }
            }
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
