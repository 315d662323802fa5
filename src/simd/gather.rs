//! Reads at computed offsets, with one bounds check for many.

use super::real::{MAX_LANES, Real, lanes};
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
        let lanes = lanes::<R, S>();
        let values = &values[..values.len() - values.len() % lanes];
        // Four chains, so that no comparison waits for the one before it.
        let mut chains = [R::splat_index(simd, 0); 4];
        let mut groups = values.chunks_exact(chains.len() * lanes);
        for group in &mut groups {
            for (chain, max) in chains.iter_mut().enumerate() {
                *max = (*max).max(R::read_indices(simd, group, chain * lanes));
            }
        }
        let mut max = chains[0].max(chains[1]).max(chains[2].max(chains[3]));
        for vector in groups.remainder().chunks_exact(lanes) {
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

    pub fn max(self) -> usize {
        self.max
    }

    /// Whether `data` holds `span` elements at the largest offset.
    #[inline(always)]
    pub fn fit<T>(self, data: &[T], span: usize) -> bool {
        self.max.saturating_add(span) <= data.len()
    }

    /// Panics unless `span` elements `fit`.
    #[inline(always)]
    pub fn writer<'d, T>(self, data: &'d mut [T], span: usize) -> Writer<'a, 'd, R, T> {
        assert!(self.fit(data, span));
        Writer { data, offsets: self, span }
    }

    /// Returns a function from a point to the `span` elements at its offset. Panics unless they `fit`.
    #[inline(always)]
    pub fn reader<'d, T>(self, data: &'d [T], span: usize) -> impl Fn(usize) -> &'d [T] {
        assert!(self.fit(data, span));
        #[inline(always)]
        move |point| {
            let start = self.get(point);
            // SAFETY: all constructors keep every offset at or below `max`, for which the
            // assertion above has checked this range.
            unsafe { data.get_unchecked(start..start + span) }
        }
    }
}

/// The last `N` vectors of offsets, none above a bound.
pub struct OffsetRing<const N: usize> {
    vectors: [[u32; MAX_LANES]; N],
    max: u32,
}

impl<const N: usize> OffsetRing<N> {
    #[inline(always)]
    pub fn new(max: usize) -> Self {
        Self { vectors: [[0; MAX_LANES]; N], max: max.try_into().unwrap_or(u32::MAX) }
    }

    /// Lowers any offset above the bound to it.
    #[inline(always)]
    pub fn set<S: Simd>(&mut self, vector: usize, offsets: S::u32s) {
        f32::write_indices::<S>(offsets.min(self.max), &mut self.vectors[vector % N], 0);
    }

    #[inline(always)]
    pub fn get(&self, vector: usize) -> Offsets<'_, f32> {
        Offsets { values: &self.vectors[vector % N], max: self.max as usize }
    }
}

/// Reads runs of `span` elements at an offset plus a delta. Only the delta is checked for each read.
#[derive(Clone, Copy)]
pub struct Gather<'a, R: Real, T> {
    data: &'a [T],
    offsets: Offsets<'a, R>,
    span: usize,
    /// The largest delta at which the largest offset has its run.
    room: usize,
}

impl<'a, R: Real, T> Gather<'a, R, T> {
    /// `None` unless all offsets have their run at the `furthest` delta.
    #[inline(always)]
    pub fn new(
        data: &'a [T],
        offsets: Offsets<'a, R>,
        furthest: usize,
        span: usize,
    ) -> Option<Self> {
        let room = data.len().checked_sub(span)?.checked_sub(offsets.max)?;
        (furthest <= room).then_some(Self { data, offsets, span, room })
    }

    /// Loads `count` offsets from `start` on, for all the reads that follow. `count` is a constant.
    #[inline(always)]
    pub fn lanes(self, start: usize, count: usize) -> Lanes<'a, T> {
        let values = self.offsets.values;
        // One comparison, which the compiler drops from a loop over `vector_starts`.
        assert!(count <= values.len() && start <= values.len() - count);
        // SAFETY: the assertion has checked this range.
        let values = unsafe { values.get_unchecked(start..start + count) };
        let mut offsets = [0; MAX_LANES];
        for (offset, &value) in offsets.iter_mut().zip(values) {
            *offset = value.into() as usize;
        }
        Lanes { data: self.data, offsets, span: self.span, room: self.room }
    }
}

/// A few offsets of a [`Gather`], in registers.
#[derive(Clone, Copy)]
pub struct Lanes<'a, T> {
    data: &'a [T],
    offsets: [usize; MAX_LANES],
    span: usize,
    room: usize,
}

impl<'a, T> Lanes<'a, T> {
    #[inline(always)]
    pub fn run(&self, lane: usize, delta: usize) -> &'a [T] {
        assert!(delta <= self.room);
        let offset = self.offsets[lane];
        // SAFETY: no offset is above the largest, and `Gather::new` has found `room` for that one.
        unsafe { self.data.get_unchecked(delta..).get_unchecked(offset..offset + self.span) }
    }
}

/// Lends the `span` elements at one offset at a time.
pub struct Writer<'a, 'd, R: Real, T> {
    data: &'d mut [T],
    offsets: Offsets<'a, R>,
    span: usize,
}

impl<R: Real, T> Writer<'_, '_, R, T> {
    #[inline(always)]
    pub fn at(&mut self, point: usize) -> &mut [T] {
        let start = self.offsets.get(point);
        // SAFETY: `writer` has checked this range for the largest offset.
        unsafe { self.data.get_unchecked_mut(start..start + self.span) }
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
