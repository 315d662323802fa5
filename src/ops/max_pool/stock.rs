//! Takes over tract's MaxPool: with indices, or for peak finding.

use super::MaxPoolWithIndices;
use crate::ops::pattern::{Patch, replace};
use crate::spec::pooling::{Numbering, Pads, Pooling, Window};
use tract_core::internal::*;
use tract_core::ops::cnn::{MaxPool, PaddingSpec};
use tract_core::ops::nn::DataFormat;

/// On windows with no side this long, tract's kernel is faster.
const MIN_PEAK_SIDE: usize = 3;

fn window(op: &MaxPool) -> Option<Window> {
    let spec = &op.pool_spec;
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
    window.ok().filter(|_| spec.data_format == DataFormat::NCHW)
}

fn substitute(
    op: &MaxPool,
    model: &TypedModel,
    node: &TypedNode,
    numbering: Option<Numbering>,
) -> Patch {
    rule_if_some!(window = window(op));
    let input = model.outlet_fact(node.inputs[0])?;
    rule_if!(Pooling::element(input.datum_type).is_ok());
    rule_if!(
        window.pooled_shape(&input.shape).is_ok_and(|shape| *shape == *node.outputs[0].fact.shape)
    );
    replace(
        model,
        node,
        MaxPoolWithIndices::numbered(window, numbering),
        &node.inputs,
        &[(node.id, 0).into(), (node.id, 1).into()],
    )
}

/// A stride of 1, as in SuperPoint and CenterNet.
pub fn fuse_peaks(_: &(), model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(op = node.op_as::<MaxPool>().filter(|op| op.with_index_outputs.is_none()));
    let spec = &op.pool_spec;
    rule_if!(
        node.outputs[0].fact.datum_type == DatumType::F32
            && spec.strides().iter().all(|&stride| stride == 1)
    );
    rule_if!(spec.kernel_shape.iter().any(|&side| side >= MIN_PEAK_SIDE));
    substitute(op, model, node, None)
}

pub fn adopt_indexed(model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(
        op = node.op_as::<MaxPool>().filter(|op| op.with_index_outputs == Some(DatumType::I64))
    );
    // tract's op counts within a plane, and its ONNX loader adds the offsets in a node of their own.
    substitute(op, model, node, Some(Numbering { per_plane: true, column_major: false }))
}
