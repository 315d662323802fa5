//! Adds nodes to a model.

use tract_core::internal::*;

pub trait Wiring {
    /// As tract's `wire_node`, which would put a copy of itself in the program for each type of op.
    fn add_op(
        &mut self,
        name: impl Into<String>,
        op: impl Into<Box<dyn TypedOp>>,
        inputs: &[OutletId],
    ) -> TractResult<TVec<OutletId>>;
}

impl Wiring for TypedModel {
    fn add_op(
        &mut self,
        name: impl Into<String>,
        op: impl Into<Box<dyn TypedOp>>,
        inputs: &[OutletId],
    ) -> TractResult<TVec<OutletId>> {
        wire(self, name.into(), op.into(), inputs)
    }
}

#[inline(never)]
fn wire(
    model: &mut TypedModel,
    name: String,
    op: Box<dyn TypedOp>,
    inputs: &[OutletId],
) -> TractResult<TVec<OutletId>> {
    model.wire_node(name, op, inputs)
}
