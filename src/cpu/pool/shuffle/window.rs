//! The maxima of one vector of windows.

use super::{ANY, DILATION_LIMIT, Shuffle, may_dilate};
use crate::cpu::pool::best::Best;
use crate::cpu::pool::keys::Keys;
use crate::cpu::pool::lanes::{Order, every, reorder};
use crate::cpu::pool::layout::{InputRow, MARGIN};
use crate::cpu::scratch::CACHE_LINE;
use crate::simd::prelude::*;
use crate::simd::{NanCheck, Spans, prefetch};
use crate::spec::pooling::PoolAxis;
use std::ops::Range;

/// Bytes from the input that is read to the input that is prefetched.
const LOOKAHEAD: usize = 2048;

/// One vector of windows, on the innermost axis.
#[derive(Clone)]
pub struct Columns<'a, R: Real, S: Simd, T> {
    /// The taps that some lane needs.
    pub taps: Range<usize>,
    /// The elements under those taps, at the offset of a row plus `shift`.
    pub elements: Spans<'a, T>,
    pub shift: usize,
    /// For each lane, the coordinate of tap 0.
    pub starts: R::Indices<S>,
}

/// Two checks share the taps, so that neither has to wait for its last multiplication.
pub type NanChecks<R, S> = [NanCheck<R, S>; 2];

impl<'a, R: Real + Pixel<R>, K: Keys<R>, const KERNEL: usize, const STRIDE: usize>
    Shuffle<'a, R, K, KERNEL, STRIDE>
{
    /// The neighbours that are loaded into one lane.
    const GROUP: usize = match size_of::<R>() / size_of::<K::Element>() {
        room if STRIDE.is_multiple_of(room) => room,
        _ if STRIDE == 2 => 2,
        _ => 1,
    };

    /// The step of `every` over such groups.
    pub(super) const STEP: usize = STRIDE / Self::GROUP;

    /// Whether taps are checked for NaN. Where windows overlap much, it is cheaper to look at each
    /// element once.
    pub(super) const fn checks_nan<const INDICES: bool>() -> bool {
        let least_stride = if KERNEL == ANY { 3 } else { 2 };
        INDICES && STRIDE >= least_stride && size_of::<K::Element>() == size_of::<R>()
    }

    #[inline(always)]
    pub(super) fn columns<S: Simd>(
        &self,
        simd: S,
        output: usize,
        taps: Range<usize>,
    ) -> Columns<'a, R, S, K::Element> {
        let axis = self.axis();
        let numbers = reorder(R::lane_numbers(simd), Self::STEP, Order::Scrambled);
        let leftmost = MARGIN.wrapping_add_signed(axis.coordinate(output, taps.start) as isize);
        let len = taps.len().saturating_sub(1) * axis.dilation + STRIDE * lanes::<R, S>();
        Columns {
            // Windows with no real tap may lie anywhere, and read nothing.
            elements: Spans::new(self.data.get(leftmost..).unwrap_or_default(), len),
            shift: 0,
            starts: numbers * R::index(STRIDE as i64) + R::index(axis.coordinate(output, 0)),
            taps,
        }
    }

    /// What the column of tap 0 adds to a position.
    #[inline(always)]
    pub(super) fn positions<S: Simd>(&self, columns: &Columns<R, S, K::Element>) -> R::Indices<S> {
        columns.starts * R::index(self.layout.step as i64) + self.first_position
    }

    /// The maxima of windows with no padding. Positions leave out the column of tap 0.
    #[inline(always)]
    pub(super) fn window<S: Simd, const INDICES: bool, const DEPTH: usize>(
        &self,
        simd: S,
        columns: &Columns<R, S, K::Element>,
        rows: &[InputRow],
        checks: &mut NanChecks<R, S>,
    ) -> Best<R, S, INDICES> {
        // With a bounds check between the loads, the compiler puts off the comparisons, and spills.
        for row in &rows[..DEPTH] {
            columns.elements.at(row.offset + columns.shift);
        }
        let mut best = self.row(simd, columns, &rows[0], false, checks);
        for row in &rows[1..] {
            best = best.or(self.row(simd, columns, row, false, checks));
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
        columns: &Columns<R, S, K::Element>,
        row: &InputRow,
        masked: bool,
        checks: &mut NanChecks<R, S>,
    ) -> Best<R, S, INDICES> {
        let axis = self.axis();
        let index = |value: usize| R::index(value as i64);
        let vector_len = STRIDE * lanes::<R, S>();
        let elements = columns.elements.at(row.offset + columns.shift);
        Self::prefetch(elements, vector_len);
        // The first `STRIDE` taps are whole vectors, which need no shuffle to be checked.
        let unshuffled = if KERNEL == ANY { 0 } else { STRIDE };
        if Self::checks_nan::<INDICES>() && unshuffled > 0 {
            self.check_vectors(simd, elements, checks);
        }
        let mut distance = columns.taps.start * axis.dilation;
        let mut position = R::splat_index(simd, distance.wrapping_mul(self.layout.step) as i64);
        let mut best = Best { position, ..Best::<R, S, INDICES>::empty(simd) };
        // With `ANY`, the taps end with `elements`, so that one test is the bounds check too.
        let vectors = Spans::new(elements, vector_len);
        let mut tap = 0;
        while KERNEL == ANY || tap < KERNEL {
            let mut value = match KERNEL {
                ANY => match vectors.get(tap * axis.dilation) {
                    Some(elements) => self.tap(simd, elements, 0),
                    None => break,
                },
                _ if may_dilate(KERNEL, STRIDE) => {
                    self.tap(simd, &elements[tap * axis.dilation..], 0)
                }
                _ => self.tap(simd, elements, tap),
            };
            if Self::checks_nan::<INDICES>() && tap >= unshuffled {
                checks[1].see::<R>(&[value]);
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
            tap += 1;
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

    /// Looks for NaN in the first `STRIDE` vectors of `elements`.
    #[inline(always)]
    fn check_vectors<S: Simd>(
        &self,
        simd: S,
        elements: &[K::Element],
        checks: &mut NanChecks<R, S>,
    ) {
        let mut vectors = [R::splat(simd, 0.0); STRIDE];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = self.keys.load(simd, &elements[index * lanes::<R, S>()..], 1);
        }
        let (pair, rest) = vectors.split_at(2);
        checks[0].see::<R>(pair);
        checks[1].see::<R>(rest);
        if KERNEL == 2 {
            checks.swap(0, 1);
        }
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
