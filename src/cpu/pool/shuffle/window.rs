//! The maxima of one vector of windows.

use super::{ANY, DILATION_LIMIT, Shuffle, may_dilate};
use crate::cpu::pool::best::{Best, span};
use crate::cpu::pool::keys::Keys;
use crate::cpu::pool::lanes::{Order, every, reorder};
use crate::cpu::pool::layout::{InputRow, MARGIN};
use crate::cpu::scratch::CACHE_LINE;
use crate::simd::prefetch;
use crate::simd::prelude::*;
use crate::spec::pooling::PoolAxis;
use std::ops::Range;

/// Bytes from the input that is read to the input that is prefetched.
const LOOKAHEAD: usize = 2048;

/// One vector of windows, on the innermost axis.
pub struct Columns<R: Real, S: Simd> {
    /// The taps that some lane needs.
    pub taps: Range<usize>,
    /// The coordinate of the first of them in the first lane.
    pub leftmost: i64,
    /// For each lane, the coordinate of tap 0.
    pub starts: R::Indices<S>,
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
    pub(super) const STEP: usize = STRIDE / Self::GROUP;

    /// Whether the taps are summed. At stride 1, it is cheaper to look at each element once.
    pub(super) const SUMS: bool =
        KERNEL >= STRIDE && STRIDE > 1 && size_of::<K::Element>() == size_of::<R>();

    #[inline(always)]
    pub(super) fn columns<S: Simd>(
        &self,
        simd: S,
        output: usize,
        taps: Range<usize>,
    ) -> Columns<R, S> {
        let axis = self.axis();
        let numbers = reorder(R::lane_numbers(simd), Self::STEP, Order::Scrambled);
        Columns {
            leftmost: axis.coordinate(output, taps.start),
            starts: numbers * R::index(STRIDE as i64) + R::index(axis.coordinate(output, 0)),
            taps,
        }
    }

    /// The maxima of windows with no padding. Positions leave out the column of tap 0.
    #[inline(always)]
    pub(super) fn window<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        columns: &Columns<R, S>,
        rows: &[InputRow],
        sum: &mut R::Vector<S>,
    ) -> Best<R, S, INDICES> {
        let mut best = self.row(simd, columns, &rows[0], false, sum);
        for row in &rows[1..] {
            best = best.or(self.row(simd, columns, row, false, sum));
        }
        best
    }

    /// The innermost axis, with what is known of it as constants.
    #[inline(always)]
    pub(super) fn axis(&self) -> PoolAxis {
        let axis = PoolAxis { stride: STRIDE, ..self.layout.axis };
        match KERNEL {
            ANY => axis,
            _ if !may_dilate(KERNEL, STRIDE) => PoolAxis { kernel: KERNEL, dilation: 1, ..axis },
            // With a bound, the compiler can tell that each tap is in its row.
            _ => PoolAxis { kernel: KERNEL, dilation: axis.dilation % DILATION_LIMIT, ..axis },
        }
    }

    /// The maxima of one row of each window. `masked` is a constant.
    #[inline(always)]
    pub(super) fn row<S: Simd, const INDICES: bool>(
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
        Self::prefetch(elements, vector_len);
        if Self::SUMS {
            *sum += self.sum_of_first_taps(simd, elements);
        }
        let mut distance = columns.taps.start * axis.dilation;
        let mut position = R::splat_index(simd, distance.wrapping_mul(self.layout.step) as i64);
        let mut best = Best { position, ..Best::<R, S, INDICES>::empty(simd) };
        // With `ANY`, the taps end with `elements`, so that one test is the bounds check too.
        for tap in 0..if KERNEL == ANY { usize::MAX } else { KERNEL } {
            let mut value = match KERNEL {
                ANY => match elements.get(span::<R>(tap * axis.dilation, vector_len)) {
                    Some(elements) => self.tap(simd, elements, 0),
                    None => break,
                },
                _ if may_dilate(KERNEL, STRIDE) => {
                    self.tap(simd, &elements[tap * axis.dilation..], 0)
                }
                _ => self.tap(simd, elements, tap),
            };
            if Self::SUMS && tap >= STRIDE {
                *sum += value;
            }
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

    #[inline(always)]
    fn prefetch(elements: &[K::Element], len: usize) {
        let size = size_of::<K::Element>();
        for line in 0..(len * size).div_ceil(CACHE_LINE) {
            prefetch(elements, (LOOKAHEAD + line * CACHE_LINE) / size);
        }
    }

    /// The first `STRIDE` taps are whole vectors of `elements`, which need no shuffle to be added.
    #[inline(always)]
    fn sum_of_first_taps<S: Simd>(&self, simd: S, elements: &[K::Element]) -> R::Vector<S> {
        let mut sum = self.keys.load(simd, elements, 1);
        for vector in 1..STRIDE {
            sum += self.keys.load(simd, &elements[vector * lanes::<R, S>()..], 1);
        }
        sum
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
        self.keys.key(groups, Self::GROUP, first % Self::GROUP)
    }
}
