//! Teaches tract's ONNX loader our operators.

mod attributes;
mod declared;
mod nodes;
mod patched_op;
mod rewrite_hook;
mod stock;
mod typed_op_adapter;
mod workarounds;

use crate::extension::WithSpatial;
pub(crate) use nodes::shape_input;
use stock::{Builder, Built};
use tract_onnx::Onnx;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;

/// A builder is a plain function, so the one that `build` calls is registered under this name.
fn inner_name(op_type: &str) -> String {
    format!("tract-spatial builds {op_type}")
}

impl WithSpatial for Onnx {
    fn enable_spatial(&mut self) {
        let builders = &mut self.op_register.0;
        if builders.contains_key(&inner_name("GridSample")) {
            return;
        }
        for (op_type, builder) in nodes::builders().chain(workarounds::BUILDERS) {
            // A builder that the user has registered stays.
            if builders.get(op_type).is_none_or(|current| stock::is_stock(op_type, *current)) {
                builders.insert(op_type.into(), builder);
            }
        }
        for (op_type, builder) in std::mem::take(builders) {
            builders.insert(inner_name(&op_type), builder);
            builders.insert(op_type, build);
        }
        // `declared` brings back those that a model cannot do without.
        self.ignore_value_info = true;
    }
}

/// Every node goes through here, since any of them may have to carry the declared shapes.
fn build(context: &ParsingContext, node: &NodeProto) -> Built {
    let inner = |node: &NodeProto| context.framework.op_register.0.get(&inner_name(&node.op_type));
    let (op, closures) =
        inner(node).map_or(stock::stock as Builder, |build| *build)(context, node)?;
    Ok((declared::attach(context, node, op, |node| inner(node).is_some()), closures))
}
