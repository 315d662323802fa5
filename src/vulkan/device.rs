//! Finds and opens devices.

use std::sync::OnceLock;
use tract_core::internal::*;
use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType};
use vulkano::device::{
    Device, DeviceCreateInfo, DeviceExtensions, Queue, QueueCreateInfo, QueueFlags,
};
use vulkano::instance::{Instance, InstanceCreateFlags, InstanceCreateInfo};
use vulkano::memory::{MemoryPropertyFlags as Flags, MemoryType};
use vulkano::{Version, VulkanLibrary};

/// Device memory that the host can write.
pub const MAPPED_DEVICE: Flags =
    Flags::HOST_VISIBLE.union(Flags::HOST_COHERENT).union(Flags::DEVICE_LOCAL);

/// A device with Vulkan 1.1 and a compute queue.
///
/// ```
/// for device in tract_spatial::Vulkan::devices().unwrap_or_default() {
///     println!("{}", device.name);
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// As the driver gives it.
    pub name: String,
    /// Whether it only emulates a GPU, as lavapipe does.
    pub is_software: bool,
}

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
        }
    }
}

impl Limits {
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
        }
    }
}

fn compute_family(device: &PhysicalDevice) -> Option<u32> {
    device
        .queue_family_properties()
        .iter()
        .position(|family| family.queue_flags.contains(QueueFlags::COMPUTE))
        .map(|index| index as u32)
}

/// Best first. The instance lives as long as the process, since drivers do not all survive unloading.
fn physical_devices() -> TractResult<&'static [Arc<PhysicalDevice>]> {
    static DEVICES: OnceLock<Result<Vec<Arc<PhysicalDevice>>, String>> = OnceLock::new();
    let find = || -> TractResult<_> {
        let info = InstanceCreateInfo {
            flags: InstanceCreateFlags::ENUMERATE_PORTABILITY,
            max_api_version: Some(Version::V1_1),
            ..Default::default()
        };
        let instance =
            Instance::new(VulkanLibrary::new().context("there is no Vulkan loader")?, info)
                .context("there is no Vulkan driver")?;
        let usable = |device: &Arc<PhysicalDevice>| {
            device.api_version() >= Version::V1_1 && compute_family(device).is_some()
        };
        let mut devices: Vec<_> = instance.enumerate_physical_devices()?.filter(usable).collect();
        devices.sort_by_key(|device| match device.properties().device_type {
            PhysicalDeviceType::DiscreteGpu => 0,
            PhysicalDeviceType::Cpu => 2,
            _ => 1,
        });
        Ok(devices)
    };
    DEVICES
        .get_or_init(|| find().map_err(|error| format!("{error:#}")))
        .as_deref()
        .map_err(|error| format_err!("{error}"))
}

pub fn describe(device: &PhysicalDevice) -> DeviceInfo {
    let properties = device.properties();
    DeviceInfo {
        name: properties.device_name.clone(),
        is_software: properties.device_type == PhysicalDeviceType::Cpu,
    }
}

/// The usable devices, best first. Fails if there is no loader or no driver.
pub fn devices() -> TractResult<Vec<DeviceInfo>> {
    Ok(physical_devices()?.iter().map(|device| describe(device)).collect())
}

/// `choice` is a position in `devices` or part of a name.
pub fn open(choice: Option<&str>) -> TractResult<Arc<Queue>> {
    let all = physical_devices()?;
    let is_chosen = |(index, device): &(usize, &Arc<PhysicalDevice>)| match choice
        .map(|choice| (choice, choice.parse::<usize>()))
    {
        None => true,
        Some((_, Ok(number))) if number < all.len() => number == *index,
        Some((part, number)) => {
            !matches!(number, Ok(..10))
                && describe(device).name.to_lowercase().contains(&part.to_lowercase())
        }
    };
    let (_, physical) = all.iter().enumerate().find(is_chosen).with_context(|| {
        let names: Vec<_> = all.iter().map(|device| describe(device).name).collect();
        choice.map_or("there is no Vulkan 1.1 device".into(), |choice| {
            format!("there is no Vulkan device {choice:?} among {names:?}")
        })
    })?;
    let wanted = DeviceExtensions { ext_external_memory_host: true, ..DeviceExtensions::empty() };
    let queue = QueueCreateInfo {
        queue_family_index: compute_family(physical).context("no compute queue")?,
        ..Default::default()
    };
    let info = DeviceCreateInfo {
        enabled_extensions: wanted & *physical.supported_extensions(),
        queue_create_infos: vec![queue],
        ..Default::default()
    };
    Device::new(physical.clone(), info)?.1.next().context("the device gave no queue")
}
