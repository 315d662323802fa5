//! What every rewrite needs: the switch, and ways to look at a node's neighbours.

use crate::ops::wiring::Wiring;
use tract_core::internal::*;
use tract_core::ops::binary::{BinMiniOp, TypedBinOp};
use tract_core::ops::identity::Identity;
use tract_core::ops::konst::Const;
use tract_core::ops::logic::IfThenElse;
use tract_core::ops::scan::Scan;

const SWITCH: &str = "tract_spatial.no_rewrites";

/// Turns off all of the plugin's graph rewrites for `model` and its subgraphs. Call it before the model is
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
    scan_bodies(model).for_each(disable_rewrites);
    branches(model).for_each(disable_rewrites);
}

pub fn rewrites_are_on(model: &TypedModel) -> bool {
    !model.properties.contains_key(SWITCH)
}

/// The bodies of a model's Scan nodes.
pub fn scan_bodies(model: &mut TypedModel) -> impl Iterator<Item = &mut TypedModel> {
    model.nodes.iter_mut().filter_map(|node| Some(&mut node.op_as_mut::<Scan>()?.body))
}

/// The branches of its If nodes. tract runs them as they are, and some only run undecluttered.
pub fn branches(model: &mut TypedModel) -> impl Iterator<Item = &mut TypedModel> {
    let nodes = model.nodes.iter_mut().filter_map(|node| node.op_as_mut::<IfThenElse>());
    nodes.flat_map(|op| [&mut op.then_body, &mut op.else_body])
}

pub type Patch = TractResult<Option<TypedModelPatch>>;

/// What a rewrite does, for the log, and the function that tries it at a node.
pub type Rule<O> = (&'static str, fn(&O, &TypedModel, &TypedNode) -> Patch);

/// The error with which a rule says why it leaves a pattern that comes close.
#[derive(Debug)]
pub struct Declined(pub &'static str);

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Declined {}

/// The patch of the first rule that matches.
pub fn rewrite<O>(op: &O, model: &TypedModel, node: &TypedNode, rules: &[Rule<O>]) -> Patch {
    rule_if!(rewrites_are_on(model));
    for (name, rule) in rules {
        match rule(op, model, node) {
            Ok(Some(patch)) => {
                log::debug!("{:?}: fused {name}", node.name);
                return Ok(Some(patch.with_context(*name)));
            }
            Err(error) if !error.is::<Declined>() => return Err(error),
            _ => {}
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

/// The value of `outlet`, if it is the same in every run.
///
/// A fact's `konst` is no proof: tract's If reports the value of one branch as its own.
pub fn constant(model: &TypedModel, outlet: OutletId) -> Option<&Arc<Tensor>> {
    model.node(outlet.node).op_as::<Const>().map(Const::val)
}

/// The values of a constant list of integers.
pub fn constant_integers(model: &TypedModel, outlet: OutletId) -> Option<Vec<i64>> {
    let integers = constant(model, outlet).filter(|value| is_integer(value.datum_type()))?;
    let integers = integers.cast_to::<i64>().ok()?;
    Some(integers.try_as_plain_ram().ok()?.as_slice().ok()?.to_vec())
}

pub fn is_integer(datum_type: DatumType) -> bool {
    datum_type == DatumType::TDim || (datum_type.is_integer() && !datum_type.is_quantized())
}
