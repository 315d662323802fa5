//! DeformConv.

use super::list::Operator;
use super::output_fact;
use super::pattern::{Patch, constant, replace};
use super::shape_input;
use crate::cpu::deform::product::Filters;
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::deform::{DeformCall, Deformation};
use crate::spec::element::Element;
use crate::spec::pooling::Window;
use tract_core::internal::*;

/// ONNX DeformConv: a convolution whose taps are moved by learned offsets, on 1 to 3 spatial axes.
///
/// The inputs are an image `[N, C, spatial...]`, weights `[F, C / groups, kernel...]` and offsets in
/// pixels `[N, offset_groups * taps * axes, output...]`. Then come a bias `[F]` and a mask
/// `[N, offset_groups * taps, output...]`, if the op has them. All are of one float type.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::{DeformConv, Window};
///
/// let mut model = TypedModel::default();
/// let signal = model.add_source("signal", f32::fact([1, 1, 3]))?;
/// let weights = model.add_const("weights", tensor3(&[[[10f32]]]))?;
/// let offsets = model.add_const("offsets", tensor3(&[[[0.5f32, 0., 0.5]]]))?;
/// let conv = DeformConv::new(Window::new(&[1])?);
/// let outputs = model.wire_node("conv", conv, &[signal, weights, offsets])?;
/// model.select_output_outlets(&outputs)?;
///
/// let outputs = model.into_runnable()?.run(tvec![tensor3(&[[[1f32, 2., 4.]]]).into()])?;
/// assert_eq!(*outputs[0], tensor3(&[[[15f32, 20., 20.]]]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug)]
pub struct DeformConv {
    pub(crate) deformation: Deformation,
    /// Set by the optimizer, where the weights and the bias are constant.
    filters: Option<Arc<Filters>>,
    buffers: Buffers,
}

/// The filters only repeat what the node's inputs say.
impl PartialEq for DeformConv {
    fn eq(&self, other: &Self) -> bool {
        self.deformation == other.deformation
    }
}

impl Eq for DeformConv {}

impl DeformConv {
    /// With one group and one offset group, and neither a bias nor a mask.
    pub fn new(window: Window) -> Self {
        Self::of(Deformation {
            window,
            groups: 1,
            offset_groups: 1,
            has_bias: false,
            has_mask: false,
        })
    }

    pub(crate) fn of(deformation: Deformation) -> Self {
        Self { deformation, filters: None, buffers: Buffers::default() }
    }

    /// Splits the channels and the filters into groups that do not meet.
    pub fn with_groups(self, groups: usize) -> Self {
        Self::of(Deformation { groups, ..self.deformation })
    }

    /// Splits the channels into groups that each have their own offsets and mask.
    pub fn with_offset_groups(self, offset_groups: usize) -> Self {
        Self::of(Deformation { offset_groups, ..self.deformation })
    }

    /// Takes a bias after the offsets.
    pub fn with_bias(self) -> Self {
        Self::of(Deformation { has_bias: true, ..self.deformation })
    }

    /// Takes a mask as the last input.
    pub fn with_mask(self) -> Self {
        Self::of(Deformation { has_mask: true, ..self.deformation })
    }

    pub(crate) fn bind<'a>(&self, inputs: &'a [TValue]) -> TractResult<DeformCall<'a>> {
        let facts: TVec<_> = inputs.iter().map(|it| it.datum_type().fact(it.shape())).collect();
        let output = &self.output_facts(&facts.iter().collect::<TVec<_>>())?[0];
        let inputs = self.deformation.inputs(inputs.iter().map(|input| &**input))?;
        DeformCall::new(&self.deformation, inputs, shape_input::concrete(&output.shape)?)
    }
}

impl Operator for DeformConv {
    const SHAPE_INPUT: Option<usize> = None;
}

impl Op for DeformConv {
    fn name(&self) -> StaticName {
        "DeformConv".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        Ok(vec![self.deformation.to_string()])
    }

    fn validation(&self) -> Validation {
        Validation::Rounding
    }

    op_as_typed_op!();
}

impl EvalOp for DeformConv {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        let call = self.bind(&inputs)?;
        Ok(tvec![exec::deform::convolve(&self.buffers, &call, self.filters.as_deref())?.into()])
    }
}

impl TypedOp for DeformConv {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let shapes = self.deformation.inputs(inputs.iter().map(|fact| &fact.shape[..]))?;
        let datum_type = inputs[0].datum_type;
        Element::float(datum_type, "X")?;
        if let Some(other) = inputs.iter().find(|fact| fact.datum_type != datum_type) {
            bail!("an input has type {:?}, expected {datum_type:?} as X has", other.datum_type);
        }
        Ok(tvec![output_fact(datum_type, &self.deformation.output_shape(&shapes)?)?])
    }

    /// Packs constant filters once.
    fn codegen(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        rule_if!(self.filters.is_none());
        let inputs = self.deformation.inputs(node.inputs.iter().map(|&it| constant(model, it)))?;
        rule_if_some!(weights = inputs.weights.filter(|weights| weights.len() > 0));
        rule_if!(!matches!(inputs.bias, Some(None)));
        let bias = inputs.bias.flatten().map(|bias| &**bias);
        let precision =
            if weights.datum_type() == DatumType::F64 { DatumType::F64 } else { DatumType::F32 };
        let filters = Filters::new(precision, weights, bias, self.deformation.groups)?;
        let op = Self { filters: Some(Arc::new(filters)), ..self.clone() };
        replace(model, node, op, &node.inputs, &[node.id.into()])
    }

    as_op!();
}
