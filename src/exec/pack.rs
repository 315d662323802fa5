//! Shares out the packing of an image among threads.

use crate::cpu::sample::{Origin, Sampler};
use crate::host::threads::ThreadBudget;
use crate::simd::pack4::PACK;
use crate::simd::{MAX_LANES, Storable};
use std::ops::Range;
use tract_core::internal::*;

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
    let packs = channels.step_by(PACK).zip(packed.chunks_mut(sampler.image.pack_bytes()));
    let each = pixels.div_ceil(budget.threads).next_multiple_of(MAX_LANES);
    let tasks = packs.flat_map(|(channel, pack)| {
        let runs = pack[..pixels * size].chunks_mut(each * size).enumerate();
        runs.map(move |(run, packed)| (Origin { item, channel, point: run * each }, packed))
    });
    budget.run(tasks, |tasks| {
        tasks.for_each(|(origin, packed)| sampler.pack(origin, packed));
        Ok(())
    })
}
