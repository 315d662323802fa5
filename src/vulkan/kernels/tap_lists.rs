//! Lists of taps, as `tap_lists.wgsl` reads them.

use crate::spec::axis_taps::Tap;
use crate::vulkan::job::{Binding, Job};
use crate::vulkan::supported;
use tract_core::internal::*;

/// A thread loops over all its taps, and software drivers such as lavapipe end a long loop early.
const MAX_TAPS: u64 = 4096;

pub fn check_taps(taps: u64) -> TractResult<()> {
    supported!(taps <= MAX_TAPS, "the shaders do not blend {taps} taps");
    Ok(())
}

/// The word at which each list starts and the last one ends, then an index and a weight for each tap.
pub struct TapLists(Vec<u32>);

impl TapLists {
    /// What a list adds to a table.
    pub fn list_bytes(taps: usize) -> usize {
        (1 + 2 * taps) * size_of::<u32>()
    }

    pub fn new(lists: &[&[Tap]]) -> TractResult<Self> {
        let len = 1 + lists.iter().map(|list| 1 + 2 * list.len()).sum::<usize>();
        supported!(u32::try_from(len).is_ok(), "the taps take {len} words");
        let mut words = vec![0; len];
        let (starts, taps) = words.split_at_mut(lists.len() + 1);
        let mut places = taps.as_chunks_mut().0.iter_mut();
        starts[0] = lists.len() as u32 + 1;
        for (number, list) in lists.iter().enumerate() {
            starts[number + 1] = starts[number] + 2 * list.len() as u32;
            for (tap, place) in list.iter().zip(&mut places) {
                // An index fits, since its tensor is on the device.
                *place = [tap.index as u32, (tap.weight as f32).to_bits()];
            }
        }
        Ok(Self(words))
    }

    pub fn bind(&self, job: &mut Job) -> TractResult<Binding> {
        job.table(&self.0)
    }
}
