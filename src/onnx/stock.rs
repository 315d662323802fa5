//! tract's own builders.

use std::sync::LazyLock;
use tract_onnx::model::{OnnxOpRegister, ParsingContext};
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::infer::InferenceOp;
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::ops::unimpl::UnimplementedOp;

pub type Built = TractResult<(Box<dyn InferenceOp>, Vec<String>)>;

/// What tract would have built without the plugin.
pub fn stock(context: &ParsingContext, node: &NodeProto) -> Built {
    static STOCK: LazyLock<OnnxOpRegister> = LazyLock::new(|| tract_onnx::onnx().op_register);
    STOCK.0.get(&node.op_type).map_or_else(|| foreign(node), |build| build(context, node))
}

/// tract finds builders by op type alone, but the same name in another domain is another operator.
pub fn foreign(node: &NodeProto) -> Built {
    let name = format!("{}::{}", node.domain, node.op_type);
    Ok((
        UnimplementedOp::new(node.output.len(), name, "an operator of an unknown domain").into(),
        vec![],
    ))
}
