//! Takes over tract's Resize and NearestUpsample.

use super::{Resize, Target, read_requests};
use crate::ops::pattern::{Patch, constant, replace};
use crate::spec::element::Element;
use crate::spec::resize::{Coordinates, NearestMode, Resizing};
use tract_core::internal::*;
use tract_core::ops::nn::resize as stock;

/// Our op for one of tract's nodes, which takes just its first input.
pub fn equivalent(model: &TypedModel, node: &TypedNode) -> TractResult<Option<Resize>> {
    if let Some(op) = node.op_as::<stock::NearestUpsample>() {
        let resizing = Resizing {
            coordinates: Coordinates::Asymmetric,
            nearest_mode: NearestMode::Floor,
            ..Resizing::default()
        };
        let scales: Vec<_> = op.scales.iter().map(|&scale| scale as f32).collect();
        return on_every_axis(model, node, resizing, &tensor1(&scales));
    }
    rule_if_some!(op = node.op_as::<stock::Resize>());
    let resizing = Resizing {
        mode: op.interpolator.as_str().parse()?,
        coordinates: op.coord_transformer.as_str().parse()?,
        nearest_mode: op.nearest.as_str().parse()?,
        ..Resizing::default()
    };
    let slots = [op.optional_scales_input, op.optional_sizes_input].into_iter().flatten();
    let mut lists = slots.map(|slot| constant(model, *node.inputs.get(slot)?));
    rule_if_some!(list = lists.find(|list| list.is_none_or(|list| list.len() > 0)).flatten());
    on_every_axis(model, node, resizing, list)
}

/// Our op for a node that resizes its first input by `list`, if it gives the same shape.
pub fn on_every_axis(
    model: &TypedModel,
    node: &TypedNode,
    resizing: Resizing,
    list: &Tensor,
) -> TractResult<Option<Resize>> {
    let input = model.outlet_fact(node.inputs[0])?;
    rule_if!(list.len() == input.rank() && Element::of(input.datum_type, "the input").is_ok());
    let requests = read_requests(list)?.into_iter().enumerate();
    let targets = requests.map(|(axis, request)| Target::new(axis, Some(request))).collect();
    let op = Resize::new(resizing, targets)?.for_input(&input.shape, &model.symbols)?;
    let inputs = vec![input; 1 + usize::from(op.crops())];
    rule_if!(op.output_facts(&inputs)?[0].shape == node.outputs[0].fact.shape);
    Ok(Some(op))
}

pub fn adopt(model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(op = equivalent(model, node)?);
    replace(model, node, op, &node.inputs[..1], &[node.id.into()])
}
