//! Brings tensors to the device.

use super::{Binding, CHUNK_BYTES, Job, MAX_ELEMENTS, UploadedSlab, copy_on_host};
use crate::vulkan::memory::Place;
use crate::vulkan::supported;
use crate::vulkan::tensor::{DeviceTensor, Resident};
use std::ops::Range;
use tract_core::internal::*;

/// A tensor that a kernel reads.
#[derive(Clone)]
pub enum JobInput<'a> {
    Host { bytes: &'a [u8], element_size: usize },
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
    pub fn input<'a>(&self, tensor: &'a Tensor) -> TractResult<JobInput<'a>> {
        supported!(
            (1..MAX_ELEMENTS).contains(&tensor.len()),
            "a tensor has {} elements",
            tensor.len()
        );
        Ok(match Resident::on(self.gpu, tensor) {
            Some(resident) => JobInput::Device(resident.data.clone()),
            None => {
                supported!(tensor.is_plain_ram(), "a tensor is on another device");
                JobInput::Host {
                    bytes: tensor.as_bytes(),
                    element_size: tensor.datum_type().size_of(),
                }
            }
        })
    }

    /// An input in row-major order.
    pub fn row_major<'a>(&mut self, tensor: &'a Tensor) -> TractResult<JobInput<'a>> {
        let input = self.input(tensor)?;
        match input.pack4() {
            Some(data) => self.relayout(data, None).map(JobInput::Device),
            None => Ok(input),
        }
    }

    /// A whole input on the device.
    pub fn on_device(&mut self, input: &JobInput) -> TractResult<DeviceTensor> {
        match *input {
            JobInput::Device(ref data) => Ok(data.clone()),
            JobInput::Host { bytes, element_size } => Ok(DeviceTensor {
                block: self.read(input, 0..bytes.len() / element_size)?.block,
                len: bytes.len() / element_size,
                element_size,
                pack4: None,
            }),
        }
    }

    /// Binds some elements of a row-major input. A slab that was uploaded before is used again.
    pub fn read(&mut self, input: &JobInput, elements: Range<usize>) -> TractResult<Binding> {
        let bytes = match *input {
            JobInput::Device(ref data) => return Ok(data.slab(elements)),
            JobInput::Host { bytes, element_size } => {
                &bytes[elements.start * element_size..elements.end * element_size]
            }
        };
        let addresses = bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len();
        if let Some(slab) = self.uploaded.iter().find(|slab| slab.addresses == addresses) {
            return Ok(slab.binding.clone());
        }
        let is_direct = self.limits().maps_device_memory;
        let block =
            self.slab_block(if is_direct { Place::Shared } else { Place::Device }, bytes.len())?;
        if is_direct {
            self.commands.submit()?;
            copy_on_host(bytes, &mut block.buffer.write()?)?;
        } else {
            for (start, chunk) in (0..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
                self.commands.submit()?;
                let staging = self.gpu.block(Place::Upload, chunk.len())?;
                copy_on_host(chunk, &mut staging.buffer.write()?)?;
                let len = chunk.len() as u64;
                let from = staging.buffer.clone().slice(..len);
                let to = block.buffer.clone().slice(start..start + len);
                self.commands.hold(staging);
                // SAFETY: `commands` holds both blocks. They are fresh from the pool, so no other
                // command uses these bytes.
                unsafe { self.commands.copy(from, to, false) }?;
            }
        }
        self.gpu.count(|statistics| statistics.uploads += 1);
        let binding = Binding::whole(block, bytes.len());
        self.uploaded.push(UploadedSlab { addresses, binding: binding.clone() });
        Ok(binding)
    }
}
