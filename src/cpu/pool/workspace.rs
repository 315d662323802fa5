//! A thread's working memory.

use super::best::Maxima;
use super::chunks::{Chunk, Chunks};
use super::doubling;
use super::layout::{ChunkLayout, InputRow, MARGIN, Windows, list_rows};
use super::plan::{FirstPass, LaterPass, PoolPlan};
use crate::cpu::scratch::Scratch;
use crate::simd::prelude::*;
use crate::spec::PerAxis;
use crate::spec::pooling::{PoolAxis, Pooling};
use smallvec::SmallVec;

/// The first band of a plane, its last, and those between.
const BAND_SHAPES: usize = 3;

/// The elements of each buffer.
pub struct Lengths {
    /// How often there are `rows` and `windows`.
    layouts: usize,
    rows: usize,
    windows: usize,
    staging: usize,
    first_maxima: usize,
    second_maxima: usize,
    padded: usize,
    tails: usize,
    spare_indices: usize,
}

impl Lengths {
    pub fn new(plan: &PoolPlan, chunks: &Chunks) -> Self {
        let largest = &chunks.largest();
        let with_spare = |len: usize| len.saturating_add(MAX_LANES);
        let outer: PerAxis<_> = first_pass_axes(plan, largest).collect();
        let output_rows =
            outer.iter().fold(largest.planes, |len, axis| len.saturating_mul(axis.output));
        let window_rows = if plan.first == FirstPass::Gather { output_rows.max(1) } else { 1 };
        // Passes write to the two buffers in turn.
        let later = plan.later.len();
        let longest = |first: usize| {
            let results = (0..=later).rev().skip(first).step_by(2);
            with_spare(
                results
                    .map(|axis| {
                        largest.inputs_before(axis).saturating_mul(largest.outputs_from(axis))
                    })
                    .max()
                    .unwrap_or(0),
            )
        };
        let sliding = (0..later).filter(|&axis| plan.later[axis] == LaterPass::Sliding);
        let last = largest.axis(outer.len());
        let padded = match plan.first {
            FirstPass::Doubling => doubling::row_len(&last).saturating_add(doubling::SPARE),
            _ => 0,
        };
        let slid = if doubling::slides(&last) { padded } else { 0 };
        let most_taps = sliding.map(|axis| largest.axis(axis).most_taps()).max().unwrap_or(0);
        Self {
            layouts: if chunks.are_bands() && later == 0 { BAND_SHAPES } else { 1 },
            rows: output_rows.saturating_mul(plan.depth),
            windows: with_spare(window_rows.saturating_mul(last.output)),
            staging: largest.inputs().len().saturating_add(2 * MARGIN),
            first_maxima: longest(0),
            second_maxima: longest(1).max(slid),
            padded,
            tails: most_taps.saturating_mul(MAX_LANES).max(slid),
            spare_indices: if plan.single_pass { with_spare(largest.output_len()) } else { 0 },
        }
    }

    /// What `LayoutCache::new` and `PassBuffers::new` take.
    pub fn bytes<R: Real>(&self) -> usize {
        let size = |count: usize, len| Scratch::size::<R>(len).saturating_mul(count);
        let sizes = [
            Scratch::size::<InputRow>(self.rows).saturating_mul(self.layouts),
            size(3 * self.layouts, self.windows),
            size(1, self.staging),
            size(2, self.first_maxima),
            size(2, self.second_maxima),
            size(2, self.padded),
            size(2, self.tails),
            Scratch::size::<i64>(self.spare_indices),
        ];
        sizes.into_iter().fold(0, usize::saturating_add)
    }
}

/// The outer axes, as the first pass sees them.
fn first_pass_axes(plan: &PoolPlan, chunk: &Chunk) -> impl Iterator<Item = PoolAxis> {
    let outer = (0..chunk.rank() - 1).map(|axis| chunk.axis(axis));
    outer.map(|axis| if plan.single_pass { axis } else { PoolAxis::identity(axis.input) })
}

/// The tables of a `ChunkLayout`, for one shape of chunk.
struct CachedLayout<'a, R: Real> {
    rows: &'a mut [InputRow],
    windows: Windows<'a, R>,
    /// The outermost axis that they were made for. Chunks differ in no other.
    made_for: Option<PoolAxis>,
}

/// The tables of the latest shapes of chunk.
pub struct LayoutCache<'a, R: Real> {
    layouts: SmallVec<[CachedLayout<'a, R>; BAND_SHAPES]>,
    /// The next to be replaced.
    oldest: usize,
}

impl<'a, R: Real> LayoutCache<'a, R> {
    pub fn new(lengths: &Lengths, scratch: &mut Scratch<'a>) -> Self {
        let cached = |_| CachedLayout {
            rows: scratch.take(lengths.rows),
            windows: Windows {
                offsets: scratch.take(lengths.windows),
                positions: scratch.take(lengths.windows),
                counts: scratch.take(lengths.windows),
            },
            made_for: None,
        };
        Self { layouts: (0..lengths.layouts).map(cached).collect(), oldest: 0 }
    }

    pub fn layout(
        &mut self,
        pooling: &Pooling,
        plan: &PoolPlan,
        largest: &Chunk,
        chunk: &Chunk,
    ) -> ChunkLayout<'_, R> {
        let last = chunk.rank() - 1;
        let axis = chunk.axis(last);
        let step = pooling.index_step(last);
        let depth = plan.depth;
        let plane_rows =
            |chunk| first_pass_axes(plan, chunk).fold(depth, |len, axis| len * axis.output);
        // Where each row is pooled alone, the tables of the largest chunk start with those of any.
        let is_prefix = last > 0 && !plan.single_pass;
        let model = if is_prefix { largest } else { chunk };
        let shape = Some(model.axis(0));
        let index =
            self.layouts.iter().position(|cached| cached.made_for == shape).unwrap_or_else(|| {
                let index = self.oldest;
                self.oldest = (index + 1) % self.layouts.len();
                index
            });
        let cached = &mut self.layouts[index];
        if cached.made_for != shape {
            cached.made_for = shape;
            let rows = &mut cached.rows[..largest.planes * plane_rows(model)];
            list_rows(pooling, &first_pass_axes(plan, model).collect::<PerAxis<_>>(), rows);
            match plan.first {
                FirstPass::Gather => {
                    cached.windows.list_first_row(&axis, step);
                    cached.windows.repeat_first_row(axis.output, rows.iter().step_by(depth));
                }
                // The others only look up the positions of windows that reach the padding.
                _ if pooling.numbering.is_some() && axis.is_padded(&(0..axis.output)) => {
                    cached.windows.list_first_row(&axis, step);
                }
                _ => {}
            }
        }
        let rows = &cached.rows[..chunk.planes * plane_rows(chunk)];
        ChunkLayout { axis, step, rows, depth, windows: &cached.windows }
    }
}

pub struct MaximaBuffers<'a, R: Real> {
    pub first: Maxima<'a, R>,
    pub second: Maxima<'a, R>,
    /// For `doubling.rs`.
    pub padded: Maxima<'a, R>,
    /// For `sliding.rs`.
    pub tails: Maxima<'a, R>,
}

pub struct PassBuffers<'a, R: Real> {
    /// For a chunk's input, with margins.
    pub staging: &'a mut [R],
    pub maxima: MaximaBuffers<'a, R>,
    pub spare_indices: &'a mut [i64],
}

impl<'a, R: Real> PassBuffers<'a, R> {
    pub fn new(lengths: &Lengths, scratch: &mut Scratch<'a>) -> Self {
        let mut maxima = |len| Maxima { values: scratch.take(len), positions: scratch.take(len) };
        let maxima = MaximaBuffers {
            first: maxima(lengths.first_maxima),
            second: maxima(lengths.second_maxima),
            padded: maxima(lengths.padded),
            tails: maxima(lengths.tails),
        };
        Self {
            maxima,
            staging: scratch.take(lengths.staging),
            spare_indices: scratch.take(lengths.spare_indices),
        }
    }
}
