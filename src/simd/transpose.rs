//! Transposes a square of lanes in registers.

use super::blocks::{self, BLOCK};
use super::real::{MAX_LANES, Real, lanes};
use fearless_simd::prelude::*;

/// Transposes the first vectors, as many as one has lanes.
#[inline(always)]
pub fn transpose<R: Real, S: Simd>(rows: [R::Vector<S>; MAX_LANES]) -> [R::Vector<S>; MAX_LANES] {
    #[cfg(target_arch = "x86_64")]
    if let (fearless_simd::Level::Avx512(simd), 16) = (rows[0].token().level(), lanes::<R, S>()) {
        let mut square = [super::patch::Floats::splat(simd, 0.0); MAX_LANES];
        let mut rows = rows;
        for row in 0..MAX_LANES {
            square[row] =
                super::patch::Floats::from_slice(simd, bytemuck::cast_slice(rows[row].as_slice()));
        }
        let square = super::patch::transpose(simd, square);
        for row in 0..MAX_LANES {
            rows[row].as_mut_slice().copy_from_slice(bytemuck::cast_slice(square[row].as_slice()));
        }
        return rows;
    }
    let simd = rows[0].token();
    let lanes = lanes::<R, S>();
    let mut columns = rows;
    if size_of::<R>() != size_of::<f32>() {
        // Each round rotates the bits of (row, lane) by one place. Written out, so that it unrolls.
        columns = shuffle::<R, S>(columns);
        columns = if lanes >= 4 { shuffle::<R, S>(columns) } else { columns };
        return if lanes >= 8 { shuffle::<R, S>(columns) } else { columns };
    }
    // Four rows at a time are transposed within their blocks, and then blocks change places.
    let mut turned = [S::f32s::splat(simd, 0.0); MAX_LANES];
    for (turned, [a, b, c, d]) in
        turned[..lanes].as_chunks_mut().0.iter_mut().zip(rows.as_chunks::<BLOCK>().0)
    {
        *turned = blocks::transpose::<S>([a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()]);
    }
    for (column, values) in columns[..lanes].iter_mut().enumerate() {
        let joined = blocks::join(
            simd,
            #[inline(always)]
            |block| blocks::extract::<S>(turned[block * BLOCK + column % BLOCK], column / BLOCK),
        );
        *values = joined.bitcast();
    }
    columns
}

#[inline(always)]
fn shuffle<R: Real, S: Simd>(rows: [R::Vector<S>; MAX_LANES]) -> [R::Vector<S>; MAX_LANES] {
    let half = lanes::<R, S>() / 2;
    let mut shuffled = rows;
    for row in 0..half {
        (shuffled[2 * row], shuffled[2 * row + 1]) = rows[row].interleave(rows[row + half]);
    }
    shuffled
}

/// As `transpose`, of the vectors that `row(0)`, `row(1)` and so on start with. Loads put each block
/// in its place, so no shuffle has to cross blocks.
#[inline(always)]
pub fn read_transposed<'a, R: Real, S: Simd>(
    simd: S,
    row: impl Fn(usize) -> &'a [R],
) -> [R::Vector<S>; MAX_LANES] {
    let lanes = lanes::<R, S>();
    let mut square = [R::splat(simd, 0.0); MAX_LANES];
    // AVX-512 has two-source shuffles that cross blocks at no extra cost.
    if const { size_of::<R>() != 4 || S::f32s::LEN > 2 * BLOCK } {
        for (number, vector) in square[..lanes].iter_mut().enumerate() {
            *vector = R::read(simd, row(number), 0);
        }
        return transpose::<R, S>(square);
    }
    for (group, columns) in square[..lanes].chunks_exact_mut(BLOCK).enumerate() {
        let mut quad = [S::f32s::splat(simd, 0.0); BLOCK];
        for (number, vector) in quad.iter_mut().enumerate() {
            *vector = blocks::join(
                simd,
                #[inline(always)]
                |block| {
                    let values = &row(block * BLOCK + number)[..lanes][group * BLOCK..];
                    blocks::load(simd, bytemuck::cast_slice(values))
                },
            );
        }
        for (column, vector) in columns.iter_mut().zip(blocks::transpose::<S>(quad)) {
            *column = vector.bitcast();
        }
    }
    square
}
