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

/// The sizes of a plane that unpooling doubles, perhaps with one to spare.
#[derive(Clone, Copy, Debug)]
pub struct Doubling {
    pub axes: usize,
    /// With 1 for the missing outer axes.
    pub input: [usize; 3],
    pub output: [usize; 3],
}

impl Doubling {
    /// From shapes `[N, C, spatial...]`.
    fn between(input: &[usize], output: &[usize]) -> Option<Self> {
        let spatial = |shape: &[usize]| {
            let mut sizes = [1; 3];
            sizes[5usize.checked_sub(shape.len())?..].copy_from_slice(shape.get(2..)?);
            Some(sizes)
        };
        if input.len() != output.len() || input.len() < 3 || input[..2] != output[..2] {
            return None;
        }
        let doubles = input[2..]
            .iter()
            .zip(&output[2..])
            .all(|(&input, output)| input > 0 && output / 2 == input);
        let axes = input.len() - 2;
        let input = spatial(input)?;
        let output = spatial(output)?;
        (doubles && output.iter().product::<usize>() < 1 << 31).then_some(Self {
            axes,
            input,
            output,
        })
    }
}

/// One call of unpooling.
#[derive(Clone, Copy, Debug)]
pub struct Unpooling {
    pub addressing: Addressing,
    pub planes: usize,
    pub input_plane: usize,
    pub output_plane: usize,
    /// A hint that each value probably stays in a window of 2 on every axis.
    pub doubling: Option<Doubling>,
    /// Every byte of an element that gets no value.
    pub background: u8,
}

impl Unpooling {
    pub fn new(
        addressing: Addressing,
        planes: usize,
        input: &[usize],
        output: &[usize],
    ) -> TractResult<Self> {
        let [input_len, output_len] =
            [super::limits::byte_size(input, 1)?, super::limits::byte_size(output, 1)?];
        ensure!(
            input_len.is_multiple_of(planes) && output_len.is_multiple_of(planes),
            "values of shape {input:?} do not unpool into {planes} planes of {output:?}"
        );
        let doubling = Doubling::between(input, output).filter(|_| planes == input[0] * input[1]);
        Ok(Self {
            addressing,
            planes,
            input_plane: input_len / planes.max(1),
            output_plane: output_len / planes.max(1),
            doubling,
            background: 0,
        })
    }

    pub fn counts_per_plane(&self) -> bool {
        matches!(self.addressing, Addressing::ScatterFromPlane | Addressing::ScatterWithinPlane)
    }

    /// What is added to the indices of `plane`.
    pub fn base(&self, plane: usize) -> i64 {
        if self.counts_per_plane() { (plane * self.output_plane) as i64 } else { 0 }
    }

    /// The indices that are valid in `plane`.
    pub fn valid(&self, plane: usize) -> Range<i64> {
        let len = (self.planes * self.output_plane) as i64;
        let base = self.base(plane);
        match self.addressing {
            Addressing::Tensor => 0..len,
            Addressing::Scatter | Addressing::ScatterFromPlane => -len - base..len - base,
            Addressing::ScatterWithinPlane => -(self.output_plane as i64)..self.output_plane as i64,
        }
    }

    /// The element that `index` names, found at `position` of the indices.
    pub fn target(&self, position: usize, index: i64) -> TractResult<usize> {
        let plane = position / self.input_plane;
        let valid = self.valid(plane);
        let base = self.base(plane);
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
        let stride = window.strides[axis] as i64;
let (before, after) = window.explicit_pads(axis);
        let overhang = window.extent(axis) - stride - before - after;
        let Some(size) = size.as_i64() else { return Ok(size.clone() * stride + overhang) };
        let unpooled = size.checked_mul(stride).and_then(|len| len.checked_add(overhang));
        unpooled.filter(|len| *len >= 0).map(TDim::Val).with_context(|| {
            format!("spatial axis {axis} of {size} unpools to {size} * {stride} + {overhang}, expected a valid length")
        })
    });
    input[..2].iter().cloned().map(Ok).chain(spatial).collect()
}
