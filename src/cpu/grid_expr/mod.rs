//! Evaluates formulas over a tile of points.
//!
//! A lattice or a matrix repeats its values, and most of a formula need not be computed per point:
//!
//! 1. The points are cut into `runs` of one width, usually the rows of the grid.
//! 2. `compile` computes once what depends on the run alone, or on the column alone.
//! 3. What is left is a tree of `node`s, each of which is one pass over a tile. A `linear` pass
//!    does several operations at once.
//!
//! ```text
//! x * a + y * b + c   becomes   for column in run: (xa[column] + yb[run]) + c
//! ```
//!
//! Each value still comes from the same operations in the same order, so it keeps its bits.

mod compile;
mod interleave;
mod linear;
mod node;
mod reader;
mod runs;
#[cfg(test)]
mod tests;

pub use interleave::interleave;

use super::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, Storable};
use crate::spec::element::{Element, typed, typed_mut};
use crate::spec::formula::BoundGridExpr;
use compile::Compiler;
use linear::Ratio;
use node::{FormulaNode, Pass};
use std::ops::Range;
use tract_core::prelude::TractResult;

pub struct Evaluator<'a, R> {
    level: Level,
    /// Points in a run.
    width: usize,
    formulas: Vec<FormulaNode<'a, R>>,
    /// The first two formulas at once, where that saves a division.
    pair: Option<Box<Ratio<'a, R>>>,
    rows: usize,
    /// The grid itself, if it is a tensor of the working type.
    pub stored: Option<&'a [R]>,
}

impl<'a, R: Storable> Evaluator<'a, R> {
    pub fn new(level: Level, grid: &'a BoundGridExpr) -> TractResult<Self> {
        let compiler = Compiler::new(level, &grid.operands)?;
        let formulas: Vec<_> = grid.formulas.iter().map(|formula| compiler.node(formula)).collect();
        let pair = compiler.pair(grid.formulas).map(Box::new);
        let rows =
            formulas.iter().map(FormulaNode::rows).chain(pair.as_deref().map(Ratio::rows)).max();
        Ok(Self {
            level,
            width: compiler.width,
            rows: rows.unwrap_or(1),
            formulas,
            pair,
            stored: grid
                .stored_grid()
                .filter(|grid| grid.element == R::ELEMENT)
                .map(|grid| typed(grid.bytes)),
        })
    }

    /// The rows that `evaluate` needs.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Leaves formula number `formula` in `rows[0]`, for at most a tile of points.
    pub fn evaluate(&self, formula: usize, points: Range<usize>, rows: &mut [Row<R>]) {
        self.formulas[formula].compute(&self.pass(&points), rows);
        pad(&mut rows[0], points.len());
    }

    /// Leaves the first `axes` formulas in `rows[..axes]`, for at most a tile of points. This can be
    /// faster than one by one. It needs `interleaving_rows`.
    pub fn coordinates(&self, axes: usize, points: Range<usize>, rows: &mut [Row<R>]) {
        let mut done = 0;
        if let Some(pair) = self.pair.as_ref().filter(|_| axes >= 2) {
            pair.compute(&self.pass(&points), rows);
            done = 2;
            rows[..done].iter_mut().for_each(|row| pad(row, points.len()));
        }
        for axis in done..axes {
            self.evaluate(axis, points.clone(), &mut rows[axis..]);
        }
    }

    fn pass(&self, points: &Range<usize>) -> Pass {
        Pass { level: self.level, width: self.width, points: points.clone() }
    }

    /// Writes the formulas side by side, for at most a tile of points. It needs `interleaving_rows`.
    pub fn interleaved(&self, points: Range<usize>, rows: &mut [Row<R>], interleaved: &mut [R]) {
        let axes = self.formulas.len();
        self.coordinates(axes, points.clone(), rows);
        interleave(self.level, &rows[..axes], points.len(), interleaved);
    }

    pub fn interleaving_rows(&self) -> usize {
        self.rows() + self.formulas.len()
    }

    pub fn store_scratch_size(&self) -> usize {
        Scratch::size::<Row<R>>(self.interleaving_rows())
            + Scratch::size::<Row<R>>(self.formulas.len())
    }

    /// Fills `grid` with the formulas side by side, from point `first` on.
    pub fn store(
        &self,
        first: usize,
        element: Element,
        grid: &mut [u8],
        mut scratch: Scratch,
    ) -> TractResult<()> {
        let codec = Codec::<R>::new(Format::Number(element))?;
        let axes = self.formulas.len();
        let rows = scratch.take::<Row<R>>(self.interleaving_rows());
        let staged = scratch.take::<Row<R>>(axes).as_flattened_mut();
        for (tile, bytes) in grid.chunks_mut(TILE * axes * element.size()).enumerate() {
            let start = first + tile * TILE;
            let points = start..start + bytes.len() / (axes * element.size());
            if element == R::ELEMENT {
                self.interleaved(points, rows, typed_mut(bytes));
            } else {
                self.interleaved(points, rows, staged);
                codec.encode(self.level, Rounding::EXACT, staged, bytes);
            }
        }
        Ok(())
    }
}

/// Spare lanes repeat a real point, so that they never force a slower path.
fn pad<R: Real>(row: &mut Row<R>, len: usize) {
    if !len.is_multiple_of(MAX_LANES) {
        let last = row[len - 1];
        row[len..len + MAX_LANES].fill(last);
    }
}
