//! An identity op, from which one of tract's own operators is rewritten.
//!
//! tract only lets an op rewrite the graph around itself. So the loader puts a hook after each node
//! that may be worth taking over. The hook tries its rules, and then removes itself.

use super::max_pool::stock::{adopt_plain, plain_window};
use super::max_unpool::scatter;
use super::pattern::{Patch, Rule, rewrite, rewrites_are_on};
use crate::spec::pooling::Pads;
use tract_core::internal::*;
use tract_core::ops::array::{ScatterElements, ScatterNd};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RewriteHook;

const RULES: [Rule<()>; 2] = [scatter::RULE, ("a pool without indices", adopt_plain)];

/// Puts a hook after one of tract's nodes, if it is of a kind that is taken over.
pub fn place(model: &TypedModel, node: &TypedNode) -> Patch {
    let is_scatter = node.op_is::<ScatterNd>() || node.op_is::<ScatterElements>();
    rule_if!(is_scatter || plain_window(model, node).is_some());
    let fact = node.outputs[0].fact.clone();
    let name = format!("{}.anchor", node.name);
    TypedModelPatch::intercept(model, node.id.into(), name, RewriteHook, fact).map(Some)
}

impl Op for RewriteHook {
    fn name(&self) -> StaticName {
        "RewriteHook".into()
    }

    op_as_typed_op!();
}

impl EvalOp for RewriteHook {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        Ok(inputs)
    }
}

impl TypedOp for RewriteHook {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(inputs.iter().map(|fact| fact.without_value()).collect())
    }

    fn axes_mapping(
        &self,
        inputs: &[&TypedFact],
        outputs: &[&TypedFact],
    ) -> TractResult<AxesMapping> {
        AxesMapping::natural(inputs, outputs)
    }

    /// tract may still move its pool to the layout of the nodes around it.
    fn change_axes(
        &self,
        model: &TypedModel,
        node: &TypedNode,
        _: InOut,
        change: &AxisOp,
    ) -> TractResult<Option<AxisChangeConsequence>> {
        Ok(Some(AxisChangeConsequence::new(model, node, None, change)))
    }

    fn declutter(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        // tract can pulse its own pool and not ours, so that one stays until the model is
        // optimized. SAME_LOWER is the exception: tract cannot save it.
        let window = plain_window(model, model.node(node.inputs[0].node));
        let waits = window.is_some_and(|window| window.pads != Pads::SameLower);
        rule_if!(!(waits && rewrites_are_on(model)));
        self.codegen(model, node)
    }

    fn codegen(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        match rewrite(&(), model, model.node(node.inputs[0].node), &RULES)? {
            Some(patch) => Ok(Some(patch)),
            None => TypedModelPatch::shunt_one_op(model, node),
        }
    }

    as_op!();
}
