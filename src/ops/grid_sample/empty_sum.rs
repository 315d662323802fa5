//! tract's sum panics on an empty axis. Attention that stays unfused gets one that gives zeros.

use super::GridSample;
use super::attention::WeightedSum;
use crate::algebra::proof::at_most;
use crate::ops::pattern::{Patch, replace};
use tract_core::internal::*;
use tract_core::ops::nn::Reduce;

pub fn guard(_: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(WeightedSum { product, sum, .. } = WeightedSum::after(model, node));
    rule_if_some!(op = sum.op_as::<Reduce>());
    let shape = &product.outputs[0].fact.shape;
    rule_if!(!op.axes.iter().all(|&axis| at_most(&TDim::Val(1), &shape[axis])));
    replace(model, sum, GuardedSum(op.clone()), &sum.inputs, &[sum.id.into()])
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct GuardedSum(Reduce);

impl Op for GuardedSum {
    fn name(&self) -> StaticName {
        self.0.name()
    }

    op_as_typed_op!();
}

impl EvalOp for GuardedSum {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        if inputs[0].len() > 0 {
            return self.0.eval(context, inputs);
        }
        let mut shape = inputs[0].shape().to_vec();
        self.0.axes.iter().for_each(|&axis| shape[axis] = 1);
        Ok(tvec![Tensor::zero_dt(inputs[0].datum_type(), &shape)?.into()])
    }
}

impl TypedOp for GuardedSum {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        self.0.output_facts(inputs)
    }

    as_op!();
}
