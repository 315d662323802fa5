//! Blends along rows, with a row in each lane.
//!
//! ```text
//! for output in outputs:
//!     sums[output] = sum(weight * row[index] for index, weight in taps[output])
//! ```
//!
//! 1. As many rows as a vector has lanes are transposed into a *strip*, where a column is a vector.
//!    A tap is then one load and one broadcast, whatever its place, and nothing is gathered.
//! 2. Only the *runs* of columns that some tap reads are transposed.
//! 3. Short lists are filled up with taps on a column of zeros, so all loops have one length.

use super::reduce::Reduce;
use crate::simd::prelude::*;
use crate::simd::{read_transposed, transpose, vector_starts, write_clipped};
use crate::spec::axis_taps::Tap;

/// The place of the column of zeros in a strip. The runs follow it.
const ZEROS: u32 = 0;

#[derive(Clone, Copy)]
struct StripTap<R> {
    /// Counted in vectors.
    place: u32,
    weight: R,
}

/// The taps of some outputs, as places in a strip.
pub struct Columns<R> {
    /// The first column of each run. A run has as many as a vector has lanes.
    pub runs: Vec<usize>,
    /// `list_len` for each output.
    taps: Vec<StripTap<R>>,
    list_len: usize,
    lanes: usize,
}

impl<R: Real> Columns<R> {
    pub fn new(lists: &[&[Tap]], lanes: usize) -> Self {
        let list_len = lists.iter().map(|list| list.len()).fold(1, usize::max);
        let runs = cover(lists, lanes);
        let mut taps = Vec::with_capacity(lists.len() * list_len);
        let mut run = 0;
        for list in lists {
            for &Tap { index, weight } in *list {
                if index.wrapping_sub(runs[run]) >= lanes {
                    run = runs.partition_point(|&start| start <= index) - 1;
                }
                let place = (1 + run * lanes + index - runs[run]) as u32;
                taps.push(StripTap { place, weight: R::of(weight) });
            }
            taps.extend(
                (list.len()..list_len).map(|_| StripTap { place: ZEROS, weight: R::zeroed() }),
            );
        }
        Self { runs, taps, list_len, lanes }
    }

    pub fn outputs(&self) -> usize {
        self.taps.len() / self.list_len
    }

    /// The values of a strip.
    pub fn strip_len(&self) -> usize {
        (1 + self.runs.len() * self.lanes) * self.lanes
    }

    /// Fills `strip`. `square` gives a vector of each row, from the column that it is called with.
    #[inline(always)]
    pub fn fill_strip<S: Simd>(
        &self,
        simd: S,
        strip: &mut [R],
        square: impl Fn(usize) -> [R::Vector<S>; MAX_LANES],
    ) {
        let lanes = lanes::<R, S>();
        R::write::<S>(R::splat(simd, 0.0), strip, 0);
        for (&column, run) in self.runs.iter().zip(strip[lanes..].chunks_exact_mut(lanes * lanes)) {
            let columns = transpose::<R, S>(square(column));
            for (column, place) in columns.iter().zip(run.chunks_exact_mut(lanes)) {
                column.store_slice(place);
            }
        }
    }

    /// Writes a vector to `sums` for each output.
    #[inline(always)]
    pub fn blend<S: Simd, F: Reduce>(&self, simd: S, strip: &[R], sums: &mut [R]) {
        // With a constant length, the loop over a list is unrolled.
        match self.list_len {
            2 => self.blend_lists::<S, F>(simd, 2, strip, sums),
            3 => self.blend_lists::<S, F>(simd, 3, strip, sums),
            4 => self.blend_lists::<S, F>(simd, 4, strip, sums),
            list_len => self.blend_lists::<S, F>(simd, list_len, strip, sums),
        }
    }

    #[inline(always)]
    fn blend_lists<S: Simd, F: Reduce>(
        &self,
        simd: S,
        list_len: usize,
        strip: &[R],
        sums: &mut [R],
    ) {
        let lanes = lanes::<R, S>();
        let column = {
            #[inline(always)]
            |tap: &StripTap<R>| {
                let start = tap.place as usize * lanes;
                R::read(simd, &strip[start..start + lanes], 0)
            }
        };
        for (list, place) in self.taps.chunks_exact(list_len).zip(sums.chunks_exact_mut(lanes)) {
            let mut sum = column(&list[0]) * list[0].weight;
            for tap in &list[1..] {
                sum = F::next::<R, S>(sum, column(tap), R::Vector::<S>::splat(simd, tap.weight));
            }
            sum.store_slice(place);
        }
    }
}

/// The starts of runs that hold every tap, in order.
fn cover(lists: &[&[Tap]], lanes: usize) -> Vec<usize> {
    let mut runs = vec![];
    for start in lists.iter().copied().flatten().map(|tap| tap.index & !(lanes - 1)) {
        if runs.last() != Some(&start) {
            runs.push(start);
        }
    }
    runs.sort_unstable();
    runs.dedup();
    runs
}

/// Transposes the vectors of `sums` back, into `count` rows that start `pitch` apart.
pub fn store_rows<R: Real>(level: Level, sums: &[R], rows: &mut [R], count: usize, pitch: usize) {
    dispatch!(level, simd => transpose_back(simd, sums, rows, count, pitch));
}

#[inline(always)]
fn transpose_back<R: Real, S: Simd>(
    simd: S,
    sums: &[R],
    rows: &mut [R],
    count: usize,
    pitch: usize,
) {
    let lanes = lanes::<R, S>();
    let len = sums.len() / lanes;
    let mut square = [R::splat(simd, 0.0); MAX_LANES];
    if len < lanes || count < lanes {
        for (column, sums) in (0..).step_by(lanes).zip(sums.chunks(lanes * lanes)) {
            for (vector, sum) in square.iter_mut().zip(sums.chunks_exact(lanes)) {
                *vector = R::read(simd, sum, 0);
            }
            for (row, vector) in transpose::<R, S>(square)[..count].iter().enumerate() {
                write_clipped::<R, S>(*vector, &mut rows[row * pitch..][..len], column);
            }
        }
        return;
    }
    for column in vector_starts(len, lanes) {
        let sums = &sums[column * lanes..][..lanes * lanes];
        let square = read_transposed::<R, S>(
            simd,
            #[inline(always)]
            |output| &sums[output * lanes..],
        );
        for (row, vector) in square[..lanes].iter().enumerate() {
            let start = row * pitch + column;
            vector.store_slice(&mut rows[start..start + lanes]);
        }
    }
}
