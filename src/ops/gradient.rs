//! GridSampleGrad.

use super::list::Operator;
use super::{GridSample, exactly};
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::element::Elements;
use crate::spec::limits::differ;
use crate::spec::sampling::{SampleInputs, Sampling};
use tract_core::internal::*;

/// Which gradients a [`GridSampleGrad`] computes.
///
/// ```
/// use tract_spatial::{Gradients, GridSampleGrad, Sampling};
///
/// let splat = GridSampleGrad::new(Sampling::default(), Gradients::Image);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gradients {
    /// The image's, and then the grid's.
    Both,
    /// The image's alone, which is also forward splatting.
    Image,
    /// The grid's alone.
    Grid,
}

impl Gradients {
    /// Whether the image's and the grid's are computed.
    pub(crate) fn wanted(self) -> [bool; 2] {
        [self != Self::Grid, self != Self::Image]
    }

    pub(crate) fn of(wanted: [bool; 2]) -> TractResult<Self> {
        let all = [Self::Both, Self::Image, Self::Grid];
        all.into_iter()
            .find(|gradients| gradients.wanted() == wanted)
            .context("no gradient is asked for, expected dX, dGrid or both")
    }
}

/// The gradients of [`GridSample`] by its image and its grid.
///
/// The inputs are the gradient of the samples, the image and the grid, all f32 or all f64.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::{Gradients, GridSampleGrad, Sampling};
///
/// let mut model = TypedModel::default();
/// let upstream = model.add_source("dY", f32::fact([1, 1, 1]))?;
/// let image = model.add_const("X", tensor3(&[[[1f32, 3.]]]))?;
/// let centre = model.add_const("grid", tensor3(&[[[0f32]]]))?;
/// let op = GridSampleGrad::new(Sampling::default(), Gradients::Both);
/// let gradients = model.wire_node("gradients", op, &[upstream, image, centre])?;
/// model.select_output_outlets(&gradients)?;
///
/// let outputs = model.into_runnable()?.run(tvec![tensor3(&[[[1f32]]]).into()])?;
/// assert_eq!(*outputs[0], tensor3(&[[[0.5f32, 0.5]]]));
/// assert_eq!(*outputs[1], tensor3(&[[[2f32]]]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GridSampleGrad {
    pub(crate) forward: GridSample,
    pub(crate) gradients: Gradients,
    buffers: Buffers,
}

const INPUTS: &str = "dY, X and grid";

fn check_types(types: [DatumType; 3]) -> TractResult<()> {
    ensure!(
        [[DatumType::F32; 3], [DatumType::F64; 3]].contains(&types),
        "{INPUTS} have types {types:?}, expected all f32 or all f64"
    );
    Ok(())
}

fn check_upstream<D: DimLike>(upstream: &[D], samples: &[D]) -> TractResult<()> {
    ensure!(
        upstream.len() == samples.len()
            && !upstream.iter().zip(samples).any(|(a, b)| differ(&a.to_dim(), &b.to_dim())),
        "dY has shape {upstream:?}, expected that of the samples, {samples:?}"
    );
    Ok(())
}

impl GridSampleGrad {
    /// Differentiates a GridSample with these attributes.
    pub fn new(sampling: Sampling, gradients: Gradients) -> Self {
        Self { forward: GridSample::new(sampling), gradients, buffers: Buffers::default() }
    }

    pub(crate) fn bind<'a>(
        &'a self,
        inputs: &'a [TValue],
        symbols: &SymbolValues,
    ) -> TractResult<SampleInputs<'a>> {
        check_types(exactly::<_, 3>(inputs, INPUTS)?.each_ref().map(|input| input.datum_type()))?;
        let call = self.forward.bind(&inputs[1..], symbols)?;
        check_upstream(inputs[0].shape(), &call.shape)?;
        Ok(call.inputs)
    }
}

impl Operator for GridSampleGrad {
    const SHAPE_INPUT: Option<usize> = None;
}

impl Op for GridSampleGrad {
    fn name(&self) -> StaticName {
        "GridSampleGrad".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        Ok(vec![format!("{}, gradients: {:?}", self.forward.sampling, self.gradients)])
    }

    fn validation(&self) -> Validation {
        Validation::Rounding
    }

    op_as_typed_op!();
}

impl EvalOp for GridSampleGrad {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        let bound = self.bind(&inputs, context.symbols)?;
        let wanted = self.gradients.wanted();
        let like = |input: &Tensor, wanted: bool| {
            wanted.then(|| self.buffers.output(input.datum_type(), input.shape())).transpose()
        };
        let mut image = like(&inputs[1], wanted[0])?;
        let mut grid = like(&inputs[2], wanted[1])?;
        exec::gradient::differentiate(
            &self.buffers,
            &bound,
            Elements::of(&inputs[0], "dY")?,
            exec::gradient::GradientTensors { image: image.as_mut(), grid: grid.as_mut() },
        )?;
        Ok([image, grid].into_iter().flatten().map(TValue::from).collect())
    }
}

impl TypedOp for GridSampleGrad {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        check_types(exactly::<_, 3>(inputs, INPUTS)?.map(|input| input.datum_type))?;
        check_upstream(&inputs[0].shape, &self.forward.output_facts(&inputs[1..])?[0].shape)?;
        let wanted = inputs[1..].iter().zip(self.gradients.wanted()).filter(|(_, wanted)| *wanted);
        Ok(wanted.map(|(input, _)| input.datum_type.fact(input.shape.clone())).collect())
    }

    as_op!();
}
