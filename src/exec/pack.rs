//! Groups an image's channels for packing, and shares that out.

use super::cost::CACHED_BYTES;
use crate::cpu::sample::Sampler;
use crate::host::threads::ThreadBudget;
use crate::simd::pack4::PACK;
use crate::simd::{MAX_LANES, Storable};
use crate::spec::sampling::SampleInputs;
use std::ops::Range;
use tract_core::internal::*;

/// Packs that are made together share one computation of the taps. That is worth leaving the
/// cache for this many.
const MIN_GROUP: usize = 4;

const MAX_COPIES: usize = 4;

/// The quads that a thread packs together, where there is `room` for so many in all.
pub fn group_size(
    lookup: &SampleInputs,
    budget: ThreadBudget,
    room: usize,
    splits_points: bool,
) -> usize {
    let quads = lookup.image.channels.div_ceil(PACK);
    // Splitting channels repeats the taps, and splitting points repeats the packing.
    let shared = if splits_points { usize::MAX } else { lookup.batch() * quads };
    let wanted = (CACHED_BYTES / lookup.image.pack_bytes()).max(MIN_GROUP);
    let most = wanted.min(room.min(shared) / budget.threads).max(1);
    quads.div_ceil(quads.div_ceil(most))
}

/// To keep `budget` busy with `count` things to pack, each is packed this many times, by threads that
/// then take a share of its points. `None` if that takes too long or more than `room` of them.
pub fn copies(budget: ThreadBudget, count: usize, room: usize) -> Option<usize> {
    let is_even = |copies: &usize| {
        count * copies >= 4 * budget.threads || (count * copies).is_multiple_of(budget.threads)
    };
    (1..=MAX_COPIES).find(is_even).filter(|_| room >= budget.threads)
}

/// Packs `channels` of an item into the start of `packed`.
pub fn pack<R: Storable>(
    budget: ThreadBudget,
    sampler: &Sampler<R>,
    item: usize,
    channels: Range<usize>,
    packed: &mut [u8],
) -> TractResult<()> {
    let pixels = sampler.image.pixels();
    let size = size_of::<[R; PACK]>();
    let quads = channels.step_by(PACK).zip(packed.chunks_mut(sampler.image.pack_bytes()));
    let each = pixels.div_ceil(budget.threads).next_multiple_of(MAX_LANES);
    let tasks = quads.flat_map(|(channel, quad)| {
        let runs = quad[..pixels * size].chunks_mut(each * size).enumerate();
        runs.map(move |(run, packed)| ([item, channel, run * each], packed))
    });
    budget.run(tasks, |tasks| {
        tasks.for_each(|(origin, packed)| sampler.pack(origin, packed));
        Ok(())
    })
}
