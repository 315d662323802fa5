//! Decides how much of an image is packed at a time, and by which threads.
//!
//! A thread only reads what it has packed itself: moving a pack between the caches of two cores
//! costs more than making it twice.

use super::cost::Cost;
use crate::cpu::sample::{Method, TapTable, pack_bytes};
use crate::cpu::scratch::TILE;
use crate::host::threads::ThreadBudget;
use crate::spec::sampling::SampleCall;

/// A larger pack would be written to main memory, and read back from there.
pub const MAX_PACK_BYTES: usize = 32 << 20;

/// Small packs are made together, to save on calls, while they fit the L1 cache.
const GROUP_BYTES: usize = 32 << 10;

/// A thread may have this much scratch memory, however small the inputs are.
const MIN_ROOM: usize = 512 << 10;

#[derive(Clone, Copy)]
pub struct PackPlan {
    /// Channels in a pack.
    pub pack_channels: usize,
    /// Packs that are made and sampled together.
    pub group: usize,
    pub packs_per_task: usize,
    /// Tasks that pack the same channels, each for a share of the points.
    pub point_shares: usize,
    /// Whether a task makes its taps once, for all its groups.
    pub keeps_taps: bool,
}

impl PackPlan {
    /// The plan whose last thread is done first, and its time. `None` if there is no room for packs.
    pub fn quickest(
        call: &SampleCall,
        method: Method,
        cost: &Cost,
        budget: ThreadBudget,
    ) -> Option<(Self, u64)> {
        let inputs = &call.inputs;
        let pack_channels = method.pack_channels?;
        let pack_bytes = pack_bytes(&inputs.image, pack_channels);
        let room = (room(call) / budget.threads).max(MIN_ROOM);
        if pack_bytes > room.min(MAX_PACK_BYTES) {
            return None;
        }
        let packs = inputs.image.channels.div_ceil(pack_channels);
        let plan = |channel_shares: usize, point_shares: usize| {
            let packs_per_task = packs.div_ceil(channel_shares);
            let points = inputs.points.div_ceil(point_shares);
            let table_bytes =
                TapTable { first: 0, items: 1, points, taps: inputs.taps() }.size::<f32>();
            // For taps to serve several packs, a task keeps all its taps or all its packs.
            let prefers_table = table_bytes < (packs_per_task * pack_bytes).min(room - pack_bytes);
            let group_bytes = match prefers_table {
                true => GROUP_BYTES.min(room - table_bytes),
                false => room.min(MAX_PACK_BYTES),
            };
            let group = (group_bytes / pack_bytes).clamp(1, packs_per_task);
            let keeps_taps = prefers_table && group < packs_per_task;
            let tap_passes = if keeps_taps { 1 } else { packs_per_task.div_ceil(group) };
            let per_pack = (cost.packing + cost.blending / point_shares as u64) / packs as u64;
            let task = per_pack * packs_per_task as u64
                + cost.taps / point_shares as u64 * tap_passes as u64;
            let tasks = inputs.batch() * packs.div_ceil(packs_per_task) * point_shares;
            let time = task.saturating_mul(tasks.div_ceil(budget.threads) as u64);
            (Self { pack_channels, group, packs_per_task, point_shares, keeps_taps }, time)
        };
        let most_point_shares = inputs.points.div_ceil(TILE);
        (1..=packs.min(budget.threads))
            .flat_map(|channel_shares| {
                let to_fill = budget.threads.div_ceil(channel_shares * inputs.batch());
                [1, to_fill, budget.threads]
                    .map(|shares| plan(channel_shares, shares.min(most_point_shares)))
            })
            .min_by_key(|(_, time)| *time)
    }
}

/// The scratch memory of all threads. It is the size of the inputs, counting the grid as f32, and pixels as the
/// wider of the image's and the output's types.
fn room(SampleCall { inputs, output_format, .. }: &SampleCall) -> usize {
    let image = &inputs.image;
    let image_bytes = image
        .data
        .len()
        .saturating_mul(output_format.element.size().max(image.data.element.size()));
    let coordinates = inputs.batch() * inputs.points * image.sizes.len();
    image_bytes.saturating_add(coordinates.saturating_mul(size_of::<f32>()))
}
