//! Lets the device write straight into a pooled output.

use crate::host::buffers::Lease;
use ash::vk;
use tract_core::internal::*;
use vulkano::VulkanObject;
use vulkano::buffer::sys::RawBuffer;
use vulkano::buffer::{BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::device::{Device, DeviceOwned};
use vulkano::memory::{ExternalMemoryHandleTypes, MemoryPropertyFlags};

/// Below this, a copy costs less than it could save.
const MIN_BYTES: usize = 64 << 10;

/// Imported memory, freed by hand. vulkano counts the allocations that it makes, and its
/// `DeviceMemory` would lower that count for one that it did not make.
struct Pages {
    buffer: Subbuffer<[u8]>,
    memory: vk::DeviceMemory,
}

impl Drop for Pages {
    fn drop(&mut self) {
        let device = self.buffer.device();
        // SAFETY: the caller of `import` keeps these pages until the device is done with them.
        unsafe { (device.fns().v1_0.free_memory)(device.handle(), self.memory, std::ptr::null()) }
    }
}

/// The whole pages of `output` as a buffer, if the device can have them.
///
/// Importing costs more than a copy, so the import stays attached to the memory while the pool
/// recycles it.
///
/// # Safety
/// The buffer does not keep its memory alive. The device must be done with it before `output` is
/// dropped, imported again, or borrowed mutably other than through its `Lease`.
pub unsafe fn import(device: &Arc<Device>, output: &mut Tensor) -> Option<Subbuffer<[u8]>> {
    let lease = output.storage_as_mut::<Lease>().filter(|lease| lease.len() >= MIN_BYTES)?;
    let attached =
        lease.attachment()?.as_ref().and_then(|attachment| attachment.downcast_ref::<Pages>());
    if let Some(pages) = attached.filter(|pages| pages.buffer.device() == device) {
        return Some(pages.buffer.clone());
    }
    *lease.attachment()? = None;
    let page = device.physical_device().properties().min_imported_host_pointer_alignment? as usize;
    let pointer = lease.as_mut_ptr();
    let size = lease.len() / page * page;
    if !device.enabled_extensions().ext_external_memory_host
        || !pointer.addr().is_multiple_of(page)
        || size == 0
    {
        return None;
    }
    // SAFETY: these are whole, aligned pages of the lease, which drops its attachment before them.
    let pages = unsafe { import_pages(device, pointer, size as u64) }
        .inspect_err(|error| log::debug!("host memory is not imported: {error:#}"))
        .ok()?;
    let buffer = pages.buffer.clone();
    *lease.attachment()? = Some(Box::new(pages));
    Some(buffer)
}

/// # Safety
/// The device has `ext_external_memory_host` enabled, `pointer` and `size` are aligned as it asks,
/// and the memory outlives the result.
unsafe fn import_pages(device: &Arc<Device>, pointer: *mut u8, size: u64) -> TractResult<Pages> {
    const KIND: vk::ExternalMemoryHandleTypeFlags =
        vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
    let usage = BufferUsage::TRANSFER_DST;
    let info = BufferCreateInfo {
        size,
        usage,
        external_memory_handle_types: ExternalMemoryHandleTypes::HOST_ALLOCATION,
        ..Default::default()
    };
    let raw = RawBuffer::new(device.clone(), info)?;
    let functions = device.fns();
    let mut properties = vk::MemoryHostPointerPropertiesEXT::default();
    // SAFETY: the extension is enabled, and the caller vouches for the pointer.
    unsafe {
        (functions.ext_external_memory_host.get_memory_host_pointer_properties_ext)(
            device.handle(),
            KIND,
            pointer.cast(),
            &mut properties,
        )
    }
    .result()?;
    let types = &device.physical_device().memory_properties().memory_types;
    let allowed = properties.memory_type_bits & raw.memory_requirements().memory_type_bits;
    let suits = |index: &usize| {
        allowed >> index & 1 == 1
            && types[*index].property_flags.contains(MemoryPropertyFlags::HOST_COHERENT)
    };
    let memory_type_index =
        (0..types.len()).find(suits).context("no coherent memory type can import it")? as u32;

    let mut source = vk::ImportMemoryHostPointerInfoEXT::default()
        .handle_type(KIND)
        .host_pointer(pointer.cast());
    let request = vk::MemoryAllocateInfo::default()
        .allocation_size(size)
        .memory_type_index(memory_type_index)
        .push_next(&mut source);
    let mut memory = vk::DeviceMemory::null();
    // SAFETY: as above, and the type is one that the device has named for this pointer.
    unsafe {
        (functions.v1_0.allocate_memory)(device.handle(), &request, std::ptr::null(), &mut memory)
    }
    .result()?;
    // SAFETY: both are new objects of this device, and the type suits the buffer.
    let bound =
        unsafe { (functions.v1_0.bind_buffer_memory)(device.handle(), raw.handle(), memory, 0) };
    // SAFETY: if binding has failed, the buffer is dropped unused, and `Pages` frees the memory.
    let buffer = unsafe { raw.assume_bound() };
    let pages = Pages { buffer: Subbuffer::new(Arc::new(buffer)), memory };
    bound.result()?;
    Ok(pages)
}
