//! The first pass: pools along the innermost axis, and over a few rows at once if asked.

use super::best::{Best, Maxima, nowhere};
use crate::simd::pack4::{self, PACK};
use crate::simd::prelude::*;
use crate::simd::{CheckedGather, Offsets, load_every, prefetch};
use crate::spec::pooling::PoolAxis;
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

/// The largest stride that is read by shuffling whole vectors.
const MAX_SHUFFLED_STRIDE: usize = 4;

/// Elements before and after the rows that may be read, but never count.
pub const MARGIN: usize = (MAX_SHUFFLED_STRIDE + 1) * MAX_LANES;

/// A row of the input under a row of windows.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct InputRow {
    /// From the start of its group.
    pub offset: usize,
    pub position: usize,
}

/// Memory that is about to be needed. A vector of outputs prefetches its share of each.
#[derive(Clone, Copy)]
pub struct Upcoming<'a> {
    pub values: &'a [u8],
    pub value_size: usize,
    pub indices: &'a [i64],
    /// From an element of the input to the same one of the next chunk.
    pub input_distance: usize,
}

/// Groups of rows that all have the same layout: planes, or single rows.
#[derive(Clone)]
pub struct RowPass<'a, R: Real> {
    pub axis: PoolAxis,
    /// Starts and ends with a margin.
    pub data: &'a [R],
    /// The coordinate of the first element after the margin.
    pub first_column: usize,
    pub groups: usize,
    pub group_len: usize,
    /// `depth` of them for each row of a group's output.
    pub sources: &'a [InputRow],
    pub depth: usize,
    pub outputs: Range<usize>,
    /// For each of `outputs` that `first_positions` has seen, and a spare vector.
    pub firsts: &'a [R::Index],
    /// What a column and a group add to a position.
    pub column_step: usize,
    pub group_step: usize,
    pub upcoming: Upcoming<'a>,
}

/// Whether rows are read in whole vectors, as several sources need. If not, they are gathered.
///
/// Shuffling gives each row its own vectors. For one or two outputs a row, sharing a vector
/// between rows saves more than gathering costs.
pub fn shuffles<R: Real>(axis: &PoolAxis) -> bool {
    let widest = if size_of::<R>() == 4 { MAX_SHUFFLED_STRIDE } else { 1 };
    axis.stride <= widest && axis.output > 2
}

/// The position of the first real element of each window.
pub fn first_positions<R: Real>(
    axis: &PoolAxis,
    outputs: Range<usize>,
    step: usize,
    firsts: &mut [R::Index],
) {
    // Gathering needs them as coordinates.
    let step = if shuffles::<R>(axis) { step } else { 1 };
    for (output, first) in outputs.zip(firsts) {
        let taps = axis.taps(output, output);
        *first = R::index(if taps.is_empty() {
            nowhere::<R>()
        } else {
            axis.coordinate(output, taps.start) * step as i64
        });
    }
}

impl<R: Real + Pixel<R>> RowPass<'_, R> {
    /// Writes rows of `outputs`, with no gap between rows. `firsts` is only read if `padded`.
    pub fn pool<const INDICES: bool>(&self, level: Level, padded: bool, to: &mut Maxima<R>) {
        macro_rules! shuffle {
            ($stride:literal, $kernel:literal) => {
                match padded {
                    true => dispatch!(level, simd => self.shuffle::<_, $stride, $kernel, true, INDICES>(simd, to)),
                    false => dispatch!(level, simd => self.shuffle::<_, $stride, $kernel, false, INDICES>(simd, to)),
                }
            };
        }
        let axis = self.axis;
        if !shuffles::<R>(&axis) {
            return dispatch!(level, simd => self.gather::<_, INDICES>(simd, padded, to));
        }
        // The usual windows are unrolled. They read every tap, so the padding must fit the margin.
        let near = axis.before < axis.kernel as i64
            && axis.coordinate(axis.output - 1, 0) < axis.input as i64;
        let single = size_of::<R>() == 4;
        let unrolls = specializes(level) && near && axis.dilation == 1;
        match (axis.stride, axis.kernel) {
            (1, 3) if single && unrolls => shuffle!(1, 3),
            (2, 2) if single && unrolls && INDICES => shuffle!(2, 2),
            (2, 3) if single && unrolls && INDICES => shuffle!(2, 3),
            (4, 4) if single && unrolls && INDICES => shuffle!(4, 4),
            (2, _) if single && INDICES => shuffle!(2, 0),
            (3, _) if single && INDICES => shuffle!(3, 0),
            (4, _) if single && INDICES => shuffle!(4, 0),
            (1, _) => shuffle!(1, 0),
            _ => unreachable!("only stride 1 is pooled without indices"),
        }
    }

    /// A `KERNEL` of 0 is any.
    #[inline(always)]
    fn shuffle<
        S: Simd,
        const STRIDE: usize,
        const KERNEL: usize,
        const PADDED: bool,
        const INDICES: bool,
    >(
        &self,
        simd: S,
        to: &mut Maxima<R>,
    ) {
        let Self { axis, data, upcoming, firsts, .. } = *self;
        let axis = if KERNEL == 0 {
            PoolAxis { stride: STRIDE, ..axis }
        } else {
            PoolAxis { stride: STRIDE, kernel: KERNEL, dilation: 1, ..axis }
        };
        let lanes = lanes::<R, S>();
        let width = self.outputs.len();
        let index = |value: usize| R::index(value as i64);
        let lane_columns = R::lane_numbers(simd) * index(STRIDE);
        let lane_positions = lane_columns * index(self.column_step);
        let tap_step = index(axis.dilation.wrapping_mul(self.column_step));
        let to = &mut Maxima { values: &mut *to.values, positions: &mut *to.positions };
        let mut target = 0;
        for group in 0..self.groups {
            let group_start = (MARGIN + group * self.group_len).wrapping_sub(self.first_column);
            let group_position = R::splat_index(simd, (group * self.group_step) as i64);
            for sources in self.sources.chunks_exact(self.depth) {
                // A partial vector spills into the next row, which is written later.
                for vector in 0..width.div_ceil(lanes) {
                    let at = vector * lanes;
                    let first = self.outputs.start + vector * lanes;
                    let taps = if KERNEL == 0 && PADDED {
                        axis.taps(first, self.outputs.end.min(first + lanes) - 1)
                    } else {
                        0..axis.kernel
                    };
                    let leftmost = axis.coordinate(first, taps.start);
                    let columns = lane_columns + R::index(leftmost);
                    let positions =
                        lane_positions + R::index(leftmost.wrapping_mul(self.column_step as i64));
                    let start = if PADDED { R::read_indices(simd, firsts, at) } else { positions };
                    let mut best =
                        Best::<R, S, INDICES>::at(simd, start + index(sources[0].position));
                    for source in sources {
                        let row = group_start
                            .wrapping_add(source.offset)
                            .wrapping_add_signed(leftmost as isize);
                        for line in 0..STRIDE {
                            prefetch(
                                data,
                                row.wrapping_add(upcoming.input_distance + line * lanes),
                            );
                        }
                        let span = (taps.len().max(1) - 1) * axis.dilation + STRIDE * lanes;
                        let row = if taps.is_empty() { data } else { &data[row..][..span] };
                        let mut column = columns;
                        let mut position = positions + index(source.position);
                        if !INDICES
                            && KERNEL == 0
                            && !taps.is_empty()
                            && leftmost >= 0
                            && leftmost as usize + span <= axis.input
                        {
                            // With no padding and no positions, a tap is one load and one maximum.
                            for vector in row[..span].windows(lanes).step_by(axis.dilation) {
                                best = best.or(Best { value: R::read(simd, vector, 0), position });
                            }
                            continue;
                        }
                        for tap in 0..taps.len() {
                            // Taps in the same stride share their loads.
                            let phase = if KERNEL == 0 { 0 } else { tap % STRIDE };
                            let next = Best {
                                value: load_every::<R, R, S, STRIDE>(
                                    simd,
                                    &row[tap * axis.dilation - phase..],
                                    phase,
                                ),
                                position,
                            };
                            best = if PADDED {
                                best.or_where(column.simd_lt(index(axis.input)), next)
                            } else {
                                best.or(next)
                            };
                            (column, position) =
                                (column + index(axis.dilation), position + tap_step);
                        }
                    }
                    upcoming.prefetch_outputs(target + at);
                    best.moved_by(group_position).write(to, target + at);
                }
                target += width;
            }
        }
    }

    /// For any stride, with one row to a group. Lanes run on from one row into the next, and each
    /// starts at the first real element of its window.
    #[inline(always)]
    fn gather<S: Simd, const INDICES: bool>(&self, simd: S, padded: bool, to: &mut Maxima<R>) {
        let axis = self.axis;
        let lanes = lanes::<R, S>();
        let width = self.outputs.len();
        let index = |value: usize| R::index(value as i64);
        let leftmost = R::index(axis.coordinate(self.outputs.start, 0));
        let mut outputs = R::Indices::<S>::from_fn(simd, |lane| index(lane % width));
        let mut rows = R::Indices::<S>::from_fn(simd, |lane| index(lane / width));
        let mut buffer = [index(0); MAX_LANES];
        for at in (0..self.groups * width).step_by(lanes) {
            let row_starts =
                rows * index(axis.input) + R::index(MARGIN as i64 - self.first_column as i64);
            let starts = outputs * index(axis.stride) + leftmost;
            let ends = (starts + index(axis.extent())).min(index(axis.input));
            let mut position = if padded {
                R::Indices::<S>::from_fn(simd, |lane| self.firsts[outputs[lane].into() as usize])
            } else {
                starts
            };
            let mut best = Best::<R, S, INDICES>::at(simd, position);
            let mut left = axis.most_taps();
            while INDICES && size_of::<R>() == 4 && axis.dilation == 1 && left > PACK {
                let offsets = Offsets::<R>::clamped(
                    simd,
                    row_starts + position,
                    self.data.len() - 2 * PACK,
                    &mut buffer,
                );
                let runs = CheckedGather::new(self.data, offsets, &[0], 2 * PACK);
                let mut taps = [best; 2 * PACK];
                for (tap, &value) in
                    taps.iter_mut().zip(pack4::gather_runs(simd, runs).as_flattened())
                {
                    *tap = Best {
                        value: position
                            .simd_lt(ends)
                            .select(value, R::splat(simd, f64::NEG_INFINITY)),
                        position,
                    };
                    position += index(1);
                }
                // As a tree, the comparisons do not all wait for one another.
                let [a, b, c, d, e, f, g, h] = taps;
                best = best.or(a.or(b).or(c.or(d)).or(e.or(f).or(g.or(h))));
                left = left.saturating_sub(2 * PACK);
            }
            while left > 0 {
                let offsets = Offsets::<R>::clamped(
                    simd,
                    row_starts + position,
                    self.data.len() - 2,
                    &mut buffer,
                );
                let [value, neighbour] = R::gather_pairs(simd, offsets.reader(self.data, 2));
                best = best.or_where(position.simd_lt(ends), Best { value, position });
                (position, left) = (position + index(axis.dilation), left - 1);
                if left > 0 && axis.dilation == 1 {
                    best =
                        best.or_where(position.simd_lt(ends), Best { value: neighbour, position });
                    (position, left) = (position + index(1), left - 1);
                }
            }
            // The position of an empty window stays negative.
            best.position = (best.position * index(self.column_step))
                | (best.position & R::index(nowhere::<R>()));
            best.moved_by(rows * index(self.group_step)).write(to, at);
            (outputs, rows) = (outputs + index(lanes % width), rows + index(lanes / width));
            let wraps = outputs.simd_ge(index(width));
            (outputs, rows) = (
                wraps.select(outputs - index(width), outputs),
                wraps.select(rows + index(1), rows),
            );
        }
    }
}

impl Upcoming<'_> {
    #[inline(always)]
    fn prefetch_outputs(&self, at: usize) {
        prefetch(self.values, at * self.value_size);
        prefetch(self.indices, at);
        prefetch(self.indices, at + MAX_LANES / 2);
    }
}
