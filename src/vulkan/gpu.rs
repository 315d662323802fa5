//! An open device, with all that is reused between calls.

use super::device::{self, DeviceInfo};
use super::limits::Limits;
use super::memory::{Block, Memory, Place};
use super::pipelines::Pipelines;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tract_core::internal::*;
use vulkano::command_buffer::allocator::StandardCommandBufferAllocator;
use vulkano::device::Queue;
use vulkano::sync::fence::Fence;

/// When tensors take the pack4 layout, in which four channels of a pixel are side by side.
///
/// ```
/// use tract_spatial::{Packing, VulkanOptions};
///
/// let options = VulkanOptions { packing: Packing::Never, ..VulkanOptions::default() };
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Packing {
    /// Where that is faster.
    #[default]
    Auto,
    /// Wherever the tensors fit one binding.
    Always,
    /// Nowhere.
    Never,
}

/// How to open a device.
///
/// ```
/// use tract_spatial::{Vulkan, VulkanOptions};
///
/// let options = VulkanOptions { device: Some("Mali".into()), ..VulkanOptions::default() };
/// let vulkan = Vulkan::auto(options);
/// ```
#[derive(Clone, Debug, Default)]
pub struct VulkanOptions {
    /// A position in [`Vulkan::devices`](crate::Vulkan::devices), or part of a name. By default
    /// that of `TRACT_SPATIAL_DEVICE`, or else the first.
    pub device: Option<String>,
    /// When to pack channels.
    pub packing: Packing,
    /// Lowers the device's limits.
    pub limits: Limits,
    /// Repeats each node's launches to measure [`Statistics::device_time`]. This is slow.
    pub timing: bool,
}

/// What a device has done since it was opened.
///
/// ```
/// use tract_spatial::{Vulkan, VulkanOptions};
///
/// assert_eq!(Vulkan::auto(VulkanOptions::default()).statistics().launches, 0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Evaluations of a node on the device.
    pub nodes: u64,
    /// Evaluations of an offloaded node that the CPU took after all.
    pub fallbacks: u64,
    /// Tensors, or parts of one, that went to the device. Tables of taps or sizes do not count.
    pub uploads: u64,
    /// Those that came back.
    pub downloads: u64,
    /// Shader launches.
    pub launches: u64,
    /// Submissions to the queue.
    pub submissions: u64,
    /// Launches that only changed a layout.
    pub relayouts: u64,
    /// Pipelines, descriptor sets and buffers that had to be made.
    pub creations: u64,
    /// Those of them that are pipelines, each of which compiles a shader.
    pub compilations: u64,
    /// Bytes that the host has copied for the device or from it.
    pub copied_bytes: u64,
    /// Time in shaders, if [`VulkanOptions::timing`] is set.
    pub device_time: Duration,
}

pub struct Gpu {
    pub info: DeviceInfo,
    pub options: VulkanOptions,
    pub(super) queue: Arc<Queue>,
    pub(super) commands: Arc<StandardCommandBufferAllocator>,
    pub(super) memory: Arc<Memory>,
    pub(super) is_discrete: bool,
    /// Timestamps wrap around at this many bits.
    pub(super) timestamp_bits: u32,
    state: Mutex<SharedState>,
}

/// What jobs share. Its lock also guards the queue.
///
/// Never hold the lock across a copy on the host. That waits for tract's thread pool, which may run
/// another job on the waiting thread, and that job would deadlock.
pub(super) struct SharedState {
    pub pipelines: Pipelines,
    pub fences: Vec<Fence>,
    pub statistics: Statistics,
    /// A submission has timed out, so no other is made.
    pub is_hung: bool,
}

impl Gpu {
    pub fn open(mut options: VulkanOptions) -> TractResult<Self> {
        options.device = options.device.or_else(|| std::env::var("TRACT_SPATIAL_DEVICE").ok());
        let queue = device::open(options.device.as_deref())?;
        let device = queue.device().clone();
        options.limits = options.limits.within(device.physical_device());
        let families = device.physical_device().queue_family_properties();
        let timestamp_bits =
            families[queue.queue_family_index() as usize].timestamp_valid_bits.unwrap_or(0);
        ensure!(
            !options.timing || timestamp_bits > 0,
            "{} has no timestamps, so its time cannot be measured",
            device.physical_device().properties().device_name
        );
        Ok(Self {
            timestamp_bits,
            is_discrete: device::is_discrete(device.physical_device()),
            info: device::describe(device.physical_device()),
            commands: Arc::new(StandardCommandBufferAllocator::new(
                device.clone(),
                Default::default(),
            )),
            memory: Arc::new(Memory::new(device.clone(), options.limits)),
            state: Mutex::new(SharedState {
                pipelines: Pipelines::new(device),
                fences: vec![],
                statistics: Statistics::default(),
                is_hung: false,
            }),
            queue,
            options,
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, SharedState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If there is no memory, this frees the idle buffers and tries again.
    pub(super) fn block(&self, place: Place, size: usize) -> TractResult<Arc<Block>> {
        self.memory.block(place, size).or_else(|_| {
            self.memory.free_idle();
            self.lock().pipelines.follow_evictions(self.memory.evictions());
            self.memory.block(place, size)
        })
    }

    pub fn statistics(&self) -> Statistics {
        let state = self.lock();
        Statistics {
            creations: state.pipelines.compilations
                + state.pipelines.set_creations
                + self.memory.creations(),
            compilations: state.pipelines.compilations,
            ..state.statistics
        }
    }

    pub fn count(&self, update: impl FnOnce(&mut Statistics)) {
        update(&mut self.lock().statistics);
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.info.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_buffers_are_freed_before_an_allocation_fails() -> TractResult<()> {
        let gpu = match Gpu::open(VulkanOptions::default()) {
            Err(_) if std::env::var_os("REQUIRE_VULKAN").is_none() => return Ok(()),
            gpu => gpu?,
        };
        let idle = Arc::downgrade(gpu.block(Place::Device, 4096)?.buffer.buffer());
        assert!(idle.upgrade().is_some());
        assert!(gpu.block(Place::Device, usize::MAX >> 20).is_err());
        assert!(idle.upgrade().is_none());
        Ok(())
    }
}
