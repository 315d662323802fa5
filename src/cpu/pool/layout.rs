//! Where the windows of a chunk lie. Most chunks have one shape, so these tables are seldom made.

use super::best::nowhere;
use crate::simd::prelude::*;
use crate::spec::pooling::{PoolAxis, Pooling};
use bytemuck::{Pod, Zeroable};

/// Elements before and after a chunk that may be read, but never count.
pub const MARGIN: usize = 8 * MAX_LANES;

/// A row of the input under a row of windows.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct InputRow {
    pub offset: usize,
    pub position: usize,
}

impl InputRow {
    fn moved_by(self, count: usize, step: Self) -> Self {
        Self {
            offset: self.offset + count * step.offset,
            position: self.position + count * step.position,
        }
    }
}

/// For each window, and a spare vector.
pub struct Windows<'a, R: Real> {
    /// The offset and the position of its first real element.
    pub offsets: &'a mut [R::Index],
    pub positions: &'a mut [R::Index],
    /// Its real elements in one row.
    pub counts: &'a mut [R::Index],
}

/// What the first pass needs to know of a chunk.
#[derive(Clone, Copy)]
pub struct ChunkLayout<'a, R: Real> {
    /// The innermost axis, and what one step along it adds to a position.
    pub axis: PoolAxis,
    pub step: usize,
    /// `depth` of them for each row of the output.
    pub rows: &'a [InputRow],
    pub depth: usize,
    pub windows: &'a Windows<'a, R>,
}

/// Lists the rows under each row of windows, in as many planes as `rows` has room for. `outer` are
/// the axes before the innermost.
///
/// A tap in the padding repeats a real one, which changes no maximum.
pub fn list_rows(pooling: &Pooling, outer: &[PoolAxis], rows: &mut [InputRow]) {
    if rows.is_empty() {
        return;
    }
    // The table grows by one axis at a time, from the innermost. It holds `depth` rows for each
    // row of windows.
    rows[0] = InputRow::default();
    let mut len = 1;
    let mut depth = 1;
    let mut pitch = pooling.axes[outer.len()].input;
    for (index, axis) in outer.iter().enumerate().rev() {
        let step = InputRow { offset: pitch, position: pooling.index_step(index) };
        add_axis(rows, len, depth, axis, step);
        len *= axis.output * axis.kernel;
        depth *= axis.kernel;
        pitch *= axis.input;
    }
    let step = InputRow { offset: pitch, position: pooling.plane_step() };
    let (first, others) = rows.split_at_mut(len);
    for (plane, rows) in (1..).zip(others.chunks_exact_mut(len)) {
        for (row, first) in rows.iter_mut().zip(&*first) {
            *row = first.moved_by(plane, step);
        }
    }
}

/// Repeats the first `len` rows for each window and tap of an axis whose elements are `step` apart.
fn add_axis(rows: &mut [InputRow], len: usize, depth: usize, axis: &PoolAxis, step: InputRow) {
    // Backwards, so that no row is overwritten before its last use.
    let mut end = len * axis.output * axis.kernel;
    for output in (0..axis.output).rev() {
        let real = axis.taps(output, output);
        let mut window = len;
        while window > 0 {
            window -= depth;
            for tap in (0..axis.kernel).rev() {
                let at = axis.coordinate(output, tap.max(real.start).min(real.end - 1)) as usize;
                for row in (window..window + depth).rev() {
                    end -= 1;
                    rows[end] = rows[row].moved_by(at, step);
                }
            }
        }
    }
}

impl<R: Real> Windows<'_, R> {
    /// Lists the windows of one row, which is at offset and position 0.
    pub fn list_first_row(&mut self, axis: &PoolAxis, step: usize) {
        let offsets = &mut self.offsets[..axis.output];
        let positions = &mut self.positions[..axis.output];
        let counts = &mut self.counts[..axis.output];
        let interior = axis.interior();
        counts.fill(R::index(axis.kernel as i64));
        for (output, (offset, position)) in offsets.iter_mut().zip(&mut *positions).enumerate() {
            let first = axis.coordinate(output, 0);
            *offset = R::index(first);
            *position = R::index(first.wrapping_mul(step as i64));
        }
        for output in (0..interior.start).chain(interior.end..axis.output) {
            let taps = axis.taps(output, output);
            let first = (!taps.is_empty()).then(|| axis.coordinate(output, taps.start));
            offsets[output] = R::index(first.unwrap_or(0));
            positions[output] = R::index(first.map_or(nowhere::<R>(), |at| at * step as i64));
            counts[output] = R::index(taps.len() as i64);
        }
    }

    /// Repeats the first `width` windows in each of `rows`, of which the first is that row.
    pub fn repeat_first_row<'r>(&mut self, width: usize, rows: impl Iterator<Item = &'r InputRow>) {
        let mut end = width;
        for row in rows.skip(1) {
            for first in 0..width {
                self.offsets[end] = self.offsets[first] + R::index(row.offset as i64);
                self.positions[end] = self.positions[first] + R::index(row.position as i64);
                self.counts[end] = self.counts[first];
                end += 1;
            }
        }
        // Spare lanes are to be no harder than the last real one.
        for table in [&mut *self.offsets, self.positions, self.counts] {
            let last = table[end - 1];
            table[end..end + MAX_LANES].fill(last);
        }
    }
}
