//! Builds an op from each kind of node.

use super::attributes::{self, PoolAttributes};
use super::rewrite_hook::WithRewriteHook;
use super::stock::{Builder, Built, hooked, stock};
use super::typed_op_adapter::{TypedOpAdapter, Wire};
use crate::ops::wiring::Wiring;
use crate::ops::{
    AffineGrid, Gradients, GridSample, GridSampleGrad, MaxPoolWithIndices, MaxUnpool, Operator,
};
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

/// The ONNX nodes that become `operator`, with their builders.
pub fn builders(operator: &Operator) -> &'static [(&'static str, Builder)] {
    match operator {
        Operator::GridSample => &[("GridSample", grid_sample)],
        Operator::GridSampleGrad => &[("GridSampleGrad", grid_sample_grad)],
        // Only a rewrite makes it.
        Operator::DeformableAttention => &[],
        Operator::AffineGrid => &[("AffineGrid", affine_grid)],
        Operator::MaxPoolWithIndices => &[("MaxPool", max_pool)],
        Operator::MaxUnpool => {
            &[("MaxUnpool", max_unpool), ("ScatterND", scatter), ("ScatterElements", scatter)]
        }
    }
}

/// The input whose values decide the shape of the output, for a node that becomes one of our operators.
pub fn shape_input(op_type: &str) -> Option<usize> {
    let is_built_from =
        |operator: &&Operator| builders(operator).first().is_some_and(|(name, _)| *name == op_type);
    match Operator::ALL.iter().find(is_built_from)? {
        Operator::AffineGrid => Some(1),
        Operator::MaxUnpool => Some(2),
        Operator::GridSample
        | Operator::GridSampleGrad
        | Operator::DeformableAttention
        | Operator::MaxPoolWithIndices => None,
    }
}

fn scatter(context: &ParsingContext, node: &NodeProto) -> Built {
    hooked(context, node, WithRewriteHook::Scatter)
}

const OUR_DOMAIN: &str = "tract.spatial";
const STANDARD: [&str; 2] = ["", "ai.onnx"];

fn is_named(node: &NodeProto, output: usize) -> bool {
    node.output.get(output).is_some_and(|name| !name.is_empty())
}

fn is_standard(node: &NodeProto) -> bool {
    STANDARD.contains(&node.domain.as_str())
}

fn wired(name: &'static str, outputs: usize, wire: impl Wire) -> Built {
    let shape_input = shape_input(name);
    Ok((Box::new(TypedOpAdapter { name, outputs, shape_input, wire: Arc::new(wire) }), vec![]))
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
        *input = model.add_op(
            format!("{name}.i64-{index}"),
            tract_core::ops::cast::cast(DatumType::I64),
            &[*input],
        )?[0];
    }
    Ok(inputs)
}

fn grid_sample(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) && node.domain != "com.microsoft" {
        return stock(context, node);
    }
    let op = GridSample::new(attributes::sampling(node)?);
    wired("GridSample", 1, move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
        let inputs = with_plain_integers(model, name, inputs, 0)?;
        model.add_op(name, op.clone(), &inputs)
    })
}

fn grid_sample_grad(context: &ParsingContext, node: &NodeProto) -> Built {
    if node.domain != OUR_DOMAIN {
        return stock(context, node);
    }
    let version = context
        .model
        .opset_import
        .iter()
        .find(|import| import.domain == OUR_DOMAIN)
        .map_or(1, |import| import.version);
    ensure!(version == 1, "the model imports version {version} of {OUR_DOMAIN}, expected 1");
    let gradients = Gradients::of([is_named(node, 0), is_named(node, 1)])?;
    let op = GridSampleGrad::new(attributes::sampling(node)?, gradients);
    let outputs = if gradients == Gradients::Both { 2 } else { 1 };
    wired(
        "GridSampleGrad",
        outputs,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            model.add_op(name, op.clone(), inputs)
        },
    )
}

fn max_pool(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    // Also for tract's own MaxPool, which panics on attributes that this refuses.
    let pool = PoolAttributes::of(node)?;
    let column_major = attributes::flag(node, "storage_order")?;
    if !is_named(node, 1) {
        let mut node = node.clone();
        node.output.truncate(1);
        // tract would let zero pads overrule `auto_pad`.
        node.attribute.retain(|attribute| !(attribute.name == "pads" && pool.has_auto_pad()));
        return hooked(context, &node, WithRewriteHook::Pool(pool.into()));
    }
    ensure!(
        is_named(node, 0),
        "the output Y has no name, expected one since only Indices is optional"
    );
    let op = MaxPoolWithIndices::new(pool.window.clone());
    let op = if column_major { op.with_column_major_indices() } else { op };
    wired(
        "MaxPoolWithIndices",
        2,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            pool.check(&model.outlet_fact(*inputs.first().context("there is no input")?)?.shape)?;
            model.add_op(name, op.clone(), inputs)
        },
    )
}

fn max_unpool(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    let op = MaxUnpool::new(PoolAttributes::of(node)?.into_unpooling_window()?);
    wired("MaxUnpool", 1, move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
        let op = if is_dynamic(model, inputs.get(2))? {
            op.clone().with_dynamic_shape(&model.symbols)
        } else {
            op.clone()
        };
        let inputs = with_plain_integers(model, name, inputs, 1)?;
        model.add_op(name, op, &inputs)
    })
}

fn affine_grid(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    let align_corners = attributes::flag(node, "align_corners")?;
    wired("AffineGrid", 1, move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
        let mut op = AffineGrid::new(align_corners);
        if is_dynamic(model, inputs.get(1))? {
            let size = &model.outlet_fact(inputs[1])?.shape;
            let Some(&[len @ (4 | 5)]) = size.as_concrete() else {
                bail!("size has shape {size:?}, expected 4 or 5 values")
            };
            op = op.with_dynamic_shape(&model.symbols, len - 2);
        }
        model.add_op(name, op, inputs)
    })
}
