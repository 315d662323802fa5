//! Unpools without scattering, where each value belongs to its own window of 2 on every axis.
//!
//! ```text
//! for at in outputs:
//!     window = the one that holds `at`
//!     output[at] = if indices[window] == at { values[window] } else { background }
//! ```
//!
//! A lane is one output of a row. The tricks:
//!
//! 1. Each output is written once and in order, so it needs no clearing.
//! 2. An i64 index is as wide as the two lanes of its window, so it is loaded in its place.
//! 3. Indices are checked on the way: each must match a lane, and be within 2^32 of its window.

use super::Unpooler;
use crate::simd::prefetch;
use crate::simd::prelude::*;
use crate::spec::element::typed;
use crate::spec::unpooling::Doubling;
use std::ops::Range;

/// Values from the one in use to the one that is prefetched.
const LOOKAHEAD: usize = 256;

/// Returns false, with `output` unfinished, as soon as a value is elsewhere. A row of the output
/// holds a vector.
#[inline(always)]
pub fn expand<T: Pixel<f32>, S: Simd>(
    simd: S,
    unpooler: &Unpooler,
    doubling: Doubling,
    planes: Range<usize>,
    output: &mut [T],
) -> bool {
    // Known here as a constant, which leaves the loops of other levels out of a program.
    assert!(specializes(simd.level()));
    let [_, height, width] = doubling.output;
    let rows = [0, width, height * width, (height + 1) * width];
    match doubling.axes {
        1 => expand_into(simd, unpooler, doubling, planes, output, [rows[0]]),
        2 => expand_into(simd, unpooler, doubling, planes, output, [rows[0], rows[1]]),
        _ => expand_into(simd, unpooler, doubling, planes, output, rows),
    }
}

/// `rows` are the offsets of a window's rows.
#[inline(always)]
fn expand_into<T: Pixel<f32>, S: Simd, const ROWS: usize>(
    simd: S,
    unpooler: &Unpooler,
    doubling: Doubling,
    planes: Range<usize>,
    output: &mut [T],
    rows: [usize; ROWS],
) -> bool {
    let unpooling = unpooler.unpooling;
    let [depth, height, width] = doubling.input;
    let [_, output_height, output_width] = doubling.output;
    assert!(width >= S::i64s::LEN);
    let inputs = planes.start * unpooling.input_plane..planes.end * unpooling.input_plane;
    let mut values = &typed::<T>(unpooler.values.bytes)[inputs.clone()];
    let mut indices = &unpooler.indices[inputs];
    // From the start of the first row under a row of values, to the end of the last.
    let reach = rows[ROWS - 1] + 2 * width;
    let mut strays = S::i64s::splat(simd, 0);
    for (plane, output) in planes.zip(output.chunks_exact_mut(unpooling.output_plane)) {
        if unpooling.output_plane > 2 * ROWS * unpooling.input_plane {
            unpooler.clear(output);
        }
        let first_index = (plane * unpooling.output_plane) as i64 - unpooling.base(plane);
        for z in 0..depth {
            let mut start = 2 * z * output_height * output_width;
            let mut starts =
                S::i64s::from_fn(simd, |window| 2 * window as i64) + (first_index + start as i64);
            for _ in 0..height {
                let mut row = Row::<T, ROWS> {
                    values: values.split_off(..width).expect("a row for each of the shape"),
                    indices: indices.split_off(..width).expect("as many indices as values"),
                    targets: split_rows(&mut output[start..][..reach], rows, width),
                    rows,
                    background: unpooling.background,
                };
                strays |= row.expand_all::<S>(starts);
                start += 2 * output_width;
                starts += 2 * output_width as i64;
            }
        }
        if (strays.bitcast::<S::u64s>() >> 32).simd_ne(0).any_true() {
            return false;
        }
    }
    true
}

/// A row of values, and the rows of the output under it.
struct Row<'a, T, const ROWS: usize> {
    values: &'a [T],
    indices: &'a [i64],
    targets: [&'a mut [[T; 2]]; ROWS],
    /// The offset of each target from the first.
    rows: [usize; ROWS],
    background: u8,
}

impl<T: Pixel<f32>, const ROWS: usize> Row<'_, T, ROWS> {
    /// As `expand`, for the whole row.
    #[inline(always)]
    fn expand_all<S: Simd>(&mut self, first_starts: S::i64s) -> S::i64s {
        let width = self.values.len();
        let windows = S::i64s::LEN;
        let last_pair = width.saturating_sub(2 * windows);
        let mut strays = S::i64s::splat(first_starts.token(), 0);
        let mut starts = first_starts;
        let mut at = 0;
        while at < last_pair {
            self.prefetch(at);
            strays |= self.expand::<S>(at, starts)
                | self.expand::<S>(at + windows, starts + 2 * windows as i64);
            starts += 4 * windows as i64;
            at += 2 * windows;
        }
        // At the end of a row, vectors overlap rather than pass it.
        let last = width - windows;
        self.prefetch(last_pair);
        if last > 0 {
            strays |= self.expand::<S>(last_pair, first_starts + 2 * last_pair as i64);
        }
        strays | self.expand::<S>(last, first_starts + 2 * last as i64)
    }

    #[inline(always)]
    fn prefetch(&self, at: usize) {
        prefetch(self.values, at + LOOKAHEAD);
        prefetch(self.indices, at + LOOKAHEAD);
        for target in &self.targets {
            prefetch(target, at + 2 * LOOKAHEAD);
        }
    }

    /// Fills a vector of each target from the values at `at`, whose windows start at the indices
    /// `starts`. The upper half of a lane of the result is 0 if its value is in its window.
    #[inline(always)]
    fn expand<S: Simd>(&mut self, at: usize, starts: S::i64s) -> S::i64s {
        let simd = starts.token();
        let windows = at..at + S::i64s::LEN;
        let distance = S::i64s::from_slice(simd, &self.indices[windows.clone()]) - starts;
        let within = lower_halves_twice::<S>(distance);
        let value = each_twice::<T, S>(simd, &self.values[windows.clone()]);
        // Only quantized bytes have a zero point.
        let background = if size_of::<T>() == 1 { self.background } else { 0 };
        let background = S::u32s::splat(simd, background.into()).bitcast::<S::f32s>();
        let mut found = S::mask32s::splat(simd, false);
        for (target, row) in self.targets.iter_mut().zip(self.rows) {
            let is_here = within.simd_eq((f32::lane_numbers(simd) & 1) + row as u32);
            let pixels = target[windows.clone()].as_flattened_mut();
            T::store(simd, is_here.select(value, background), pixels);
            found |= is_here;
        }
        distance | found.to_vector().bitcast::<S::i64s>().simd_eq(0).to_vector()
    }
}

/// The rows at `offsets`, which grow, as `width` pairs each.
#[inline(always)]
fn split_rows<T, const ROWS: usize>(
    mut output: &mut [T],
    offsets: [usize; ROWS],
    width: usize,
) -> [&mut [[T; 2]]; ROWS] {
    let mut rows = std::array::from_fn(|_| Default::default());
    for row in (0..ROWS).rev() {
        let (before, rest) = output.split_at_mut(offsets[row]);
        rows[row] = &mut rest.as_chunks_mut().0[..width];
        output = before;
    }
    rows
}

/// The lower half of each lane, in both its halves.
#[inline(always)]
fn lower_halves_twice<S: Simd>(vector: S::i64s) -> S::u32s {
    let bytes = S::u8s::from_fn(vector.token(), |byte| (byte % 16 / 8 * 8 + byte % 4) as u8);
    vector.swizzle_dyn_within_blocks(bytes).bitcast()
}

/// Fills a vector from half as many pixels.
#[inline(always)]
fn each_twice<T: Pixel<f32>, S: Simd>(simd: S, pixels: &[T]) -> S::f32s {
    let mut padded = [T::zeroed(); MAX_LANES];
    padded[..pixels.len()].copy_from_slice(pixels);
    let vector = T::load(simd, &padded);
    vector.zip_low(vector)
}
