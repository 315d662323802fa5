//! Transposes a square of lanes in registers.

use super::real::{MAX_LANES, Real, lanes};
use fearless_simd::prelude::*;

/// Transposes the first vectors, as many as one has lanes.
#[inline(always)]
pub fn transpose<R: Real, S: Simd>(rows: [R::Vector<S>; MAX_LANES]) -> [R::Vector<S>; MAX_LANES] {
    #[cfg(target_arch = "x86_64")]
    if let (fearless_simd::Level::Avx512(simd), 16) = (rows[0].token().level(), lanes::<R, S>()) {
        let mut square = [super::window::Floats::splat(simd, 0.0); MAX_LANES];
        let mut rows = rows;
        for row in 0..MAX_LANES {
            square[row] =
                super::window::Floats::from_slice(simd, bytemuck::cast_slice(rows[row].as_slice()));
        }
        let square = super::window::transpose(simd, square);
        for row in 0..MAX_LANES {
            rows[row].as_mut_slice().copy_from_slice(bytemuck::cast_slice(square[row].as_slice()));
        }
        return rows;
    }
    // Each round rotates the bits of (row, lane) by one place. Written out, so that it unrolls.
    let rows = shuffle::<R, S>(rows);
    let rows = if lanes::<R, S>() >= 4 { shuffle::<R, S>(rows) } else { rows };
    let rows = if lanes::<R, S>() >= 8 { shuffle::<R, S>(rows) } else { rows };
    if lanes::<R, S>() >= 16 { shuffle::<R, S>(rows) } else { rows }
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
