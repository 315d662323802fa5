//! Transposes matrices, a square of vectors at a time.

use crate::simd::prelude::*;
use crate::simd::{lane_count, read_transposed, vector_starts};

/// Rows and columns of a block whose cache lines are all used before they are evicted.
const BLOCK: usize = 64;

/// `from` has `columns` columns, and is not empty.
pub fn transpose<R: Real>(level: Level, from: &[R], columns: usize, to: &mut [R]) {
    let rows = from.len() / columns;
    if rows.min(columns) >= lane_count::<R>(level) {
        dispatch!(level, simd => in_blocks::<R, _>(simd, from, columns, to));
    } else if columns < rows {
        for (column, line) in to.chunks_exact_mut(rows).enumerate() {
            line.iter_mut().zip(from.chunks_exact(columns)).for_each(|(to, row)| *to = row[column]);
        }
    } else {
        for (row, line) in from.chunks_exact(columns).enumerate() {
            to.chunks_exact_mut(rows).zip(line).for_each(|(column, from)| column[row] = *from);
        }
    }
}

/// Both sides are at least a vector long.
#[inline(always)]
fn in_blocks<R: Real, S: Simd>(simd: S, from: &[R], columns: usize, to: &mut [R]) {
    let lanes = lanes::<R, S>();
    let rows = from.len() / columns;
    for top in (0..rows).step_by(BLOCK) {
        for column in vector_starts(columns, lanes) {
            for row in (top..rows.min(top + BLOCK)).step_by(lanes) {
                // The last square overlaps the one before it.
                let row = row.min(rows - lanes);
                let square = read_transposed::<R, S>(
                    simd,
                    #[inline(always)]
                    |line| &from[(row + line) * columns + column..],
                );
                for (line, vector) in square[..lanes].iter().enumerate() {
                    R::write::<S>(*vector, to, (column + line) * rows + row);
                }
            }
        }
    }
}
