//! One node's use of the device: slabs of its inputs go up, shaders run, and slabs come back.
//!
//! Each slab is submitted as soon as it is copied, so the device transfers and computes while the
//! host copies the next.

use super::commands::{Commands, Launch};
use super::gpu::Gpu;
use super::import::import;
use super::memory::{Block, Place};
use super::shader::{Access, GROUP_THREADS, Shader};
use super::tensor::{Packed, Resident, Stored};
use super::{Limits, supported};
use crate::host::buffers::Buffers;
use crate::host::threads::Team;
use std::ops::Range;
use tract_core::internal::*;
use vulkano::buffer::Subbuffer;

/// Large enough to hide the cost of a submission, and small enough that the last one is quick.
const CHUNK_BYTES: usize = 2 << 20;

/// A shader writes less than this straight into host memory, which saves a transfer.
const DIRECT_BYTES: usize = 64 << 10;

/// A texel, and the coarsest alignment that a device may ask of a binding.
const TEXEL_BYTES: usize = 16;
const MAX_ALIGNMENT: usize = 256;

/// Shaders count elements in 32 bits, with room to spare.
const MAX_ELEMENTS: usize = 1 << 30;

/// What a shader sees of a tensor.
#[derive(Clone)]
pub struct Binding {
    block: Arc<Block>,
    bytes: Range<usize>,
    /// Elements before the first one that was asked for.
    pub base: usize,
}

/// A tensor that a kernel reads.
#[derive(Clone)]
pub enum Input<'a> {
    Host { bytes: &'a [u8], element_size: usize },
    Device(Stored),
}

/// A tensor that a kernel writes.
pub struct Output {
    datum_type: DatumType,
    shape: TVec<usize>,
    /// It is put together on the device. If not, it comes back slab by slab.
    stored: Option<Stored>,
    /// Its number among the job's host tensors, unless it stays on the device.
    host: Option<usize>,
}

struct HostTensor {
    /// Dropped before the memory that it maps.
    imported: Option<Subbuffer<[u8]>>,
    tensor: Tensor,
}

pub struct Job<'g> {
    /// First, so that the device is done before anything else is dropped.
    commands: Commands<'g>,
    gpu: &'g Arc<Gpu>,
    /// By the address and the length of their bytes on the host.
    uploaded: Vec<(Range<usize>, Binding)>,
    arriving: Vec<Arrival>,
    hosts: Vec<HostTensor>,
    /// Of slabs, since the device was last idle.
    held_bytes: usize,
}

/// Bytes in a mapped block that belong at `start` of a host tensor.
struct Arrival {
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
        Self { block, bytes: 0..size.next_multiple_of(TEXEL_BYTES), base: 0 }
    }
}

impl Stored {
    fn size(&self) -> usize {
        self.packed.map_or(self.len, |packed| 4 * packed.texels()) * self.element_size
    }

    pub fn whole(&self) -> Binding {
        Binding::whole(self.block.clone(), self.size())
    }

    fn slab(&self, elements: Range<usize>) -> Binding {
        let start = elements.start * self.element_size / MAX_ALIGNMENT * MAX_ALIGNMENT;
        let end = (elements.end * self.element_size).next_multiple_of(TEXEL_BYTES);
        Binding {
            block: self.block.clone(),
            bytes: start..end,
            base: elements.start - start / self.element_size,
        }
    }
}

impl Input<'_> {
    pub fn packed(&self) -> Option<&Stored> {
        if let Self::Device(stored @ Stored { packed: Some(_), .. }) = self {
            Some(stored)
        } else {
            None
        }
    }
}

fn copy(from: &[u8], to: &mut [u8]) -> TractResult<()> {
    let team = Team::for_work(from.len() as u64 / 2);
    let each = from.len().div_ceil(team.threads).max(1);
    team.run(from.chunks(each).zip(to.chunks_mut(each)), |pieces| {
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
            arriving: vec![],
            hosts: vec![],
            held_bytes: 0,
        }
    }

    pub fn limits(&self) -> Limits {
        self.gpu.options.limits
    }

    pub fn packing(&self) -> super::Packing {
        self.gpu.options.packing
    }

    /// How many of `count` units go in a slab, if a unit has `bytes` in each of its bindings.
    /// With `overlaps`, slabs are also small enough to overlap their transfers.
    pub fn units_per_slab(&self, count: usize, bytes: &[usize], overlaps: bool) -> usize {
        let room = self.limits().binding_bytes.saturating_sub(MAX_ALIGNMENT + TEXEL_BYTES);
        let most = (room / bytes.iter().copied().fold(1, usize::max)).min(count);
        let overlaps = overlaps && !self.gpu.options.timing;
        if overlaps {
            most.min((2 * CHUNK_BYTES).div_ceil(bytes.iter().sum::<usize>().max(1)))
        } else {
            most
        }
    }

    pub fn fits(&self, bytes: usize) -> bool {
        self.units_per_slab(1, &[bytes], false) == 1
    }

    pub fn input<'a>(&self, tensor: &'a Tensor) -> TractResult<Input<'a>> {
        supported!(
            (1..MAX_ELEMENTS).contains(&tensor.len()),
            "a tensor has {} elements",
            tensor.len()
        );
        Ok(match Resident::on(self.gpu, tensor) {
            Some(resident) => Input::Device(resident.stored.clone()),
            None => {
                supported!(tensor.is_plain_ram(), "a tensor is on another device");
                Input::Host {
                    bytes: tensor.as_bytes(),
                    element_size: tensor.datum_type().size_of(),
                }
            }
        })
    }

    /// An input in row-major order.
    pub fn planar<'a>(&mut self, tensor: &'a Tensor) -> TractResult<Input<'a>> {
        let input = self.input(tensor)?;
        input
            .packed()
            .map(|packed| self.relayout(packed, None))
            .transpose()
            .map(|unpacked| unpacked.map_or(input.clone(), Input::Device))
    }

    pub fn allocate(
        &self,
        len: usize,
        element_size: usize,
        packed: Option<Packed>,
    ) -> TractResult<Stored> {
        let size = packed.map_or(len, |packed| 4 * packed.texels()) * element_size;
        Ok(Stored { block: self.gpu.memory.block(Place::Device, size)?, len, element_size, packed })
    }

    /// A whole input on the device.
    pub fn store(&mut self, input: &Input) -> TractResult<Stored> {
        match *input {
            Input::Device(ref stored) => Ok(stored.clone()),
            Input::Host { bytes, element_size } => Ok(Stored {
                block: self.read(input, 0..bytes.len() / element_size)?.block,
                len: bytes.len() / element_size,
                element_size,
                packed: None,
            }),
        }
    }

    /// Binds some elements of a row-major input. A slab that was uploaded before is used again.
    pub fn read(&mut self, input: &Input, elements: Range<usize>) -> TractResult<Binding> {
        let bytes = match *input {
            Input::Device(ref stored) => return Ok(stored.slab(elements)),
            Input::Host { bytes, element_size } => {
                &bytes[elements.start * element_size..elements.end * element_size]
            }
        };
        let key = bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len();
        if let Some((_, binding)) = self.uploaded.iter().find(|(known, _)| *known == key) {
            return Ok(binding.clone());
        }
        let is_direct = self.limits().maps_device_memory;
        let block =
            self.slab_block(if is_direct { Place::Shared } else { Place::Device }, bytes.len())?;
        if is_direct {
            self.commands.submit()?;
            copy(bytes, &mut block.buffer.write()?)?;
        } else {
            for (start, chunk) in (0..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
                self.commands.submit()?;
                let staging = self.gpu.memory.block(Place::Upload, chunk.len())?;
                copy(chunk, &mut staging.buffer.write()?)?;
                let len = chunk.len() as u64;
                self.commands.copy(
                    staging.buffer.clone().slice(..len),
                    block.buffer.clone().slice(start..start + len),
                    false,
                )?;
                self.commands.hold(staging);
            }
        }
        self.commands.state.statistics.uploads += 1;
        self.uploaded.push((key, Binding::whole(block.clone(), bytes.len())));
        Ok(Binding::whole(block, bytes.len()))
    }

    /// Memory for a slab. Once slabs exceed the limit, the device finishes with the earlier ones.
    fn slab_block(&mut self, place: Place, size: usize) -> TractResult<Arc<Block>> {
        if self.held_bytes + size > self.limits().memory_bytes / 2 {
            self.settle()?;
            self.uploaded.clear();
        }
        self.held_bytes += size;
        let block = self.gpu.memory.block(place, size)?;
        self.commands.hold(block.clone());
        Ok(block)
    }

    /// Zeroed words that the host can read once the job has settled.
    pub fn flag(&mut self) -> TractResult<Binding> {
        let block = self.slab_block(Place::Download, TEXEL_BYTES)?;
        block.buffer.write()?.fill(0);
        Ok(Binding::whole(block, TEXEL_BYTES))
    }

    pub fn is_raised(&mut self, flag: &Binding) -> TractResult<bool> {
        self.settle()?;
        Ok(flag.block.buffer.read()?[0] != 0)
    }

    /// With `keep`, the tensor stays on the device if it fits there. A packed one fits a binding.
    pub fn output(
        &mut self,
        buffers: &Buffers,
        datum_type: DatumType,
        shape: &[usize],
        keep: bool,
        packed: Option<Packed>,
    ) -> TractResult<Output> {
        let (size, element_size) =
            (crate::spec::limits::byte_size(shape, datum_type.size_of())?, datum_type.size_of());
        let len = size / element_size;
        supported!((1..MAX_ELEMENTS).contains(&len), "an output has {len} elements");
        let keep = keep && size <= self.limits().memory_bytes;
        let stored = (keep || packed.is_some())
            .then(|| self.allocate(len, element_size, packed))
            .transpose()?;
        let host = (!keep)
            .then(|| buffers.output(datum_type, shape))
            .transpose()?
            .map(|tensor| self.host(tensor));
        Ok(Output { datum_type, shape: shape.into(), stored, host })
    }

    fn host(&mut self, mut tensor: Tensor) -> usize {
        let imported = if self.gpu.memory.is_unified {
            None
        } else {
            import(self.gpu.queue.device(), &mut tensor)
        };
        self.hosts.push(HostTensor { imported, tensor });
        self.hosts.len() - 1
    }

    /// Binds some elements of an output, or all of a packed one.
    pub fn write(&mut self, output: &Output, elements: Range<usize>) -> TractResult<Binding> {
        match &output.stored {
            Some(stored) if stored.packed.is_some() => Ok(stored.whole()),
            Some(stored) => Ok(stored.slab(elements)),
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

    /// Sends a slab from `write` on its way, once all its shaders are launched.
    pub fn deliver(
        &mut self,
        output: &Output,
        elements: Range<usize>,
        slab: &Binding,
    ) -> TractResult<()> {
        let (Some(host), None) = (output.host, &output.stored) else { return Ok(()) };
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
        self.commands.state.statistics.downloads += 1;
        self.commands.hold(block.clone());
        let (source, mut done) = (block.buffer.clone().slice(..bytes.len() as u64), 0);
        if let Some(imported) = self.hosts[host]
            .imported
            .clone()
            .filter(|imported| imported.size() > bytes.start as u64)
        {
            done = bytes.len().min(imported.size() as usize - bytes.start);
            self.commands.copy(
                source.clone().slice(..done as u64),
                imported.slice(bytes.start as u64..(bytes.start + done) as u64),
                true,
            )?;
        }
        if done < bytes.len() {
            let (mut mapped, mut block) = (source.slice(done as u64..), block.clone());
            if mapped.mapped_slice().is_err() {
                block = self.gpu.memory.block(Place::Download, bytes.len() - done)?;
                let staging = block.buffer.clone().slice(..mapped.size());
                self.commands.copy(
                    std::mem::replace(&mut mapped, staging.clone()),
                    staging,
                    true,
                )?;
            }
            self.arriving.push(Arrival { mapped, _block: block, host, start: bytes.start + done });
        }
        Ok(())
    }

    /// Runs `threads` threads of a shader, in as many launches as the limit on groups asks.
    pub fn run(
        &mut self,
        shader: &Shader,
        bindings: &[&Binding],
        parameters: &[usize],
        threads: usize,
    ) -> TractResult<()> {
        let limits = self.limits();
        supported!(
            bindings.len() <= limits.bindings,
            "a shader needs {} buffers, and the device has {}",
            bindings.len(),
            limits.bindings
        );
        supported!(
            bindings.iter().all(|binding| binding.bytes.len() <= limits.binding_bytes),
            "a tensor cannot be split to fit {} bytes",
            limits.binding_bytes
        );
        let pipeline = self.commands.state.pipelines.pipeline(shader)?;
        let set = self
            .commands
            .state
            .pipelines
            .set(bindings.iter().map(|binding| binding.buffer()).collect())?;
        bindings.iter().for_each(|binding| self.commands.hold(binding.block.clone()));
        for first in (0..threads).step_by(limits.groups * GROUP_THREADS) {
            let mut words = [0; 32];
            words
                .iter_mut()
                .zip([first, threads, 0].iter().chain(parameters))
                .for_each(|(word, &value)| *word = value as u32);
            let groups = (threads - first).div_ceil(GROUP_THREADS).min(limits.groups) as u32;
            self.commands.launch(Launch {
                pipeline: pipeline.clone(),
                set: set.clone(),
                parameters: words,
                groups,
            })?;
        }
        Ok(())
    }

    /// Sets the first `len` elements of a binding to `bits`.
    pub fn fill(
        &mut self,
        binding: &Binding,
        element_size: usize,
        len: usize,
        bits: usize,
    ) -> TractResult<()> {
        self.run(
            &Shader::new("fill", 1).buffer("output", Access::Write(element_size)),
            &[binding],
            &[binding.base, bits],
            len,
        )
    }

    /// The same elements in another layout.
    pub fn relayout(&mut self, from: &Stored, to: Option<Packed>) -> TractResult<Stored> {
        let (size, result) = (from.element_size, self.allocate(from.len, from.element_size, to)?);
        let shader = Shader::new("relayout", 1)
            .constant("FROM_PACKED", from.packed.is_some())
            .constant("TO_PACKED", to.is_some());
        let shader =
            shader.buffer("input", Access::Read(size)).buffer("output", Access::WriteTexels(size));
        let [input, output] = [from.packed, to]
            .map(|packed| packed.map_or([1, 1], |packed| [packed.channels, packed.pixels]));
        let threads = to.map_or(from.len.div_ceil(4), Packed::texels);
        self.run(
            &shader,
            &[&from.whole(), &result.whole()],
            &[&[from.len], &input[..], &output].concat(),
            threads,
        )?;
        self.commands.state.statistics.relayouts += 1;
        Ok(result)
    }

    /// Waits for the device, and copies out what has arrived.
    fn settle(&mut self) -> TractResult<()> {
        self.commands.wait()?;
        for Arrival { mapped, _block, host, start } in self.arriving.drain(..) {
            copy(&mapped.read()?, &mut self.hosts[host].tensor.as_bytes_mut()[start..])?;
        }
        self.held_bytes = 0;
        Ok(())
    }

    fn bring_back(&mut self, stored: &Stored, host: usize) -> TractResult<()> {
        let planar =
            if stored.packed.is_some() { self.relayout(stored, None)? } else { stored.clone() };
        self.download(&planar.block, host, 0..planar.size())
    }

    /// The bytes of a tensor on the device.
    pub(super) fn fetch(mut self, stored: &Stored) -> TractResult<Tensor> {
        let host = self
            .host(Tensor::zero_aligned::<u8>(&[stored.len * stored.element_size], MAX_ALIGNMENT)?);
        self.bring_back(stored, host)?;
        self.settle()?;
        Ok(std::mem::take(&mut self.hosts[host].tensor))
    }

    /// A tensor that stays on the device.
    pub fn keep(
        mut self,
        stored: Stored,
        datum_type: DatumType,
        shape: &[usize],
    ) -> TractResult<TValue> {
        self.settle()?;
        Ok(Resident::tensor(self.gpu, stored, datum_type, shape).into())
    }

    pub fn finish(
        mut self,
        outputs: impl IntoIterator<Item = Output>,
    ) -> TractResult<TVec<TValue>> {
        let outputs: TVec<Output> = outputs.into_iter().collect();
        for (stored, host) in
            outputs.iter().filter_map(|output| output.stored.as_ref().zip(output.host))
        {
            self.bring_back(stored, host)?;
        }
        self.settle()?;
        let tensor = |output: Output| match (output.host, output.stored) {
            (Some(host), _) => Ok(std::mem::take(&mut self.hosts[host].tensor)),
            (None, stored) => Ok(Resident::tensor(
                self.gpu,
                stored.context("an output is nowhere")?,
                output.datum_type,
                &output.shape,
            )),
        };
        outputs.into_iter().map(tensor).map(|tensor| tensor.map(TValue::from)).collect()
    }
}
