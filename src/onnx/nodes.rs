//! Builds an op from each kind of node.

use super::attributes;
use super::inference::{Inferred, Wire};
use crate::ops::{AffineGrid, GridSample, MaxPoolWithIndices, MaxUnpool};
use std::sync::LazyLock;
use tract_onnx::model::{OnnxOpRegister, ParsingContext};
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::infer::InferenceOp;
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::ops::unimpl::UnimplementedOp;

pub type Built = TractResult<(Box<dyn InferenceOp>, Vec<String>)>;

const STANDARD: [&str; 2] = ["", "ai.onnx"];

/// What tract would have built without the plugin.
pub fn stock(context: &ParsingContext, node: &NodeProto) -> Built {
    static STOCK: LazyLock<OnnxOpRegister> = LazyLock::new(|| tract_onnx::onnx().op_register);
    STOCK.0.get(&node.op_type).map_or_else(|| foreign(node), |build| build(context, node))
}

/// tract finds builders by op type alone, but the same name in another domain is another operator.
fn foreign(node: &NodeProto) -> Built {
    let name = format!("{}::{}", node.domain, node.op_type);
    Ok((
        UnimplementedOp::new(node.output.len(), name, "an operator of an unknown domain").into(),
        vec![],
    ))
}

fn is_standard(node: &NodeProto) -> bool {
    STANDARD.contains(&node.domain.as_str())
}

fn wired(name: &'static str, outputs: usize, shape_input: Option<usize>, wire: impl Wire) -> Built {
    Ok((Box::new(Inferred { name, outputs, shape_input, wire: Arc::new(wire) }), vec![]))
}

fn is_dynamic(model: &TypedModel, input: Option<&OutletId>) -> TractResult<bool> {
    input.map_or(Ok(false), |input| Ok(model.outlet_fact(*input)?.konst.is_none()))
}

/// tract gives the result of a Cast to int64 its own symbolic type.
fn with_plain_integers(
    model: &mut TypedModel,
    name: &str,
    inputs: &[OutletId],
    index: usize,
) -> TractResult<TVec<OutletId>> {
    let mut inputs = TVec::from(inputs);
    if let Some(input) = inputs.get_mut(index)
        && model.outlet_fact(*input)?.datum_type == DatumType::TDim
    {
        *input = model.wire_node(
            format!("{name}.i64-{index}"),
            tract_core::ops::cast::cast(DatumType::I64),
            &[*input],
        )?[0];
    }
    Ok(inputs)
}

pub fn grid_sample(_: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) && node.domain != "com.microsoft" {
        return foreign(node);
    }
    let op = GridSample::new(attributes::sampling(node)?);
    wired("GridSample", 1, None, move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
        let inputs = with_plain_integers(model, name, inputs, 0)?;
        model.wire_node(name, op.clone(), &inputs)
    })
}

pub fn max_pool(context: &ParsingContext, node: &NodeProto) -> Built {
    let is_named = |output: usize| node.output.get(output).is_some_and(|name| !name.is_empty());
    if !is_standard(node) {
        return stock(context, node);
    }
    // Also for tract's own MaxPool, which panics on attributes that this refuses.
    let window = attributes::window(node)?;
    let column_major = attributes::flag(node, "storage_order")?;
    if !is_named(1) {
        let output = node.output.iter().take(1).cloned().collect();
        return stock(context, &NodeProto { output, ..node.clone() });
    }
    ensure!(is_named(0), "the output Y has no name, expected one since only Indices is optional");
    let op = MaxPoolWithIndices::new(window);
    let op = if column_major { op.with_column_major_indices() } else { op };
    wired(
        "MaxPoolWithIndices",
        2,
        None,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            model.wire_node(name, op.clone(), inputs)
        },
    )
}

pub fn max_unpool(_: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return foreign(node);
    }
    let op = MaxUnpool::new(attributes::window(node)?);
    wired(
        "MaxUnpool",
        1,
        Some(2),
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            let op = if is_dynamic(model, inputs.get(2))? {
                op.clone().with_dynamic_shape(&model.symbols)
            } else {
                op.clone()
            };
            let inputs = with_plain_integers(model, name, inputs, 1)?;
            model.wire_node(name, op, &inputs)
        },
    )
}

pub fn affine_grid(_: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return foreign(node);
    }
    let align_corners = attributes::flag(node, "align_corners")?;
    wired(
        "AffineGrid",
        1,
        Some(1),
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            let mut op = AffineGrid::new(align_corners);
            if is_dynamic(model, inputs.get(1))? {
                let size = &model.outlet_fact(inputs[1])?.shape;
                let Some(&[len @ (4 | 5)]) = size.as_concrete() else {
                    bail!("size has shape {size:?}, expected 4 or 5 values")
                };
                op = op.with_dynamic_shape(&model.symbols, len - 2);
            }
            model.wire_node(name, op, inputs)
        },
    )
}
