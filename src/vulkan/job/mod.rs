//! One node's use of the device: slabs of its inputs go up, shaders run, and slabs come back.
//!
//! A *slab* is a part of a tensor that is small enough for one binding. Each is submitted as soon as
//! it is copied, so the device transfers and computes while the host copies the next.

mod input;
mod launch;
mod mapped;
mod output;

pub use input::JobInput;
pub use launch::Threads;
pub use mapped::MappedInput;
pub use output::Output;

use super::Limits;
use super::commands::Commands;
use super::gpu::Gpu;
use super::memory::{Block, Place};
use super::tensor::{DeviceTensor, Pack4};
use crate::host::buffers::Lease;
use crate::host::threads::ThreadBudget;
use std::mem::{forget, take};
use std::ops::Range;
use tract_core::internal::*;
use vulkano::buffer::Subbuffer;

/// The size of one staged upload: large enough to hide the cost of a submission, and small enough
/// that the device does not wait long for the first.
const CHUNK_BYTES: usize = 2 << 20;

/// Shaders read whole packs, so bindings are padded to a multiple of the largest.
const MAX_PACK_BYTES: usize = 16;

/// The coarsest alignment that a device may ask of a binding.
const MAX_ALIGNMENT: usize = 256;

/// Shaders count elements in 32 bits, with room to spare.
const MAX_ELEMENTS: usize = 1 << 30;

/// What a shader sees of a tensor.
#[derive(Clone)]
pub struct Binding {
    block: Arc<Block>,
    bytes: Range<usize>,
    /// Where the first element is. A binding starts at an aligned byte, which may come before it.
    pub base: usize,
}

struct HostTensor {
    /// Dropped before the memory that it maps.
    imported: Option<Subbuffer<[u8]>>,
    tensor: Tensor,
}

impl HostTensor {
    /// Through the lease if there is one, since `Tensor::as_bytes_mut` would end its import.
    fn bytes_mut(&mut self) -> &mut [u8] {
        match self.tensor.storage_as::<Lease>() {
            Some(_) => self.tensor.storage_as_mut::<Lease>().map_or(&mut [], |lease| &mut **lease),
            None => self.tensor.as_bytes_mut(),
        }
    }
}

pub struct Job<'g> {
    commands: Commands<'g>,
    gpu: &'g Arc<Gpu>,
    /// Slabs that are on the device already.
    uploaded: Vec<UploadedSlab>,
    downloads: Vec<PendingDownload>,
    hosts: Vec<HostTensor>,
    /// The memory that slabs have taken since the last `wait`.
    held_bytes: usize,
    /// If not, the host has nothing to copy while the device computes.
    has_host_input: bool,
}

struct UploadedSlab {
    /// Of its bytes on the host.
    addresses: Range<usize>,
    binding: Binding,
}

/// Bytes in a mapped block that belong at `start` of a host tensor.
struct PendingDownload {
    mapped: Subbuffer<[u8]>,
    /// Keeps the block out of the pool until it is read.
    _block: Arc<Block>,
    host: usize,
    start: usize,
}

impl Binding {
    fn buffer(&self) -> Subbuffer<[u8]> {
        self.block.buffer.clone().slice(self.bytes.start as u64..self.bytes.end as u64)
    }

    fn whole(block: Arc<Block>, size: usize) -> Self {
        Self { block, bytes: 0..size.next_multiple_of(MAX_PACK_BYTES), base: 0 }
    }
}

impl DeviceTensor {
    pub fn whole(&self) -> Binding {
        Binding::whole(self.block.clone(), self.size())
    }

    fn slab(&self, elements: Range<usize>) -> Binding {
        let start = elements.start * self.element_size / MAX_ALIGNMENT * MAX_ALIGNMENT;
        let end = (elements.end * self.element_size).next_multiple_of(MAX_PACK_BYTES);
        Binding {
            block: self.block.clone(),
            bytes: start..end,
            base: elements.start - start / self.element_size,
        }
    }
}

/// Fills the start of `to`, on several threads if that pays.
fn copy_on_host(gpu: &Gpu, from: &[u8], to: &mut [u8]) -> TractResult<()> {
    gpu.count(|statistics| statistics.copied_bytes += from.len() as u64);
    let budget = ThreadBudget::for_work(from.len() as u64 / 2);
    let each = from.len().div_ceil(budget.threads).max(1);
    budget.run(from.chunks(each).zip(to.chunks_mut(each)), |pieces| {
        pieces.for_each(|(from, to)| to[..from.len()].copy_from_slice(from));
        Ok(())
    })
}

impl<'g> Job<'g> {
    pub fn new(gpu: &'g Arc<Gpu>) -> Self {
        Self {
            commands: Commands::new(gpu),
            gpu,
            uploaded: vec![],
            downloads: vec![],
            hosts: vec![],
            held_bytes: 0,
            has_host_input: false,
        }
    }

    pub fn limits(&self) -> Limits {
        self.gpu.options.limits
    }

    pub fn packing(&self) -> super::Packing {
        self.gpu.options.packing
    }

    /// How many of `count` units go in a slab, if a unit has `bytes` in each of its bindings.
    /// With `overlaps`, slabs are kept small, so that one is copied while another is computed.
    pub fn units_per_slab(&self, count: usize, bytes: &[usize], overlaps: bool) -> usize {
        let room = self.limits().binding_bytes.saturating_sub(MAX_ALIGNMENT + MAX_PACK_BYTES);
        let most = (room / bytes.iter().copied().fold(1, usize::max)).min(count);
        let overlaps = overlaps && self.has_host_input && !self.gpu.options.timing;
        if overlaps {
            most.min((2 * CHUNK_BYTES).div_ceil(bytes.iter().sum::<usize>().max(1)))
        } else {
            most
        }
    }

    pub fn fits(&self, bytes: usize) -> bool {
        self.units_per_slab(1, &[bytes], false) == 1
    }

    pub fn allocate(
        &self,
        len: usize,
        element_size: usize,
        pack4: Option<Pack4>,
    ) -> TractResult<DeviceTensor> {
        let size = pack4.map_or(len, |pack4| 4 * pack4.packs()) * element_size;
        Ok(DeviceTensor { block: self.gpu.block(Place::Device, size)?, len, element_size, pack4 })
    }

    /// Memory for a slab. If slabs hold too much already, this waits for the device and frees them.
    fn slab_block(&mut self, place: Place, size: usize) -> TractResult<Arc<Block>> {
        if self.held_bytes + size > self.limits().memory_bytes / 2 {
            self.wait()?;
            self.uploaded.clear();
        }
        self.held_bytes += size;
        let block = self.gpu.block(place, size)?;
        self.commands.hold(block.clone());
        Ok(block)
    }

    /// A zeroed word for a shader to set, and for `is_raised` to read.
    pub fn flag(&mut self) -> TractResult<Binding> {
        let block = self.slab_block(Place::Download, MAX_PACK_BYTES)?;
        block.buffer.write()?.fill(0);
        Ok(Binding::whole(block, MAX_PACK_BYTES))
    }

    pub fn is_raised(&mut self, flag: &Binding) -> TractResult<bool> {
        self.wait()?;
        Ok(flag.block.buffer.read()?[0] != 0)
    }

    /// Waits for the device, and copies out what has arrived.
    fn wait(&mut self) -> TractResult<()> {
        self.commands.wait()?;
        for PendingDownload { mapped, _block, host, start } in self.downloads.drain(..) {
            copy_on_host(self.gpu, &mapped.read()?, &mut self.hosts[host].bytes_mut()[start..])?;
        }
        self.held_bytes = 0;
        Ok(())
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        // A device that has not finished may yet write to these.
        if self.commands.drain().is_err() {
            forget((take(&mut self.hosts), take(&mut self.downloads)));
        }
    }
}
