//! Gives a tensor dimensions that are equal to its own at run time, which tract cannot prove.

use super::{exactly, set_symbols_in_dims};
use crate::spec::limits::length;
use tract_core::internal::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AssertShape {
    pub shape: TVec<TDim>,
    /// Only the number of elements has to agree.
    pub reshapes: bool,
}

impl AssertShape {
    fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.shape.iter_mut()
    }
}

impl Op for AssertShape {
    fn name(&self) -> StaticName {
        "AssertShape".into()
    }

    op_as_typed_op!();
}

impl EvalOp for AssertShape {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let input = args_1!(inputs);
        let shape: TVec<usize> = self
            .shape
            .iter()
            .map(|dim| length(dim, context.symbols))
            .collect::<TractResult<_>>()?;
        if input.shape() == &*shape {
            return Ok(tvec![input]);
        }
        ensure!(
            self.reshapes && crate::spec::limits::byte_size(&shape, 1)? == input.len(),
            "the input has shape {:?}, expected a match for {:?}, which is {shape:?}",
            input.shape(),
            self.shape
        );
        Ok(tvec![input.into_tensor().into_shape(&shape)?.into()])
    }
}

impl TypedOp for AssertShape {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let [input] = exactly(inputs, "one")?;
        Ok(tvec![super::output_fact(input.datum_type, &self.shape)?])
    }

    set_symbols_in_dims!();
    as_op!();
}
