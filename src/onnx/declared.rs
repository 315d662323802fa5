//! The shapes that a file declares for its intermediate values.
//!
//! They are wrong after a `ceil_mode` pool below opset 22, and stale once the user pins a symbolic
//! input. So they are left out, unless tract cannot type the model without them.

use super::patched_op::{Hooks, wrap};
use std::collections::HashSet;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::type_proto::{self, Value};
use tract_onnx::pb::{ModelProto, NodeProto, ValueInfoProto};
use tract_onnx::tensor::translate_inference_fact;
use tract_onnx::tract_hir::infer::{Factoid, InferenceModelPatch, InferenceNode, InferenceOp};
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::ops::identity::Identity;

const SUFFIX: &str = ".declared";

struct Declared {
    types: HashMap<String, type_proto::Tensor>,
    /// The first output of each node that has an operator of the user's.
    custom: HashSet<String>,
}

/// Gives the declarations of a graph to one of its nodes: the last that `can_carry` them, and if
/// possible one that an output needs.
pub fn attach(
    context: &ParsingContext,
    node: &NodeProto,
    op: Box<dyn InferenceOp>,
    can_carry: impl Fn(&NodeProto) -> bool,
) -> Box<dyn InferenceOp> {
    let Some(graph) = context.parent_graphs.last().filter(|it| !it.value_info.is_empty()) else {
        return op;
    };
    let is_output = |name: &String| graph.output.iter().any(|output| output.name == *name);
    let gives_output = |node: &NodeProto| node.output.iter().any(is_output);
    let candidates = || graph.node.iter().rev().filter(|node| can_carry(node));
    let is_this = |other: Option<&NodeProto>| other.is_some_and(|it| std::ptr::eq(it, node));
    // Most nodes are ruled out at once, so that the search does not run for each of them.
    let could_be = gives_output(node) || is_this(candidates().next());
    if !could_be || !is_this(candidates().find(|it| gives_output(it)).or(Some(node))) {
        return op;
    }
    let declaration = |info: &ValueInfoProto| {
        let Value::TensorType(tensor) = info.r#type.clone()?.value?;
        Some((info.name.clone(), tensor))
    };
    let custom = graph.node.iter().filter(|node| !super::stock::knows(&node.op_type));
    let declared = Declared {
        types: graph.value_info.iter().filter_map(declaration).collect(),
        custom: custom.filter_map(|node| node.output.first().cloned()).collect(),
    };
    wrap(op, declared)
}

impl Hooks for Declared {
    /// tract calls this after a first analysis, and analyses again afterwards.
    fn incorporate(
        &self,
        op: &dyn InferenceOp,
        model: &InferenceModel,
        node: &InferenceNode,
    ) -> TractResult<Option<InferenceModelPatch>> {
        let unknown = model.missing_type_shape()?;
        let is_done = || model.nodes().iter().any(|node| node.name.ends_with(SUFFIX));
        if !unknown.iter().any(|outlet| self.is_needed(model, *outlet)) || is_done() {
            return op.incorporate(model, node);
        }
        let mut patch = InferenceModelPatch::default();
        for outlet in unknown {
            let Some(fact) = self.fact(model, outlet) else { continue };
            let input = patch.tap_model(model, outlet)?;
            let name = format!("{}{SUFFIX}", name(model, outlet));
            let identity = patch.add_node(name, Identity, tvec![fact])?;
            patch.add_edge(input, InletId::new(identity, 0))?;
            patch.shunt_outside(model, outlet, identity.into())?;
        }
        if patch.is_empty() { op.incorporate(model, node) } else { Ok(Some(patch)) }
    }
}

fn name(model: &InferenceModel, outlet: OutletId) -> &str {
    model.outlet_label(outlet).unwrap_or(&model.node(outlet.node).name)
}

impl Declared {
    /// Whether translation relies on the analysis of `outlet`. Other ops work out their own facts.
    fn is_needed(&self, model: &InferenceModel, outlet: OutletId) -> bool {
        let node = model.node(outlet.node);
        let is_expand = node.op.name() == "MultiBroadcastTo";
        model.inputs.contains(&outlet)
            || self.custom.contains(name(model, outlet))
            || (is_expand && depends_on_data(model, node.inputs[1]))
    }

    /// What is known of `outlet` together with what is declared, unless they disagree.
    fn fact(&self, model: &InferenceModel, outlet: OutletId) -> Option<InferenceFact> {
        let context = ParsingContext {
            onnx_operator_set_version: 0,
            framework: &Default::default(),
            model: &ModelProto::default(),
            parent_graphs: vec![],
            model_dir: None,
            template: InferenceModel { symbols: model.symbols.clone(), ..Default::default() },
        };
        let declared = self.types.get(name(model, outlet))?;
        let mut declared = translate_inference_fact(&context, declared, false).ok()?;
        // tract may give such a value its own symbolic type.
        if declared.datum_type() == Some(DatumType::I64) {
            declared = declared.without_datum_type();
        }
        model.outlet_fact(outlet).ok()?.unify(&declared).ok()
    }
}

/// Whether a value comes from the elements of an input, rather than from shapes and constants.
fn depends_on_data(model: &InferenceModel, outlet: OutletId) -> bool {
    let mut seen = HashSet::new();
    let mut pending = vec![outlet];
    while let Some(outlet) = pending.pop() {
        let node = model.node(outlet.node);
        if model.inputs.contains(&outlet) {
            return true;
        }
        if node.op.name() != "Shape" && seen.insert(node.id) {
            pending.extend(&node.inputs);
        }
    }
    false
}
