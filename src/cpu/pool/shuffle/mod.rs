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
//! 5. Edges and short rows are walked down a block of rows, so that their setup is shared.
//! 6. NaN is left to `nan.rs`. A sum of the taps, which is NaN if one is, tells it not to look.

mod window;

use super::best::Best;
use super::keys::Keys;
use super::lanes::{Order, reorder};
use super::layout::{ChunkLayout, InputRow};
use super::sink::Sink;
use crate::simd::prelude::*;
use std::ops::Range;
use window::Columns;

/// Rows of the output that are walked one vector after another. They are few, so that memory is
/// still read nearly in order.
const BLOCK_ROWS: usize = 16;

/// With no more vectors in a row, a loop down the block beats a loop along the row.
const MAX_SHORT_ROW: usize = 2;

/// As a `KERNEL`: any length and any dilation.
pub const ANY: usize = 0;

/// The dilation of a constant `KERNEL` is below this.
pub const DILATION_LIMIT: usize = 1 << 16;

/// Whether each tap has loads of its own. If not, taps are neighbours and share them.
pub const fn may_dilate(kernel: usize, stride: usize) -> bool {
    kernel == ANY || stride == 1
}

/// A constant `KERNEL` reads every tap, so its padding must fit the margin. It may only be dilated
/// where `may_dilate` says so.
pub struct Shuffle<'a, R: Real, K: Keys<R>, const KERNEL: usize, const STRIDE: usize> {
    pub layout: ChunkLayout<'a, R>,
    pub keys: K,
    /// Starts and ends with a margin.
    pub data: &'a [K::Element],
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

impl<R: Real, K: Keys<R>, const KERNEL: usize, const STRIDE: usize>
    Shuffle<'_, R, K, KERNEL, STRIDE>
{
    /// Only the usual stride is worth the size of a loop for short rows.
    const WALKS_DOWN: bool = KERNEL != ANY && STRIDE == 2;

    /// Writes rows of maxima with no gap between them. Returns false if it is sure of no NaN.
    #[inline(always)]
    pub fn pool<S: Simd, const INDICES: bool>(self, simd: S, mut sink: impl Sink<R>) -> bool {
        // The commonest windows are worth loops that know their depth. Larger ones would spill
        // registers.
        let sum = match (KERNEL, STRIDE, self.layout.depth) {
            (2, 2, 2) => self.blocks::<S, INDICES>(simd, 2, &mut sink),
            (2, 2, 4) => self.blocks::<S, INDICES>(simd, 4, &mut sink),
            (_, _, depth) => self.blocks::<S, INDICES>(simd, depth, &mut sink),
        };
        !Self::SUMS || sum.is_nan().any_true()
    }

    /// Returns the sum of the taps, or 0 without `SUMS`.
    #[inline(always)]
    fn blocks<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        depth: usize,
        sink: &mut impl Sink<R>,
    ) -> R::Vector<S> {
        let axis = self.axis();
        let lanes = lanes::<R, S>();
        let vectors = axis.output.div_ceil(lanes);
        let interior = self.interior_vectors(lanes);
        let is_short = Self::WALKS_DOWN && interior.len() <= MAX_SHORT_ROW;
        let is_one_walk = vectors == 1 || (interior.len() == vectors && !is_short);
        let block_rows = if is_one_walk { self.layout.rows.len().max(1) } else { BLOCK_ROWS };
        let mut sum = R::splat(simd, 0.0);
        for (index, rows) in self.layout.rows.chunks(block_rows * depth).enumerate() {
            let block = Block { rows, depth, start: index * block_rows * axis.output };
            // From the right, so that what the last vector spills is overwritten.
            let mut end = vectors;
            while let Some(last) = end.checked_sub(1) {
                if interior.contains(&last) {
                    let start = if is_short { last } else { interior.start };
                    let outputs = start * lanes..end * lanes;
                    self.interior::<S, INDICES>(simd, block, outputs, &mut sum, sink);
                    end = start;
                } else {
                    self.edge::<S, INDICES>(simd, block, last * lanes, &mut sum, sink);
                    end = last;
                }
            }
        }
        sum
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
        sum: &mut R::Vector<S>,
        sink: &mut impl Sink<R>,
    ) {
        let axis = self.axis();
        let lanes = lanes::<R, S>();
        let step = R::index(self.layout.step as i64);
        let first = self.columns(simd, outputs.start, 0..axis.kernel);
        let first_positions = first.starts * step;
        let mut row_start = block.start;
        if Self::WALKS_DOWN && outputs.len() == lanes {
            for rows in block.rows.chunks_exact(block.depth) {
                let best = self.window::<S, INDICES>(simd, &first, rows, sum);
                sink.put(best.moved_by(first_positions), Self::STEP, row_start + outputs.start);
                row_start += axis.output;
            }
            return;
        }
        for rows in block.rows.chunks_exact(block.depth) {
            let mut columns = Columns { taps: 0..axis.kernel, ..first };
            let mut positions = first_positions;
            for vector in 0..outputs.len() / lanes {
                let best = self.window::<S, INDICES>(simd, &columns, rows, sum);
                let target = row_start + outputs.start + vector * lanes;
                sink.put(best.moved_by(positions), Self::STEP, target);
                columns.leftmost += (lanes * STRIDE) as i64;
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
        sum: &mut R::Vector<S>,
        sink: &mut impl Sink<R>,
    ) {
        let axis = self.axis();
        let last = axis.output.min(output + lanes::<R, S>()) - 1;
        let taps = if KERNEL == ANY { axis.taps(output, last) } else { 0..KERNEL };
        let columns = self.columns(simd, output, taps);
        let positions = columns.starts * R::index(self.layout.step as i64);
        // Where nothing beats the padding, the first real element is the maximum.
        let firsts = R::read_indices(simd, self.layout.windows.positions, output);
        let firsts = reorder(firsts, Self::STEP, Order::Scrambled);
        let value =
            if INDICES { self.keys.least(simd) } else { Best::<R, S, false>::empty(simd).value };
        let unbeaten = Best::<R, S, INDICES> { value, position: firsts - positions };
        let mut target = block.start + output;
        for rows in block.rows.chunks_exact(block.depth) {
            let mut best = unbeaten.moved_by(R::splat_index(simd, rows[0].position as i64));
            if !columns.taps.is_empty() {
                for row in rows {
                    best = best.or(self.row(simd, &columns, row, true, sum));
                }
            }
            sink.put(best.moved_by(positions), Self::STEP, target);
            target += axis.output;
        }
    }
}
