//! GridSample, its gradient, and AffineGrid.

use super::build::{FromOnnx, is_dynamic, is_named, is_standard, wired, with_plain_integers};
use crate::onnx::attributes;
use crate::onnx::stock::{Builder, Built, stock};
use crate::ops::wiring::Wiring;
use crate::ops::{AffineGrid, DeformableAttention, Gradients, GridSample, GridSampleGrad};
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

const OUR_DOMAIN: &str = "tract.spatial";

impl FromOnnx for GridSample {
    const BUILDERS: &[(&str, Builder)] = &[("GridSample", grid_sample)];
}

fn grid_sample(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) && node.domain != "com.microsoft" {
        return stock(context, node);
    }
    let op = GridSample::new(attributes::sampling(node)?);
    wired::<GridSample>(
        "GridSample",
        1,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            let inputs = with_plain_integers(model, name, inputs, 0)?;
            model.add_op(name, op.clone(), &inputs)
        },
    )
}

impl FromOnnx for GridSampleGrad {
    const BUILDERS: &[(&str, Builder)] = &[("GridSampleGrad", grid_sample_grad)];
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
    wired::<GridSampleGrad>(
        "GridSampleGrad",
        outputs,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            model.add_op(name, op.clone(), inputs)
        },
    )
}

/// Only a rewrite makes it.
impl FromOnnx for DeformableAttention {
    const BUILDERS: &[(&str, Builder)] = &[];
}

impl FromOnnx for AffineGrid {
    const BUILDERS: &[(&str, Builder)] = &[("AffineGrid", affine_grid)];
}

fn affine_grid(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    let align_corners = attributes::flag(node, "align_corners")?;
    wired::<AffineGrid>(
        "AffineGrid",
        1,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            let mut op = AffineGrid::new(align_corners);
            if is_dynamic(model, inputs.get(1))? {
                let size = &model.outlet_fact(inputs[1])?.shape;
                let Some(&[len @ (4 | 5)]) = size.as_concrete() else {
                    bail!("size has shape {size:?}, expected 4 or 5 values")
                };
                op = op.with_dynamic_shape(&model.symbols, len - 2);
            }
            model.add_op(name, op, inputs)
        },
    )
}
