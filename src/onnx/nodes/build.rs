//! What the builders of all nodes have in common.

use crate::onnx::stock::{Builder, Built};
use crate::onnx::typed_op_adapter::{TypedOpAdapter, Wire};
use crate::ops::list::Operator;
use crate::ops::wiring::Wiring;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

pub trait FromOnnx: Operator {
    /// The types of node that become this operator, with their builders. Its own comes first.
    const BUILDERS: &[(&str, Builder)];
}

const STANDARD: [&str; 2] = ["", "ai.onnx"];

pub fn is_named(node: &NodeProto, output: usize) -> bool {
    node.output.get(output).is_some_and(|name| !name.is_empty())
}

pub fn is_standard(node: &NodeProto) -> bool {
    STANDARD.contains(&node.domain.as_str())
}

/// A node of `O`, which `wire` adds once the types of its inputs are known.
pub fn wired<O: Operator>(name: &'static str, outputs: usize, wire: impl Wire) -> Built {
    let shape_input = O::SHAPE_INPUT;
    Ok((Box::new(TypedOpAdapter { name, outputs, shape_input, wire: Arc::new(wire) }), vec![]))
}

pub fn is_dynamic(model: &TypedModel, input: Option<&OutletId>) -> TractResult<bool> {
    input.map_or(Ok(false), |input| Ok(model.outlet_fact(*input)?.konst.is_none()))
}

/// tract gives the result of a Cast to int64 its own symbolic type.
pub fn with_plain_integers(
    model: &mut TypedModel,
    name: &str,
    inputs: &[OutletId],
    index: usize,
) -> TractResult<TVec<OutletId>> {
    let mut inputs = TVec::from(inputs);
    if let Some(input) = inputs.get_mut(index)
        && model.outlet_fact(*input)?.datum_type == DatumType::TDim
    {
        *input = model.add_op(
            format!("{name}.i64-{index}"),
            tract_core::ops::cast::cast(DatumType::I64),
            &[*input],
        )?[0];
    }
    Ok(inputs)
}
