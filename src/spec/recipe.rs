//! Formulas over a node's inputs, for shapes that may be symbolic until run time.

use super::PerAxis;
use super::element::Elements;
use super::formula::{Field, Formula, Operand, Source};
use super::limits::length;
use super::walk::{Step, Walk};
use tract_core::internal::*;

/// A [`Walk`] whose numbers may hold symbols.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub offset: TDim,
    pub steps: PerAxis<Step<TDim>>,
}

impl Route {
    pub fn resolve(&self, symbols: &SymbolValues) -> TractResult<Walk> {
        let step = |step: &Step<TDim>| {
            Ok(Step { len: length(&step.len, symbols)?, stride: length(&step.stride, symbols)? })
        };
        let steps: PerAxis<Step> = self.steps.iter().map(step).collect::<TractResult<_>>()?;
        Ok(Walk::new(length(&self.offset, symbols)?, steps))
    }

    pub fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.steps
            .iter_mut()
            .flat_map(|step| [&mut step.len, &mut step.stride])
            .chain([&mut self.offset])
    }
}

/// An [`Operand`] that names its tensor by input number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ingredient {
    pub source: Source<usize>,
    pub route: Route,
}

impl Ingredient {
    /// The ingredient may come from a file, so nothing about it is taken on trust.
    pub fn bind<'a>(
        &self,
        inputs: &'a [TValue],
        points: usize,
        symbols: &SymbolValues,
    ) -> TractResult<Operand<'a>> {
        let walk = self.route.resolve(symbols)?;
        ensure!(
            walk.len() == points,
            "an operand of the grid has {} points, expected {points}",
            walk.len()
        );
        let source = match self.source {
            Source::Lattice { align_corners } => {
                super::limits::byte_size(&[walk.end()], 1)
                    .context("a lattice of the grid is too long")?;
                Source::Lattice { align_corners }
            }
            Source::Tensor(input) => {
                let tensor = inputs
                    .get(input)
                    .with_context(|| format!("the grid reads a missing input {input}"))?;
                super::element::Element::float(tensor.datum_type(), "an operand of the grid")?;
                ensure!(
                    walk.end() <= tensor.len(),
                    "input {input} has shape {:?}, expected at least {} elements",
                    tensor.shape(),
                    walk.end()
                );
                Source::Tensor(Elements::of(tensor, "an operand of the grid")?)
            }
        };
        Ok(Operand { source, walk })
    }
}

/// Values for each point of a `shape`, which starts with the batch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Recipe {
    pub shape: TVec<TDim>,
    pub formulas: Vec<Formula>,
    pub ingredients: Vec<Ingredient>,
}

impl Recipe {
    pub fn resolve_shape(&self, symbols: &SymbolValues) -> TractResult<PerAxis<usize>> {
        let shape: PerAxis<usize> =
            self.shape.iter().map(|dim| length(dim, symbols)).collect::<TractResult<_>>()?;
        super::limits::byte_size(&shape, 1)?;
        Ok(shape)
    }

    pub fn bind<'a>(
        &'a self,
        inputs: &'a [TValue],
        symbols: &SymbolValues,
    ) -> TractResult<Field<'a>> {
        let points = self.resolve_shape(symbols)?.iter().product();
        let operands =
            self.ingredients.iter().map(|ingredient| ingredient.bind(inputs, points, symbols));
        Ok(Field { formulas: &self.formulas, operands: operands.collect::<TractResult<_>>()? })
    }

    pub fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.shape
            .iter_mut()
            .chain(self.ingredients.iter_mut().flat_map(|ingredient| ingredient.route.dims_mut()))
    }
}
