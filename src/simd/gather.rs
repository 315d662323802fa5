//! Reads at computed offsets, with one bounds check for many.

use super::real::{Real, lanes};
use fearless_simd::prelude::*;

/// Offsets, and the largest of them.
#[derive(Clone, Copy)]
pub struct Offsets<'a, R: Real> {
    values: &'a [R::Index],
    max: usize,
}

impl<'a, R: Real> Offsets<'a, R> {
    /// Takes the whole vectors of `values`.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, values: &'a [R::Index]) -> Self {
        let values = &values[..values.len() - values.len() % lanes::<R, S>()];
        let mut max = R::splat_index(simd, 0);
        for vector in values.chunks_exact(lanes::<R, S>()) {
            max = max.max(R::read_indices(simd, vector, 0));
        }
        Self { values, max: usize::try_from(max.reduce_max().into()).unwrap_or(usize::MAX) }
    }

    /// Stores `offsets` in `buffer`, with those above `max` lowered to it.
    #[inline(always)]
    pub fn clamped<S: Simd>(
        simd: S,
        offsets: R::Indices<S>,
        max: usize,
        buffer: &'a mut [R::Index],
    ) -> Self {
        // A `max` that does not fit an index wraps to a smaller one, which is still a bound.
        R::write_indices::<S>(offsets.min(R::splat_index(simd, max as i64)), buffer, 0);
        Self { values: &buffer[..lanes::<R, S>()], max }
    }

    #[inline(always)]
    pub fn slice(self, start: usize, len: usize) -> Self {
        Self { values: &self.values[start..][..len], ..self }
    }

    #[inline(always)]
    pub fn get(self, point: usize) -> usize {
        self.values[point].into() as usize
    }

    pub fn values(self) -> &'a [R::Index] {
        self.values
    }

    pub fn max(self) -> usize {
        self.max
    }

    /// Panics unless `data` holds `span` elements at the largest offset plus the largest delta.
    #[inline(always)]
    pub fn writer<'d, T>(
        self,
        data: &'d mut [T],
        deltas: &'a [usize],
        span: usize,
    ) -> CheckedScatter<'a, 'd, R, T> {
        CheckedGather::<R, T, 1>::new(data, self, deltas, span);
        CheckedScatter { data, offsets: self, deltas, span }
    }

    /// Returns a function from a point to the `span` elements at `stride` times its offset.
    ///
    /// Panics unless `data` holds those for the largest offset.
    #[inline(always)]
    pub fn reader<'d, T>(
        self,
        data: &'d [T],
        stride: usize,
        span: usize,
    ) -> impl Fn(usize) -> &'d [T] {
        assert!(
            self.max.saturating_mul(stride) <= data.len().wrapping_sub(span) && span <= data.len()
        );
        #[inline(always)]
        move |point| {
            let start = self.get(point) * stride;
            // SAFETY: both constructors keep every offset at or below `max`, for which the
            // assertion above has checked this range.
            unsafe { data.get_unchecked(start..start + span) }
        }
    }
}

/// Runs of `span` elements, each at an offset plus one of every `STEP` deltas.
#[derive(Clone, Copy)]
pub struct CheckedGather<'a, R: Real, T, const STEP: usize> {
    data: &'a [T],
    offsets: Offsets<'a, R>,
    deltas: &'a [[usize; STEP]],
    span: usize,
}

impl<'a, R: Real, T, const STEP: usize> CheckedGather<'a, R, T, STEP> {
    /// Panics unless `data` holds the furthest run.
    #[inline(always)]
    pub fn new(data: &'a [T], offsets: Offsets<'a, R>, deltas: &'a [usize], span: usize) -> Self {
        let deltas = deltas.as_chunks::<STEP>().0;
        let furthest = deltas.iter().fold(0, |furthest, delta| delta[0].max(furthest));
        assert!(offsets.max.saturating_add(furthest).saturating_add(span) <= data.len());
        Self { data, offsets, deltas, span }
    }

    /// Keeps `len` of the offsets.
    #[inline(always)]
    pub fn slice(self, start: usize, len: usize) -> Self {
        Self { offsets: self.offsets.slice(start, len), ..self }
    }

    #[inline(always)]
    pub fn get(self, point: usize, delta: usize) -> &'a [T] {
        let start = self.deltas[delta][0] + self.offsets.get(point);
        // SAFETY: `new` has checked the largest offset with the largest delta.
        unsafe { self.data.get_unchecked(start..start + self.span) }
    }
}

/// As [`CheckedGather`], to be changed.
pub struct CheckedScatter<'a, 'd, R: Real, T> {
    data: &'d mut [T],
    offsets: Offsets<'a, R>,
    deltas: &'a [usize],
    span: usize,
}

impl<R: Real, T> CheckedScatter<'_, '_, R, T> {
    /// Calls `change` with the number of each delta, and the run of `point` there.
    #[inline(always)]
    pub fn update(&mut self, point: usize, mut change: impl FnMut(usize, &mut [T])) {
        let offset = self.offsets.get(point);
        for (index, delta) in self.deltas.iter().enumerate() {
            let start = delta + offset;
            // SAFETY: `writer` has checked the largest offset with the largest delta.
            change(index, unsafe { self.data.get_unchecked_mut(start..start + self.span) });
        }
    }
}

/// Asks for the cache line of `data[index]`. Any index will do.
#[inline(always)]
pub fn prefetch<T>(data: &[T], index: usize) {
    let address = data.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
