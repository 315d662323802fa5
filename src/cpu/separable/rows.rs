//! Blends whole rows.
//!
//! ```text
//! for row in outputs:
//!     output[row] = sum(weight * source[index] for index, weight in taps[row])
//! ```
//!
//! 1. Lists of two and of four taps keep their rows and weights in registers.
//! 2. The last vector of a row overlaps the one before it.

use crate::simd::prelude::*;
use crate::simd::{read_padded, vector_starts, write_clipped};
use crate::spec::axis_taps::{AxisTaps, Tap};
use std::ops::Range;

/// The taps between the rows of two stacks of planes. Rows are numbered through all planes.
#[derive(Clone, Copy)]
pub struct RowTaps<'a> {
    /// For the rows of one plane of the output.
    pub taps: &'a AxisTaps,
    /// In one plane of the input.
    pub input_rows: usize,
}

impl<'a> RowTaps<'a> {
    /// For each row of the output from `first` on, the first row of its input plane and its taps.
    #[inline(always)]
    pub fn from(self, first: usize) -> impl Iterator<Item = (usize, &'a [Tap])> {
        let mut top = first / self.taps.len() * self.input_rows;
        let mut row = first % self.taps.len();
        std::iter::repeat_with(
            #[inline(always)]
            move || {
                if row == self.taps.len() {
                    top += self.input_rows;
                    row = 0;
                }
                row += 1;
                (top, self.taps.list(row - 1))
            },
        )
    }

    /// For each row of the output from `first` on, the rows that it reads.
    #[inline(always)]
    pub fn spans(self, first: usize) -> impl Iterator<Item = Range<usize>> {
        self.from(first).map(|(top, taps)| match (taps.first(), taps.last()) {
            (Some(first), Some(last)) => top + first.index..top + last.index + 1,
            _ => top..top + 1,
        })
    }
}

/// Some rows of the input, one after another.
#[derive(Clone, Copy)]
pub struct Source<'a, R> {
    pub values: &'a [R],
    pub row_len: usize,
    /// The row that `values` starts with.
    pub first: usize,
    /// Rows are stored at their distance from `first`, masked by this. That makes a ring.
    pub mask: usize,
}

impl<'a, R> Source<'a, R> {
    pub fn new(values: &'a [R], row_len: usize, first: usize) -> Self {
        Self { values, row_len, first, mask: usize::MAX }
    }

    /// A row and all that follow it, so that a vector may pass its end.
    #[inline(always)]
    pub fn from(&self, row: usize) -> &'a [R] {
        &self.values[((row - self.first) & self.mask) * self.row_len..]
    }
}

/// Fills `output` with its rows from `first` on.
pub fn blend<R: Real>(
    level: Level,
    taps: RowTaps,
    first: usize,
    source: Source<R>,
    output: &mut [R],
) {
    dispatch!(level, simd => blend_rows(simd, taps, first, source, output));
}

#[inline(always)]
fn blend_rows<R: Real, S: Simd>(
    simd: S,
    taps: RowTaps,
    first: usize,
    source: Source<R>,
    output: &mut [R],
) {
    let is_long = source.row_len >= lanes::<R, S>();
    for (row, (top, taps)) in output.chunks_exact_mut(source.row_len).zip(taps.from(first)) {
        match *taps {
            [a, b] if is_long => blend_few(simd, [a, b], top, source, row),
            [a, b, c, d] if is_long => blend_few(simd, [a, b, c, d], top, source, row),
            _ => blend_any(simd, taps, top, source, row),
        }
    }
}

#[inline(always)]
fn blend_few<R: Real, S: Simd, const TAPS: usize>(
    simd: S,
    taps: [Tap; TAPS],
    top: usize,
    source: Source<R>,
    output: &mut [R],
) {
    let lanes = lanes::<R, S>();
    let len = output.len();
    let mut rows = [&source.values[..0]; TAPS];
    let mut weights = [R::splat(simd, 0.0); TAPS];
    for tap in 0..TAPS {
        rows[tap] = &source.from(top + taps[tap].index)[..len];
        weights[tap] = R::splat(simd, taps[tap].weight);
    }
    let blend = {
        #[inline(always)]
        |vectors: [&[R]; 4]| {
            let mut sum = R::read(simd, vectors[0], 0) * weights[0];
            for tap in 1..TAPS {
                sum = R::read(simd, vectors[tap], 0).mul_add(weights[tap], sum);
            }
            sum
        }
    };
    // Zipped chunks need no bounds checks. With two taps, the last two rows are never read.
    let [a, b, c, d] = [rows[0], rows[1], rows[2 % TAPS], rows[3 % TAPS]];
    let first_two = a.chunks_exact(lanes).zip(b.chunks_exact(lanes));
    let last_two = c.chunks_exact(lanes).zip(d.chunks_exact(lanes));
    for (place, ((a, b), (c, d))) in output.chunks_exact_mut(lanes).zip(first_two.zip(last_two)) {
        blend([a, b, c, d]).store_slice(place);
    }
    if !len.is_multiple_of(lanes) {
        let last = len - lanes;
        R::write::<S>(blend([&a[last..], &b[last..], &c[last..], &d[last..]]), output, last);
    }
}

/// Four vectors at a time, which hides the latency of a long sum.
#[inline(always)]
fn blend_any<R: Real, S: Simd>(
    simd: S,
    taps: &[Tap],
    top: usize,
    source: Source<R>,
    output: &mut [R],
) {
    const VECTORS: usize = 4;
    let lanes = lanes::<R, S>();
    let last = output.len().saturating_sub(lanes);
    for start in vector_starts(output.len(), VECTORS * lanes) {
        let starts: [usize; VECTORS] = std::array::from_fn(|at| (start + at * lanes).min(last));
        let mut sums = [R::splat(simd, 0.0); VECTORS];
        for tap in taps {
            let row = source.from(top + tap.index);
            for (sum, &start) in sums.iter_mut().zip(&starts) {
                *sum = read_padded(simd, row, start).mul_add(R::splat(simd, tap.weight), *sum);
            }
        }
        for (sum, start) in sums.into_iter().zip(starts) {
            write_clipped::<R, S>(sum, output, start);
        }
    }
}
