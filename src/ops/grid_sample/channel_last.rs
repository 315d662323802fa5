//! A channel-last image is sampled as it is, with no transpose before or after.

use super::{Fusion, GridSample};
use crate::ops::pattern::{Patch, private_producer, replace, sole_consumer};
use crate::spec::sampling::Layout;
use tract_core::internal::*;

fn moves(node: &TypedNode, from: usize, to: usize) -> bool {
    node.op_as::<AxisOp>().is_some_and(|op| op.canonical() == AxisOp::Move(from, to).canonical())
}

/// Beside this many samples of each pixel, transposing the image costs nothing, and planes can be packed.
const DENSE: i64 = 256;

fn transposed_back<'m>(model: &'m TypedModel, node: &TypedNode) -> Option<&'m TypedNode> {
    let last = node.outputs[0].fact.rank() - 1;
    sole_consumer(model, node.id.into()).filter(|it| moves(it, 1, last))
}

pub fn fuse_input(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    let image = model.outlet_fact(node.inputs[0])?;
    rule_if!(op.fusion.input_layout == Layout::Planar && image.datum_type.size_of() <= 4);
    rule_if_some!(
        transpose =
            private_producer(model, node.inputs[0]).filter(|it| moves(it, image.rank() - 1, 1))
    );
    let volumes = image.shape.volume().as_i64().zip(node.outputs[0].fact.shape.volume().as_i64());
    let is_dense = volumes.is_some_and(|(pixels, samples)| samples / DENSE > pixels);
    rule_if!(!is_dense || transposed_back(model, node).is_some());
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
    rule_if_some!(transpose = transposed_back(model, node));
    let fused = op.with(Fusion { output_layout: Layout::ChannelLast, ..op.fusion.clone() });
    replace(model, node, fused, &node.inputs, &[transpose.id.into()])
}
