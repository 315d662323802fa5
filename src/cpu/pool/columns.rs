//! The later passes: each pools along one outer axis, so its loads are contiguous.

use super::best::{Best, Maxima};
use crate::simd::prelude::*;
use crate::spec::pooling::PoolAxis;
use std::ops::Range;

/// Turns `[outer, inputs, inner]` into `[outer, outputs, inner]`.
pub struct ColumnPass {
    pub axis: PoolAxis,
    pub outer: usize,
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    pub inner: usize,
    /// What one step along the axis, and one of `outer`, add to a position.
    pub step: usize,
    pub outer_step: usize,
}

impl ColumnPass {
    pub fn pool<R: Real, const INDICES: bool>(
        &self,
        level: Level,
        from: &Maxima<R>,
        to: &mut Maxima<R>,
    ) {
        dispatch!(level, simd => self.run::<R, _, INDICES>(simd, from, to));
    }

    #[inline(always)]
    fn run<R: Real, S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        from: &Maxima<R>,
        to: &mut Maxima<R>,
    ) {
        let Self { axis, inner, step, .. } = *self;
        let to = &mut Maxima { values: &mut *to.values, positions: &mut *to.positions };
        let tap_distance = axis.dilation.wrapping_mul(inner);
        let tap_step = R::index(axis.dilation.wrapping_mul(step) as i64);
        let mut target = 0;
        for outer in 0..self.outer {
            for output in self.outputs.clone() {
                let taps = axis.taps(output, output);
                let first = axis.coordinate(output, taps.start) as usize;
                let mut done = 0;
                if !INDICES && !taps.is_empty() {
                    let start = (outer * self.inputs.len() + first - self.inputs.start) * inner;
                    let rows =
                        (0..taps.len()).map(|tap| &from.values[start + tap * tap_distance..]);
                    done = fold_rows(simd, rows, &mut to.values[target..][..inner]);
                }
                for at in (done..inner).step_by(lanes::<R, S>()) {
                    let mut best = Best::<R, S, INDICES>::empty(simd);
                    if !taps.is_empty() {
                        let mut source =
                            (outer * self.inputs.len() + first - self.inputs.start) * inner + at;
                        let mut offset =
                            R::splat_index(simd, (outer * self.outer_step + first * step) as i64);
                        best = Best::read(simd, from, source).moved_by(offset);
                        for _ in 1..taps.len() {
                            (source, offset) = (source + tap_distance, offset + tap_step);
                            best = best.or(Best::read(simd, from, source).moved_by(offset));
                        }
                    }
                    best.write(to, target + at);
                }
                target += inner;
            }
        }
    }
}

/// The maxima of `rows`, several vectors at a time so that comparisons need not wait for one
/// another. Returns how many it has written.
#[inline(always)]
fn fold_rows<'a, R: Real, S: Simd>(
    simd: S,
    rows: impl Iterator<Item = &'a [R]> + Clone,
    maxima: &mut [R],
) -> usize {
    const VECTORS: usize = 4;
    let lanes = lanes::<R, S>();
    let width = VECTORS * lanes;
    for (start, maxima) in (0..).step_by(width).zip(maxima.chunks_exact_mut(width)) {
        let mut best = [Best::<R, S, false>::empty(simd); VECTORS];
        for row in rows.clone() {
            let row = &row[start..][..width];
            for (vector, best) in best.iter_mut().enumerate() {
                *best = best.or(Best { value: R::read(simd, row, vector * lanes), ..*best });
            }
        }
        for (vector, best) in best.into_iter().enumerate() {
            R::write::<S>(best.value, maxima, vector * lanes);
        }
    }
    maxima.len() / width * width
}
