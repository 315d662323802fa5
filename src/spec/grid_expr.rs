//! Formulas over a node's inputs, for shapes that may be symbolic until run time.

use super::PerAxis;
use super::element::Elements;
use super::formula::{BoundGridExpr, BoundOperand, Formula, OperandSource};
use super::limits::length;
use super::strided_index::{Step, StridedIndex};
use tract_core::internal::*;

/// A [`StridedIndex`] whose numbers may hold symbols.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SymbolicStrides {
    pub offset: TDim,
    pub steps: PerAxis<Step<TDim>>,
}

impl SymbolicStrides {
    pub fn resolve(&self, symbols: &SymbolValues) -> TractResult<StridedIndex> {
        let step = |step: &Step<TDim>| {
            Ok(Step { len: length(&step.len, symbols)?, stride: length(&step.stride, symbols)? })
        };
        let steps: PerAxis<Step> = self.steps.iter().map(step).collect::<TractResult<_>>()?;
        Ok(StridedIndex::new(length(&self.offset, symbols)?, steps))
    }

    pub fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.steps
            .iter_mut()
            .flat_map(|step| [&mut step.len, &mut step.stride])
            .chain([&mut self.offset])
    }
}

/// A [`BoundOperand`] that names its tensor by input number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub source: OperandSource<usize>,
    pub strides: SymbolicStrides,
}

impl Operand {
    /// The operand may come from a file, so nothing about it is taken on trust.
    pub fn bind<'a>(
        &self,
        inputs: &'a [TValue],
        points: usize,
        symbols: &SymbolValues,
    ) -> TractResult<BoundOperand<'a>> {
        let walk = self.strides.resolve(symbols)?;
        ensure!(
            walk.len() == points,
            "an operand of the grid has {} points, expected {points}",
            walk.len()
        );
        let source = match self.source {
            OperandSource::Lattice { align_corners } => {
                super::limits::byte_size(&[walk.end()], 1)
                    .context("a lattice of the grid is too long")?;
                OperandSource::Lattice { align_corners }
            }
            OperandSource::Tensor(input) => {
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
                OperandSource::Tensor(Elements::of(tensor, "an operand of the grid")?)
            }
        };
        Ok(BoundOperand { source, walk })
    }
}

/// Values for each point of a `shape`, which starts with the batch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GridExpr {
    pub shape: TVec<TDim>,
    pub formulas: Vec<Formula>,
    pub operands: Vec<Operand>,
}

impl GridExpr {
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
    ) -> TractResult<BoundGridExpr<'a>> {
        let points = self.resolve_shape(symbols)?.iter().product();
        let operands = self.operands.iter().map(|operand| operand.bind(inputs, points, symbols));
        Ok(BoundGridExpr {
            formulas: &self.formulas,
            operands: operands.collect::<TractResult<_>>()?,
        })
    }

    pub fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.shape
            .iter_mut()
            .chain(self.operands.iter_mut().flat_map(|operand| operand.strides.dims_mut()))
    }
}
