//! A channel-last image is sampled as it is, with no transpose before or after.

use super::{Fusion, GridSample};
use crate::ops::pattern::{Patch, private_producer, replace, sole_consumer};
use crate::spec::sampling::Layout;
use tract_core::internal::*;

fn moves(node: &TypedNode, from: usize, to: usize) -> bool {
    node.op_as::<AxisOp>().is_some_and(|op| op.canonical() == AxisOp::Move(from, to).canonical())
}

pub fn fuse_input(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    let image = model.outlet_fact(node.inputs[0])?;
    rule_if!(op.fusion.input_layout == Layout::Planar && image.datum_type.size_of() <= 4);
    rule_if_some!(
        transpose =
            private_producer(model, node.inputs[0]).filter(|it| moves(it, image.rank() - 1, 1))
    );
    let fused = op.with(Fusion { input_layout: Layout::ChannelLast, ..op.fusion.clone() });
    replace(
        model,
        node,
        fused,
        &[&transpose.inputs[..], &node.inputs[1..]].concat(),
        &[node.id.into()],
    )
}

pub fn fuse_output(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if!(
        (op.fusion.input_layout, op.fusion.output_layout) == (Layout::ChannelLast, Layout::Planar)
    );
    let last = node.outputs[0].fact.rank() - 1;
    rule_if_some!(transpose = sole_consumer(model, node.id.into()).filter(|it| moves(it, 1, last)));
    let fused = op.with(Fusion { output_layout: Layout::ChannelLast, ..op.fusion.clone() });
    replace(model, node, fused, &node.inputs, &[transpose.id.into()])
}
