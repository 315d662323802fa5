//! MaxPool and MaxUnpool, and the scatters that exporters write for the latter.

use super::build::{FromOnnx, is_dynamic, is_named, is_standard, wired, with_plain_integers};
use crate::onnx::attributes::{self, PoolAttributes};
use crate::onnx::rewrite_hook::WithRewriteHook;
use crate::onnx::stock::{Builder, Built, hooked, stock};
use crate::ops::wiring::Wiring;
use crate::ops::{MaxPoolWithIndices, MaxUnpool};
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

impl FromOnnx for MaxPoolWithIndices {
    const BUILDERS: &[(&str, Builder)] = &[("MaxPool", max_pool)];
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
    wired::<MaxPoolWithIndices>(
        "MaxPoolWithIndices",
        2,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            pool.check(&model.outlet_fact(*inputs.first().context("there is no input")?)?.shape)?;
            model.add_op(name, op.clone(), inputs)
        },
    )
}

impl FromOnnx for MaxUnpool {
    const BUILDERS: &[(&str, Builder)] =
        &[("MaxUnpool", max_unpool), ("ScatterND", scatter), ("ScatterElements", scatter)];
}

fn max_unpool(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    let op = MaxUnpool::new(PoolAttributes::of(node)?.into_unpooling_window()?);
    wired::<MaxUnpool>(
        "MaxUnpool",
        1,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            let op = if is_dynamic(model, inputs.get(2))? {
                op.clone().with_dynamic_shape(&model.symbols)
            } else {
                op.clone()
            };
            let inputs = with_plain_integers(model, name, inputs, 1)?;
            model.add_op(name, op, &inputs)
        },
    )
}

fn scatter(context: &ParsingContext, node: &NodeProto) -> Built {
    hooked(context, node, WithRewriteHook::Scatter)
}
