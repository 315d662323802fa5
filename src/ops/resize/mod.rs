//! Resize.

mod latest_call;
pub mod stock;

use super::list::Operator;
use super::pattern::Patch;
use super::shape_input::{self, host_values};
use super::{output_fact, set_symbols_in_dims};
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::element::Element;
use crate::spec::limits::length;
use crate::spec::resize::{
    AspectRatio, AxisMap, Coordinates, Outcome, Request, ResizeCall, Resizing, outcomes,
};
use latest_call::LatestCall;
use tract_core::internal::*;
use tract_itertools::Itertools;

/// ONNX Resize, on any axes of a tensor of any rank.
///
/// The first input is the tensor. An op from [`Resize::dynamic`] takes its scales or sizes next.
/// Under [`Coordinates::Crop`] the last input is the region: its start on each axis, then its end.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::{Interpolation, Resize, Resizing};
///
/// let mut model = TypedModel::default();
/// let signal = model.add_source("signal", f32::fact([1, 2]))?;
/// let linear = Resizing { mode: Interpolation::Linear, ..Resizing::default() };
/// let outputs = model.wire_node("double", Resize::by_scales(linear, [(1, 2.0)])?, &[signal])?;
/// model.select_output_outlets(&outputs)?;
///
/// let outputs = model.into_runnable()?.run(tvec![tensor2(&[[0f32, 4.]]).into()])?;
/// assert_eq!(*outputs[0], tensor2(&[[0f32, 1., 3., 4.]]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub(crate) resizing: Resizing,
    pub(crate) targets: Vec<Target>,
    buffers: Buffers,
    latest: LatestCall,
}

/// With an extrapolation value of NaN, an op is merely never merged with its twin.
impl Eq for Resize {}

/// An axis to resize.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub axis: usize,
    /// If any target lacks one, the second input has a value for each of them all.
    pub request: Option<Request>,
    /// The symbol for a length that only a run can tell.
    pub stand_in: Option<TDim>,
}

impl Target {
    pub fn new(axis: usize, request: Option<Request>) -> Self {
        Self { axis, request, stand_in: None }
    }
}

/// The inputs of an op, by their roles.
struct Inputs<'a, T> {
    tensor: &'a T,
    requests: Option<&'a T>,
    region: Option<&'a T>,
}

impl Resize {
    /// Multiplies the length of each of some axes by a scale, and rounds it down.
    pub fn by_scales(
        resizing: Resizing,
        scales: impl IntoIterator<Item = (usize, f32)>,
    ) -> TractResult<Self> {
        let target = |(axis, scale)| Target::new(axis, Some(Request::Scale(scale)));
        Self::new(resizing, scales.into_iter().map(target).collect())
    }

    /// Brings each of some axes to a size, which may be symbolic.
    pub fn to_sizes(
        resizing: Resizing,
        sizes: impl IntoIterator<Item = (usize, TDim)>,
    ) -> TractResult<Self> {
        let target = |(axis, size)| Target::new(axis, Some(Request::Size(size)));
        Self::new(resizing, sizes.into_iter().map(target).collect())
    }

    /// Takes float scales or i64 sizes for `axes` as its second input. Each axis gets a new symbol.
    pub fn dynamic(resizing: Resizing, axes: &[usize], symbols: &SymbolScope) -> TractResult<Self> {
        let target =
            |&axis| Target { stand_in: Some(stand_in(symbols)), ..Target::new(axis, None) };
        Self::new(resizing, axes.iter().map(target).collect())
    }

    pub(crate) fn new(resizing: Resizing, targets: Vec<Target>) -> TractResult<Self> {
        let axes: Vec<_> = targets.iter().map(|target| target.axis).collect();
        ensure!(axes.iter().all_unique(), "axes is {axes:?}, expected no axis twice");
        let a = resizing.cubic_coeff_a;
        ensure!(a.is_finite(), "cubic_coeff_a is {a}, expected it finite");
        targets.iter().flat_map(|target| &target.request).try_for_each(Request::validate)?;
        Ok(Self { resizing, targets, buffers: Buffers::default(), latest: LatestCall::default() })
    }

    /// Gives a new symbol to each length that the shape of the input does not tell, and forgets the
    /// axes that stay as they are.
    pub(crate) fn for_input(mut self, shape: &[TDim], symbols: &SymbolScope) -> TractResult<Self> {
        let outcomes = self.outcomes(shape, self.targets.iter().map(|it| it.request.as_ref()))?;
        for (target, outcome) in self.targets.iter_mut().zip(outcomes) {
            target.stand_in = outcome.is_none().then(|| stand_in(symbols));
        }
        if !self.is_dynamic() && !self.crops() {
            let stretches = self.resizing.aspect_ratio == AspectRatio::Stretch;
            self.targets.retain(|target| match &target.request {
                Some(Request::Size(size)) => !stretches || *size != shape[target.axis],
                request => *request != Some(Request::Scale(1.0)),
            });
        }
        Ok(self)
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        self.targets.iter().any(|target| target.request.is_none())
    }

    pub(crate) fn crops(&self) -> bool {
        self.resizing.coordinates == Coordinates::Crop
    }

    fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.targets.iter_mut().flat_map(|Target { request, stand_in, .. }| {
            let size = if let Some(Request::Size(size)) = request { Some(size) } else { None };
            size.into_iter().chain(stand_in)
        })
    }

    fn inputs<'a, T>(&self, inputs: &'a [T]) -> TractResult<Inputs<'a, T>> {
        let expected = 1 + usize::from(self.is_dynamic()) + usize::from(self.crops());
        ensure!(inputs.len() == expected, "there are {} inputs, expected {expected}", inputs.len());
        Ok(Inputs {
            tensor: &inputs[0],
            requests: inputs.get(1).filter(|_| self.is_dynamic()),
            region: inputs.last().filter(|_| self.crops()),
        })
    }

    /// What becomes of each target, under its entry in `requests`.
    fn outcomes<'a>(
        &self,
        shape: &[TDim],
        requests: impl Iterator<Item = Option<&'a Request>>,
    ) -> TractResult<Vec<Option<Outcome>>> {
        let mut axes = vec![];
        for (&Target { axis, .. }, request) in self.targets.iter().zip(requests) {
            ensure!(axis < shape.len(), "an axis is {axis}, expected one below {}", shape.len());
            axes.push((&shape[axis], request));
        }
        Ok(outcomes(self.resizing.aspect_ratio, &axes))
    }

    pub(crate) fn bind(
        &self,
        inputs: &[TValue],
        symbols: &SymbolValues,
    ) -> TractResult<Arc<ResizeCall>> {
        let Inputs { tensor, requests, region } = self.inputs(inputs)?;
        let count = self.targets.len();
        let mut requests = match requests {
            Some(list) => read_requests(list)?,
            None => self.targets.iter().filter_map(|target| target.request.clone()).collect(),
        };
        ensure!(
            requests.len() == count,
            "there are {} scales or sizes, expected {count}",
            requests.len()
        );
        for request in &mut requests {
            request.validate()?;
            if let Request::Size(size) = request {
                *size = length(size, symbols)?.into();
            }
        }
        let ends = match region {
            Some(region) => host_values(region)?,
            None => AxisMap::WHOLE.iter().flat_map(|&end| vec![end; count]).collect(),
        };
        ensure!(
            ends.len() == 2 * count && ends.iter().all(|end| end.is_finite()),
            "roi is {ends:?}, expected {} finite values",
            2 * count
        );

        let shape = tensor.shape();
        let outcomes = self.outcomes(&shape_input::symbolic(shape), requests.iter().map(Some))?;
        let mut maps: Vec<_> =
            shape.iter().map(|&len| AxisMap::new(len, len, None, AxisMap::WHOLE)).collect();
        for (at, (&Target { axis, .. }, outcome)) in self.targets.iter().zip(outcomes).enumerate() {
            let outcome = outcome.context("there are both scales and sizes, expected one kind")?;
            let output = length(&outcome.length, symbols)?;
            maps[axis] =
                AxisMap::new(shape[axis], output, outcome.scale, [ends[at], ends[count + at]]);
        }
        self.latest.get(self.resizing, Element::of(tensor.datum_type(), "the input")?, maps)
    }
}

fn stand_in(symbols: &SymbolScope) -> TDim {
    symbols.new_with_prefix("extent").into()
}

/// A list of floats holds scales, and any other sizes.
pub fn read_requests(list: &Tensor) -> TractResult<Vec<Request>> {
    Ok(match list.datum_type().is_float() {
        true => host_values(list)?.into_iter().map(Request::Scale).collect(),
        false => host_values(list)?.into_iter().map(Request::Size).collect(),
    })
}

impl Operator for Resize {
    const SHAPE_INPUT: Option<usize> = Some(1);
}

impl Op for Resize {
    fn name(&self) -> StaticName {
        "Resize".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        Ok(vec![self.resizing.to_string()])
    }

    fn validation(&self) -> Validation {
        Validation::Rounding
    }

    fn mints_runtime_symbols(&self) -> bool {
        self.targets.iter().any(|target| target.stand_in.is_some())
    }

    op_as_typed_op!();
}

impl EvalOp for Resize {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        let call = self.bind(&inputs, context.symbols)?;
        Ok(tvec![exec::resize::resize(&self.buffers, &call, &inputs[0])?.into()])
    }
}

impl TypedOp for Resize {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let Inputs { tensor, .. } = self.inputs(inputs)?;
        Element::of(tensor.datum_type, "the input")?;
        let requests = self.targets.iter().map(|target| target.request.as_ref());
        let mut shape = tensor.shape.to_tvec();
        for (target, outcome) in self.targets.iter().zip(self.outcomes(&tensor.shape, requests)?) {
            let length = target.stand_in.clone().or(outcome.map(|outcome| outcome.length));
            shape[target.axis] = length.with_context(|| {
                format!(
                    "axis {} has no length before a run, expected `Resize::dynamic`",
                    target.axis
                )
            })?;
        }
        Ok(tvec![output_fact(tensor.datum_type, &shape)?])
    }

    /// The op follows its tensor into any layout that tract picks.
    fn change_axes(
        &self,
        model: &TypedModel,
        node: &TypedNode,
        _: InOut,
        change: &AxisOp,
    ) -> TractResult<Option<AxisChangeConsequence>> {
        rule_if!(node.inputs.len() == 1 && !matches!(change, AxisOp::Reshape(..)));
        let mut op = self.clone();
        for target in &mut op.targets {
            rule_if_some!(axis = change.transform_axis(target.axis));
            target.axis = axis;
        }
        Ok(Some(AxisChangeConsequence::new(model, node, Some(Box::new(op)), change)))
    }

    fn declutter(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        rule_if!(self.targets.is_empty() && node.inputs.len() == 1);
        TypedModelPatch::shunt_one_op(model, node)
    }

    set_symbols_in_dims!();
    as_op!();
}
