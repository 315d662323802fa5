//! Tensors that stay on the device.

use super::gpu::Gpu;
use super::memory::Block;
use std::fmt;
use std::sync::OnceLock;
use tract_core::internal::*;

/// The shape of a tensor in the pack4 layout, `[items, channels / 4, pixels, 4]`.
///
/// A *pack* is four channels of one pixel, side by side, so that one load gets them all. The last
/// pack of a pixel is padded if the channels do not fill it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pack4 {
    pub items: usize,
    pub channels: usize,
    pub pixels: usize,
}

impl Pack4 {
    pub fn of(shape: &[usize]) -> Option<Self> {
        let (&[items, channels], spatial) = shape.split_first_chunk()?;
        Some(Self { items, channels, pixels: spatial.iter().product() })
    }

    pub fn packs(self) -> usize {
        self.items * self.channels.div_ceil(4) * self.pixels
    }
}

/// The elements of a tensor, in device memory.
#[derive(Clone)]
pub struct DeviceTensor {
    pub block: Arc<Block>,
    pub len: usize,
    pub element_size: usize,
    /// `None` for row-major order.
    pub pack4: Option<Pack4>,
}

impl DeviceTensor {
    /// In bytes, with the padding of pack4.
    pub fn size(&self) -> usize {
        self.pack4.map_or(self.len, |pack4| 4 * pack4.packs()) * self.element_size
    }
}

/// Copies a tensor's elements to the host, as bytes in row-major order.
pub type Fetch = fn(&Arc<Gpu>, &DeviceTensor) -> TractResult<Tensor>;

/// A copy of a tensor in the order that some kernel reads it in.
#[derive(Clone)]
pub struct Rearranged {
    /// Those that decide the order.
    pub sizes: TVec<usize>,
    pub data: DeviceTensor,
}

/// Tensor storage that copies itself back when the host first reads it.
#[derive(Clone)]
pub struct Resident {
    gpu: Arc<Gpu>,
    data: DeviceTensor,
    /// The host may have changed its copy, so that `data` is out of date.
    is_stale: bool,
    /// Given by the job that made the tensor: jobs are built on tensors, and not the other way.
    fetch: Fetch,
    host: OnceLock<PlainStorage>,
    rearranged: OnceLock<Rearranged>,
}

impl Resident {
    pub(super) fn tensor(
        gpu: &Arc<Gpu>,
        data: DeviceTensor,
        fetch: Fetch,
        datum_type: DatumType,
        shape: &[usize],
    ) -> Tensor {
        Tensor::from_storage(
            datum_type,
            shape,
            Self {
                gpu: gpu.clone(),
                data,
                is_stale: false,
                fetch,
                host: OnceLock::new(),
                rearranged: OnceLock::new(),
            },
        )
    }

    /// The storage of a tensor, if its elements are on this device.
    pub fn on<'t>(gpu: &Arc<Gpu>, tensor: &'t Tensor) -> Option<&'t Self> {
        tensor.storage_as::<Self>().filter(|it| Arc::ptr_eq(&it.gpu, gpu) && !it.is_stale)
    }

    pub(super) fn data(&self) -> &DeviceTensor {
        &self.data
    }

    pub(super) fn rearranged(&self) -> &OnceLock<Rearranged> {
        &self.rearranged
    }
}

impl TensorStorage for Resident {
    fn byte_len(&self) -> usize {
        self.data.len * self.data.element_size
    }

    fn is_empty(&self) -> bool {
        self.data.len == 0
    }

    fn deep_clone(&self) -> Box<dyn TensorStorage> {
        Box::new(self.clone())
    }

    fn as_plain_ram(&self) -> Option<&PlainStorage> {
        self.host.get()
    }

    fn as_plain_ram_mut(&mut self) -> Option<&mut PlainStorage> {
        self.materialize_plain_ram().ok()?;
        self.is_stale = true;
        self.host.get_mut()
    }

    fn into_plain_ram(mut self: Box<Self>) -> Option<PlainStorage> {
        self.materialize_plain_ram().ok()?;
        self.host.take()
    }

    fn materialize_plain_ram(&self) -> TractResult<&PlainStorage> {
        if let Some(host) = self.host.get() {
            return Ok(host);
        }
        let bytes = (self.fetch)(&self.gpu, &self.data)?.into_blob()?;
        Ok(self.host.get_or_init(|| bytes.into()))
    }

    fn in_ram(&self) -> bool {
        self.host.get().is_some()
    }

    fn is_exotic(&self) -> bool {
        false
    }

    fn exotic_fact(&self, _: &[usize]) -> TractResult<Option<Box<dyn ExoticFact>>> {
        Ok(None)
    }

    fn dyn_hash(&self, state: &mut dyn std::hash::Hasher) {
        state.write_usize(Arc::as_ptr(&self.data.block).addr());
    }
}

impl PartialEq for Resident {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.data.block, &other.data.block) && !self.is_stale && !other.is_stale
    }
}

impl Eq for Resident {}

impl fmt::Debug for Resident {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes on {}", self.byte_len(), self.gpu.info.name)
    }
}

impl fmt::Display for Resident {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
