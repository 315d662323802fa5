//! An 8-bit image is sampled as it is, with no float copy.

use super::{Fusion, GridSample};
use crate::ops::pattern::{Patch, replace};
use crate::ops::quantization::{Dequantized, NOT_QUANTIZED, Quantized, is_byte};
use crate::spec::sampling::Requantization;
use tract_core::internal::*;
use tract_core::ops::cast::Cast;

pub fn fuse_cast(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    let cast = model.node(node.inputs[0].node);
    rule_if!(cast.op_as::<Cast>().is_some_and(|cast| cast.to == DatumType::F32));
    rule_if!(is_byte(model.outlet_fact(cast.inputs[0])?.datum_type));
    let fused = op.with(Fusion { output_type: Some(DatumType::F32), ..op.fusion.clone() });
    replace(model, node, fused, &[&cast.inputs[..], &node.inputs[1..]].concat(), &[node.id.into()])
}

pub fn fuse_quantization(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(input = Dequantized::at(model, node.inputs[0]));
    let output = Quantized::after(model, node.id.into()).ok_or(NOT_QUANTIZED)?;
    let requantization = Requantization {
        input_zero: input.zero_point,
        scale: input.scale * output.inverse_scale,
        output_zero: output.zero_point,
    };
    rule_if!(requantization.scale.is_normal());
    let fused = op.with(Fusion {
        output_type: Some(output.datum_type),
        requantization: Some(requantization),
        ..op.fusion.clone()
    });
    replace(model, node, fused, &[&[input.bytes], &node.inputs[1..]].concat(), &[output.bytes])
}
