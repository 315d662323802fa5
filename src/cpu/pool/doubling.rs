//! A first pass for long windows that overlap by many taps, which builds them from shorter ones.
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
//! 1. A round doubles the windows twice.
//! 2. In the last round the four parts overlap. A tap that comes twice cannot win twice.
//! 3. A round only reads ahead of where it writes, so one buffer is enough.
//! 4. For the longest windows, rounds stop at about as many taps as a vector has lanes. Folded into
//!    lines of one vector, the row then has the parts of each window in a column, and `sliding.rs`
//!    joins them in a time that does not depend on their number.

use super::best::{Best, Maxima, level_for};
use super::columns::OuterPass;
use super::layout::{ChunkLayout, InputRow};
use super::sliding::slide;
use crate::simd::lane_count;
use crate::simd::prelude::*;
use crate::spec::pooling::PoolAxis;

const PARTS: usize = 4;

/// With more taps, sliding is faster than further rounds.
const MAX_DOUBLED: usize = 256;

/// Vectors that share their bounds checks.
const VECTORS: usize = 2;

/// Elements past a row that a round may touch.
pub const SPARE: usize = VECTORS * MAX_LANES;

/// The rounds that a row takes, or that would take as long.
pub fn rounds(axis: &PoolAxis) -> u32 {
    axis.kernel.min(MAX_DOUBLED).next_power_of_two().ilog2().div_ceil(PARTS.ilog2())
}

pub fn slides(axis: &PoolAxis) -> bool {
    axis.kernel > MAX_DOUBLED
}

/// The most elements that a row has in any of its `RowBuffers`.
pub fn row_len(axis: &PoolAxis) -> usize {
    if !slides(axis) {
        return padded_len(axis);
    }
    // At each end, a part reaches up to two lines past the input, and is rounded to a third.
    let overhang = axis.dilation.saturating_mul(6 * MAX_LANES);
    axis.input.max(places(axis)).saturating_add(overhang)
}

/// From the start of the first window to that of the last, both included.
fn places(axis: &PoolAxis) -> usize {
    (axis.output - 1).saturating_mul(axis.stride).saturating_add(1)
}

/// From the first tap of the first window to the last tap of the last.
fn padded_len(axis: &PoolAxis) -> usize {
    places(axis).saturating_add(axis.extent() - 1)
}

/// Each has room for `row_len` and `SPARE`. Unless the axis `slides`, only the first is used.
pub struct RowBuffers<'a, R: Real> {
    pub padded: Maxima<'a, R>,
    pub tails: Maxima<'a, R>,
    pub slid: Maxima<'a, R>,
}

/// `data` ends in a margin.
pub fn pool<R: Real, const INDICES: bool>(
    level: Level,
    layout: &ChunkLayout<R>,
    data: &[R],
    buffers: RowBuffers<R>,
    to: &mut Maxima<R>,
) {
    let RowBuffers { mut padded, mut tails, mut slid } = buffers;
    let level = level_for::<R, INDICES>(level);
    let axis = layout.axis;
    let folded = slides(&axis).then(|| Folded::new(&axis, lane_count::<R>(level)));
    let parts = ChunkLayout { axis: folded.map_or(axis, |folded| folded.parts), ..*layout };
    let left_edge = axis.interior().start;
    for (index, row) in layout.rows.iter().enumerate() {
        dispatch!(level, simd => double::<R, _, INDICES>(simd, &parts, row, data, &mut padded));
        let maxima = match folded {
            Some(Folded { lines, .. }) => {
                slide::<R, INDICES>(level, lines, &mut padded, &mut tails, &mut slid);
                &slid
            }
            None => &padded,
        };
        let values = &mut to.values[index * axis.output..][..axis.output];
        pick(maxima.values, axis.stride, values);
        if INDICES {
            let positions = &mut to.positions[index * axis.output..][..axis.output];
            pick(maxima.positions, axis.stride, positions);
            // Where nothing beats the padding, the first real element is the maximum.
            for output in (0..left_edge).filter(|&at| values[at] == R::of(f64::NEG_INFINITY)) {
                let first = layout.windows.positions[output];
                positions[output] = first + R::index(row.position as i64);
            }
        }
    }
}

/// A long window at every place of a row, as two poolings.
#[derive(Clone, Copy)]
struct Folded {
    /// Short windows, at every place of the lines that are not all padding.
    parts: PoolAxis,
    /// Joins the parts that are below one another.
    lines: OuterPass,
}

impl Folded {
    fn new(axis: &PoolAxis, lanes: usize) -> Self {
        let line = lanes * axis.dilation;
        // Parts are `lanes` taps apart, and overlap by what is left over.
        let kernel = axis.kernel / lanes;
        let part = PoolAxis { kernel: lanes + axis.kernel % lanes, stride: 1, ..*axis };
        let skipped = (axis.before + 1 - part.extent() as i64).max(0) / line as i64;
        let before = axis.before - skipped * line as i64;
        let output = places(axis).div_ceil(line);
        let needed = (output + kernel - 1).saturating_sub(skipped as usize);
        let input = (before.max(0) as usize + axis.input).div_ceil(line).min(needed).max(1);
        let across = PoolAxis { input, output, kernel, stride: 1, dilation: 1, before: skipped };
        Self {
            parts: PoolAxis { output: input * line, before, ..part },
            lines: OuterPass { outer: 1, axis: across, inner: line },
        }
    }
}

/// Starts `padded` with the maxima of a window at every place of a row.
#[inline(always)]
fn double<R: Real, S: Simd, const INDICES: bool>(
    simd: S,
    layout: &ChunkLayout<R>,
    row: &InputRow,
    data: &[R],
    padded: &mut Maxima<R>,
) {
    let axis = layout.axis;
    let padded = &mut padded.reborrow();
    copy_row::<R, S, INDICES>(simd, layout, row, data, padded);
    let mut taps = 1;
    while taps < axis.kernel {
        let longer = axis.kernel.min(taps * PARTS);
        let distance = |part: usize| (part * taps).min(longer - taps) * axis.dilation;
        let windows = padded_len(&axis) - (longer - 1) * axis.dilation;
        round::<R, S, INDICES>(simd, padded, [distance(1), distance(2), distance(3)], windows);
        taps = longer;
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
