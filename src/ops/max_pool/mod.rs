//! MaxPool with its indices, and the graph patterns that it absorbs.

mod plane_indices;
mod quantized;
pub mod stock;

use super::list::Operator;
use super::pattern::{Patch, Rule, rewrite};
use super::{exactly, output_fact};
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::pooling::{Numbering, Pooling, Window};
use tract_core::internal::*;

pub(super) const RULES: [Rule<MaxPoolWithIndices>; 2] =
    [("per-plane indices", plane_indices::fuse), ("quantization", quantized::fuse)];

/// ONNX MaxPool with both its outputs: the maxima of an input `[N, C, spatial...]`, and their i64
/// offsets into the whole input.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::{MaxPoolWithIndices, Window};
///
/// let mut model = TypedModel::default();
/// let signal = model.add_source("signal", f32::fact([1, 1, 4]))?;
/// let pool = MaxPoolWithIndices::new(Window::new(&[2])?.with_strides(&[2])?);
/// let outputs = model.wire_node("pool", pool, &[signal])?;
/// model.select_output_outlets(&outputs)?;
///
/// let outputs = model.into_runnable()?.run(tvec![tensor3(&[[[1f32, 5., 7., 2.]]]).into()])?;
/// assert_eq!(*outputs[0], tensor3(&[[[5f32, 7.]]]));
/// assert_eq!(*outputs[1], tensor3(&[[[1i64, 2]]]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MaxPoolWithIndices {
    pub(crate) window: Window,
    /// `None` where the op stands in for tract's MaxPool, with one output.
    pub(crate) numbering: Option<Numbering>,
    buffers: Buffers,
}

impl MaxPoolWithIndices {
    /// Pools with `window`, and numbers elements in row-major order.
    pub fn new(window: Window) -> Self {
        Self::numbered(window, Some(Numbering::default()))
    }

    /// Numbers the elements of each plane in column-major order, as `storage_order=1` does.
    pub fn with_column_major_indices(self) -> Self {
        Self::numbered(
            self.window.clone(),
            Some(Numbering { column_major: true, per_plane: false }),
        )
    }

    pub(crate) fn numbered(window: Window, numbering: Option<Numbering>) -> Self {
        Self { window, numbering, buffers: Buffers::default() }
    }

    pub(crate) fn bind(&self, inputs: &[TValue]) -> TractResult<Pooling> {
        let [input] = exactly(inputs, "one")?;
        Pooling::element(input.datum_type())?;
        Pooling::new(&self.window, self.numbering, input.shape())
    }
}

impl Operator for MaxPoolWithIndices {
    const SHAPE_INPUT: Option<usize> = None;
}

impl Op for MaxPoolWithIndices {
    fn name(&self) -> StaticName {
        if self.numbering.is_some() { "MaxPoolWithIndices" } else { "PeakPool" }.into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        let Numbering { column_major, per_plane } = self.numbering.unwrap_or_default();
        let notes = [
            column_major.then_some("column-major indices"),
            per_plane.then_some("fused: per-plane indices"),
        ];
        Ok([self.window.to_string()]
            .into_iter()
            .chain(notes.into_iter().flatten().map(String::from))
            .collect())
    }

    op_as_typed_op!();
}

impl EvalOp for MaxPoolWithIndices {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        exec::pool::pool(&self.buffers, &self.bind(&inputs)?, &inputs[0])
    }
}

impl TypedOp for MaxPoolWithIndices {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let [input] = exactly(inputs, "one")?;
        Pooling::element(input.datum_type)?;
        let shape = self.window.pooled_shape(&input.shape)?;
        let types = [input.datum_type].into_iter().chain(self.numbering.map(|_| DatumType::I64));
        types.map(|datum_type| output_fact(datum_type, &shape)).collect()
    }

    fn declutter(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        rewrite(self, model, node, &RULES)
    }

    fn codegen(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        rewrite(self, model, node, &[("a transpose", super::transpose::take_over)])
    }

    as_op!();
}
