//! PyTorch counts indices from the start of each plane. Its exporters get them by subtracting the
//! first index of each plane, which they take from a full-size pool with a window of 1.

use super::MaxPoolWithIndices;
use crate::ops::pattern::{Declined, Patch, is_binary, replace, sole_consumer};
use crate::spec::pooling::Numbering;
use tract_core::internal::*;
use tract_core::ops::array::Slice;
use tract_core::ops::math::Sub;
use tract_num_traits::Zero;

pub fn fuse(op: &MaxPoolWithIndices, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(numbering = op.numbering.filter(|numbering| !numbering.per_plane));
    let indices = OutletId::new(node.id, 1);
    let input = model.outlet_fact(node.inputs[0])?;
    let mut readers = model.outlet_successors(indices).iter().map(|it| model.node(it.node));
    rule_if_some!(difference = readers.find(|it| is_binary::<Sub>(it) && it.inputs[0] == indices));
    rule_if!(holds_plane_starts(model, difference.inputs[1], input));
    sole_consumer(model, indices).ok_or(Declined("something else reads the indices"))?;
    ensure!(op.window.is_never_empty(&input.shape), Declined("a window may hold only padding"));
    let fused = MaxPoolWithIndices::numbered(
        op.window.clone(),
        Some(Numbering { per_plane: true, ..numbering }),
    );
    replace(model, node, fused, &node.inputs, &[node.id.into(), difference.id.into()])
}

fn holds_plane_starts(model: &TypedModel, mut outlet: OutletId, input: &TypedFact) -> bool {
    let is_one_per_plane = model
        .outlet_fact(outlet)
        .is_ok_and(|fact| fact.rank() == input.rank() && fact.shape[2..].iter().all(TDim::is_one));
    while model
        .node(outlet.node)
        .op_as::<Slice>()
        .is_some_and(|slice| slice.axis >= 2 && slice.start.is_zero())
    {
        outlet = model.node(outlet.node).inputs[0];
    }
    let node = model.node(outlet.node);
    let numbers_everything = node.op_as::<MaxPoolWithIndices>().is_some_and(|pool| {
        pool.window.is_identity() && pool.numbering.is_some_and(|numbering| !numbering.per_plane)
    });
    is_one_per_plane
        && numbers_everything
        && outlet.slot == 1
        && node.outputs[1].fact.shape == input.shape
}
