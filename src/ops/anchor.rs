//! A foothold for the rewrites of tract's own operators.
//!
//! tract only asks an op to rewrite the graph around itself, so the loader puts this after a node
//! that may be worth taking over. It tries once, and removes itself.

use super::pattern::{Patch, rewrite};
use super::{max_pool, max_unpool};
use tract_core::internal::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Anchor;

/// The rewrites that start at one of tract's nodes.
pub fn take_over(model: &TypedModel, node: &TypedNode) -> Patch {
    rewrite(
        &(),
        model,
        node,
        &[
            ("a scatter into zeros", max_unpool::scatter::fuse),
            ("a pool of stride 1", max_pool::stock::fuse_peaks),
        ],
    )
}

impl Op for Anchor {
    fn name(&self) -> StaticName {
        "Anchor".into()
    }

    op_as_typed_op!();
}

impl EvalOp for Anchor {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        Ok(inputs)
    }
}

impl TypedOp for Anchor {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(inputs.iter().map(|fact| fact.without_value()).collect())
    }

    fn declutter(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        match take_over(model, model.node(node.inputs[0].node))? {
            Some(patch) => Ok(Some(patch)),
            None => TypedModelPatch::shunt_one_op(model, node),
        }
    }

    as_op!();
}
