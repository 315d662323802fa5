//! Takes over tract's MaxPool: with indices or without.

use super::MaxPoolWithIndices;
use crate::ops::pattern::{Patch, replace};
use crate::ops::wiring::Wiring;
use crate::spec::pooling::{Numbering, Pads, Pooling, Window};
use tract_core::internal::*;
use tract_core::ops::cnn::{MaxPool, OptMaxPool, PaddingSpec, PoolSpec};

/// At stride 1, on windows with no side this long, tract's kernel is faster.
const MIN_SIDE: usize = 3;

/// On fewer, tract's kernel is done before ours has been set up.
const MIN_OUTPUTS: i64 = 512;
const MIN_OUTPUTS_OF_ONE_TAP: i64 = 4096;

fn window(spec: &PoolSpec) -> Option<Window> {
    let explicit = |before: &[usize], after: &[usize], ceil_mode| Pads::Explicit {
        pads: [before, after].concat(),
        ceil_mode,
    };
    let pads = match &spec.padding {
        PaddingSpec::Explicit(before, after) => explicit(before, after, false),
        PaddingSpec::ExplicitOnnxPool(before, after, ceil_mode) => {
            explicit(before, after, *ceil_mode)
        }
        PaddingSpec::Valid => Pads::Valid,
        PaddingSpec::SameUpper => Pads::SameUpper,
        PaddingSpec::SameLower => Pads::SameLower,
    };
    let window = Window::new(&spec.kernel_shape).and_then(|it| {
        it.with_strides(&spec.strides())?.with_dilations(&spec.dilations())?.with_pads(pads)
    });
    window.ok().filter(|_| !spec.data_format.c_is_last())
}

/// The window with which our op gives the shape that tract's does.
fn matching_window(spec: &PoolSpec, model: &TypedModel, node: &TypedNode) -> Option<Window> {
    let input = model.outlet_fact(node.inputs[0]).ok()?;
    Pooling::element(input.datum_type).ok()?;
    let window = window(spec)?;
    // tract drops a batch of one where it can.
    let added = usize::from(!spec.data_format.has_n());
    let shape =
        window.pooled_shape(&[&vec![TDim::Val(1); added], &input.shape[..]].concat()).ok()?;
    (shape[added..] == *node.outputs[0].fact.shape).then_some(window)
}

/// The window of a pool without indices, if our kernels are the faster ones for it.
pub fn plain_window(model: &TypedModel, node: &TypedNode) -> Option<Window> {
    let plain = node.op_as::<MaxPool>().map(|op| &op.pool_spec);
    let spec = plain.or(node.op_as::<OptMaxPool>().map(|op| &op.pool_spec))?;
    let is_one_tap = spec.kernel_shape.iter().all(|&side| side == 1);
    let least = if is_one_tap { MIN_OUTPUTS_OF_ONE_TAP } else { MIN_OUTPUTS };
    let pays = node.outputs.len() == 1
        && node.outputs[0].fact.shape.volume().as_i64().is_none_or(|len| len >= least)
        && (spec.kernel_shape.iter().any(|&side| side >= MIN_SIDE)
            || spec.strides().iter().any(|&stride| stride > 1));
    matching_window(spec, model, node).filter(|_| pays)
}

pub fn adopt_plain(_: &(), model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(window = plain_window(model, node));
    let has_batch = node.outputs[0].fact.rank() == window.rank() + 2;
    let op = MaxPoolWithIndices::numbered(window, None);
    if has_batch {
        return replace(model, node, op, &node.inputs, &[node.id.into()]);
    }
    let mut patch = TypedModelPatch::default();
    let mut wire = patch.taps(model, &node.inputs)?;
    wire = patch.add_op(format!("{}.batch", node.name), AxisOp::Add(0), &wire)?;
    wire = patch.add_op(&node.name, op, &wire)?;
    wire = patch.add_op(format!("{}.item", node.name), AxisOp::Rm(0), &wire)?;
    patch.shunt_outside(model, node.id.into(), wire[0])?;
    Ok(Some(patch))
}

pub fn adopt_indexed(model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(
        op = node.op_as::<MaxPool>().filter(|op| op.with_index_outputs == Some(DatumType::I64))
    );
    rule_if!(op.pool_spec.data_format.has_n());
    rule_if_some!(window = matching_window(&op.pool_spec, model, node));
    // tract's op counts within a plane, and its ONNX loader adds the offsets in a node of their own.
    let numbering = Numbering { per_plane: true, column_major: false };
    let op = MaxPoolWithIndices::numbered(window, Some(numbering));
    replace(model, node, op, &node.inputs, &[(node.id, 0).into(), (node.id, 1).into()])
}
