//! What unpooling indices mean, and the shape that they point into.

use super::pooling::Window;
use std::ops::Range;
use tract_core::internal::*;

/// How an index names an element of the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Addressing {
    /// MaxUnpool: an offset into the whole tensor.
    #[default]
    Tensor,
    /// ScatterND into a flat tensor: the same, but a negative offset counts from the end.
    Scatter,
    /// As `Scatter`, after the offset of the value's own plane is added.
    ScatterFromPlane,
    /// ScatterElements: an offset into the value's own plane, from its end if negative.
    ScatterWithinPlane,
}

/// One call of unpooling.
#[derive(Clone, Copy, Debug)]
pub struct Unpooling {
    pub addressing: Addressing,
    pub planes: usize,
    pub input_plane: usize,
    pub output_plane: usize,
}

impl Unpooling {
    pub fn counts_per_plane(&self) -> bool {
        matches!(self.addressing, Addressing::ScatterFromPlane | Addressing::ScatterWithinPlane)
    }

    /// What is added to the indices of `plane`.
    pub fn base(&self, plane: usize) -> i64 {
        if self.counts_per_plane() { (plane * self.output_plane) as i64 } else { 0 }
    }

    /// The indices that are valid in `plane`.
    pub fn valid(&self, plane: usize) -> Range<i64> {
        let (len, base) = ((self.planes * self.output_plane) as i64, self.base(plane));
        match self.addressing {
            Addressing::Tensor => 0..len,
            Addressing::Scatter | Addressing::ScatterFromPlane => -len - base..len - base,
            Addressing::ScatterWithinPlane => -(self.output_plane as i64)..self.output_plane as i64,
        }
    }

    /// The element that `index` names, found at `position` of the indices.
    pub fn target(&self, position: usize, index: i64) -> TractResult<usize> {
        let plane = position / self.input_plane;
        let (valid, base) = (self.valid(plane), self.base(plane));
        ensure!(
            valid.contains(&index),
            "index {index} at position {position} is out of range, expected {valid:?}"
        );
        let wrap = match self.addressing {
            Addressing::ScatterWithinPlane if index < 0 => self.output_plane,
            _ if base + index < 0 => self.planes * self.output_plane,
            _ => 0,
        };
        Ok((base + index + wrap as i64) as usize)
    }
}

/// The shape that `window` pools into `input` with nothing left over.
pub fn default_shape(window: &Window, input: &[TDim]) -> TractResult<super::PerAxis<TDim>> {
    let spatial = input[2..].iter().enumerate().map(|(axis, size)| {
        let (stride, (before, after)) = (window.strides[axis] as i64, window.explicit_pads(axis));
        let overhang = window.extent(axis) - stride - before - after;
        let Some(size) = size.as_i64() else { return Ok(size.clone() * stride + overhang) };
        let unpooled = size.checked_mul(stride).and_then(|len| len.checked_add(overhang));
        unpooled.filter(|len| *len >= 0).map(TDim::Val).with_context(|| {
            format!("spatial axis {axis} of {size} unpools to {size} * {stride} + {overhang}, expected a valid length")
        })
    });
    input[..2].iter().cloned().map(Ok).chain(spatial).collect()
}
