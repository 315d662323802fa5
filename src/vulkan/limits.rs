//! What one launch may ask of a device.

use super::device::is_discrete;
use std::time::Duration;
use vulkano::device::physical::PhysicalDevice;
use vulkano::memory::{MemoryPropertyFlags as Flags, MemoryType};

/// Device memory that the host can write.
pub const MAPPED_DEVICE: Flags =
    Flags::HOST_VISIBLE.union(Flags::HOST_COHERENT).union(Flags::DEVICE_LOCAL);

/// A GPU that makes only 10^8 loads a second is done with these before a watchdog of 500 ms ends them.
const MAX_WORK: usize = 1 << 25;
const MAX_DISCRETE_WORK: usize = 1 << 29;
/// Longer than any watchdog, with room for the submissions of other threads.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

/// Bounds on one launch. Work that exceeds them is split.
///
/// ```
/// use tract_spatial::{Limits, VulkanOptions};
///
/// let limits = Limits { memory_bytes: 64 << 20, ..Limits::default() };
/// let options = VulkanOptions { limits, ..VulkanOptions::default() };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes that a shader sees of one buffer.
    pub binding_bytes: usize,
    /// Buffers that a shader sees.
    pub bindings: usize,
    /// Workgroups.
    pub groups: usize,
    /// Bytes of device memory that a node holds at once, and that one tensor may keep.
    pub memory_bytes: usize,
    /// Whether the host may write into device memory. If not, all transfers are staged.
    pub maps_device_memory: bool,
    /// Loads and stores in one submission. Watchdogs end a long one, some after 500 ms. It is at most
    /// 2^25, or 2^29 on a discrete GPU.
    pub work: usize,
    /// How long to wait for one submission before the device is given up. It is at most 30 s.
    pub timeout: Duration,
}

/// No bounds but the device's.
impl Default for Limits {
    fn default() -> Self {
        Self {
            binding_bytes: usize::MAX,
            bindings: usize::MAX,
            groups: usize::MAX,
            memory_bytes: usize::MAX,
            maps_device_memory: true,
            work: usize::MAX,
            timeout: Duration::MAX,
        }
    }
}

impl Limits {
    /// About enough threads to keep the device busy, going by the work that it may take. Only beyond
    /// them does a thread take several outputs.
    pub(crate) fn busy_threads(self) -> usize {
        (self.work >> 12).max(1)
    }

    pub(crate) fn within(self, device: &PhysicalDevice) -> Self {
        let properties = device.properties();
        let types = &device.memory_properties().memory_types;
        let heaps = &device.memory_properties().memory_heaps;
        // Without a resizable BAR, a card only shows the host a window of 256 MiB.
        let is_mappable = |kind: &MemoryType| {
            kind.property_flags.contains(MAPPED_DEVICE)
                && heaps[kind.heap_index as usize].size > 256 << 20
        };
        let heap = heaps.iter().map(|heap| heap.size).max().unwrap_or(0);
        let memory = (heap / 4)
            .min(properties.max_memory_allocation_size.unwrap_or(1 << 30))
            .min(1 << 30) as usize;
        let memory_bytes = self.memory_bytes.min(memory);
        let binding_bytes = self
            .binding_bytes
            .min(properties.max_storage_buffer_range as usize)
            .min(memory_bytes / 4);
        Self {
            binding_bytes,
            bindings: self
                .bindings
                .min(properties.max_per_stage_descriptor_storage_buffers as usize),
            groups: self
                .groups
                .clamp(1, (properties.max_compute_work_group_count[0] as usize).min(1 << 22)),
            memory_bytes,
            maps_device_memory: self.maps_device_memory && types.iter().any(is_mappable),
            work: self.work.min(if is_discrete(device) { MAX_DISCRETE_WORK } else { MAX_WORK }),
            timeout: self.timeout.min(MAX_TIMEOUT),
        }
    }
}
