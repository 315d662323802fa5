//! Reads at offsets from a table, with one comparison for each.

/// The runs of one length in a slice.
#[derive(Clone, Copy)]
pub struct Spans<'a, T> {
    data: &'a [T],
    len: usize,
    /// Offsets below this have a whole run.
    count: usize,
}

impl<'a, T> Spans<'a, T> {
    #[inline(always)]
    pub fn new(data: &'a [T], len: usize) -> Self {
        Self { data, len, count: data.len().checked_sub(len).map_or(0, |last| last + 1) }
    }

    /// `None` if the run would pass the end of the slice.
    #[inline(always)]
    pub fn get(self, offset: usize) -> Option<&'a [T]> {
        // SAFETY: `new` has counted the offsets at which `len` elements fit.
        (offset < self.count).then(|| unsafe { self.data.get_unchecked(offset..offset + self.len) })
    }

    /// Panics if the run would pass the end of the slice.
    #[inline(always)]
    pub fn at(self, offset: usize) -> &'a [T] {
        self.get(offset).expect("a run inside the slice")
    }
}
