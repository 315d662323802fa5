//! Brings results back from the device, or leaves them there.

use super::{Binding, HostTensor, Job, MAX_ALIGNMENT, MAX_ELEMENTS, PendingDownload};
use crate::host::buffers::Buffers;
use crate::vulkan::gpu::Gpu;
use crate::vulkan::import::import;
use crate::vulkan::memory::{Block, Place};
use crate::vulkan::supported;
use crate::vulkan::tensor::{DeviceTensor, Pack4, Resident};
use std::ops::Range;
use tract_core::internal::*;

/// A shader writes a slab smaller than this straight into mapped memory, which saves a transfer.
const DIRECT_BYTES: usize = 64 << 10;

/// A tensor that a kernel writes.
pub struct Output {
    datum_type: DatumType,
    shape: TVec<usize>,
    /// Set if it is put together on the device. If not, it comes back slab by slab.
    data: Option<DeviceTensor>,
    /// Its number among the job's host tensors, unless it stays on the device.
    host: Option<usize>,
}

impl Job<'_> {
    /// With `keep`, the tensor stays on the device if it fits there. With `pack4`, it has to fit a
    /// binding.
    pub fn output(
        &mut self,
        buffers: &Buffers,
        datum_type: DatumType,
        shape: &[usize],
        keep: bool,
        pack4: Option<Pack4>,
    ) -> TractResult<Output> {
        let size = crate::spec::limits::byte_size(shape, datum_type.size_of())?;
        let element_size = datum_type.size_of();
        let len = size / element_size;
        supported!((1..MAX_ELEMENTS).contains(&len), "an output has {len} elements");
        let keep = keep && size <= self.limits().memory_bytes;
        let data = (keep || pack4.is_some())
            .then(|| self.allocate(len, element_size, pack4))
            .transpose()?;
        let host = (!keep)
            .then(|| buffers.output(datum_type, shape))
            .transpose()?
            .map(|tensor| self.host(tensor));
        Ok(Output { datum_type, shape: shape.into(), data, host })
    }

    fn host(&mut self, mut tensor: Tensor) -> usize {
        let imported = if self.gpu.memory.is_unified {
            None
        } else {
            // SAFETY: the tensor goes to `hosts`, which outlives `commands`. It is written through
            // its lease, and only taken out after a `wait`.
            unsafe { import(self.gpu.queue.device(), &mut tensor) }
        };
        self.hosts.push(HostTensor { imported, tensor });
        self.hosts.len() - 1
    }

    /// Binds some elements of an output, or all of one in pack4.
    pub fn write(&mut self, output: &Output, elements: Range<usize>) -> TractResult<Binding> {
        match &output.data {
            Some(data) if data.pack4.is_some() => Ok(data.whole()),
            Some(data) => Ok(data.slab(elements)),
            None => {
                let size = elements.len() * output.datum_type.size_of();
                let is_direct =
                    self.gpu.memory.is_unified || (size < DIRECT_BYTES && !self.gpu.options.timing);
                Ok(Binding::whole(
                    self.slab_block(if is_direct { Place::Download } else { Place::Device }, size)?,
                    size,
                ))
            }
        }
    }

    /// Starts to bring back a slab from `write`, unless its output is put together on the device.
    /// Call it once all the shaders that write the slab are launched.
    pub fn download_slab(
        &mut self,
        output: &Output,
        elements: Range<usize>,
        slab: &Binding,
    ) -> TractResult<()> {
        let (Some(host), None) = (output.host, &output.data) else { return Ok(()) };
        let size = output.datum_type.size_of();
        self.download(&slab.block, host, elements.start * size..elements.end * size)
    }

    /// Copies the start of `block` to some bytes of a host tensor.
    fn download(
        &mut self,
        block: &Arc<Block>,
        host: usize,
        bytes: Range<usize>,
    ) -> TractResult<()> {
        self.gpu.count(|statistics| statistics.downloads += 1);
        self.commands.hold(block.clone());
        let source = block.buffer.clone().slice(..bytes.len() as u64);
        // An import covers whole pages only. What lies past them goes through mapped memory.
        let mut done = 0;
        if let Some(imported) = self.hosts[host]
            .imported
            .clone()
            .filter(|imported| imported.size() > bytes.start as u64)
        {
            done = bytes.len().min(imported.size() as usize - bytes.start);
            let from = source.clone().slice(..done as u64);
            let to = imported.slice(bytes.start as u64..(bytes.start + done) as u64);
            // SAFETY: `commands` holds the block, and `hosts` keeps the imported tensor, which the
            // host only touches after a `wait`.
            unsafe { self.commands.copy(from, to, true) }?;
        }
        if done < bytes.len() {
            let mut mapped = source.slice(done as u64..);
            let mut block = block.clone();
            if mapped.mapped_slice().is_err() {
                block = self.gpu.block(Place::Download, bytes.len() - done)?;
                let staging = block.buffer.clone().slice(..mapped.size());
                // SAFETY: `commands` holds the source, and `downloads` keeps the staging block,
                // unread, until a `wait`.
                unsafe { self.commands.copy(mapped, staging.clone(), true) }?;
                mapped = staging;
            }
            self.downloads.push(PendingDownload {
                mapped,
                _block: block,
                host,
                start: bytes.start + done,
            });
        }
        Ok(())
    }

    fn bring_back(&mut self, data: &DeviceTensor, host: usize) -> TractResult<()> {
        let row_major =
            if data.pack4.is_some() { self.relayout(data, None)? } else { data.clone() };
        self.download(&row_major.block, host, 0..row_major.size())
    }

    /// Brings a resident tensor back, in a job of its own.
    pub(super) fn fetch(gpu: &Arc<Gpu>, data: &DeviceTensor) -> TractResult<Tensor> {
        let mut job = Job::new(gpu);
        let bytes = Tensor::zero_aligned::<u8>(&[data.len * data.element_size], MAX_ALIGNMENT)?;
        let host = job.host(bytes);
        job.bring_back(data, host)?;
        job.wait()?;
        Ok(std::mem::take(&mut job.hosts[host].tensor))
    }

    /// A tensor that stays on the device.
    pub fn keep(
        mut self,
        data: DeviceTensor,
        datum_type: DatumType,
        shape: &[usize],
    ) -> TractResult<TValue> {
        self.wait()?;
        Ok(Resident::tensor(self.gpu, data, Job::fetch, datum_type, shape).into())
    }

    pub fn finish(
        mut self,
        outputs: impl IntoIterator<Item = Output>,
    ) -> TractResult<TVec<TValue>> {
        let outputs: TVec<Output> = outputs.into_iter().collect();
        for (data, host) in
            outputs.iter().filter_map(|output| output.data.as_ref().zip(output.host))
        {
            self.bring_back(data, host)?;
        }
        self.wait()?;
        let tensor = |output: Output| match (output.host, output.data) {
            (Some(host), _) => Ok(std::mem::take(&mut self.hosts[host].tensor)),
            (None, data) => Ok(Resident::tensor(
                self.gpu,
                data.context("an output is nowhere")?,
                Job::fetch,
                output.datum_type,
                &output.shape,
            )),
        };
        outputs.into_iter().map(tensor).map(|tensor| tensor.map(TValue::from)).collect()
    }
}
