//! Element types, and tensor data seen through them.

use std::sync::LazyLock;
use tract_core::internal::*;

/// Looked up by name, because the oldest tract that we support has no bf16.
static BF16: LazyLock<Option<DatumType>> = LazyLock::new(|| "bf16".parse().ok());

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    Bool,
}

impl Element {
    /// `role` names the tensor in the error.
    pub fn of(datum_type: DatumType, role: &str) -> TractResult<Self> {
        Ok(match datum_type {
            DatumType::F16 => Self::F16,
            DatumType::F32 => Self::F32,
            DatumType::F64 => Self::F64,
            DatumType::U8 => Self::U8,
            DatumType::I8 => Self::I8,
            DatumType::U16 => Self::U16,
            DatumType::I16 => Self::I16,
            DatumType::U32 => Self::U32,
            DatumType::I32 => Self::I32,
            DatumType::U64 => Self::U64,
            DatumType::I64 => Self::I64,
            DatumType::Bool => Self::Bool,
            other if Some(other) == *BF16 => Self::Bf16,
            other => bail!("{role} has type {other:?}, expected a float, an integer or bool"),
        })
    }

    pub fn float(datum_type: DatumType, role: &str) -> TractResult<Self> {
        Self::of(datum_type, role).ok().filter(|element| element.is_float()).with_context(|| {
            format!("{role} has type {datum_type:?}, expected f16, bf16, f32 or f64")
        })
    }

    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::F16 | Self::Bf16 | Self::U16 | Self::I16 => 2,
            Self::F32 | Self::U32 | Self::I32 => 4,
            Self::F64 | Self::U64 | Self::I64 => 8,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether an f32 holds every value of this type.
    pub const fn fits_f32(self) -> bool {
        self.size() < 4 || matches!(self, Self::F32)
    }
}

/// The elements of a tensor, without its shape.
#[derive(Clone, Copy, Debug)]
pub struct Elements<'a> {
    pub element: Element,
    /// Empty while the tensor is on a device.
    pub bytes: &'a [u8],
    pub tensor: &'a Tensor,
}

impl<'a> Elements<'a> {
    pub fn of(tensor: &'a Tensor, role: &str) -> TractResult<Self> {
        let bytes = if tensor.is_plain_ram() { tensor.as_bytes() } else { &[] };
        Ok(Self { element: Element::of(tensor.datum_type(), role)?, bytes, tensor })
    }

    pub fn len(&self) -> usize {
        self.tensor.len()
    }

    /// The bytes from element `start` on.
    pub fn bytes_from(&self, start: usize) -> &'a [u8] {
        &self.bytes[start * self.element.size()..]
    }
}

/// `bytemuck::cast_slice` for bytes that may be empty, and then have no alignment.
#[inline(always)]
pub fn typed<T: bytemuck::Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

#[inline(always)]
pub fn typed_mut<T: bytemuck::Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}
