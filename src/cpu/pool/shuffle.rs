//! A first pass for strides up to 4, which reads rows in whole vectors.
//!
//! ```text
//! for output in outputs:
//!     for row in rows under the window:
//!         for tap in row:
//!             if tap is not padding and input[tap] > best: (best, position) = (input[tap], tap)
//! ```
//!
//! A lane is one output of a row. The tricks:
//!
//! 1. Lanes stay scrambled until the store: see `lanes.rs`.
//! 2. Positions count from the start of the window, so all lanes choose among the same constants.
//! 3. Only a vector that reaches the padding masks its taps.
//! 4. A partial vector spills into the next row, which is written later.
//! 5. NaN is left to `nan.rs`. If windows do not overlap, a sum of the taps tells it not to look.

use super::best::{Best, span};
use super::keys::Keys;
use super::lanes::{every, scramble};
use super::layout::{InputRow, Layout, MARGIN};
use super::sink::Sink;
use crate::simd::prefetch;
use crate::simd::prelude::*;
use crate::spec::pooling::PoolAxis;
use std::ops::Range;

/// Bytes from the input that is read to the input that is prefetched.
const LOOKAHEAD: usize = 4096;

const CACHE_LINE: usize = 64;

/// As a `KERNEL`: any length and any dilation.
pub const ANY: usize = 0;

/// Whether each tap has loads of its own. If not, taps are neighbours and share them.
pub const fn may_dilate(kernel: usize, stride: usize) -> bool {
    kernel == ANY || stride == 1
}

/// A constant `KERNEL` reads every tap, so its padding must fit the margin. It may only be dilated
/// where `may_dilate` says so.
pub struct Shuffle<'a, R: Real, K: Keys<R>, const KERNEL: usize, const STRIDE: usize> {
    pub layout: Layout<'a, R>,
    pub keys: K,
    /// Starts and ends with a margin.
    pub data: &'a [K::Element],
}

/// One vector of windows, on the innermost axis.
struct Columns<R: Real, S: Simd> {
    /// Those that some lane needs.
    taps: Range<usize>,
    /// The coordinate of the first of them in the first lane, and in each lane.
    leftmost: i64,
    starts: R::Indices<S>,
}

impl<R: Real, K: Keys<R>, const KERNEL: usize, const STRIDE: usize>
    Shuffle<'_, R, K, KERNEL, STRIDE>
{
    /// The neighbours that are loaded into one lane.
    const GROUP: usize = match size_of::<R>() / size_of::<K::Element>() {
        room if STRIDE.is_multiple_of(room) => room,
        _ if STRIDE == 2 => 2,
        _ => 1,
    };

    /// The step of `every` over such groups.
    const STEP: usize = STRIDE / Self::GROUP;

    const SUMS: bool = KERNEL == STRIDE && size_of::<K::Element>() == size_of::<R>();

    /// Writes rows of maxima with no gap between them. Returns false if it is sure of no NaN.
    #[inline(always)]
    pub fn pool<S: Simd, const INDICES: bool>(self, simd: S, mut sink: impl Sink<R>) -> bool {
        let Layout { step, rows, depth, windows, .. } = self.layout;
        let firsts = &*windows.positions;
        let axis = self.axis();
        let lanes = lanes::<R, S>();
        let index = |value: usize| R::index(value as i64);
        let numbers = scramble(R::lane_numbers(simd), Self::STEP);
        let first_starts = numbers * index(STRIDE) + R::index(-axis.before);
        let first_positions = first_starts * index(step);
        let interior = axis.interior();
        let interior_end = match interior.end == axis.output {
            true => interior.end,
            false => (interior.end + 1).saturating_sub(lanes),
        };
        let interior_len = interior_end.saturating_sub(interior.start);
        let mut sum = R::splat(simd, 0.0);
        let mut row_start = 0;
        for rows in rows.chunks_exact(depth) {
            let [first_row, later_rows @ ..] = rows else { break };
            let mut positions = first_positions;
            let mut at = 0;
            while at < axis.output {
                let mut columns = Columns::<R, S> {
                    taps: 0..axis.kernel,
                    leftmost: axis.coordinate(at, 0),
                    starts: first_starts + index(at * STRIDE),
                };
                if at.wrapping_sub(interior.start) < interior_len {
                    let mut best =
                        self.row::<S, INDICES>(simd, &columns, first_row, false, &mut sum);
                    for row in later_rows {
                        best = best.or(self.row(simd, &columns, row, false, &mut sum));
                    }
                    sink.put(best.moved_by(positions), Self::STEP, row_start + at);
                } else {
                    if KERNEL == ANY {
                        columns.taps = axis.taps(at, axis.output.min(at + lanes) - 1);
                        columns.leftmost = axis.coordinate(at, columns.taps.start);
                    }
                    let mut best = Best::<R, S, INDICES>::empty(simd);
                    if !columns.taps.is_empty() {
                        for row in rows {
                            best = best.or(self.row(simd, &columns, row, true, &mut sum));
                        }
                    }
                    let mut best = best.moved_by(positions);
                    // Where nothing beats the padding, the first real element is the maximum.
                    let firsts = scramble(R::read_indices(simd, firsts, at), Self::STEP);
                    let is_beaten = best.value.simd_gt(self.keys.least(simd));
                    best.position =
                        is_beaten.select(best.position, firsts + index(first_row.position));
                    sink.put(best, Self::STEP, row_start + at);
                }
                positions += index((lanes * STRIDE).wrapping_mul(step));
                at += lanes;
            }
            row_start += axis.output;
        }
        !Self::SUMS || sum.is_nan().any_true()
    }

    /// The innermost axis, with what is known of it as constants.
    #[inline(always)]
    fn axis(&self) -> PoolAxis {
        let axis = PoolAxis { stride: STRIDE, ..self.layout.axis };
        match KERNEL {
            ANY => axis,
            _ if !may_dilate(KERNEL, STRIDE) => PoolAxis { kernel: KERNEL, dilation: 1, ..axis },
            _ => PoolAxis { kernel: KERNEL, ..axis },
        }
    }

    /// The maxima of one row of each window. `masked` is a constant.
    #[inline(always)]
    fn row<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        columns: &Columns<R, S>,
        row: &InputRow,
        masked: bool,
        sum: &mut R::Vector<S>,
    ) -> Best<R, S, INDICES> {
        let axis = self.axis();
        let index = |value: usize| R::index(value as i64);
        let vector_len = STRIDE * lanes::<R, S>();
        let start = (MARGIN + row.offset).wrapping_add_signed(columns.leftmost as isize);
        let len = (columns.taps.len() - 1) * axis.dilation + vector_len;
        let elements = &self.data[span::<R>(start, len)];
        let size = size_of::<K::Element>();
        for line in 0..(vector_len * size).div_ceil(CACHE_LINE) {
            prefetch(elements, (LOOKAHEAD + line * CACHE_LINE) / size);
        }
        if Self::SUMS {
            let mut row_sum = self.keys.load(simd, elements, 1);
            for vector in 1..STRIDE {
                row_sum += self.keys.load(simd, &elements[vector * lanes::<R, S>()..], 1);
            }
            *sum += row_sum;
        }
        let mut distance = columns.taps.start * axis.dilation;
        let mut position = R::splat_index(simd, distance.wrapping_mul(self.layout.step) as i64);
        let mut best = Best { position, ..Best::<R, S, INDICES>::empty(simd) };
        for tap in 0..columns.taps.len() {
            let mut value = match may_dilate(KERNEL, STRIDE) {
                true => self.tap(simd, &elements[span::<R>(tap * axis.dilation, vector_len)], 0),
                false => self.tap(simd, elements, tap),
            };

            if masked {
                let is_real = (columns.starts + index(distance)).simd_lt(index(axis.input));
                value = is_real.select(value, self.keys.least(simd));
            }
            let next = Best { value, position };
            best = match KERNEL != ANY && tap == 0 {
                true => next.first(),
                false => best.or(next),
            };
            distance += axis.dilation;
            position += index(axis.dilation.wrapping_mul(self.layout.step));
        }
        best.moved_by(R::splat_index(simd, row.position as i64))
    }

    /// The keys of every `STRIDE`th element from `first`, which is a constant.
    #[inline(always)]
    fn tap<S: Simd>(&self, simd: S, elements: &[K::Element], first: usize) -> R::Vector<S> {
        let groups = every::<R, S>(
            Self::STEP,
            first / Self::GROUP,
            #[inline(always)]
            |at| self.keys.load(simd, &elements[at * Self::GROUP..], Self::GROUP),
        );
        self.keys.key(groups, first % Self::GROUP)
    }
}
