//! Unpooling only moves values, so bytes are unpooled as they are, into their zero point.

use super::MaxUnpool;
use crate::ops::pattern::Patch;
use crate::ops::quantization::{Dequantized, Quantized};
use crate::ops::wiring::Wiring;
use tract_core::internal::*;

pub fn fuse(op: &MaxUnpool, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(input = Dequantized::at(model, node.inputs[0]));
    rule_if_some!(output = Quantized::after(model, node.id.into()));
    let mut patch = TypedModelPatch::default();
    let mut inputs = patch.taps(model, [&input.bytes].into_iter().chain(&node.inputs[1..]))?;
    inputs[0] = input.requantize(&output, &mut patch, &node.name, inputs[0])?;
    let unpooled = patch.add_op(
        &node.name,
        MaxUnpool { background: output.quantize(0.0), ..op.clone() },
        &inputs,
    )?;
    patch.shunt_outside(model, output.bytes, unpooled[0])?;
    Ok(Some(patch))
}
