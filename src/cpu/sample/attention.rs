//! Deformable attention: samples are weighted and summed as they are read, and never stored.
//!
//! ```text
//! for (query, head) in outputs:
//!     for (level, point) in samples:
//!         output[query][head][..] += weight[point] * sample(level.image[head], location[point])[..]
//! ```
//!
//! The attention weight is multiplied into the taps, so the channel-last kernel does all the work.

use super::Sampler;
use super::taps::KernelKind;
use super::taps::Weighting;
use crate::cpu::quantize::quantize;
use crate::cpu::scratch::Scratch;
use crate::simd::Storable;
use crate::simd::prelude::*;
use crate::spec::quantizer::Quantizers;
use std::ops::Range;

/// Queries whose sums stay in the L1 cache while all their samples are added.
pub const QUERIES: usize = 128;

pub struct Attention<'a, R: Storable> {
    /// At least one. Each has `samples * queries` points per item.
    pub levels: &'a [(Sampler<'a, R>, &'a Quantizers)],
    pub queries: usize,
    pub heads: usize,
}

/// Both hold a vector of channels for each of `QUERIES` points.
struct Sums<'a, R> {
    /// One after another for each block of channels.
    blocks: &'a mut [R],
    /// Samples that the kernel cannot add by itself.
    spare: &'a mut [R],
}

impl<R: Storable> Attention<'_, R> {
    fn block_len(&self) -> usize {
        QUERIES * self.levels[0].0.lanes
    }

    fn blocks_len(&self) -> usize {
        self.levels[0].0.image.channels.div_ceil(self.levels[0].0.lanes) * self.block_len()
    }

    /// How many samples of each query go in a tile, each into sums of their own. A few queries
    /// would otherwise leave most of every vector idle.
    fn samples_per_tile(&self) -> usize {
        let most = self.levels.iter().map(|(level, _)| level.points / self.queries).max();
        (QUERIES / self.queries).min(most.unwrap_or(1)).max(1)
    }

    pub fn scratch_size(&self) -> usize {
        Scratch::size::<R>(self.blocks_len())
            + Scratch::size::<R>(self.block_len())
            + self.levels.iter().map(|(level, _)| level.scratch_size()).max().unwrap_or(0)
    }

    /// Fills `output`, which has all heads of at most `QUERIES` queries of one batch item.
    pub fn run(
        &self,
        batch_item: usize,
        first_query: usize,
        output: &mut [f32],
        mut scratch: Scratch,
    ) {
        let channels = self.levels[0].0.image.channels;
        let lanes = self.levels[0].0.lanes;
        let len = output.len() / (self.heads * channels);
        let used = self.samples_per_tile() * len * lanes;
        let mut sums =
            Sums { blocks: scratch.take(self.blocks_len()), spare: scratch.take(self.block_len()) };
        for head in 0..self.heads {
            for block in sums.blocks.chunks_exact_mut(self.block_len()) {
                block[..used].fill(R::of(0.0));
            }
            for level in self.levels {
                let item = batch_item * self.heads + head;
                let queries = first_query..first_query + len;
                self.add(level, item, queries, &mut sums, Scratch(&mut *scratch.0));
            }
            let blocks = sums.blocks.chunks_exact_mut(self.block_len());
            for (channel, block) in (0..channels).step_by(lanes).zip(blocks) {
                let (totals, further) = block[..used].split_at_mut(len * lanes);
                for sums in further.chunks_exact(len * lanes) {
                    dispatch!(self.levels[0].0.level, simd => add::<R, _>(simd, totals, sums));
                }
                let columns =
                    head * channels + channel..head * channels + channels.min(channel + lanes);
                let rows = output.chunks_exact_mut(self.heads * channels);
                for (row, totals) in rows.zip(totals.chunks_exact(lanes)) {
                    for (value, &total) in row[columns.clone()].iter_mut().zip(totals) {
                        *value = total.into() as f32;
                    }
                }
            }
        }
    }

    /// Adds a level's samples to `sums`.
    fn add(
        &self,
        (level, quantizers): &(Sampler<R>, &Quantizers),
        item: usize,
        queries: Range<usize>,
        sums: &mut Sums<R>,
        mut scratch: Scratch,
    ) {
        let mut tile = level.taps.tile(KernelKind::ChannelLast, &mut scratch);
        let formula = level.image.sizes.len();
        let weighting = if quantizers.is_empty() {
            Weighting::Formula(formula)
        } else {
            Weighting::Apart(formula)
        };
        let samples = self.samples_per_tile();
        let full = samples * queries.len();
        let end = (item + 1) * level.points;
        for start in (item * level.points + queries.start..end).step_by(samples * self.queries) {
            let len = full.min(end - start);
            let taps = &level.taps.make(start..start + len, weighting, &mut tile);
            for (index, block) in sums.blocks.chunks_exact_mut(self.block_len()).enumerate() {
                let args = level.args(taps, 0..len, item, index * level.lanes);
                // The kernel writes a little past `len`, where a short tile has sums to keep.
                if len == full && taps.factors.is_none() {
                    (level.kernels.channel_last)(level.level, &args, block, true);
                    continue;
                }
                (level.kernels.channel_last)(level.level, &args, sums.spare, false);
                let terms = &mut sums.spare[..len * level.lanes];
                quantizers.samples.iter().for_each(|it| quantize(level.level, *it, terms));
                if let Some(factors) = taps.factors {
                    dispatch!(level.level, simd => scale::<R, _>(simd, terms, factors));
                }
                quantizers.products.iter().for_each(|it| quantize(level.level, *it, terms));
                dispatch!(level.level, simd => add::<R, _>(simd, block, terms));
            }
        }
    }
}

/// Multiplies each vector by its own factor.
#[inline(always)]
fn scale<R: Real, S: Simd>(simd: S, vectors: &mut [R], factors: &[R]) {
    for (vector, &factor) in vectors.chunks_exact_mut(lanes::<R, S>()).zip(factors) {
        R::write::<S>(R::read(simd, vector, 0) * factor, vector, 0);
    }
}

#[inline(always)]
fn add<R: Real, S: Simd>(simd: S, sums: &mut [R], terms: &[R]) {
    let lanes = lanes::<R, S>();
    for (sum, term) in sums.chunks_exact_mut(lanes).zip(terms.chunks_exact(lanes)) {
        R::write::<S>(R::read(simd, sum, 0) + R::read(simd, term, 0), sum, 0);
    }
}
