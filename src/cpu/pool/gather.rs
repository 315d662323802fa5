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
use super::lanes::{every_fourth, lane_of};
use super::layout::{Layout, MARGIN};
use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{Offsets, prefetch};
use crate::spec::pooling::PoolAxis;

const CACHE_LINE: usize = 64;

/// The taps that one load brings.
pub fn run_len<R: Real>(axis: &PoolAxis) -> usize {
    if size_of::<R>() == 4 && axis.dilation == 1 && axis.most_taps() > 1 { PACK } else { 1 }
}

/// Every window has its rows at the same distances as the first, and `data` has margins.
pub fn pool<R: Real + Pixel<R>, const INDICES: bool>(
    level: Level,
    layout: &Layout<R>,
    data: &[R],
    to: &mut Maxima<R>,
) {
    let data = &data[MARGIN..];
    let layout = *layout;
    if size_of::<R>() == 4 && run_len::<R>(&layout.axis) == PACK {
        dispatch!(level, simd => Gather::<R, PACK> { layout, data }.pool::<_, INDICES>(simd, to));
    } else {
        dispatch!(level, simd => Gather::<R, 1> { layout, data }.pool::<_, INDICES>(simd, to));
    }
}

struct Gather<'a, R: Real, const RUN: usize> {
    layout: Layout<'a, R>,
    data: &'a [R],
}

impl<R: Real + Pixel<R>, const RUN: usize> Gather<'_, R, RUN> {
    #[inline(always)]
    fn pool<S: Simd, const INDICES: bool>(self, simd: S, to: &mut Maxima<R>) {
        let Layout { axis, step, rows, depth, windows } = self.layout;
        let data = self.data;
        let Some(window_rows) = rows.get(..depth) else { return };
        let to = &mut to.reborrow();
        let lanes = lanes::<R, S>();
        let index = |value: usize| R::index(value as i64);
        let len = rows.len() / depth * axis.output;
        let taps = axis.most_taps().max(RUN);
        let runs = taps.div_ceil(RUN);
        let run_pitch = RUN * axis.dilation;
        let last_run = (taps - RUN) * axis.dilation;
        let reach = window_rows[depth - 1].offset + last_run + RUN;
        let mut buffer = [index(0); MAX_LANES];
        // The next chunk is prefetched at the pace at which this one is read.
        let mut ahead = data.len() - MARGIN;
        let pace = ahead.div_ceil(len.div_ceil(lanes) * depth * runs);
        for at in (0..len).step_by(lanes) {
            let starts = R::read_indices(simd, windows.offsets, at);
            let counts = R::read_indices(simd, windows.counts, at);
            let mut best = Best::<R, S, INDICES>::empty(simd);
            best.position = R::splat_index(simd, 0);
            if reach <= data.len() && counts.simd_eq(index(taps)).all_true() {
                let starts = Offsets::<R>::clamped(simd, starts, data.len() - reach, &mut buffer);
                for row in window_rows {
                    let mut distance = 0;
                    let mut position = R::splat_index(simd, row.position as i64);
                    let last_position = position + index(last_run * step);
                    for _ in 0..runs {
                        let data = &data[span::<R>(row.offset + distance, starts.max() + RUN)];
                        best = best
                            .or(self.fold(simd, Self::load(simd, data, starts)).moved_by(position));
                        distance = last_run.min(distance + run_pitch);
                        position = last_position.min(position + index(run_pitch * step));
                        Self::prefetch(data, &mut ahead, pace, lanes);
                    }
                }
            } else {
                for row in window_rows {
                    for tap in (0..runs).map(|run| run * RUN) {
                        let distance = tap * axis.dilation;
                        let starts = starts + index(row.offset + distance);
                        let starts = Offsets::clamped(simd, starts, data.len() - RUN, &mut buffer);
                        let mut values = Self::load(simd, data, starts);
                        for (later, value) in values.iter_mut().enumerate() {
                            let is_real = counts.simd_gt(index(tap + later));
                            *value = is_real.select(*value, R::splat(simd, f64::NEG_INFINITY));
                        }
                        best = best.or(self.fold(simd, values).moved_by(R::splat_index(
                            simd,
                            (row.position + distance * step) as i64,
                        )));
                        Self::prefetch(data, &mut ahead, pace, lanes);
                    }
                }
            }
            to.write([best.moved_by(R::read_indices(simd, windows.positions, at))], at);
        }
    }

    #[inline(always)]
    fn prefetch(data: &[R], ahead: &mut usize, pace: usize, lanes: usize) {
        let line = CACHE_LINE / size_of::<R>();
        for index in 0..(RUN * lanes).div_ceil(line) {
            prefetch(data, *ahead + index * line);
        }
        *ahead += pace;
    }

    /// A vector for each tap of the runs at `starts`.
    #[inline(always)]
    fn load<S: Simd>(simd: S, data: &[R], starts: Offsets<R>) -> [R::Vector<S>; RUN] {
        let run = starts.reader(data, 1, RUN);
        if RUN == 1 {
            let taps = R::gather(
                simd,
                #[inline(always)]
                |lane| run(lane)[0],
            );
            return [taps; RUN];
        }
        // Each run is loaded into the place from which `every_fourth` takes it to its own lane.
        let packs = lanes::<R, S>() / PACK;
        let mut square = [R::splat(simd, 0.0); PACK];
        for (row, vector) in square.iter_mut().enumerate() {
            for (pack, lanes) in vector.as_mut_slice().chunks_exact_mut(PACK).enumerate() {
                lanes.copy_from_slice(run(lane_of::<S>(row * packs + pack, PACK)));
            }
        }
        let mut taps = [square[0]; RUN];
        for (tap, vector) in taps.iter_mut().enumerate() {
            *vector = every_fourth::<R, S>(square, tap);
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
