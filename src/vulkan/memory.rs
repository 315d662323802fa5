//! Buffers, from a bounded pool.

use super::device::is_discrete;
use super::limits::{Limits, MAPPED_DEVICE};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tract_core::internal::*;
use vulkano::buffer::sys::RawBuffer;
use vulkano::buffer::{Buffer, BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::device::Device;
use vulkano::memory::{
    DeviceMemory, MemoryAllocateInfo, MemoryMapInfo, MemoryPropertyFlags as Flags, ResourceMemory,
};

const MAX_FREE_BUFFERS: usize = 256;
const MAX_FREE_BYTES: usize = 256 << 20;

/// Where a buffer lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Where shaders are fastest.
    Device,
    /// The same, and mapped for the host to write.
    Shared,
    /// Mapped, for the host to write.
    Upload,
    /// Mapped and cached, for the host to read or to fill at its leisure.
    Download,
}

impl Place {
    /// The index of the most suitable memory type.
    fn best_type(self, types: impl Iterator<Item = (u32, Flags)> + Clone) -> Option<u32> {
        let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let cached = Flags::HOST_VISIBLE | Flags::HOST_CACHED;
        // Best first. Vulkan guarantees a memory type for the last entry of each list.
        let preferences: &[Flags] = match self {
            Self::Device => &[Flags::DEVICE_LOCAL, Flags::empty()],
            Self::Shared => &[MAPPED_DEVICE, mapped],
            Self::Upload => &[mapped],
            // Uncached reads cost far more than the invalidation that vulkano adds without coherence.
            Self::Download => &[mapped | cached, cached, mapped],
        };
        let with = |&wanted| types.clone().find(|(_, flags)| flags.contains(wanted));
        preferences.iter().find_map(with).map(|(index, _)| index)
    }
}

pub struct Memory {
    device: Arc<Device>,
    /// Shaders are as fast on mapped memory as on any, so nothing is staged.
    pub is_unified: bool,
    capacity: usize,
    pool: Mutex<FreeBuffers>,
}

#[derive(Default)]
struct FreeBuffers {
    /// Oldest first.
    free: VecDeque<(Place, Subbuffer<[u8]>)>,
    creations: u64,
    evictions: u64,
}

/// A buffer that goes back to the pool when it is dropped. Whoever records a command on it holds
/// it until that is done.
pub struct Block {
    pub buffer: Subbuffer<[u8]>,
    pub place: Place,
    memory: Arc<Memory>,
}

fn bind(raw: RawBuffer, memory: DeviceMemory) -> TractResult<Subbuffer<[u8]>> {
    let buffer: Buffer =
        raw.bind_memory(ResourceMemory::new_dedicated(memory)).map_err(|(error, ..)| error)?;
    Ok(Subbuffer::new(Arc::new(buffer)))
}

impl Memory {
    pub fn new(device: Arc<Device>, limits: Limits) -> Self {
        let is_unified = !is_discrete(device.physical_device()) && limits.maps_device_memory;
        Self {
            device,
            is_unified,
            capacity: limits.memory_bytes.min(MAX_FREE_BYTES),
            pool: Mutex::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, FreeBuffers> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn creations(&self) -> u64 {
        self.lock().creations
    }

    /// Changes whenever the pool lets go of a buffer, which others should then do too.
    pub fn evictions(&self) -> u64 {
        self.lock().evictions
    }

    pub fn free_idle(&self) {
        let mut pool = self.lock();
        pool.evictions += pool.free.len() as u64;
        pool.free.clear();
    }

    pub fn block(self: &Arc<Self>, place: Place, size: usize) -> TractResult<Arc<Block>> {
        // Four sizes to each doubling, so that similar shapes share buffers.
        let size = size.max(256).next_multiple_of(size.max(256).next_power_of_two() / 8) as u64;
        let mut pool = self.lock();
        // Taking the oldest match gives each run of a model the same buffers in the same roles, so
        // that their descriptor sets are found again.
        let found =
            pool.free.iter().position(|(kind, buffer)| *kind == place && buffer.size() == size);
        let buffer = match found.and_then(|index| pool.free.remove(index)) {
            Some((_, buffer)) => buffer,
            None => {
                pool.creations += 1;
                self.allocate(place, size)
                    .with_context(|| format!("allocating {size} bytes on the device"))?
            }
        };
        Ok(Arc::new(Block { buffer, place, memory: self.clone() }))
    }

    fn allocate(&self, place: Place, size: u64) -> TractResult<Subbuffer<[u8]>> {
        let usage = BufferUsage::STORAGE_BUFFER
            | BufferUsage::UNIFORM_BUFFER
            | BufferUsage::TRANSFER_SRC
            | BufferUsage::TRANSFER_DST;
        let raw = RawBuffer::new(
            self.device.clone(),
            BufferCreateInfo { size, usage, ..Default::default() },
        )?;
        let needs = raw.memory_requirements();
        let types = &self.device.physical_device().memory_properties().memory_types;
        let allowed =
            (0..).zip(types).filter(|(index, _)| needs.memory_type_bits >> index & 1 == 1);
        let memory_type_index = place
            .best_type(allowed.map(|(index, kind)| (index, kind.property_flags)))
            .context("no memory type suits a buffer")?;
        let info = MemoryAllocateInfo {
            allocation_size: needs.layout.size(),
            memory_type_index,
            ..Default::default()
        };
        let mut memory = DeviceMemory::allocate(self.device.clone(), info)?;
        if place != Place::Device {
            memory.map(MemoryMapInfo { size: needs.layout.size(), ..Default::default() })?;
        }
        bind(raw, memory)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut pool = self.memory.lock();
        // It would push out all the others, and then go too.
        if self.buffer.size() > self.memory.capacity as u64 {
            pool.evictions += 1;
            return;
        }
        pool.free.push_back((self.place, self.buffer.clone()));
        while pool.free.len() > MAX_FREE_BUFFERS
            || pool.free.iter().map(|(_, buffer)| buffer.size() as usize).sum::<usize>()
                > self.memory.capacity
        {
            pool.free.pop_front();
            pool.evictions += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_read_from_cached_memory_even_without_coherence() {
        let cached = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_CACHED;
        let best = |types: &[Flags]| Place::Download.best_type((0..).zip(types.iter().copied()));
        assert_eq!(best(&[MAPPED_DEVICE]), Some(0));
        assert_eq!(best(&[MAPPED_DEVICE, cached]), Some(1));
        assert_eq!(best(&[MAPPED_DEVICE, cached, cached | MAPPED_DEVICE]), Some(2));
    }
}
