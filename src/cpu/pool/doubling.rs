//! A first pass for long windows, which builds them from shorter ones.
//!
//! ```text
//! maxima = the row, with its padding              # windows of 1 tap
//! while windows are too short:
//!     for at in row:                              # windows of up to 4 times as many
//!         maxima[at] = max(maxima[at], maxima[at + a], maxima[at + b], maxima[at + c])
//! output = every `stride`th of maxima
//! ```
//!
//! A lane is a place in the row. The tricks:
//!
//! 1. A round doubles the windows twice, so 4096 taps take six.
//! 2. In the last round the four parts overlap. A tap that comes twice cannot win twice.
//! 3. A round only reads ahead of where it writes, so one buffer is enough.

use super::best::{Best, Maxima};
use super::layout::{ChunkLayout, InputRow};
use crate::simd::prelude::*;
use crate::spec::pooling::PoolAxis;

const PARTS: usize = 4;

/// Vectors that share their bounds checks.
const VECTORS: usize = 2;

/// Elements past a row that a round may touch.
pub const SPARE: usize = VECTORS * MAX_LANES;

pub fn rounds(axis: &PoolAxis) -> u32 {
    axis.kernel.next_power_of_two().ilog2().div_ceil(PARTS.ilog2())
}

/// From the first tap of the first window to the last tap of the last.
pub fn padded_len(axis: &PoolAxis) -> usize {
    (axis.output - 1).saturating_mul(axis.stride).saturating_add(axis.extent())
}

/// `data` ends in a margin, and `padded` has room for `padded_len` and `SPARE`.
#[inline(always)]
pub fn pool<R: Real, S: Simd, const INDICES: bool>(
    simd: S,
    layout: &ChunkLayout<R>,
    data: &[R],
    padded: &mut Maxima<R>,
    to: &mut Maxima<R>,
) {
    let axis = layout.axis;
    let padded = &mut padded.reborrow();
    let len = padded_len(&axis);
    let left_edge = axis.interior().start;
    for (index, row) in layout.rows.iter().enumerate() {
        copy_row::<R, S, INDICES>(simd, layout, row, data, padded);
        let mut taps = 1;
        while taps < axis.kernel {
            let longer = axis.kernel.min(taps.saturating_mul(PARTS));
            let distance = |part: usize| (part * taps).min(longer - taps) * axis.dilation;
            let windows = len - (longer - 1) * axis.dilation;
            round::<R, S, INDICES>(simd, padded, [distance(1), distance(2), distance(3)], windows);
            taps = longer;
        }
        let values = &mut to.values[index * axis.output..][..axis.output];
        pick(padded.values, axis.stride, values);
        if INDICES {
            let positions = &mut to.positions[index * axis.output..][..axis.output];
            pick(padded.positions, axis.stride, positions);
            // Where nothing beats the padding, the first real element is the maximum.
            for output in (0..left_edge).filter(|&at| values[at] == R::of(f64::NEG_INFINITY)) {
                let first = layout.windows.positions[output];
                positions[output] = first + R::index(row.position as i64);
            }
        }
    }
}

/// Makes each element of a row a window of its own, and each place of its padding an empty one.
#[inline(always)]
fn copy_row<R: Real, S: Simd, const INDICES: bool>(
    simd: S,
    layout: &ChunkLayout<R>,
    row: &InputRow,
    data: &[R],
    padded: &mut Maxima<R>,
) {
    let axis = layout.axis;
    let lanes = lanes::<R, S>();
    let empty = Best::<R, S, INDICES>::empty(simd);
    let len = padded_len(&axis);
    let start = axis.before.clamp(0, len as i64) as usize;
    let end = len.min(start + axis.input);
    for at in (0..start).step_by(lanes) {
        padded.write([empty], at);
    }
    let step = R::index(layout.step as i64);
    let mut position = R::lane_numbers(simd) * step + R::index(row.position as i64);
    for at in (start..end).step_by(lanes) {
        let value = R::read(simd, data, row.offset + at - start);
        padded.write([Best::<R, S, INDICES> { value, position }.first()], at);
        position += R::index(lanes.wrapping_mul(layout.step) as i64);
    }
    for at in (end..len).step_by(lanes) {
        padded.write([empty], at);
    }
}

/// Joins each of the first `windows` with those at `distances` after it.
#[inline(always)]
fn round<R: Real, S: Simd, const INDICES: bool>(
    simd: S,
    maxima: &mut Maxima<R>,
    distances: [usize; PARTS - 1],
    windows: usize,
) {
    for at in (0..windows).step_by(VECTORS * lanes::<R, S>()) {
        let mut joined = maxima.read::<S, INDICES, VECTORS>(simd, at);
        for distance in distances {
            let part = maxima.read::<S, INDICES, VECTORS>(simd, at + distance);
            for vector in 0..VECTORS {
                joined[vector] = joined[vector].or(part[vector]);
            }
        }
        maxima.write(joined, at);
    }
}

#[inline(always)]
fn pick<T: Copy>(from: &[T], stride: usize, to: &mut [T]) {
    if stride == 1 {
        return to.copy_from_slice(&from[..to.len()]);
    }
    for (index, target) in to.iter_mut().enumerate() {
        *target = from[index * stride];
    }
}
