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
use node::{Node, Pass};
use std::ops::Range;
use tract_core::prelude::TractResult;

pub struct Evaluator<'a, R> {
    level: Level,
    /// Points in a run.
    width: usize,
    formulas: Vec<Node<'a, R>>,
    rows: usize,
    /// The grid itself, if it is a tensor of the working type.
    pub stored: Option<&'a [R]>,
}

impl<'a, R: Storable> Evaluator<'a, R> {
    pub fn new(level: Level, grid: &'a BoundGridExpr) -> TractResult<Self> {
        let compiler = Compiler::new(level, &grid.operands)?;
        let formulas: Vec<_> = grid.formulas.iter().map(|formula| compiler.node(formula)).collect();
        Ok(Self {
            level,
            width: compiler.width,
            rows: formulas.iter().map(Node::rows).max().unwrap_or(1),
            formulas,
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
        let len = points.len();
        self.formulas[formula]
            .compute(&Pass { level: self.level, width: self.width, points }, rows);
        // Spare lanes repeat a real point, so that they never force a slower path.
        let row = &mut rows[0];
        if !len.is_multiple_of(MAX_LANES) {
            let last = row[len - 1];
            row[len..len + MAX_LANES].fill(last);
        }
    }

    /// Writes the formulas side by side, for at most a tile of points. `rows` has one more row per
    /// formula than `evaluate` needs.
    pub fn interleaved(&self, points: Range<usize>, rows: &mut [Row<R>], interleaved: &mut [R]) {
        let axes = self.formulas.len();
        let len = points.len();
        for axis in 0..axes {
            self.evaluate(axis, points.clone(), &mut rows[axis..]);
        }
        interleave(self.level, &rows[..axes], len, interleaved);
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
