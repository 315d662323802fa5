//! tract's own builders.

use super::patched_op::{Hooks, wrap};
use std::sync::LazyLock;
use tract_onnx::model::{OnnxOpRegister, ParsingContext};
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::infer::InferenceOp;
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::ops::unimpl::UnimplementedOp;

/// The op, and the values of an outer graph that it reads.
pub type Built = TractResult<(Box<dyn InferenceOp>, Vec<String>)>;
pub type Builder = fn(&ParsingContext, &NodeProto) -> Built;

static STOCK: LazyLock<OnnxOpRegister> = LazyLock::new(|| tract_onnx::onnx().op_register);

pub fn knows(op_type: &str) -> bool {
    STOCK.0.contains_key(op_type)
}

pub fn is_stock(op_type: &str, builder: Builder) -> bool {
    STOCK.0.get(op_type).is_some_and(|stock| std::ptr::fn_addr_eq(*stock, builder))
}

/// What tract would have built without the plugin.
pub fn stock(context: &ParsingContext, node: &NodeProto) -> Built {
    if let Some(build) = STOCK.0.get(&node.op_type) {
        return build(context, node);
    }
    let name = format!("{}::{}", node.domain, node.op_type);
    let op = UnimplementedOp::new(node.output.len(), name, "an operator of an unknown domain");
    Ok((op.into(), vec![]))
}

/// tract's op, with `hooks` around it.
pub fn hooked(context: &ParsingContext, node: &NodeProto, hooks: impl Hooks) -> Built {
    let (op, closures) = stock(context, node)?;
    Ok((wrap(op, hooks), closures))
}
