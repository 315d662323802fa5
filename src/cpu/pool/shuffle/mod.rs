//! A first pass for strides up to 4, which reads rows in whole vectors.
//!
//! ```text
//! for output in outputs:
//!     for row in rows under the window:
//!         for tap in row:
//!             if tap is not padding and input[tap] > best: (best, position) = (input[tap], tap)
//! ```
//!
//! A lane is one output of a row. The tricks:
//!
//! 1. Lanes stay scrambled until the store: see `lanes.rs`.
//! 2. Positions count from the start of the window, so all lanes choose among the same constants.
//! 3. Only a vector that reaches the padding masks its taps.
//! 4. A partial vector spills into the next row, which is written later.
//! 5. Edges are walked down a block of rows, so that their setup is shared.
//! 6. NaN is left to `nan.rs`. A `NanCheck` of the taps tells it not to look.

mod window;

use super::best::Best;
use super::keys::Keys;
use super::lanes::{Order, reorder};
use super::layout::{ChunkLayout, InputRow};
use super::sink::{Sink, Slot};
use crate::simd::NanCheck;
use crate::simd::prelude::*;
use std::ops::Range;
use window::NanChecks;

/// Rows of the output that are walked one vector after another. They are few, so that memory is
/// still read nearly in order.
const BLOCK_ROWS: usize = 16;

/// As a `KERNEL`: any length and any dilation. As a `DEPTH` or `VECTORS`: any count.
pub const ANY: usize = 0;

/// The dilation of a constant `KERNEL` is below this.
pub const DILATION_LIMIT: usize = 1 << 16;

/// Whether each tap has loads of its own. If not, taps are neighbours and share them.
const fn may_dilate(kernel: usize, stride: usize) -> bool {
    kernel == ANY || stride == 1
}

/// A constant `KERNEL` reads every tap, so its padding must fit the margin. It may only be dilated
/// where `may_dilate` says so.
pub struct Shuffle<'a, R: Real, K: Keys<R>, const KERNEL: usize, const STRIDE: usize> {
    pub layout: ChunkLayout<'a, R>,
    pub keys: K,
    /// Starts and ends with a margin.
    pub data: &'a [K::Element],
    /// Is added to every position.
    pub first_position: R::Index,
}

/// Some rows of the output.
#[derive(Clone, Copy)]
struct Block<'a> {
    /// The rows of the input, `depth` under each.
    rows: &'a [InputRow],
    depth: usize,
    /// The offset of its first output.
    start: usize,
}

impl<R: Real + Pixel<R>, K: Keys<R>, const KERNEL: usize, const STRIDE: usize>
    Shuffle<'_, R, K, KERNEL, STRIDE>
{
    /// Writes rows of maxima with no gap between them. Returns false if it is sure of no NaN.
    #[inline(always)]
    pub fn pool<S: Simd, const INDICES: bool>(self, simd: S, mut sink: impl Sink<R>) -> bool {
        let sink = &mut sink;
        let depth = self.layout.depth;
        let axis = self.axis();
        let lanes = lanes::<R, S>();
        let vectors = axis.output.div_ceil(lanes);
        let interior = self.interior_vectors(lanes);
        let is_one_walk = vectors == 1 || interior.len() == vectors;
        let block_rows = if is_one_walk { self.layout.rows.len().max(1) } else { BLOCK_ROWS };
        let mut checks = [NanCheck::new(simd); 2];
        for (index, rows) in self.layout.rows.chunks(block_rows * depth).enumerate() {
            let block = Block { rows, depth, start: index * block_rows * axis.output };
            // From the right, so that what the last vector spills is overwritten.
            let mut end = vectors;
            while let Some(last) = end.checked_sub(1) {
                if interior.contains(&last) {
                    let outputs = interior.start * lanes..end * lanes;
                    self.interior::<S, INDICES>(simd, block, outputs, &mut checks, sink);
                    end = interior.start;
                } else {
                    self.edge::<S, INDICES>(simd, block, last * lanes, &mut checks, sink);
                    end = last;
                }
            }
        }
        !Self::checks_nan::<INDICES>() || checks[0].found() || checks[1].found()
    }

    /// The vectors of a row whose windows do not reach the padding.
    #[inline(always)]
    fn interior_vectors(&self, lanes: usize) -> Range<usize> {
        let axis = self.axis();
        let Range { start, end } = axis.interior();
        start.div_ceil(lanes)..if end == axis.output { end.div_ceil(lanes) } else { end / lanes }
    }

    /// Pools whole vectors of `outputs` in each row of a block.
    #[inline(always)]
    fn interior<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        block: Block,
        outputs: Range<usize>,
        checks: &mut NanChecks<R, S>,
        sink: &mut impl Sink<R>,
    ) {
        macro_rules! walk {
            ($depth:expr, $vectors:expr) => {
                self.walk::<S, INDICES, $depth, $vectors>(simd, block, outputs, checks, sink)
            };
        }
        // The commonest windows are worth loops that know their depth, and a short row's length.
        let is_own_key = size_of::<K::Element>() == size_of::<R>();
        match (KERNEL, STRIDE, block.depth, outputs.len() / lanes::<R, S>()) {
            (2, 2, 2, 1) => walk!(2, 1),
            (2, 2, 2, 2) if is_own_key => walk!(2, 2),
            (2, 2, 2, _) => walk!(2, ANY),
            (2, 2, 4, 1) if is_own_key => walk!(4, 1),
            (2, 2, 4, _) if is_own_key => walk!(4, ANY),
            (3, 2 | 3, 3, _) if is_own_key => walk!(3, ANY),
            (2, 2, 1, _) | (3, 3, 1, _) | (4, 4, 1, _) if is_own_key => walk!(1, ANY),
            _ => walk!(ANY, ANY),
        }
    }

    /// As `interior`, with `DEPTH` rows under each window and `VECTORS` in `outputs`.
    #[inline(always)]
    fn walk<S: Simd, const INDICES: bool, const DEPTH: usize, const VECTORS: usize>(
        &self,
        simd: S,
        block: Block,
        outputs: Range<usize>,
        checks: &mut NanChecks<R, S>,
        sink: &mut impl Sink<R>,
    ) {
        let axis = self.axis();
        let lanes = lanes::<R, S>();
        let vectors = if VECTORS == ANY { outputs.len() / lanes } else { VECTORS };
        let first = self.columns(simd, outputs.start, 0..axis.kernel);
        let first_positions = self.positions(&first);
        let windows = block.rows.chunks_exact(if DEPTH == ANY { block.depth } else { DEPTH });
        let mut row_start = block.start + outputs.start;
        for rows in windows {
            // A copy stays in registers. Along a long row, it pays to count from its first position,
            // which is then a 0 that need not be added.
            let origin = if DEPTH == ANY || VECTORS != ANY { 0 } else { rows[0].position };
            let copy: [_; DEPTH] = std::array::from_fn(|row| InputRow {
                position: rows[row].position.wrapping_sub(origin),
                ..rows[row]
            });
            let rows = if DEPTH == ANY || VECTORS == 1 { rows } else { &copy };
            let mut columns = first.clone();
            let mut positions = first_positions + R::index(origin as i64);
            for vector in 0..vectors {
                let slot = sink.slot::<S>(row_start + vector * lanes);
                let best = self.window::<S, INDICES, DEPTH>(simd, &columns, rows, checks);
                slot.put(best.moved_by(positions), Self::STEP);
                columns.shift += lanes * STRIDE;
                positions += R::index((lanes * STRIDE).wrapping_mul(self.layout.step) as i64);
            }
            row_start += axis.output;
        }
    }

    /// Pools the vector at `output`, which reaches the padding, in each row of a block.
    #[inline(always)]
    fn edge<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        block: Block,
        output: usize,
        checks: &mut NanChecks<R, S>,
        sink: &mut impl Sink<R>,
    ) {
        let axis = self.axis();
        let last = axis.output.min(output + lanes::<R, S>()) - 1;
        let taps = if KERNEL == ANY { axis.taps(output, last) } else { 0..KERNEL };
        let columns = self.columns(simd, output, taps);
        let positions = self.positions(&columns);
        // Where nothing beats the padding, the first real element is the maximum.
        let firsts = R::read_indices(simd, self.layout.windows.positions, output);
        let firsts = reorder(firsts, Self::STEP, Order::Scrambled) + self.first_position;
        let value =
            if INDICES { self.keys.least(simd) } else { Best::<R, S, false>::empty(simd).value };
        let unbeaten = Best::<R, S, INDICES> { value, position: firsts - positions };
        let mut target = block.start + output;
        for rows in block.rows.chunks_exact(block.depth) {
            let slot = sink.slot::<S>(target);
            let mut best = unbeaten.moved_by(R::splat_index(simd, rows[0].position as i64));
            if !columns.taps.is_empty() {
                for row in rows {
                    best = best.or(self.row(simd, &columns, row, true, checks));
                }
            }
            slot.put(best.moved_by(positions), Self::STEP);
            target += axis.output;
        }
    }
}
