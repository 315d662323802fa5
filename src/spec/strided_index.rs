//! Strided paths through a tensor.

use super::PerAxis;
use std::ops::Range;

/// `len` positions, `stride` elements apart. A stride of 0 repeats one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step<D = usize> {
    pub len: D,
    pub stride: D,
}

/// Maps the positions `0..len()` to elements, as nested loops with the outermost first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StridedIndex {
    offset: usize,
    outer: PerAxis<Step>,
    inner: Step,
}

impl StridedIndex {
    /// Merges the loops that continue one another, so that runs are as long as they can be.
    pub fn new(offset: usize, steps: impl IntoIterator<Item = Step>) -> Self {
        let mut walk = Self::line(offset, 1, 0);
        for step in steps.into_iter().filter(|step| step.len != 1) {
            let Step { len, stride } = walk.inner;
            walk.inner = if len == 1 || Some(stride) == step.len.checked_mul(step.stride) {
                Step { len: len.saturating_mul(step.len), ..step }
            } else {
                walk.outer.push(walk.inner);
                step
            };
        }
        walk
    }

    pub fn line(offset: usize, len: usize, stride: usize) -> Self {
        Self { offset, outer: PerAxis::new(), inner: Step { len, stride } }
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = Step> {
        self.outer.iter().copied().chain([self.inner])
    }

    pub fn len(&self) -> usize {
        self.steps().fold(1, |len, step| len.saturating_mul(step.len))
    }

    /// Whether there are positions, and all name one element.
    pub fn is_still(&self) -> bool {
        self.steps().all(|step| step.stride == 0 && step.len > 0)
    }

    /// With the positions in rows of `width`: the walk down the first column, and the one along the
    /// first row. `None` if the rows do not line up with the loops.
    pub fn split(&self, width: usize) -> Option<[Self; 2]> {
        let mut outer: PerAxis<Step> = self.steps().collect();
        let mut inner = PerAxis::new();
        let mut left = width;
        while left > 1 {
            let Step { len, stride } = outer.pop().filter(|step| step.len > 0)?;
            let taken = len.min(left);
            if !len.max(left).is_multiple_of(taken) {
                return None;
            }
            if taken < len {
                outer.push(Step { len: len / taken, stride: stride * taken });
            }
            inner.push(Step { len: taken, stride });
            left /= taken;
        }
        Some([Self::new(self.offset, outer), Self::new(self.offset, inner.into_iter().rev())])
    }

    /// One past the furthest element that the walk reaches.
    pub fn end(&self) -> usize {
        if self.len() == 0 {
            return 0;
        }
        let reach = |step: Step| (step.len - 1).saturating_mul(step.stride);
        self.steps().map(reach).fold(self.offset.saturating_add(1), usize::saturating_add)
    }

    /// The element at `position`.
    #[inline]
    pub fn at(&self, position: usize) -> usize {
        if self.outer.is_empty() {
            return self.offset + position * self.inner.stride;
        }
        self.row_start(position / self.inner.len) + position % self.inner.len * self.inner.stride
    }

    fn row_start(&self, mut row: usize) -> usize {
        let mut offset = self.offset;
        for step in self.outer.iter().rev() {
            offset += row % step.len * step.stride;
            row /= step.len;
        }
        offset
    }

    /// The distance between the elements of a run.
    pub fn stride(&self) -> usize {
        self.inner.stride
    }

    /// Cuts `positions` into runs of the innermost loop: the first element and the length of each.
    #[inline(always)]
    pub fn runs(&self, positions: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let inner = self.inner;
        let mut left = positions.len();
        let (mut row, mut column) = match self.outer.is_empty() {
            true => (0, positions.start),
            false => (positions.start / inner.len, positions.start % inner.len),
        };
        let rows = self.outer.last().copied().unwrap_or(Step { len: 1, stride: 0 });
        let mut start = 0;
        let mut rows_left = 0;
        std::iter::from_fn(move || {
            if left == 0 {
                return None;
            }
            // Divisions are only paid when the second loop wraps.
            if rows_left == 0 {
                (start, rows_left) = (self.row_start(row), rows.len - row % rows.len);
            }
            let run = (start + column * inner.stride, left.min(inner.len - column));
            left -= run.1;
            (row, column, start, rows_left) = (row + 1, 0, start + rows.stride, rows_left - 1);
            Some(run)
        })
    }
}
