//! A first pass for long windows that overlap little, in which a vector runs along one window.
//!
//! ```text
//! for window in windows:
//!     for piece in window:
//!         if max(piece) > best: (best, winner) = (max(piece), piece)
//!     position = the first tap of winner that equals best
//! ```
//!
//! A lane is a tap. The tricks:
//!
//! 1. The loop over taps keeps no positions. Only one short piece is read again to find one.
//! 2. Without indices, that search is only needed for the sign of a zero.
//! 3. The last vector of a piece overlaps the one before.

use super::best::{Best, Maxima, greater, nowhere};
use super::layout::ChunkLayout;
use crate::cpu::scratch::CACHE_LINE;
use crate::simd::prelude::*;
use crate::simd::{prefetch, vector_starts};

/// Taps in a piece. Shorter ones shorten the search, but each needs a maximum across lanes.
const PIECE: usize = 256;

/// Vectors whose comparisons do not wait for one another.
const VECTORS: usize = 4;

/// Taps from the one that is read to the one that is prefetched.
const LOOKAHEAD: usize = 512;

/// The innermost axis is not dilated.
#[inline(always)]
pub fn pool<R: Real, S: Simd, const INDICES: bool>(
    simd: S,
    layout: &ChunkLayout<R>,
    data: &[R],
    to: &mut Maxima<R>,
) {
    let axis = layout.axis;
    let floor = Best::<R, S, INDICES>::empty(simd).value;
    for (index, row) in layout.rows.iter().enumerate() {
        for output in 0..axis.output {
            let real = axis.inputs(&(output..output + 1));
            let taps = &data[row.offset..][real.clone()];
            let mut best = floor.as_slice()[0];
            let mut start = 0;
            for (number, piece) in taps.chunks(PIECE).enumerate() {
                let greatest = maximum::<R, S>(floor, piece);
                if greatest > best {
                    best = greatest;
                    start = number * PIECE;
                }
            }
            let target = index * axis.output + output;
            let mut position = nowhere::<R>();
            if (INDICES || best == R::of(0.0))
                && let Some(distance) = find(simd, &taps[start..], best)
            {
                let tap = start + distance;
                best = taps[tap];
                position = (row.position + (real.start + tap) * layout.step) as i64;
            }
            to.values[target] = best;
            to.positions[target] = R::index(position);
        }
    }
}

/// Skips NaN, and is at least `floor`.
#[inline(always)]
fn maximum<R: Real, S: Simd>(floor: R::Vector<S>, taps: &[R]) -> R {
    let simd = floor.token();
    let lanes = lanes::<R, S>();
    if taps.len() < lanes {
        let floor = floor.as_slice()[0];
        return taps.iter().fold(floor, |best, &tap| if tap > best { tap } else { best });
    }
    let mut maxima = [floor; VECTORS];
    let blocks = taps.chunks_exact(VECTORS * lanes);
    let rest = blocks.remainder().len();
    for block in blocks {
        for (vector, best) in maxima.iter_mut().enumerate() {
            if (vector * size_of::<R::Vector<S>>()).is_multiple_of(CACHE_LINE) {
                prefetch(block, LOOKAHEAD + vector * lanes);
            }
            *best = greater::<R, S>(*best, R::read(simd, block, vector * lanes));
        }
    }
    let mut best = maxima[0];
    for &next in &maxima[1..] {
        best = greater::<R, S>(best, next);
    }
    for vector in 1..rest.div_ceil(lanes) + 1 {
        let start = taps.len().saturating_sub(vector * lanes);
        best = greater::<R, S>(best, R::read(simd, taps, start));
    }
    best.reduce_max()
}

/// The first of `taps` that equals `value`.
#[inline(always)]
fn find<R: Real, S: Simd>(simd: S, taps: &[R], value: R) -> Option<usize> {
    let lanes = lanes::<R, S>();
    if taps.len() < lanes {
        return taps.iter().position(|&tap| tap == value);
    }
    for start in vector_starts(taps.len(), lanes) {
        let matches = R::read(simd, taps, start).simd_eq(value).to_bitmask();
        if matches != 0 {
            return Some(start + matches.trailing_zeros() as usize);
        }
    }
    None
}
