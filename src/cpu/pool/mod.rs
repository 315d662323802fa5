//! Max pooling, on chunks that stay in cache.
//!
//! ```text
//! for output in outputs:
//!     for tap in window, in row-major order:
//!         if input[tap] > best: (best, position) = (input[tap], tap)
//! ```
//!
//! A small window is pooled in one pass over its rows. A large one is pooled one axis at a time
//! from the innermost, which costs the sum of its sides rather than their product, and keeps "the
//! first maximum in row-major order wins". With indices, the last NaN wins. Without them, NaN is
//! skipped.
//!
//! | Pass | Kernel | For |
//! | --- | --- | --- |
//! | First | `shuffle` | Strides up to 4 (1 in f64). The usual windows come through `unrolled.rs` |
//! | First | `gather.rs` | Larger strides, and rows of one or two outputs |
//! | First | `doubling.rs` | Windows that overlap by many taps. It leaves the longest to `sliding.rs` |
//! | First | `reduce.rs` | Long windows that overlap little |
//! | Later | `columns.rs` | An outer axis |
//! | Later | `sliding.rs` | An outer axis, if windows overlap by many taps |

mod best;
mod chunks;
mod columns;
mod doubling;
mod gather;
mod keys;
mod lanes;
mod layout;
mod nan;
mod passes;
mod plan;
mod reduce;
mod shuffle;
mod sink;
mod sliding;
mod staging;
mod unrolled;
mod workspace;

pub use sink::PoolOutput;
pub use unrolled::PoolPrecision;

use super::scratch::Scratch;
use crate::simd::prelude::*;
use crate::spec::element::{Element, Elements};
use crate::spec::pooling::Pooling;
use bytemuck::{cast_slice, cast_slice_mut};
use chunks::{Chunk, Chunks};
use layout::{ChunkLayout, MARGIN};
use passes::{Passes, Pooled};
use plan::{FirstPass, PoolPlan};
use staging::Staging;
use std::ops::Range;
use tract_core::prelude::TractResult;
use unrolled::{ChunkCall, Unrolled};
use workspace::{LayoutCache, Lengths, PassBuffers};

pub struct Pooler<'a, R: Real> {
    level: Level,
    pooling: &'a Pooling,
    element: Element,
    staging: Staging<'a, R>,
    plan: PoolPlan,
    unrolled: Option<Unrolled<R>>,
    lengths: Lengths,
    pub chunks: Chunks<'a>,
}

impl<'a, R: PoolPrecision> Pooler<'a, R> {
    /// The output is not empty.
    pub fn new(level: Level, pooling: &'a Pooling, input: Elements<'a>) -> TractResult<Self> {
        let plan = PoolPlan::new::<R>(&pooling.axes);
        let chunks = Chunks::new(pooling, plan.single_pass);
        let last = &pooling.axes[pooling.axes.len() - 1];
        let unrolled = R::UNROLLED(level, input.element, last, pooling.numbering.is_some())
            .filter(|_| plan.single_pass && plan.first == FirstPass::Shuffle);
        let lengths = Lengths::new(&plan, &chunks);
        Ok(Self {
            level,
            pooling,
            element: input.element,
            staging: Staging::new(level, pooling, input)?,
            plan,
            unrolled,
            lengths,
            chunks,
        })
    }

    /// A rough estimate of the work on one core.
    pub fn cycles(&self) -> u64 {
        let comparisons = self.pooling.work();
        let cycles = match self.plan.first {
            // It loads for each lane, and the others for a whole vector.
            FirstPass::Gather => comparisons * 3 / 4,
            _ => comparisons / 2,
        };
        if self.pooling.numbering.is_some() { cycles } else { cycles / 2 }
    }

    pub fn scratch_size(&self) -> usize {
        self.lengths.bytes::<R>()
    }

    /// Fills the output of some chunks.
    pub fn run(&self, chunks: Range<usize>, mut output: PoolOutput, mut scratch: Scratch) {
        let mut layouts = LayoutCache::new(&self.lengths, &mut scratch);
        let mut buffers = PassBuffers::new(&self.lengths, &mut scratch);
        let largest = self.chunks.largest();
        let size = self.element.size();
        self.chunks.visit(chunks, |chunk| {
            let layout = &layouts.layout(self.pooling, &self.plan, &largest, chunk);
            let may_have_nan = match self.unrolled {
                Some(unrolled) => {
                    self.pool_unrolled(unrolled, chunk, layout, &mut buffers, &mut output)
                }
                None => self.pool_in_passes(chunk, layout, &mut buffers, &mut output),
            };
            let done = output.split_off(chunk.output_len(), size);
            // Read as another type, the NaN of f16 is a number.
            let may_have_nan = may_have_nan || self.element == Element::F16;
            if may_have_nan && self.pooling.numbering.is_some() {
                self.put_nan_back(chunk, layout, &mut buffers, done);
            }
        });
    }

    /// Starts `output` with the chunk's maxima. Returns false if it is sure of no NaN.
    fn pool_unrolled(
        &self,
        Unrolled { kernel, converts }: Unrolled<R>,
        chunk: &Chunk,
        layout: &ChunkLayout<R>,
        buffers: &mut PassBuffers<R>,
        output: &mut PoolOutput,
    ) -> bool {
        let element = self.element;
        let len = chunk.output_len();
        let input = match converts {
            true => cast_slice(self.staging.ordered(chunk, buffers.staging)),
            false => self.staging.stored(chunk, buffers.staging),
        };
        // If what follows is another thread's, or nobody's, the last vector must not spill there.
        let room = (len + MAX_LANES) * element.size();
        let has_room = output.values.len() >= room;
        let spare_values = &mut buffers.maxima.first.values[..len + MAX_LANES];
        let values = match (converts, has_room) {
            (true, _) => cast_slice_mut(spare_values),
            (false, true) => &mut output.values[..room],
            (false, false) => &mut cast_slice_mut(spare_values)[..room],
        };
        let indices = if has_room { &mut *output.indices } else { &mut *buffers.spare_indices };
        // A kernel counts in 32 bits, of which a position takes 30.
        let high_bits = chunk.first_index >> 31 << 31;
        let may_have_nan = kernel(ChunkCall {
            level: self.level,
            layout,
            element,
            input,
            output: PoolOutput { values, indices },
            first_index: (chunk.first_index - high_bits) as u32,
        });
        let output = output.reborrow().split_off(len, element.size());
        if converts {
            self.staging.encode(spare_values, output.values);
        } else if !has_room {
            output.values.copy_from_slice(&cast_slice(spare_values)[..output.values.len()]);
        }
        if !has_room {
            output.indices.copy_from_slice(&buffers.spare_indices[..output.indices.len()]);
        }
        if high_bits > 0 {
            output.indices.iter_mut().for_each(|index| *index += high_bits);
        }
        may_have_nan
    }

    /// As `pool_unrolled`, for any window.
    fn pool_in_passes(
        &self,
        chunk: &Chunk,
        layout: &ChunkLayout<R>,
        buffers: &mut PassBuffers<R>,
        output: &mut PoolOutput,
    ) -> bool {
        let data = self.staging.ordered(chunk, buffers.staging);
        let passes = Passes { level: self.level, plan: &self.plan, chunk, layout, data };
        let Pooled { maxima, may_have_nan } = match self.pooling.numbering {
            Some(_) => passes.run::<true>(&mut buffers.maxima),
            None => passes.run::<false>(&mut buffers.maxima),
        };
        let output = output.reborrow().split_off(chunk.output_len(), self.element.size());
        self.staging.encode(maxima.values, output.values);
        let first_index = chunk.first_index;
        dispatch!(self.level, _ => sink::widen::<R>(maxima.positions, first_index, output.indices));
        may_have_nan
    }

    fn put_nan_back(
        &self,
        chunk: &Chunk,
        layout: &ChunkLayout<R>,
        buffers: &mut PassBuffers<R>,
        output: PoolOutput,
    ) {
        let element = self.element;
        let input = self.staging.input_bytes(chunk.inputs());
        if nan::occurs(self.level, element, input) {
            let data = self.staging.values(chunk, buffers.staging);
            nan::rank(&mut data[MARGIN..]);
            let passes = Passes { level: self.level, plan: &self.plan, chunk, layout, data };
            let ranks = passes.run::<true>(&mut buffers.maxima).maxima;
            nan::restore(ranks, input, element.size(), chunk.first_index, output);
        }
    }
}
