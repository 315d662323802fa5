//! Brings a chunk's input into the form that a kernel reads, and its maxima into the output's type.

use super::chunks::Chunk;
use super::layout::MARGIN;
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, Storable};
use crate::spec::element::{Element, Elements, typed};
use crate::spec::pooling::{PoolAxis, Pooling};
use bytemuck::{Pod, cast_slice_mut};
use std::ops::Range;
use tract_core::prelude::TractResult;

/// What its methods return has margins, and is either part of the input or a copy in `buffer`.
pub struct Staging<'a, R> {
    level: Level,
    input: Elements<'a>,
    codec: Codec<R>,
    /// Keeps the order of the elements, but perhaps not their values.
    order_codec: Codec<R>,
    /// Without indices, kernels stop at the lowest `R`. A narrower float has to stop at its own.
    lowest: Option<R>,
}

impl<'a, R: Storable> Staging<'a, R> {
    pub fn new(level: Level, pooling: &Pooling, input: Elements<'a>) -> TractResult<Self> {
        let element = input.element;
        let lowest = match element {
            _ if pooling.numbering.is_some() || element == R::ELEMENT => None,
            Element::F16 => Some(half::f16::MIN.into()),
            Element::Bf16 => Some(half::bf16::MIN.into()),
            Element::F32 => Some(f32::MIN.into()),
            _ => None,
        };
        Ok(Self {
            level,
            input,
            codec: Codec::new(Format::Number(element))?,
            order_codec: Codec::new(Format::Number(ordered_as(pooling, element)))?,
            lowest: lowest.map(R::of),
        })
    }

    /// The chunk's elements as they are stored.
    pub fn stored<'s>(&'s self, chunk: &Chunk, buffer: &'s mut [R]) -> &'s [u8] {
        self.in_place(chunk).unwrap_or_else(|| {
            let bytes = self.input_bytes(chunk.inputs());
            let margin = MARGIN * self.input.element.size();
            let staged = &mut cast_slice_mut(buffer)[..bytes.len() + 2 * margin];
            clear_margins::<u8>(staged, margin).copy_from_slice(bytes);
            staged
        })
    }

    /// Numbers in the order of the chunk's elements, which `encode` turns back into them.
    pub fn ordered<'s>(&'s self, chunk: &Chunk, buffer: &'s mut [R]) -> &'s [R] {
        match self.in_place(chunk) {
            Some(bytes) if self.input.element == R::ELEMENT => typed(bytes),
            _ => self.decode(&self.order_codec, chunk, buffer),
        }
    }

    /// A copy of the values of the chunk's elements.
    pub fn values<'s>(&self, chunk: &Chunk, buffer: &'s mut [R]) -> &'s mut [R] {
        self.decode(&self.codec, chunk, buffer)
    }

    /// Fills `output` from the start of `maxima`.
    pub fn encode(&self, maxima: &mut [R], output: &mut [u8]) {
        if let Some(lowest) = self.lowest {
            for value in &mut maxima[..output.len() / self.input.element.size()] {
                *value = if *value < lowest { lowest } else { *value };
            }
        }
        self.order_codec.encode(self.level, Rounding::EXACT, maxima, output);
    }

    /// Exactly these elements, with no margins.
    pub fn input_bytes(&self, elements: Range<usize>) -> &'a [u8] {
        &self.input.bytes_from(elements.start)[..elements.len() * self.input.element.size()]
    }

    /// `None` if the chunk is too near an end of the tensor to have margins there.
    fn in_place(&self, chunk: &Chunk) -> Option<&'a [u8]> {
        let inputs = chunk.inputs();
        let fits = inputs.start >= MARGIN && inputs.end + MARGIN <= self.input.len();
        fits.then(|| self.input_bytes(inputs.start - MARGIN..inputs.end + MARGIN))
    }

    fn decode<'s>(&self, codec: &Codec<R>, chunk: &Chunk, buffer: &'s mut [R]) -> &'s mut [R] {
        let len = chunk.inputs().len();
        let staged = &mut buffer[..len + 2 * MARGIN];
        codec.decode(self.level, self.input.bytes_from(chunk.start), 1, len, &mut staged[MARGIN..]);
        clear_margins(staged, MARGIN);
        staged
    }
}

/// The type to read `element` as. Read as bf16, which is only a shift, f16 keeps its order. Its NaN
/// and its infinity are then not those of f32, so no kernel may have to skip the one or make
/// the other.
fn ordered_as(pooling: &Pooling, element: Element) -> Element {
    let only_picks =
        pooling.numbering.is_some() && pooling.axes.iter().all(PoolAxis::is_never_empty);
    if element == Element::F16 && only_picks { Element::Bf16 } else { element }
}

/// Returns what is between them. Stale bits could be NaN or subnormal, which would cost time.
fn clear_margins<T: Pod>(staged: &mut [T], margin: usize) -> &mut [T] {
    let end = staged.len() - margin;
    staged[..margin].fill(T::zeroed());
    staged[end..].fill(T::zeroed());
    &mut staged[margin..end]
}
