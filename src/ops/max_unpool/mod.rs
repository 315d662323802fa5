//! MaxUnpool, and the graph patterns that it absorbs.

mod quantized;
pub mod scatter;

use super::list::Operator;
use super::pattern::{Patch, rewrite};
use super::shape_input::{self, Extents};
use super::{output_fact, set_symbols_in_dims};
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::PerAxis;
use crate::spec::element::Element;
use crate::spec::limits::{self, differ};
use crate::spec::pooling::Window;
use crate::spec::unpooling::{self, Addressing, Unpooling};
use tract_core::internal::*;

/// ONNX MaxUnpool: puts values back where [`MaxPoolWithIndices`](crate::MaxPoolWithIndices) found
/// them, with zeros elsewhere.
///
/// The inputs are the values, their i64 indices and, optionally, the i64 shape of the output.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::{MaxUnpool, Window};
///
/// let mut model = TypedModel::default();
/// let values = model.add_source("values", f32::fact([1, 1, 2]))?;
/// let indices = model.add_const("indices", tensor3(&[[[1i64, 2]]]))?;
/// let unpool = MaxUnpool::new(Window::new(&[2])?.with_strides(&[2])?);
/// let output = model.wire_node("unpool", unpool, &[values, indices])?;
/// model.select_output_outlets(&output)?;
///
/// let output = model.into_runnable()?.run(tvec![tensor3(&[[[5f32, 7.]]]).into()])?;
/// assert_eq!(*output[0], tensor3(&[[[0f32, 5., 7., 0.]]]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MaxUnpool {
    pub(crate) target: Target,
    /// The bits of zero in a quantized tensor.
    pub(crate) background: u8,
    buffers: Buffers,
}

/// What is unpooled into.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    /// The shape that the window implies, or that of a third input.
    Window(Window, Extents),
    /// A scatter into zeros of `shape`, cut into `planes`. The inputs may have any shape.
    Scatter { addressing: Addressing, planes: TDim, shape: TVec<TDim> },
}

impl MaxUnpool {
    /// Inverts a pooling with `window`.
    pub fn new(window: Window) -> Self {
        Self::with_target(Target::Window(window, Extents::default()))
    }

    /// Allows an output shape that is computed at run time. Each axis gets a new symbol.
    pub fn with_dynamic_shape(mut self, symbols: &SymbolScope) -> Self {
        if let Target::Window(window, extents) = &mut self.target {
            *extents = Extents::fresh(symbols, window.rank());
        }
        self
    }

    pub(crate) fn with_target(target: Target) -> Self {
        Self { target, background: 0, buffers: Buffers::default() }
    }

    fn dims_mut(&mut self) -> Vec<&mut TDim> {
        match &mut self.target {
            Target::Window(_, extents) => extents.0.iter_mut().collect(),
            Target::Scatter { planes, shape, .. } => shape.iter_mut().chain([planes]).collect(),
        }
    }

    /// The call, and the shape of its output.
    pub(crate) fn bind(
        &self,
        inputs: &[TValue],
        symbols: &SymbolValues,
    ) -> TractResult<(Unpooling, PerAxis<usize>)> {
        let (values, indices, given) = split(inputs)?;
        check_types(values.datum_type(), indices.datum_type())?;
        let (addressing, planes, shape) = match &self.target {
            Target::Window(window, _) => {
                let given = given
                    .map(|shape| shape_input::dims(shape, "output_shape", symbols))
                    .transpose()?;
                let [values, indices] =
                    [values, indices].map(|tensor| shape_input::symbolic(tensor.shape()));
                let shape =
                    shape_input::concrete(&unpooled_shape(window, &values, &indices, given)?)?;
                (Addressing::Tensor, shape[0] * shape[1], shape)
            }
            Target::Scatter { addressing, planes, shape } => {
                let shape = shape
                    .iter()
                    .map(|dim| limits::length(dim, symbols))
                    .collect::<TractResult<_>>()?;
                (*addressing, limits::length(planes, symbols)?, shape)
            }
        };
        ensure!(
            indices.len() == values.len(),
            "there are {} indices, expected {}",
            indices.len(),
            values.len()
        );
        ensure!(
            self.background == 0 || values.datum_type().size_of() == 1,
            "only bytes have a zero point"
        );
        Ok((
            Unpooling {
                background: self.background,
                ..Unpooling::new(addressing, planes, values.shape(), &shape)?
            },
            shape,
        ))
    }
}

fn split<T>(inputs: &[T]) -> TractResult<(&T, &T, Option<&T>)> {
    match inputs {
        [values, indices] => Ok((values, indices, None)),
        [values, indices, shape] => Ok((values, indices, Some(shape))),
        _ => {
            bail!("there are {} inputs, expected values, indices and perhaps a shape", inputs.len())
        }
    }
}

fn check_types(values: DatumType, indices: DatumType) -> TractResult<()> {
    Element::of(values, "the input")?;
    ensure!(indices == DatumType::I64, "the indices have type {indices:?}, expected i64");
    Ok(())
}

fn unpooled_shape(
    window: &Window,
    values: &[TDim],
    indices: &[TDim],
    given: Option<PerAxis<TDim>>,
) -> TractResult<PerAxis<TDim>> {
    let agree =
        |a: &[TDim], b: &[TDim]| a.len() == b.len() && !a.iter().zip(b).any(|(a, b)| differ(a, b));
    window.check_rank(values.len())?;
    ensure!(
        agree(values, indices),
        "the indices have shape {indices:?}, expected the input's {values:?}"
    );
    let Some(given) = given else { return unpooling::default_shape(window, values) };
    ensure!(
        given.len() == values.len() && agree(&given[..2], &values[..2]),
        "output_shape is {given:?}, expected the rank, batch and channels of the input {values:?}"
    );
    Ok(given)
}

impl Operator for MaxUnpool {
    const SHAPE_INPUT: Option<usize> = Some(2);
}

impl Op for MaxUnpool {
    fn name(&self) -> StaticName {
        "MaxUnpool".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        Ok(vec![match &self.target {
            Target::Window(window, _) => window.to_string(),
            Target::Scatter { addressing: Addressing::ScatterFromPlane, .. } => {
                "fused: plane offsets and a scatter into zeros".into()
            }
            Target::Scatter { .. } => "fused: a scatter into zeros".into(),
        }])
    }

    fn mints_runtime_symbols(&self) -> bool {
        matches!(&self.target, Target::Window(_, extents) if !extents.0.is_empty())
    }

    op_as_typed_op!();
}

impl EvalOp for MaxUnpool {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        let (unpooling, shape) = self.bind(&inputs, context.symbols)?;
        let mut output = self.buffers.output(inputs[0].datum_type(), &shape)?;
        exec::unpool::unpool(unpooling, &inputs[0], &inputs[1], &mut output)?;
        Ok(tvec![output.into()])
    }
}

impl TypedOp for MaxUnpool {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let (values, indices, given) = split(inputs)?;
        check_types(values.datum_type, indices.datum_type)?;
        let shape = match &self.target {
            Target::Window(window, extents) => {
                window.check_rank(values.rank())?;
                let leading = [values.shape[0].clone(), values.shape[1].clone()];
                let given =
                    given.map(|shape| extents.shape(shape, "output_shape", leading)).transpose()?;
                unpooled_shape(window, &values.shape, &indices.shape, given)?
            }
            Target::Scatter { shape, .. } => shape.iter().cloned().collect(),
        };
        Ok(tvec![output_fact(values.datum_type, &shape)?])
    }

    fn declutter(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        rewrite(self, model, node, &[("quantization", quantized::fuse)])
    }

    set_symbols_in_dims!();
    as_op!();
}
