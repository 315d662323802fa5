//! RoiAlign.

use super::list::Operator;
use super::pattern::is_integer;
use super::shape_input::{self, host_values};
use super::{exactly, output_fact};
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::element::Element;
use crate::spec::limits;
use crate::spec::roi::{Binning, Boxes};
use tract_core::internal::*;

const INPUTS: &str = "X, rois and batch_indices";

/// ONNX RoiAlign: pools each of some boxes of an image into a fixed number of bins.
///
/// The inputs are an image `[N, C, H, W]`, the boxes `[K, 4]` as left, top, right and bottom, and
/// the item `[K]` of the batch that each belongs to. The output is `[K, C, height, width]`.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::{Binning, RoiAlign};
///
/// let mut model = TypedModel::default();
/// let image = model.add_source("image", f32::fact([1, 1, 2, 4]))?;
/// let boxes = model.add_const("boxes", tensor2(&[[0f32, 0., 4., 2.]]))?;
/// let items = model.add_const("items", tensor1(&[0i64]))?;
/// let align = RoiAlign::new(Binning { bins: [1, 2], ..Binning::default() })?;
/// let outputs = model.wire_node("align", align, &[image, boxes, items])?;
/// model.select_output_outlets(&outputs)?;
///
/// let image = tensor4(&[[[[1f32, 3., 5., 7.], [1., 3., 5., 7.]]]]);
/// let outputs = model.into_runnable()?.run(tvec![image.into()])?;
/// assert_eq!(*outputs[0], tensor4(&[[[[2f32, 6.]]]]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct RoiAlign {
    pub(crate) binning: Binning,
    buffers: Buffers,
}

/// `new` refuses a NaN.
impl Eq for RoiAlign {}

impl RoiAlign {
    /// Fails if there are no bins, or if the scale is not finite.
    pub fn new(binning: Binning) -> TractResult<Self> {
        binning.validate()?;
        Ok(Self { binning, buffers: Buffers::default() })
    }

    pub(crate) fn bind(&self, inputs: &[TValue]) -> TractResult<Boxes> {
        let [image, corners, items] = exactly(inputs, INPUTS)?;
        let shapes = [image, corners, items].map(|input| shape_input::symbolic(input.shape()));
        let output = self.binning.output_shape(&shapes[0], &shapes[1], &shapes[2])?;
        let element = Element::float(image.datum_type(), "the input")?;
        limits::byte_size(&shape_input::concrete(&output)?, element.size())?;
        let corners = host_values::<f64>(corners)?;
        let image = image.shape().try_into()?;
        Boxes::new(&self.binning, element, image, corners.as_chunks().0, &host_values(items)?)
    }
}

impl Operator for RoiAlign {
    const SHAPE_INPUT: Option<usize> = None;
}

impl Op for RoiAlign {
    fn name(&self) -> StaticName {
        "RoiAlign".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        Ok(vec![self.binning.to_string()])
    }

    fn validation(&self) -> Validation {
        Validation::Rounding
    }

    op_as_typed_op!();
}

impl EvalOp for RoiAlign {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        Ok(tvec![exec::roi::align(&self.buffers, &self.bind(&inputs)?, &inputs[0])?.into()])
    }
}

impl TypedOp for RoiAlign {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let [image, corners, items] = exactly(inputs, INPUTS)?;
        Element::float(image.datum_type, "the input")?;
        Element::float(corners.datum_type, "rois")?;
        ensure!(
            is_integer(items.datum_type),
            "batch_indices has type {:?}, expected integers",
            items.datum_type
        );
        let shape = self.binning.output_shape(&image.shape, &corners.shape, &items.shape)?;
        Ok(tvec![output_fact(image.datum_type, &shape)?])
    }

    as_op!();
}
