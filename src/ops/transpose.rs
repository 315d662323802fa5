//! The transposes that channel-last models put around a pool.
//!
//! tract's own moves one element at a time, and is slower still on a tensor from our buffer pool.

use super::pattern::{Patch, replace};
use crate::exec;
use crate::host::buffers::Buffers;
use tract_core::internal::*;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Transpose {
    from: usize,
    to: usize,
    buffers: Buffers,
}

/// Takes over one that is next to `node`.
pub fn take_over<O>(_: &O, model: &TypedModel, node: &TypedNode) -> Patch {
    let readers = node.outputs.iter().flat_map(|output| &output.successors).map(|inlet| inlet.node);
    for neighbour in readers.chain([node.inputs[0].node]).map(|id| model.node(id)) {
        if let Some(&AxisOp::Move(from, to)) = neighbour.op_as() {
            let op = Transpose { from, to, buffers: Buffers::default() };
            return replace(model, neighbour, op, &neighbour.inputs, &[neighbour.id.into()]);
        }
    }
    Ok(None)
}

/// The axis that an op moves and its new place, for tract's transpose and for ours.
#[cfg(feature = "vulkan")]
pub fn moved_axis(op: &dyn Op) -> Option<(usize, usize)> {
    match op.downcast_ref() {
        Some(&AxisOp::Move(from, to)) => Some((from, to)),
        _ => op.downcast_ref().map(|op: &Transpose| (op.from, op.to)),
    }
}

impl Op for Transpose {
    fn name(&self) -> StaticName {
        "Transpose".into()
    }

    op_as_typed_op!();
}

impl EvalOp for Transpose {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        match exec::transpose::move_axis(&self.buffers, &inputs[0], self.from, self.to)? {
            Some(output) => Ok(tvec![output.into()]),
            None => AxisOp::Move(self.from, self.to).eval(context, inputs),
        }
    }
}

impl TypedOp for Transpose {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        AxisOp::Move(self.from, self.to).output_facts(inputs)
    }

    as_op!();
}
