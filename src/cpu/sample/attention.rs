//! Deformable attention: samples are weighted and summed as they are read, and never stored.
//!
//! ```text
//! for (query, head) in outputs:
//!     for (level, point) in samples:
//!         output[query][head][..] += weight[point] * sample(level.image[head], location[point])[..]
//! ```
//!
//! The attention weight is multiplied into the taps, so the kernel with a channel in each lane does
//! all the work.

use super::blend::{PixelSums, SamplePrecision};
use super::output_slice::Origin;
use super::sampler::{Sampler, Segment};
use super::taps::{Form, Weighting};
use crate::cpu::quantize::quantize;
use crate::cpu::scratch::Scratch;
use crate::simd::prelude::*;
use crate::spec::quantizer::Quantizers;
use std::ops::Range;

/// Queries whose sums stay in the L1 cache while all their samples are added.
pub const QUERIES: usize = 128;

pub struct Attention<'a, R: SamplePrecision> {
    /// At least one. Each has `samples * queries` points per item.
    pub levels: &'a [(Sampler<'a, R>, &'a Quantizers)],
    pub queries: usize,
    pub heads: usize,
}

/// Both hold the channels of `QUERIES` points, in whole vectors.
struct Sums<'a, R> {
    totals: &'a mut [R],
    /// Samples that the kernel cannot add by itself.
    terms: &'a mut [R],
}

impl<R: SamplePrecision> Attention<'_, R> {
    /// From the sums of one point to those of the next.
    fn pitch(&self) -> usize {
        let sampler = &self.levels[0].0;
        sampler.image.channels.next_multiple_of(sampler.lanes)
    }

    /// How many samples of each query go in a tile, each into sums of their own. A few queries
    /// would otherwise leave most of every vector idle.
    fn samples_per_tile(&self) -> usize {
        let most = self.levels.iter().map(|(level, _)| level.points / self.queries).max();
        (QUERIES / self.queries).min(most.unwrap_or(1)).max(1)
    }

    pub fn scratch_size(&self) -> usize {
        let tile = self.levels.iter().map(|(level, _)| level.taps.scratch_size()).max();
        2 * Scratch::size::<R>(QUERIES * self.pitch()) + tile.unwrap_or(0)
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
        let pitch = self.pitch();
        let len = output.len() / (self.heads * channels);
        let used = self.samples_per_tile() * len * pitch;
        let mut sums =
            Sums { totals: scratch.take(QUERIES * pitch), terms: scratch.take(QUERIES * pitch) };
        for head in 0..self.heads {
            let item = batch_item * self.heads + head;
            for form in [Form::Zeroed, Form::Masked] {
                sums.totals[..used].fill(R::of(0.0));
                let mut has_nan = false;
                for level in self.levels {
                    let queries = first_query..first_query + len;
                    has_nan |=
                        self.add(level, item, queries, form, &mut sums, Scratch(&mut *scratch.0));
                }
                if !has_nan {
                    break;
                }
            }
            let (totals, further) = sums.totals[..used].split_at_mut(len * pitch);
            let rows = output.chunks_exact_mut(self.heads * channels);
            dispatch!(self.levels[0].0.method.level, simd => {
                for sums in further.chunks_exact(len * pitch) {
                    add::<R, _>(simd, totals, sums);
                }
                for (row, totals) in rows.zip(totals.chunks_exact(pitch)) {
                    for (value, &total) in row[head * channels..][..channels].iter_mut().zip(totals) {
                        *value = total.into() as f32;
                    }
                }
            });
        }
    }

    /// Adds a level's samples to `sums`. Returns whether one of them is NaN.
    fn add(
        &self,
        (sampler, quantizers): &(Sampler<R>, &Quantizers),
        item: usize,
        queries: Range<usize>,
        form: Form,
        sums: &mut Sums<R>,
        mut scratch: Scratch,
    ) -> bool {
        let simd_level = sampler.method.level;
        let pitch = self.pitch();
        let mut tile = sampler.taps.tile(&mut scratch);
        let formula = sampler.image.sizes.len();
        let weighting = if quantizers.is_empty() {
            Weighting::Formula(formula)
        } else {
            Weighting::Apart(formula)
        };
        let samples = self.samples_per_tile();
        let end = (item + 1) * sampler.points;
        let mut has_nan = false;
        for start in (item * sampler.points + queries.start..end).step_by(samples * self.queries) {
            let len = (samples * queries.len()).min(end - start);
            let taps = &sampler.taps.make(start..start + len, form, weighting, &mut tile);
            let segment = Segment {
                taps,
                points: 0..len,
                origin: Origin { item, ..Origin::default() },
                packs: &[],
            };
            let accumulates = taps.factors.is_none();
            let values = if accumulates { &mut *sums.totals } else { &mut *sums.terms };
            let output = PixelSums { values, pitch, vectors: pitch / sampler.lanes, accumulates };
            has_nan |= (sampler.kernels.by_channel)(simd_level, &sampler.args(&segment, 0), output);
            if let Some(factors) = taps.factors {
                let terms = &mut sums.terms[..len * pitch];
                quantizers.samples.iter().for_each(|it| quantize(simd_level, *it, terms));
                dispatch!(simd_level, simd => scale::<R, _>(simd, terms, pitch, factors));
                quantizers.products.iter().for_each(|it| quantize(simd_level, *it, terms));
                dispatch!(simd_level, simd => add::<R, _>(simd, sums.totals, terms));
            }
        }
        has_nan
    }
}

/// Multiplies each run of `pitch` terms by its own factor.
#[inline(always)]
fn scale<R: Real, S: Simd>(simd: S, terms: &mut [R], pitch: usize, factors: &[R]) {
    for (terms, &factor) in terms.chunks_exact_mut(pitch).zip(factors) {
        for vector in terms.chunks_exact_mut(lanes::<R, S>()) {
            R::write::<S>(R::read(simd, vector, 0) * factor, vector, 0);
        }
    }
}

#[inline(always)]
fn add<R: Real, S: Simd>(simd: S, sums: &mut [R], terms: &[R]) {
    let lanes = lanes::<R, S>();
    for (sum, term) in sums.chunks_exact_mut(lanes).zip(terms.chunks_exact(lanes)) {
        R::write::<S>(R::read(simd, sum, 0) + R::read(simd, term, 0), sum, 0);
    }
}
