//! Nodes around empty tensors that tract fails on. A frame with no keypoints is enough to meet them.

use super::graph::{Call, Constants};
use tract_core::internal::*;
use tract_core::ops::array::StridedSlice;

/// The output of a Slice whose start lies past its end, on an input of `shape`.
pub fn reversed_slice(call: &Call, shape: &[usize], constants: &Constants) -> Option<TVec<usize>> {
    let op = call.op.as_op().downcast_ref::<StridedSlice>()?;
    let input = |index: usize| constants.get(call.inputs.get(index)?);
    let list = |index: usize| {
        let values = input(index)?.cast_to::<i32>().ok()?;
        Some(values.as_plain_ram()?.as_slice::<i32>().ok()?.to_vec())
    };
    let count = input(1)?.len();
    let axes = op.optional_axes_input.map_or_else(|| Some((0..count as i32).collect()), list)?;
    let steps = op.optional_steps_input.map_or_else(|| Some(vec![1; count]), list)?;
    let mut sliced = TVec::from(shape);
    let mut is_reversed = false;
    for (index, axis) in axes.into_iter().enumerate() {
        let axis = usize::try_from(if axis < 0 { axis + shape.len() as i32 } else { axis }).ok()?;
        let cut = op
            .prepare_one_dim(index, &shape.get(axis)?.to_dim(), input(1)?, input(2)?, &steps)
            .ok()?;
        let span = (cut.end - cut.begin).as_i64()? * i64::from(cut.stride.signum());
        is_reversed |= span < 0;
        sliced[axis] = (span.max(0) as usize).div_ceil(cut.stride.unsigned_abs().max(1) as usize);
    }
    is_reversed.then_some(sliced)
}

/// The input of a ReduceSum, if it is empty.
pub fn empty_summands<'c>(call: &Call, constants: &'c Constants) -> Option<&'c Arc<Tensor>> {
    let input = constants.get(call.inputs.first()?)?;
    (call.op_type == "ReduceSum" && input.len() == 0).then_some(input)
}
