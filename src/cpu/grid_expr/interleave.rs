//! From a row per coordinate to the layout of a stored grid.

use crate::cpu::scratch::{Row, TILE};
use crate::simd::prelude::*;

/// Writes the first `len` values of `rows` side by side.
pub fn interleave<R: Real>(level: Level, rows: &[Row<R>], len: usize, interleaved: &mut [R]) {
    match rows.len() {
        2 => dispatch!(level, _ => side_by_side::<R>(&rows[..2], len, interleaved)),
        3 => dispatch!(level, _ => side_by_side::<R>(&rows[..3], len, interleaved)),
        _ => side_by_side::<R>(rows, len, interleaved),
    }
}

#[inline(always)]
fn side_by_side<R: Real>(rows: &[Row<R>], len: usize, interleaved: &mut [R]) {
    for (point, values) in interleaved.chunks_exact_mut(rows.len()).take(len.min(TILE)).enumerate()
    {
        for (value, row) in values.iter_mut().zip(rows) {
            *value = row[point];
        }
    }
}
