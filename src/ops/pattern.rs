//! What every rewrite needs: the switch, and ways to look at a node's neighbours.

use crate::ops::wiring::Wiring;
use tract_core::internal::*;
use tract_core::ops::binary::{BinMiniOp, TypedBinOp};
use tract_core::ops::identity::Identity;

const SWITCH: &str = "tract_spatial.no_rewrites";

/// Turns off all of the plugin's graph rewrites for `model`. Call it before the model is
/// decluttered or optimized.
///
/// ```
/// use tract_core::prelude::*;
///
/// let mut model = TypedModel::default();
/// tract_spatial::disable_rewrites(&mut model);
/// let model = model.into_optimized()?;
/// # Ok::<(), TractError>(())
/// ```
pub fn disable_rewrites(model: &mut TypedModel) {
    model.properties.insert(SWITCH.into(), rctensor0(true));
}

pub type Patch = TractResult<Option<TypedModelPatch>>;

/// What a rewrite does, for the log, and the function that tries it at a node.
pub type Rule<O> = (&'static str, fn(&O, &TypedModel, &TypedNode) -> Patch);

/// The patch of the first rule that matches.
pub fn rewrite<O>(op: &O, model: &TypedModel, node: &TypedNode, rules: &[Rule<O>]) -> Patch {
    rule_if!(!model.properties.contains_key(SWITCH));
    for (name, rule) in rules {
        if let Some(patch) = rule(op, model, node)? {
            log::debug!("{:?}: fused {name}", node.name);
            return Ok(Some(patch.with_context(*name)));
        }
    }
    Ok(None)
}

/// The node that reads `outlet`, if it is read once and is no output of the model.
pub fn sole_consumer(model: &TypedModel, outlet: OutletId) -> Option<&TypedNode> {
    match model.outlet_successors(outlet) {
        [only] if !model.outputs.contains(&outlet) => Some(model.node(only.node)),
        _ => None,
    }
}

/// The node that makes `outlet`, if nothing but one node reads it.
pub fn private_producer(model: &TypedModel, outlet: OutletId) -> Option<&TypedNode> {
    sole_consumer(model, outlet).map(|_| model.node(outlet.node))
}

pub fn is_binary<B: BinMiniOp>(node: &TypedNode) -> bool {
    node.op_as::<TypedBinOp>().is_some_and(|op| op.0.is::<B>() && op.1.is_none())
}

/// Whether a node's output has the elements of its input, in the same order.
pub fn keeps_order(node: &TypedNode) -> bool {
    node.op_is::<Identity>()
        || node.op_as::<AxisOp>().is_some_and(|op| !matches!(op, AxisOp::Move(..)))
}

/// Goes back over the nodes that `skips`.
pub fn upstream(
    model: &TypedModel,
    mut outlet: OutletId,
    skips: impl Fn(&TypedNode) -> bool,
) -> OutletId {
    while skips(model.node(outlet.node)) {
        outlet = model.node(outlet.node).inputs[0];
    }
    outlet
}

/// Puts `op` on `inputs` in place of `outputs`, under the name of `node`.
pub fn replace(
    model: &TypedModel,
    node: &TypedNode,
    op: impl TypedOp,
    inputs: &[OutletId],
    outputs: &[OutletId],
) -> Patch {
    let mut patch = TypedModelPatch::default();
    let inputs = patch.taps(model, inputs)?;
    let wires = patch.add_op(&node.name, op, &inputs)?;
    for (output, wire) in outputs.iter().zip(wires) {
        patch.shunt_outside(model, *output, wire)?;
    }
    Ok(Some(patch))
}

/// The values of a constant list of integers.
pub fn constant_integers(model: &TypedModel, outlet: OutletId) -> Option<Vec<i64>> {
    let constant = model.outlet_fact(outlet).ok()?.konst.as_ref()?.cast_to::<i64>().ok()?;
    Some(constant.try_as_plain_ram().ok()?.as_slice().ok()?.to_vec())
}
