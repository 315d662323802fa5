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
    let depth: usize = outer.iter().map(|axis| axis.kernel).product();
    let per_plane = outer.iter().fold(depth, |len, axis| len * axis.output);
    let first_plane = &mut rows[..per_plane];
    first_plane.fill(InputRow::default());
    // Later axes vary faster, both between windows and within one.
    let mut window_run = depth;
    let mut tap_run = 1;
    let mut pitch = pooling.axes[outer.len()].input;
    for (index, axis) in outer.iter().enumerate().rev() {
        let step = pooling.index_step(index);
        let outputs = (0..axis.output).cycle();
        for (windows, output) in first_plane.chunks_mut(window_run.max(1)).zip(outputs) {
            let real = axis.taps(output, output);
            for (run, tap) in windows.chunks_mut(tap_run).zip((0..axis.kernel).cycle()) {
                let at = axis.coordinate(output, tap.max(real.start).min(real.end - 1)) as usize;
                for row in run {
                    row.offset += at * pitch;
                    row.position += at * step;
                }
            }
        }
        window_run *= axis.output;
        tap_run *= axis.kernel;
        pitch *= axis.input;
    }
    let plane_step = pooling.plane_step();
    for at in per_plane..rows.len() {
        let InputRow { offset, position } = rows[at - per_plane];
        rows[at] = InputRow { offset: offset + pitch, position: position + plane_step };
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
