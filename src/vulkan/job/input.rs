//! Brings tensors to the device.

use super::{Binding, CHUNK_BYTES, Job, MAX_ELEMENTS, UploadedSlab, copy_on_host};
use crate::vulkan::memory::{Block, Place};
use crate::vulkan::supported;
use crate::vulkan::tensor::{DeviceTensor, Rearranged, Resident};
use crate::vulkan::uniforms::Uniforms;
use std::ops::Range;
use tract_core::internal::*;

/// A smaller input arrives in less time than a submission of its own takes.
const MIN_PREFETCH_BYTES: usize = 256 << 10;

/// A tensor that a kernel reads.
#[derive(Clone)]
pub enum JobInput<'a> {
    Host {
        bytes: &'a [u8],
        element_size: usize,
    },
    /// In host memory that a discrete GPU fetches by itself.
    Mapped(DeviceTensor),
    Device(DeviceTensor),
}

impl JobInput<'_> {
    pub fn pack4(&self) -> Option<&DeviceTensor> {
        if let Self::Device(data @ DeviceTensor { pack4: Some(_), .. }) = self {
            Some(data)
        } else {
            None
        }
    }
}

impl Job<'_> {
    pub fn input<'a>(&mut self, tensor: &'a Tensor) -> TractResult<JobInput<'a>> {
        supported!(
            (1..MAX_ELEMENTS).contains(&tensor.len()),
            "a tensor has {} elements",
            tensor.len()
        );
        Ok(match Resident::on(self.gpu, tensor).map(Resident::data) {
            Some(data) if self.is_mapped(data) => JobInput::Mapped(data.clone()),
            Some(data) => JobInput::Device(data.clone()),
            None => {
                // One on another device comes through the host.
                supported!(tensor.try_as_plain_ram().is_ok(), "a tensor cannot be read");
                self.has_host_input = true;
                JobInput::Host {
                    bytes: tensor.as_bytes(),
                    element_size: tensor.datum_type().size_of(),
                }
            }
        })
    }

    /// Starts to fetch the large inputs that are in place, so that they travel while the host prepares
    /// the launches.
    pub fn prefetch(&mut self, tensors: &[TValue]) -> TractResult<()> {
        for resident in tensors.iter().filter_map(|tensor| Resident::on(self.gpu, tensor)) {
            let data = resident.data();
            if self.is_mapped(data) && data.size() >= MIN_PREFETCH_BYTES && self.fits(data.size()) {
                self.read(&JobInput::Mapped(data.clone()), 0..data.len)?;
            }
        }
        self.commands.submit()
    }

    /// Shaders would gather across the bus from such a tensor, where one transfer is quicker.
    fn is_mapped(&self, data: &DeviceTensor) -> bool {
        data.block.place == Place::Download && !self.gpu.memory.is_unified
    }

    /// An input in row-major order.
    pub fn row_major<'a>(&mut self, tensor: &'a Tensor) -> TractResult<JobInput<'a>> {
        let input = self.input(tensor)?;
        match input.pack4() {
            Some(data) => self.relayout(data, None).map(JobInput::Device),
            None => Ok(input),
        }
    }

    /// A whole tensor on the device, in row-major order.
    pub fn whole_row_major(&mut self, tensor: &Tensor) -> TractResult<DeviceTensor> {
        supported!(
            self.fits(tensor.len() * tensor.datum_type().size_of()),
            "a tensor is larger than a binding"
        );
        let input = self.row_major(tensor)?;
        self.on_device(&input)
    }

    /// What `rearrange` makes of a tensor, which has to depend on nothing else but `sizes`. A tensor
    /// on the device keeps it, so that a constant is rearranged only once.
    pub fn rearranged(
        &mut self,
        tensor: &Tensor,
        sizes: &[usize],
        rearrange: impl FnOnce(&mut Self) -> TractResult<DeviceTensor>,
    ) -> TractResult<DeviceTensor> {
        let Some(kept) = Resident::on(self.gpu, tensor).map(Resident::rearranged) else {
            return rearrange(self);
        };
        if let Some(known) = kept.get().filter(|known| *known.sizes == *sizes) {
            return Ok(known.data.clone());
        }
        let data = rearrange(self)?;
        // Other jobs may read it as soon as it is kept.
        self.wait()?;
        kept.get_or_init(|| Rearranged { sizes: sizes.into(), data: data.clone() });
        Ok(data)
    }

    /// A whole input on the device.
    pub fn on_device(&mut self, input: &JobInput) -> TractResult<DeviceTensor> {
        let (len, element_size) = match *input {
            JobInput::Device(ref data) => return Ok(data.clone()),
            JobInput::Mapped(ref data) => (data.len, data.element_size),
            JobInput::Host { bytes, element_size } => (bytes.len() / element_size, element_size),
        };
        Ok(DeviceTensor { block: self.read(input, 0..len)?.block, len, element_size, pack4: None })
    }

    /// Binds some elements of a row-major input.
    pub fn read(&mut self, input: &JobInput, elements: Range<usize>) -> TractResult<Binding> {
        let in_bytes = |size| elements.start * size..elements.end * size;
        match *input {
            JobInput::Device(ref data) => Ok(data.slab(elements)),
            JobInput::Host { bytes, element_size } => {
                let bytes = &bytes[in_bytes(element_size)];
                self.upload_once(bytes, |job| job.copy_up(bytes))
            }
            JobInput::Mapped(ref data) => {
                let Range { start, end } = in_bytes(data.element_size);
                let from = data.block.buffer.clone().slice(start as u64..end as u64);
                self.upload_once(from.mapped_slice()?.as_ptr(), |job| {
                    let block = job.slab_block(Place::Device, end - start)?;
                    job.commands.hold(data.block.clone());
                    // SAFETY: `commands` holds both blocks. Nothing writes the input once it is
                    // filled, and the other block is fresh from the pool.
                    unsafe { job.commands.copy(from, block.buffer.clone(), false) }?;
                    Ok(block)
                })
            }
        }
    }

    /// A slab that was uploaded before is used again.
    fn upload_once(
        &mut self,
        bytes: *const [u8],
        upload: impl FnOnce(&mut Self) -> TractResult<Arc<Block>>,
    ) -> TractResult<Binding> {
        let addresses = bytes.addr()..bytes.addr() + bytes.len();
        if let Some(slab) = self.uploaded.iter().find(|slab| slab.addresses == addresses) {
            return Ok(slab.binding.clone());
        }
        let binding = Binding::whole(upload(self)?, bytes.len());
        self.gpu.count(|statistics| statistics.uploads += 1);
        self.uploaded.push(UploadedSlab { addresses, binding: binding.clone() });
        Ok(binding)
    }

    /// Copies into device memory where the host can write that, and else through staging buffers.
    fn copy_up(&mut self, bytes: &[u8]) -> TractResult<Arc<Block>> {
        if self.limits().maps_device_memory {
            let block = self.slab_block(Place::Shared, bytes.len())?;
            self.commands.submit()?;
            copy_on_host(self.gpu, bytes, &mut block.buffer.write()?)?;
            return Ok(block);
        }
        let block = self.slab_block(Place::Device, bytes.len())?;
        for (start, chunk) in (0..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
            self.commands.submit()?;
            let staging = self.gpu.block(Place::Upload, chunk.len())?;
            copy_on_host(self.gpu, chunk, &mut staging.buffer.write()?)?;
            let len = chunk.len() as u64;
            let from = staging.buffer.clone().slice(..len);
            let to = block.buffer.clone().slice(start..start + len);
            self.commands.hold(staging);
            // SAFETY: `commands` holds both blocks. They are fresh from the pool, so no other
            // command uses these bytes.
            unsafe { self.commands.copy(from, to, false) }?;
        }
        Ok(block)
    }

    /// Words that the host has made for a shader. They are no tensor, and count as no upload.
    pub fn table(&mut self, words: &[u32]) -> TractResult<Binding> {
        let bytes = bytemuck::cast_slice(words);
        Ok(Binding::whole(self.copy_up(bytes)?, bytes.len()))
    }

    pub(in crate::vulkan) fn uniforms(&mut self, uniforms: &Uniforms) -> TractResult<Binding> {
        let bytes: &[u8] = bytemuck::cast_slice(uniforms.words());
        let place = if self.limits().maps_device_memory { Place::Shared } else { Place::Upload };
        let block = self.slab_block(place, bytes.len())?;
        block.buffer.write()?[..bytes.len()].copy_from_slice(bytes);
        Ok(Binding::whole(block, bytes.len().max(1)))
    }
}
