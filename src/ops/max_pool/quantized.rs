//! Dequantizing keeps the order of bytes, so they are pooled as they are.

use super::MaxPoolWithIndices;
use crate::ops::pattern::Patch;
use crate::ops::quantization::{Dequantized, NOT_QUANTIZED, Quantized};
use crate::ops::wiring::Wiring;
use tract_core::internal::*;

pub fn fuse(op: &MaxPoolWithIndices, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if!(
        op.numbering.is_some()
            && op.window.is_never_empty(&model.outlet_fact(node.inputs[0])?.shape)
    );
    rule_if_some!(input = Dequantized::at(model, node.inputs[0]));
    let output = Quantized::after(model, node.id.into()).ok_or(NOT_QUANTIZED)?;
    let mut patch = TypedModelPatch::default();
    let bytes = patch.tap_model(model, input.bytes)?;
    let pooled = patch.add_op(&node.name, op.clone(), &[bytes])?;
    let values = input.requantize(&output, &mut patch, &node.name, pooled[0])?;
    patch.shunt_outside(model, output.bytes, values)?;
    patch.shunt_outside(model, OutletId::new(node.id, 1), pooled[1])?;
    Ok(Some(patch))
}
