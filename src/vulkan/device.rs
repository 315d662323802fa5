//! Finds and opens devices.

use std::sync::OnceLock;
use tract_core::internal::*;
use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType};
use vulkano::device::{
    Device, DeviceCreateInfo, DeviceExtensions, DeviceFeatures, Queue, QueueCreateInfo, QueueFlags,
};
use vulkano::instance::{Instance, InstanceCreateFlags, InstanceCreateInfo};
use vulkano::{Version, VulkanLibrary};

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

fn compute_family(device: &PhysicalDevice) -> Option<u32> {
    device
        .queue_family_properties()
        .iter()
        .position(|family| family.queue_flags.contains(QueueFlags::COMPUTE))
        .map(|index| index as u32)
}

/// What the drivers offer.
#[derive(Default)]
struct Found {
    /// Best first.
    usable: Vec<Arc<PhysicalDevice>>,
    /// For each other device, its name and what it lacks.
    unusable: Vec<String>,
}

/// What keeps a device from running the shaders.
fn lack(version: Version, has_compute_queue: bool) -> Option<String> {
    if version < Version::V1_1 {
        return Some(format!("has Vulkan {version}, and 1.1 is needed"));
    }
    (!has_compute_queue).then(|| "has no compute queue".into())
}

/// The instance lives as long as the process, since drivers do not all survive unloading.
fn physical_devices() -> TractResult<&'static Found> {
    static FOUND: OnceLock<Result<Found, String>> = OnceLock::new();
    let find = || -> TractResult<_> {
        let info = InstanceCreateInfo {
            flags: InstanceCreateFlags::ENUMERATE_PORTABILITY,
            max_api_version: Some(Version::V1_1),
            ..Default::default()
        };
        let instance =
            Instance::new(VulkanLibrary::new().context("there is no Vulkan loader")?, info)
                .context("there is no Vulkan driver")?;
        let mut found = Found::default();
        for device in instance.enumerate_physical_devices()? {
            match lack(device.api_version(), compute_family(&device).is_some()) {
                Some(lack) => found.unusable.push(format!("{} {lack}", describe(&device).name)),
                None => found.usable.push(device),
            }
        }
        found.usable.sort_by_key(|device| match device.properties().device_type {
            PhysicalDeviceType::DiscreteGpu => 0,
            PhysicalDeviceType::Cpu => 2,
            _ => 1,
        });
        Ok(found)
    };
    FOUND
        .get_or_init(|| find().map_err(|error| format!("{error:#}")))
        .as_ref()
        .map_err(|error| format_err!("{error}"))
}

/// Whether it has memory of its own, across a bus.
pub fn is_discrete(device: &PhysicalDevice) -> bool {
    device.properties().device_type == PhysicalDeviceType::DiscreteGpu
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
    Ok(physical_devices()?.usable.iter().map(|device| describe(device)).collect())
}

/// `choice` is a position in `devices` or part of a name.
pub fn open(choice: Option<&str>) -> TractResult<Arc<Queue>> {
    let Found { usable: all, unusable } = physical_devices()?;
    let reasons: String = unusable.iter().map(|reason| format!("; {reason}")).collect();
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
        match choice {
            Some(choice) => {
                format!("there is no Vulkan device {choice:?} among {names:?}{reasons}")
            }
            None => format!("there is no Vulkan 1.1 device{reasons}"),
        }
    })?;
    let info = describe(physical);
    if choice.is_none() && info.is_software && !unusable.is_empty() {
        log::warn!("taking the software device {}{reasons}", info.name);
    }

    let wanted = DeviceExtensions { ext_external_memory_host: true, ..DeviceExtensions::empty() };
    let queue = QueueCreateInfo {
        queue_family_index: compute_family(physical).context("no compute queue")?,
        ..Default::default()
    };
    let info = DeviceCreateInfo {
        enabled_extensions: wanted & *physical.supported_extensions(),
        // Only devices with the portability subset may lack it.
        enabled_features: DeviceFeatures {
            robust_buffer_access: physical.supported_features().robust_buffer_access,
            ..DeviceFeatures::empty()
        },
        queue_create_infos: vec![queue],
        ..Default::default()
    };
    Device::new(physical.clone(), info)?.1.next().context("the device gave no queue")
}
