//! Lets a kernel that only knows its working precision serve tensors of other types.

use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, Storable};
use crate::spec::element::{Element, typed, typed_mut};
use tract_core::internal::*;

/// Passes values of type `R` through, and takes all others through a stage.
#[derive(Clone, Copy)]
pub struct Converter<R> {
    level: Level,
    /// `None` if the elements are `R`.
    codec: Option<Codec<R>>,
    rounding: Rounding,
    pub element_size: usize,
}

impl<R: Storable> Converter<R> {
    pub fn new(level: Level, element: Element, rounding: Rounding) -> TractResult<Self> {
        let codec = (element != R::ELEMENT).then(|| Codec::new(Format::Number(element)));
        Ok(Self { level, codec: codec.transpose()?, rounding, element_size: element.size() })
    }

    pub fn converts(&self) -> bool {
        self.codec.is_some()
    }

    /// The length of a stage for `len` values.
    pub fn stage_len(&self, len: usize) -> usize {
        if self.converts() { len.saturating_add(MAX_LANES) } else { 0 }
    }

    pub fn read<'a>(&self, bytes: &'a [u8], stage: &'a mut [R]) -> &'a [R] {
        let Some(codec) = &self.codec else { return typed(bytes) };
        let len = bytes.len() / self.element_size;
        codec.decode(self.level, bytes, 1, len, stage);
        &stage[..len]
    }

    /// Stores what `fill` writes.
    pub fn write(&self, bytes: &mut [u8], stage: &mut [R], fill: impl FnOnce(&mut [R])) {
        fill(match self.codec {
            None => typed_mut(bytes),
            Some(_) => &mut stage[..bytes.len() / self.element_size],
        });
        if let Some(codec) = &self.codec {
            codec.encode(self.level, self.rounding, stage, bytes);
        }
    }
}
