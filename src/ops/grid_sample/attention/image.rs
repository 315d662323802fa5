//! Finds the image of a level in a channel-last tensor.

use crate::algebra::view::{Change, View, merged};
use crate::ops::grid_sample::trace::{RoundTrip, rearrangement};
use crate::ops::pattern::upstream;
use crate::ops::quantization::Dequantized;
use crate::spec::grid_expr::SymbolicStrides;
use tract_core::internal::*;

/// Where the items of an image start, and how far apart its pixels are.
pub struct ImageStrides {
    pub items: SymbolicStrides,
    pub pixels: TDim,
}

impl ImageStrides {
    /// `None` unless the channels of the planar view `image` are adjacent.
    fn of(image: &View) -> Option<Self> {
        let stride = |axes: &[Vec<_>]| match &merged(axes.iter().flatten())[..] {
            [] => Some(TDim::Val(1)),
            [only] => Some(only.stride.clone()),
            _ => None,
        };
        let items = View { offset: image.offset.clone(), axes: image.axes[..1].to_vec() }.strides();
        stride(&image.axes[1..2])?
            .is_one()
            .then_some(Self { items, pixels: stride(&image.axes[2..])? })
    }

    /// Those of a planar image of `shape` once it is transposed.
    pub fn transposed(shape: &[TDim]) -> Option<Self> {
        let moved = [0, 2, 3, 1].map(|axis| shape[axis].clone());
        Self::of(&View::of(&moved).after(&[Change::Axes(AxisOp::Move(3, 1))])?)
    }
}

/// The earliest tensor in which an image already lies channel-last.
pub fn channel_last_source(
    model: &TypedModel,
    mut outlet: OutletId,
) -> Option<(OutletId, ImageStrides)> {
    let mut changes = vec![];
    let mut source = None;
    loop {
        let view = View::of(&model.outlet_fact(outlet).ok()?.shape).after(&changes);
        source =
            view.as_ref().and_then(ImageStrides::of).map(|strides| (outlet, strides)).or(source);
        let node = model.node(outlet.node);
        if let Some(change) = rearrangement(model, node) {
            changes.insert(0, change);
            outlet = node.inputs[0];
        } else if let Some(trip) = RoundTrip::ending_in(model, node).filter(|it| is_idle(model, it))
        {
            changes = trip.changes(&changes);
            outlet = trip.first.inputs[0];
        } else {
            return source;
        }
    }
}

/// QDQ graphs quantize again after each reshape, to the values that there already are.
fn is_idle(model: &TypedModel, trip: &RoundTrip) -> bool {
    let floats = upstream(model, trip.first.inputs[0], |node| rearrangement(model, node).is_some());
    Dequantized::at(model, floats).is_some_and(|floats| floats.is_kept_by(trip.quantizer))
}
