//! The first pass: pools along the innermost axis.

use super::best::{Best, Maxima};
use crate::simd::prelude::*;
use crate::simd::{Offsets, load_every};
use crate::spec::pooling::Axis;
use std::ops::Range;

/// The largest stride that is read by shuffling whole vectors.
const MAX_SHUFFLED_STRIDE: usize = 4;

/// Elements before and after the rows that may be read, but never count.
pub const MARGIN: usize = MAX_SHUFFLED_STRIDE * MAX_LANES;

pub struct Rows<'a, R> {
    pub axis: Axis,
    /// Starts and ends with a margin.
    pub data: &'a [R],
    /// The coordinate of the first element after the margin.
    pub first_column: usize,
    pub count: usize,
    pub outputs: Range<usize>,
    /// What a column and a row add to a position.
    pub column_step: usize,
    pub row_step: usize,
}

impl<R: Real + Pixel<R>> Rows<'_, R> {
    /// Writes `count` rows of `outputs`, with no gap between rows.
    pub fn pool<const INDICES: bool>(&self, level: Level, to: &mut Maxima<R>) {
        // Shuffling gives each row its own vectors. For a row or two of outputs, sharing a vector
        // between rows saves more than gathering costs.
        let shuffles = size_of::<R>() == 4 && self.outputs.len() > 2;
        match self.axis.stride {
            1 => dispatch!(level, simd => self.shuffle::<_, 1, INDICES>(simd, to)),
            2 if shuffles => dispatch!(level, simd => self.shuffle::<_, 2, INDICES>(simd, to)),
            3 if shuffles => dispatch!(level, simd => self.shuffle::<_, 3, INDICES>(simd, to)),
            4 if shuffles => dispatch!(level, simd => self.shuffle::<_, 4, INDICES>(simd, to)),
            _ => dispatch!(level, simd => self.gather::<_, INDICES>(simd, to)),
        }
    }

    /// Makes columns into positions. That of an empty window stays negative.
    #[inline(always)]
    fn number<S: Simd, const INDICES: bool>(
        &self,
        best: Best<R, S, INDICES>,
        row_offsets: R::Indices<S>,
    ) -> Best<R, S, INDICES> {
        if self.column_step == 1 {
            return best.moved_by(row_offsets);
        }
        let empty = best.position & R::index(super::best::nowhere::<R>());
        Best { position: best.position * R::index(self.column_step as i64) | empty, ..best }
            .moved_by(row_offsets)
    }

    #[inline(always)]
    fn shuffle<S: Simd, const STRIDE: usize, const INDICES: bool>(
        &self,
        simd: S,
        to: &mut Maxima<R>,
    ) {
        let (axis, lanes, width) = (self.axis, lanes::<R, S>(), self.outputs.len());
        let (lane_columns, dilation) =
            (R::lane_numbers(simd) * R::index(STRIDE as i64), R::index(axis.dilation as i64));
        let to = &mut Maxima { values: &mut *to.values, positions: &mut *to.positions };
        // From the right, since a partial vector spills into the start of the next row.
        for at in (0..width).step_by(lanes).rev() {
            let (first, last) =
                (self.outputs.start + at, self.outputs.start + (at + lanes).min(width) - 1);
            let taps = axis.taps(first, last);
            let leftmost = axis.coordinate(first, taps.start);
            let inside = !taps.is_empty()
                && leftmost >= 0
                && axis.coordinate(last, taps.end - 1) < axis.input as i64;
            let start = (MARGIN as i64 + leftmost - self.first_column as i64) as usize;
            for row in 0..self.count {
                let (mut source, mut position) =
                    (start.wrapping_add(row * axis.input), lane_columns + R::index(leftmost));
                let mut best = Best::<R, S, INDICES>::empty(simd);
                if inside {
                    best = Best::starting_at(
                        simd,
                        Best {
                            value: load_every::<R, R, S, STRIDE>(simd, &self.data[source..]),
                            position,
                        },
                    );
                    for _ in 1..taps.len() {
                        (source, position) = (source + axis.dilation, position + dilation);
                        best = best.or(Best {
                            value: load_every::<R, R, S, STRIDE>(simd, &self.data[source..]),
                            position,
                        });
                    }
                } else {
                    for _ in taps.clone() {
                        let next = Best {
                            value: load_every::<R, R, S, STRIDE>(simd, &self.data[source..]),
                            position,
                        };
                        best = best.or_where(position.simd_lt(R::index(axis.input as i64)), next);
                        (source, position) = (source + axis.dilation, position + dilation);
                    }
                }
                self.number(best, R::splat_index(simd, (row * self.row_step) as i64))
                    .write(to, row * width + at);
            }
        }
    }

    /// For any stride. Lanes run on from one row into the next.
    #[inline(always)]
    fn gather<S: Simd, const INDICES: bool>(&self, simd: S, to: &mut Maxima<R>) {
        let (axis, lanes, width) = (self.axis, lanes::<R, S>(), self.outputs.len());
        let index = |value: usize| R::index(value as i64);
        let taps = axis.taps(self.outputs.start, self.outputs.end - 1);
        let leftmost = R::index(axis.coordinate(self.outputs.start, taps.start));
        let mut outputs = R::Indices::<S>::from_fn(simd, |lane| index(lane % width));
        let mut rows = R::Indices::<S>::from_fn(simd, |lane| index(lane / width));
        let mut buffer = [index(0); MAX_LANES];
        for at in (0..self.count * width).step_by(lanes) {
            let row_starts =
                rows * index(axis.input) + R::index(MARGIN as i64 - self.first_column as i64);
            let mut position = outputs * index(axis.stride) + leftmost;
            let (mut best, mut left) = (Best::<R, S, INDICES>::empty(simd), taps.len());
            while left > 0 {
                let offsets = Offsets::<R>::clamped(
                    simd,
                    row_starts + position,
                    self.data.len() - 2,
                    &mut buffer,
                );
                let [value, neighbour] = R::gather_pairs(simd, offsets.reader(self.data, 1, 2));
                best = best.or_where(position.simd_lt(index(axis.input)), Best { value, position });
                (position, left) = (position + index(axis.dilation), left - 1);
                if left > 0 && axis.dilation == 1 {
                    best = best.or_where(
                        position.simd_lt(index(axis.input)),
                        Best { value: neighbour, position },
                    );
                    (position, left) = (position + index(1), left - 1);
                }
            }
            self.number(best, rows * index(self.row_step)).write(to, at);
            (outputs, rows) = (outputs + index(lanes % width), rows + index(lanes / width));
            let wraps = outputs.simd_ge(index(width));
            (outputs, rows) = (
                wraps.select(outputs - index(width), outputs),
                wraps.select(rows + index(1), rows),
            );
        }
    }
}
