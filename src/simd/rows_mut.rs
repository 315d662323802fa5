//! Rows that are written together.

use bytemuck::Pod;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;
use tract_core::ndarray::ArrayViewMut2;

/// Rows of one length at one pitch. Unlike a list of slices, they share a bounds check.
pub struct RowsMut<'a, T> {
    start: NonNull<T>,
    pitch: usize,
    count: usize,
    len: usize,
    rows: PhantomData<&'a mut [T]>,
}

impl<'a> RowsMut<'a, u8> {
    /// The rows of a view, which are contiguous.
    #[inline(always)]
    pub fn of(mut view: ArrayViewMut2<'a, u8>) -> Self {
        let ((count, len), &[pitch @ (0..), step]) = (view.dim(), view.strides()) else {
            panic!("rows in order")
        };
        assert!(step == 1 || len == 1);
        let start = NonNull::new(view.as_mut_ptr()).expect("a view has an address");
        Self { start, pitch: pitch as usize, count, len, rows: PhantomData }
    }
}

impl<'a, T: Pod> RowsMut<'a, T> {
    /// `count` rows of `len` elements, `pitch` apart.
    pub fn within(data: &'a mut [T], count: usize, len: usize, pitch: usize) -> Self {
        assert!(len <= pitch && count.saturating_mul(pitch) <= data.len());
        Self { start: NonNull::from(data).cast(), pitch, count, len, rows: PhantomData }
    }

    #[inline(always)]
    pub fn cast<U: Pod>(self) -> RowsMut<'a, U> {
        let start = self.start.cast::<U>();
        let pitch = self.pitch * size_of::<T>();
        assert!(start.is_aligned() && pitch.is_multiple_of(size_of::<U>()));
        RowsMut {
            start,
            pitch: pitch / size_of::<U>(),
            count: self.count,
            len: self.len * size_of::<T>() / size_of::<U>(),
            rows: PhantomData,
        }
    }

    #[inline(always)]
    pub fn reborrow(&mut self) -> RowsMut<'_, T> {
        RowsMut { rows: PhantomData, ..*self }
    }

    /// Some elements of some rows.
    #[inline(always)]
    pub fn part(&mut self, rows: Range<usize>, elements: Range<usize>) -> RowsMut<'_, T> {
        assert!(rows.start < rows.end && rows.end <= self.count);
        let start = NonNull::from(&mut self.row(rows.start)[elements.clone()]);
        // The pointer is made from `self.start` again, whose borrow covers the later rows too.
        RowsMut {
            start: self.start.with_addr(start.addr()),
            pitch: self.pitch,
            count: rows.len(),
            len: elements.len(),
            rows: PhantomData,
        }
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn row(&mut self, index: usize) -> &mut [T] {
        assert!(index < self.count);
        // SAFETY: every constructor borrows `count` aligned rows of this length and pitch for `'a`,
        // any bits are a `T`, and `&mut self` lends one row at a time.
        unsafe {
            NonNull::slice_from_raw_parts(self.start.add(index * self.pitch), self.len).as_mut()
        }
    }
}
