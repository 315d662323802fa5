//! Deformable attention: samples are weighted and summed as they are read, and never stored.

use super::Sampler;
use super::maker::Weighting;
use super::taps::Reader;
use crate::cpu::scratch::Scratch;
use crate::simd::Storable;
use std::ops::Range;

/// Queries whose sums stay in the L1 cache while all their samples are added.
pub const QUERIES: usize = 128;

pub struct Attention<'a, R: Storable> {
    /// At least one. Each has `samples * queries` points per item.
    pub levels: &'a [Sampler<'a, R>],
    pub queries: usize,
    pub heads: usize,
}

impl<R: Storable> Attention<'_, R> {
    fn sums_len(&self) -> usize {
        self.levels[0].image.channels.next_multiple_of(self.levels[0].lanes) * QUERIES
    }

    pub fn scratch_size(&self) -> usize {
        Scratch::size::<R>(self.sums_len())
            + self.levels.iter().map(Sampler::scratch_size).max().unwrap_or(0)
    }

    /// Fills `output`, which has all heads of at most `QUERIES` queries of one batch item.
    pub fn run(
        &self,
        batch_item: usize,
        first_query: usize,
        output: &mut [f32],
        mut scratch: Scratch,
    ) {
        let (channels, lanes) = (self.levels[0].image.channels, self.levels[0].lanes);
        let (sums, len) =
            (scratch.take::<R>(self.sums_len()), output.len() / (self.heads * channels));
        for head in 0..self.heads {
            sums.fill(R::of(0.0));
            for level in self.levels {
                self.add(
                    level,
                    batch_item * self.heads + head,
                    first_query..first_query + len,
                    sums,
                    Scratch(&mut *scratch.0),
                );
            }
            for (channel, sums) in
                (0..channels).step_by(lanes).zip(sums.chunks_exact(QUERIES * lanes))
            {
                let block =
                    head * channels + channel..head * channels + channels.min(channel + lanes);
                for (query, sums) in
                    output.chunks_exact_mut(self.heads * channels).zip(sums.chunks_exact(lanes))
                {
                    query[block.clone()]
                        .iter_mut()
                        .zip(sums)
                        .for_each(|(value, &sum)| *value = sum.into() as f32);
                }
            }
        }
    }

    /// Adds a level's samples to `sums`, which is cut into blocks of channels.
    fn add(
        &self,
        level: &Sampler<R>,
        item: usize,
        queries: Range<usize>,
        sums: &mut [R],
        mut scratch: Scratch,
    ) {
        let (image, len, mut tile) =
            (level.image, queries.len(), level.taps.tile(Reader::ChannelLast, &mut scratch));
        for start in
            (item * level.points + queries.start..(item + 1) * level.points).step_by(self.queries)
        {
            let taps = &level.taps.make(
                start..start + len,
                Weighting::Formula(image.sizes.len()),
                &mut tile,
            );
            for (block, sums) in sums.chunks_exact_mut(QUERIES * level.lanes).enumerate() {
                let patch = level.patch(taps, 0..len, item, block * level.lanes);
                (level.blender.channel_last)(level.level, &patch, sums, true);
            }
        }
    }
}
