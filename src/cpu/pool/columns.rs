//! A later pass, along one outer axis.
//!
//! ```text
//! for output in outputs, for column in inner:
//!     for tap in real taps of the window:
//!         if from[tap][column] > best: best = from[tap][column]
//! ```
//!
//! A lane is a column, so loads are contiguous. The tricks:
//!
//! 1. At stride 1, the windows that do not reach the padding are one long row of columns.
//! 2. Several vectors go at a time, so that comparisons need not wait for one another.
//! 3. A partial vector spills into the next row, which is written later.

use super::best::{Best, Maxima};
use crate::simd::prelude::*;
use crate::spec::pooling::PoolAxis;

const VECTORS: usize = 4;

/// Turns `[outer, axis.input, inner]` into `[outer, axis.output, inner]`.
#[derive(Clone, Copy)]
pub struct OuterPass {
    pub outer: usize,
    pub axis: PoolAxis,
    pub inner: usize,
}

/// The rows under a window.
#[derive(Clone, Copy)]
struct Taps {
    start: usize,
    pitch: usize,
    count: usize,
}

#[inline(always)]
pub fn pool<R: Real, S: Simd, const INDICES: bool>(
    simd: S,
    pass: OuterPass,
    from: &mut Maxima<R>,
    to: &mut Maxima<R>,
) {
    let OuterPass { axis, inner, .. } = pass;
    let from = &from.reborrow();
    let to = &mut to.reborrow();
    let lanes = lanes::<R, S>();
    let interior = axis.interior();
    for outer in 0..pass.outer {
        let mut output = 0;
        while output < axis.output {
            let joined =
                if axis.stride == 1 && output == interior.start { interior.len() } else { 0 };
            let outputs = joined.max(1);
            let real = axis.taps(output, output);
            let first =
                (outer * axis.input).wrapping_add(axis.coordinate(output, real.start) as usize);
            let taps = Taps {
                start: first.wrapping_mul(inner),
                pitch: axis.dilation.wrapping_mul(inner),
                count: real.len(),
            };
            let target = (outer * axis.output + output) * inner;
            let len = outputs * inner;
            let mut at = 0;
            while at + (VECTORS - 1) * lanes < len {
                fold::<R, S, INDICES, VECTORS>(simd, from, taps, at, to, target);
                at += VECTORS * lanes;
            }
            if at + lanes < len {
                fold::<R, S, INDICES, 2>(simd, from, taps, at, to, target);
                at += 2 * lanes;
            }
            if at < len {
                fold::<R, S, INDICES, 1>(simd, from, taps, at, to, target);
            }
            output += outputs;
        }
    }
}

/// Pools `COUNT` vectors from column `at` on, into the row at `target`.
#[inline(always)]
fn fold<R: Real, S: Simd, const INDICES: bool, const COUNT: usize>(
    simd: S,
    from: &Maxima<R>,
    taps: Taps,
    at: usize,
    to: &mut Maxima<R>,
    target: usize,
) {
    let mut maxima = [Best::<R, S, INDICES>::empty(simd); COUNT];
    if taps.count > 0 {
        maxima = from.read(simd, taps.start + at);
    }
    for tap in 1..taps.count {
        let row: [_; COUNT] = from.read(simd, taps.start + tap * taps.pitch + at);
        for (best, &next) in maxima.iter_mut().zip(&row) {
            *best = best.or(next);
        }
    }
    to.write(maxima, target + at);
}
