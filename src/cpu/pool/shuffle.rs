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

use super::best::{Best, span};
use super::keys::Keys;
use super::lanes::{every, scramble};
use super::layout::{InputRow, Layout, MARGIN};
use super::sink::Sink;
use crate::simd::prefetch;
use crate::simd::prelude::*;
use crate::spec::pooling::PoolAxis;
use std::ops::Range;

/// Bytes from the input that is read to the input that is prefetched.
const LOOKAHEAD: usize = 4096;

const CACHE_LINE: usize = 64;

/// Rows of the output that are walked one vector after another. If short, they span no more than
/// is prefetched.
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
    pub layout: Layout<'a, R>,
    pub keys: K,
    /// Starts and ends with a margin.
    pub data: &'a [K::Element],
}

/// Some rows of the output.
#[derive(Clone, Copy)]
struct Block<'a> {
    /// `depth` of them under each.
    rows: &'a [InputRow],
    depth: usize,
    /// The offset of its first output.
    start: usize,
}

/// One vector of windows, on the innermost axis.
struct Columns<R: Real, S: Simd> {
    /// The taps that some lane needs.
    taps: Range<usize>,
    /// The coordinate of the first of them in the first lane.
    leftmost: i64,
    /// For each lane, the coordinate of tap 0.
    starts: R::Indices<S>,
}

impl<R: Real, K: Keys<R>, const KERNEL: usize, const STRIDE: usize>
    Shuffle<'_, R, K, KERNEL, STRIDE>
{
    /// The neighbours that are loaded into one lane.
    const GROUP: usize = match size_of::<R>() / size_of::<K::Element>() {
        room if STRIDE.is_multiple_of(room) => room,
        _ if STRIDE == 2 => 2,
        _ => 1,
    };

    /// The step of `every` over such groups.
    const STEP: usize = STRIDE / Self::GROUP;

    /// Only the usual strides are worth the size of a loop for short rows.
    const WALKS_DOWN: bool = KERNEL != ANY && STRIDE == 2;

    /// Whether the taps are summed. At stride 1, it is cheaper to look at each element once.
    const SUMS: bool = KERNEL >= STRIDE && STRIDE > 1 && size_of::<K::Element>() == size_of::<R>();

    /// Writes rows of maxima with no gap between them. Returns false if it is sure of no NaN.
    #[inline(always)]
    pub fn pool<S: Simd, const INDICES: bool>(self, simd: S, mut sink: impl Sink<R>) -> bool {
        // The commonest windows are worth loops that know their depth. Larger ones would spill registers.
        let sum = match (KERNEL, STRIDE, self.layout.depth) {
            (2, 2, 2) => self.blocks::<S, INDICES>(simd, 2, &mut sink),
            (2, 2, 4) => self.blocks::<S, INDICES>(simd, 4, &mut sink),

            (_, _, depth) => self.blocks::<S, INDICES>(simd, depth, &mut sink),
        };
        !Self::SUMS || sum.is_nan().any_true()
    }

    /// Returns the sum of the taps, if there is one.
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
                    self.interior::<S, INDICES>(
                        simd,
                        block,
                        start * lanes..end * lanes,
                        &mut sum,
                        sink,
                    );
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
                sink.put(
                    best.moved_by(positions),
                    Self::STEP,
                    row_start + outputs.start + vector * lanes,
                );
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
        let value =
            if INDICES { self.keys.least(simd) } else { Best::<R, S, false>::empty(simd).value };
        let unbeaten =
            Best::<R, S, INDICES> { value, position: scramble(firsts, Self::STEP) - positions };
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

    #[inline(always)]
    fn columns<S: Simd>(&self, simd: S, output: usize, taps: Range<usize>) -> Columns<R, S> {
        let axis = self.axis();
        let numbers = scramble(R::lane_numbers(simd), Self::STEP);
        Columns {
            leftmost: axis.coordinate(output, taps.start),
            starts: numbers * R::index(STRIDE as i64) + R::index(axis.coordinate(output, 0)),
            taps,
        }
    }

    /// The maxima of windows with no padding. Positions count from the start of the row of taps.
    #[inline(always)]
    fn window<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        columns: &Columns<R, S>,
        rows: &[InputRow],
        sum: &mut R::Vector<S>,
    ) -> Best<R, S, INDICES> {
        let mut best = self.row(simd, columns, &rows[0], false, sum);
        for row in &rows[1..] {
            best = best.or(self.row(simd, columns, row, false, sum));
        }
        best
    }

    /// The innermost axis, with what is known of it as constants.
    #[inline(always)]
    fn axis(&self) -> PoolAxis {
        let axis = PoolAxis { stride: STRIDE, ..self.layout.axis };
        match KERNEL {
            ANY => axis,
            _ if !may_dilate(KERNEL, STRIDE) => PoolAxis { kernel: KERNEL, dilation: 1, ..axis },
            // With a bound, the compiler can tell that each tap is in its row.
            _ => PoolAxis { kernel: KERNEL, dilation: axis.dilation % DILATION_LIMIT, ..axis },
        }
    }

    /// The maxima of one row of each window. `masked` is a constant.
    #[inline(always)]
    fn row<S: Simd, const INDICES: bool>(
        &self,
        simd: S,
        columns: &Columns<R, S>,
        row: &InputRow,
        masked: bool,
        sum: &mut R::Vector<S>,
    ) -> Best<R, S, INDICES> {
        let axis = self.axis();
        let index = |value: usize| R::index(value as i64);
        let vector_len = STRIDE * lanes::<R, S>();
        let start = (MARGIN + row.offset).wrapping_add_signed(columns.leftmost as isize);
        let len = (columns.taps.len() - 1) * axis.dilation + vector_len;
        let elements = &self.data[span::<R>(start, len)];
        let size = size_of::<K::Element>();
        for line in 0..(vector_len * size).div_ceil(CACHE_LINE) {
            prefetch(elements, (LOOKAHEAD + line * CACHE_LINE) / size);
        }
        if Self::SUMS {
            let mut row_sum = self.keys.load(simd, elements, 1);
            for vector in 1..STRIDE {
                row_sum += self.keys.load(simd, &elements[vector * lanes::<R, S>()..], 1);
            }
            *sum += row_sum;
        }
        let mut distance = columns.taps.start * axis.dilation;
        let mut position = R::splat_index(simd, distance.wrapping_mul(self.layout.step) as i64);
        let mut best = Best { position, ..Best::<R, S, INDICES>::empty(simd) };
        // Any other number of taps ends with `elements`, so that one test is the bounds check too.
        for tap in 0..if KERNEL == ANY { usize::MAX } else { KERNEL } {
            let mut value = match KERNEL {
                ANY => match elements.get(span::<R>(tap * axis.dilation, vector_len)) {
                    Some(elements) => self.tap(simd, elements, 0),
                    None => break,
                },
                _ if may_dilate(KERNEL, STRIDE) => {
                    self.tap(simd, &elements[tap * axis.dilation..], 0)
                }
                _ => self.tap(simd, elements, tap),
            };
            if Self::SUMS && tap >= STRIDE {
                *sum += value;
            }
            if masked {
                let is_real = (columns.starts + index(distance)).simd_lt(index(axis.input));
                value = is_real.select(value, self.keys.least(simd));
            }
            let next = Best { value, position };
            best = match KERNEL != ANY && tap == 0 {
                true => next.first(),
                false => best.or(next),
            };
            distance += axis.dilation;
            position += index(axis.dilation.wrapping_mul(self.layout.step));
        }
        best.moved_by(R::splat_index(simd, row.position as i64))
    }

    /// The keys of every `STRIDE`th element from `first`, which is a constant.
    #[inline(always)]
    fn tap<S: Simd>(&self, simd: S, elements: &[K::Element], first: usize) -> R::Vector<S> {
        let groups = every::<R, S>(
            Self::STEP,
            first / Self::GROUP,
            #[inline(always)]
            |at| self.keys.load(simd, &elements[at * Self::GROUP..], Self::GROUP),
        );
        self.keys.key(groups, first % Self::GROUP)
    }
}
