//! Groups an image's channels for packing, and shares that out.

use super::cost::CACHED_BYTES;
use crate::cpu::sample::Sampler;
use crate::host::threads::Team;
use crate::simd::quad::QUAD;
use crate::simd::{MAX_LANES, Storable};
use crate::spec::sampling::Lookup;
use std::ops::Range;
use tract_core::internal::*;

/// Quads that are packed together share one computation of the taps. That is worth leaving the
/// cache for this many.
const MIN_GROUP: usize = 4;

const MAX_COPIES: usize = 4;

/// The quads that a thread packs together, where there is `room` for so many in all.
pub fn group_size(lookup: &Lookup, team: Team, room: usize, splits_points: bool) -> usize {
    let quads = lookup.image.channels.div_ceil(QUAD);
    // Splitting channels repeats the taps, and splitting points repeats the packing.
    let shared = if splits_points { usize::MAX } else { lookup.batch() * quads };
    let wanted = (CACHED_BYTES / lookup.image.quad_bytes()).max(MIN_GROUP);
    let most = wanted.min(room.min(shared) / team.threads).max(1);
    quads.div_ceil(quads.div_ceil(most))
}

/// To keep `team` busy with `count` things to pack, each is packed this many times, by threads that
/// then take a share of its points. `None` if that takes too long or more than `room` of them.
pub fn copies(team: Team, count: usize, room: usize) -> Option<usize> {
    let is_even = |copies: &usize| {
        count * copies >= 4 * team.threads || (count * copies).is_multiple_of(team.threads)
    };
    (1..=MAX_COPIES).find(is_even).filter(|_| room >= team.threads)
}

/// Packs `channels` of an item into the start of `packed`.
pub fn pack<R: Storable>(
    team: Team,
    sampler: &Sampler<R>,
    item: usize,
    channels: Range<usize>,
    packed: &mut [u8],
) -> TractResult<()> {
    let (pixels, size) = (sampler.image.pixels(), size_of::<[R; QUAD]>());
    let quads = channels.step_by(QUAD).zip(packed.chunks_mut(sampler.image.quad_bytes()));
    let each = pixels.div_ceil(team.threads).next_multiple_of(MAX_LANES);
    let tasks = quads.flat_map(|(channel, quad)| {
        let runs = quad[..pixels * size].chunks_mut(each * size).enumerate();
        runs.map(move |(run, packed)| ([item, channel, run * each], packed))
    });
    team.run(tasks, |tasks| {
        tasks.for_each(|(origin, packed)| sampler.pack(origin, packed));
        Ok(())
    })
}
