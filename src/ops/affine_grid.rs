//! AffineGrid.

use super::list::Operator;
use super::shape_input::{self, Extents};
use super::{exactly, output_fact, set_symbols_in_dims};
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::affine;
use crate::spec::element::{Element, Elements};
use crate::spec::formula::BoundGridExpr;
use tract_core::internal::*;

/// ONNX AffineGrid: the grid that makes [`GridSample`](crate::GridSample) apply an affine map.
///
/// The inputs are `theta`, of shape `[N, 2, 3]` or `[N, 3, 4]`, and the i64 `size` of the image to
/// be produced, `[N, C, H, W]` or `[N, C, D, H, W]`.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::AffineGrid;
///
/// let mut model = TypedModel::default();
/// let theta = model.add_source("theta", f32::fact([1, 2, 3]))?;
/// let size = model.add_const("size", tensor1(&[1i64, 3, 48, 64]))?;
/// let grid = model.wire_node("grid", AffineGrid::new(false), &[theta, size])?;
/// assert_eq!(model.outlet_fact(grid[0])?, &f32::fact([1, 48, 64, 2]));
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffineGrid {
    pub(crate) align_corners: bool,
    pub(crate) extents: Extents,
    buffers: Buffers,
}

impl AffineGrid {
    /// With `align_corners`, -1 and 1 are the centres of the outer pixels rather than their edges.
    pub fn new(align_corners: bool) -> Self {
        Self { align_corners, extents: Extents::default(), buffers: Buffers::default() }
    }

    /// Allows a `size` that is computed at run time. Each of the `axes` gets a new symbol.
    pub fn with_dynamic_shape(self, symbols: &SymbolScope, axes: usize) -> Self {
        Self { extents: Extents::fresh(symbols, axes), ..self }
    }

    fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.extents.0.iter_mut()
    }

    /// The shape of the output, and how to compute it.
    pub(crate) fn bind<'a>(
        &self,
        inputs: &'a [TValue],
        symbols: &SymbolValues,
    ) -> TractResult<(crate::spec::PerAxis<usize>, BoundGridExpr<'a>)> {
        let [theta, size] = exactly(inputs, "theta and size")?;
        let dims = affine::grid_shape(
            &shape_input::symbolic(theta.shape()),
            &shape_input::dims(size, "size", symbols)?,
        )?;
        let shape = shape_input::concrete(&dims)?;
        let points = &shape[..shape.len() - 1];
        crate::spec::limits::byte_size(points, 1)?;
        Element::float(theta.datum_type(), "theta")?;
        let grid = affine::bind(Elements::of(theta, "theta")?, points, self.align_corners);
        Ok((shape, grid))
    }
}

impl Operator for AffineGrid {
    const SHAPE_INPUT: Option<usize> = Some(1);
}

impl Op for AffineGrid {
    fn name(&self) -> StaticName {
        "AffineGrid".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        Ok(vec![format!("align_corners: {}", self.align_corners)])
    }

    fn validation(&self) -> Validation {
        Validation::Rounding
    }

    fn mints_runtime_symbols(&self) -> bool {
        !self.extents.0.is_empty()
    }

    op_as_typed_op!();
}

impl EvalOp for AffineGrid {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        let (shape, field) = self.bind(&inputs, context.symbols)?;
        let mut grid = self.buffers.output(inputs[0].datum_type(), &shape)?;
        exec::grid::store(&self.buffers, &field, &mut grid)?;
        Ok(tvec![grid.into()])
    }
}

impl TypedOp for AffineGrid {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let [theta, size] = exactly(inputs, "theta and size")?;
        Element::float(theta.datum_type, "theta")?;
        let batch = theta.shape.first().cloned().unwrap_or_default();
        let size = self.extents.shape(size, "size", [batch, 1.to_dim()])?;
        Ok(tvec![output_fact(theta.datum_type, &affine::grid_shape(&theta.shape, &size)?)?])
    }

    set_symbols_in_dims!();
    as_op!();
}
