//! Resize's attributes, and one call of it.

mod attributes;
mod length;
mod taps;

pub use attributes::{AspectRatio, Coordinates, NearestMode, Resizing};
pub use length::{Outcome, Request, outcomes, scaled};
pub use taps::AxisMap;

use super::PerAxis;
use super::axis_taps::AxisTaps;
use super::element::Element;
use super::limits;
use super::sampling::Interpolation;
use tract_core::internal::*;

/// An axis that changes.
#[derive(Debug)]
pub struct ResizedAxis {
    pub axis: usize,
    pub taps: AxisTaps,
}

#[derive(Debug)]
pub struct ResizeCall {
    pub resizing: Resizing,
    pub element: Element,
    pub input: PerAxis<usize>,
    pub output: PerAxis<usize>,
    /// Outermost first. There are none if the output is empty.
    pub axes: Vec<ResizedAxis>,
}

impl ResizeCall {
    /// `maps` has one for each axis of the input.
    pub fn new(resizing: Resizing, element: Element, maps: &[AxisMap]) -> TractResult<Self> {
        let input: PerAxis<_> = maps.iter().map(|map| map.input).collect();
        let output: PerAxis<_> = maps.iter().map(|map| map.output).collect();
        let mut axes = vec![];
        if limits::byte_size(&output, element.size())? > 0 {
            ensure!(!input.contains(&0), "the input has shape {input:?}, expected some elements");
            for (axis, map) in maps.iter().enumerate().filter(|(_, map)| !map.is_identity()) {
                axes.push(ResizedAxis { axis, taps: map.taps(&resizing)? });
            }
        }
        let call = Self { resizing, element, input, output, axes };
        // Axes are resized one after another, and those that shrink first.
        for ResizedAxis { axis, taps } in &call.axes {
            let work = |shape: &[usize]| {
                let lines = limits::work(shape.iter().copied()) / shape[*axis].max(1) as u64;
                lines.saturating_mul(limits::work([taps.len(), taps.longest()]))
            };
            limits::check_work(work(&call.input).max(work(&call.output)))?;
        }
        Ok(call)
    }

    /// Whether each output is an element of the input, bit for bit.
    pub fn copies(&self) -> bool {
        self.resizing.mode == Interpolation::Nearest || self.axes.is_empty()
    }

    /// How far an integer may fall short of a whole number, relatively, and still be that number:
    /// weights do not sum to exactly 1, and a flat area must stay flat.
    pub fn tolerance(&self, epsilon: f64) -> f64 {
        epsilon * self.axes.iter().map(|axis| 4 + axis.taps.longest()).sum::<usize>() as f64
    }

    /// Whether integers go to the nearest one, as onnxruntime has it. Otherwise they are truncated.
    pub fn rounds(&self) -> bool {
        self.resizing.antialias
    }

    /// The extrapolated value, as the one element of a tensor of this type.
    pub fn extrapolated(&self, datum_type: DatumType) -> TractResult<Tensor> {
        Ok(tensor0(self.resizing.extrapolation_value).cast_to_dt(datum_type)?.into_owned())
    }
}
