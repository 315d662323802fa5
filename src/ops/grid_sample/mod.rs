//! GridSample, and the graph patterns that it absorbs.

mod attention;
mod channel_last;
mod computed_grid;
mod constant_grid;
mod eight_bit;
mod empty_sum;
mod selection;
pub mod strategy;
mod trace;

use super::list::Operator;
use super::pattern::{Patch, Rule, rewrite};
use super::quantization::is_byte;
use super::{exactly, output_fact, set_symbols_in_dims};
use crate::exec;
use crate::exec::tap_cache::TapCache;
use crate::host::buffers::Buffers;
use crate::spec::PerAxis;
use crate::spec::element::{Element, Elements};
use crate::spec::formula::BoundGridExpr;
use crate::spec::grid_expr::GridExpr;
use crate::spec::sampling::{
    Image, Layout, OutputFormat, Requantization, SampleCall, SampleInputs, Sampling, check_grid,
};
use tract_core::internal::*;

/// ONNX GridSample: reads an image `[N, C, spatial...]` at the points of a grid
/// `[N, points..., axes]`.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::{GridSample, Sampling};
///
/// let mut model = TypedModel::default();
/// let image = model.add_source("image", f32::fact([1, 1, 1, 2]))?;
/// let centre = model.add_const("centre", tensor4(&[[[[0f32, 0.]]]]))?;
/// let sample = model.wire_node("sample", GridSample::new(Sampling::default()), &[image, centre])?;
/// model.select_output_outlets(&sample)?;
///
/// let output = model.into_runnable()?.run(tvec![tensor4(&[[[[1f32, 3.]]]]).into()])?;
/// assert_eq!(*output[0], tensor4(&[[[[2f32]]]]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GridSample {
    pub(crate) sampling: Sampling,
    pub(crate) fusion: Fusion,
    /// Set if the grid is a constant.
    tap_cache: Option<TapCache>,
    buffers: Buffers,
}

/// What the op has absorbed from the graph around it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fusion {
    /// Computes the grid from the inputs after the image. If it needs the image, that is given twice.
    pub grid: Option<GridExpr>,
    pub input_layout: Layout,
    pub output_layout: Layout,
    /// Set if the image has 8 bits and is read as another type.
    pub output_type: Option<DatumType>,
    pub requantization: Option<Requantization>,
}

impl GridSample {
    /// The op with these attributes.
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, fusion: Fusion::default(), tap_cache: None, buffers: Buffers::default() }
    }

    pub(crate) fn with(&self, fusion: Fusion) -> Self {
        Self { fusion, ..Self::new(self.sampling) }
    }

    fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.fusion.grid.iter_mut().flat_map(GridExpr::dims_mut)
    }

    fn output_type(&self, image: DatumType) -> TractResult<DatumType> {
        let element = Element::of(image, "the image")?;
        let output = self.fusion.output_type;
        let converts = match (output, self.fusion.requantization) {
            (None, None) => return Ok(image),
            (Some(output), None) => output == DatumType::F32,
            (output, Some(_)) => output.is_some_and(is_byte),
        };
        output
            .filter(|_| converts && is_byte(image))
            .with_context(|| format!("an image of {element:?} cannot be sampled as {output:?}"))
    }

    fn output_shape<D: DimLike>(&self, image: &[D], grid: &[D]) -> TractResult<PerAxis<D>> {
        check_grid(image, grid)?;
        let (batch, channels, _) = self.fusion.input_layout.split(image);
        Ok(self.fusion.output_layout.join(batch, channels, &grid[1..grid.len() - 1]))
    }

    pub(crate) fn bind<'a>(
        &'a self,
        inputs: &'a [TValue],
        symbols: &SymbolValues,
    ) -> TractResult<SampleCall<'a>> {
        let image = inputs.first().context("there is no input, expected an image")?;
        let (shape, grid) = match &self.fusion.grid {
            Some(grid_expr) => {
                let mut grid = grid_expr.resolve_shape(symbols)?;
                grid.push(grid_expr.formulas.len());
                (self.output_shape(image.shape(), &grid)?, grid_expr.bind(inputs, symbols)?)
            }
            None => {
                let [_, grid] = exactly(inputs, "an image and a grid")?;
                Element::float(grid.datum_type(), "the grid")?;
                let shape = self.output_shape(image.shape(), grid.shape())?;
                (shape, BoundGridExpr::stored(Elements::of(grid, "the grid")?, image.rank() - 2))
            }
        };
        let datum_type = self.output_type(image.datum_type())?;
        let layout = self.fusion.output_layout;
        let requantization = self.fusion.requantization;
        let (_, _, points) = layout.split(&shape);
        let bound = SampleInputs {
            sampling: self.sampling,
            image: Image::dense(
                Elements::of(image, "the image")?,
                image.shape(),
                self.fusion.input_layout,
            ),
            grid,
            points: points.iter().product(),
            width: points[points.len() - 1],
        };
        bound.validate()?;
        let output_format = OutputFormat {
            element: Element::of(datum_type, "the output")?,
            layout,
            requantization,
            weighted: false,
        };
        Ok(SampleCall { inputs: bound, output_format, datum_type, shape })
    }
}

/// Those that apply while a model is decluttered.
pub(super) fn rules(model: &TypedModel, node: &TypedNode) -> &'static [Rule<GridSample>] {
    // The other rewrites would hide this node from the one that takes all levels together.
    if attention::WeightedSum::after(model, node).is_some() {
        return &[("deformable attention", attention::fuse)];
    }
    &[
        ("quantization", eight_bit::fuse_quantization),
        ("a channel-last input", channel_last::fuse_input),
        ("a channel-last output", channel_last::fuse_output),
        ("AffineGrid", computed_grid::fuse_affine),
        ("the computation of the grid", computed_grid::fuse_arithmetic),
    ]
}

impl Operator for GridSample {
    const SHAPE_INPUT: Option<usize> = None;
}

impl Op for GridSample {
    fn name(&self) -> StaticName {
        "GridSample".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        let Fusion { grid, input_layout, output_layout, output_type, requantization } =
            &self.fusion;
        let fused = [
            (grid.is_some(), "the computation of the grid"),
            (*input_layout == Layout::ChannelLast, "a channel-last input"),
            (*output_layout == Layout::ChannelLast, "a channel-last output"),
            (output_type.is_some() && requantization.is_none(), "a cast from 8 bits"),
            (self.tap_cache.is_some(), "a constant grid"),
            (requantization.is_some(), "dequantization and quantization"),
        ];
        let fused =
            fused.into_iter().filter(|(fused, _)| *fused).map(|(_, what)| format!("fused: {what}"));
        Ok([self.sampling.to_string()].into_iter().chain(fused).collect())
    }

    fn validation(&self) -> Validation {
        Validation::Rounding
    }

    op_as_typed_op!();
}

impl EvalOp for GridSample {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        let call = self.bind(&inputs, context.symbols)?;
        Ok(tvec![exec::sample::sample(&self.buffers, self.tap_cache.as_ref(), &call)?.into()])
    }
}

impl TypedOp for GridSample {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let image = inputs.first().context("there is no input, expected an image")?;
        let grid: TVec<TDim> = match &self.fusion.grid {
            Some(grid_expr) => {
                grid_expr.shape.iter().cloned().chain([grid_expr.formulas.len().to_dim()]).collect()
            }
            None => {
                let [_, grid] = exactly(inputs, "an image and a grid")?;
                Element::float(grid.datum_type, "the grid")?;
                grid.shape.to_tvec()
            }
        };
        ensure!(
            self.fusion.output_layout == Layout::Planar
                || self.fusion.input_layout == Layout::ChannelLast,
            "a channel-last output needs a channel-last input"
        );
        Ok(tvec![output_fact(
            self.output_type(image.datum_type)?,
            &self.output_shape(&image.shape, &grid)?
        )?])
    }

    fn declutter(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        rewrite(self, model, node, rules(model, node))
    }

    fn codegen(&self, model: &TypedModel, node: &TypedNode) -> Patch {
        // A cast stays in the graph until now, where a transform such as `f32_to_f16` can see it.
        rewrite(
            self,
            model,
            node,
            &[
                ("quantization", eight_bit::fuse_quantization),
                ("a cast from 8 bits", eight_bit::fuse_cast),
                ("a channel-last input", channel_last::fuse_input),
                ("a channel-last output", channel_last::fuse_output),
                ("a guard for an empty sum", empty_sum::guard),
                ("a constant grid", constant_grid::fuse),
            ],
        )
    }

    fn cost(&self, inputs: &[&TypedFact]) -> TractResult<TVec<(Cost, TDim)>> {
        let output = self.output_facts(inputs)?.remove(0);
        let taps = self.sampling.mode.taps().pow(output.rank() as u32 - 2);
        Ok(tvec![(Cost::FMA(output.datum_type), output.shape.volume() * taps)])
    }

    set_symbols_in_dims!();
    as_op!();
}
