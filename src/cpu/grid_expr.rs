//! Evaluates formulas over a tile of points.

use super::quantize::quantize;
use super::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, Storable};
use crate::spec::element::{Element, typed};
use crate::spec::formula::{Arithmetic, BoundGridExpr, BoundOperand, Formula, OperandSource};
use smallvec::SmallVec;
use std::ops::Range;
use tract_core::prelude::TractResult;

pub struct Evaluator<'a, R> {
    level: Level,
    formulas: &'a [Formula],
    operands: &'a [BoundOperand<'a>],
    temporaries: usize,
    /// The grid itself, if it is a tensor of the working type.
    pub stored: Option<&'a [R]>,
    /// One per operand.
    codecs: SmallVec<[Codec<R>; 10]>,
}

impl<'a, R: Storable> Evaluator<'a, R> {
    pub fn new(level: Level, field: &'a BoundGridExpr) -> TractResult<Self> {
        let mut codecs = SmallVec::new();
        for operand in &field.operands {
            codecs.push(Codec::new(Format::Number(match operand.source {
                OperandSource::Tensor(data) => data.element,
                OperandSource::Lattice { .. } => R::ELEMENT,
            }))?);
        }
        Ok(Self {
            level,
            formulas: field.formulas,
            operands: &field.operands,
            temporaries: field.temporaries(),
            stored: field
                .stored_grid()
                .filter(|grid| grid.element == R::ELEMENT)
                .map(|grid| typed(grid.bytes)),
            codecs,
        })
    }

    /// The rows that `evaluate` needs.
    pub fn rows(&self) -> usize {
        1 + self.temporaries
    }

    /// Leaves formula number `formula` in `rows[0]`, for at most a tile of points.
    pub fn evaluate(&self, formula: usize, points: Range<usize>, rows: &mut [Row<R>]) {
        self.compute(&self.formulas[formula], &points, rows);
        // Spare lanes repeat a real point, so that they never force a slower path.
        let len = points.len();
        let row = &mut rows[0];
        if !len.is_multiple_of(MAX_LANES) {
            let last = row[len - 1];
            row[len..len + MAX_LANES].fill(last);
        }
    }

    fn compute(&self, formula: &Formula, points: &Range<usize>, rows: &mut [Row<R>]) {
        let len = points.len();
        match formula {
            Formula::Constant(bits) => rows[0].fill(R::of(f32::from_bits(*bits).into())),
            Formula::Operand(index) => self.read(*index, points.clone(), &mut rows[0]),
            Formula::Quantized(quantizer, inner) => {
                self.compute(inner, points, rows);
                quantize(self.level, *quantizer, &mut rows[0][..len.next_multiple_of(MAX_LANES)]);
            }
            Formula::Binary(op, sides) => {
                self.compute(&sides[0], points, rows);
                let (left, rest) = rows.split_at_mut(1);
                self.compute(&sides[1], points, rest);
                dispatch!(self.level, simd => combine::<R, _>(simd, *op, &mut left[0], &rest[0], len));
            }
        }
    }

    fn read(&self, index: usize, points: Range<usize>, row: &mut Row<R>) {
        let operand = &self.operands[index];
        match operand.source {
            OperandSource::Tensor(data) => {
                let mut done = 0;
                for (start, len) in operand.walk.runs(points) {
                    self.codecs[index].decode(
                        self.level,
                        data.bytes_from(start),
                        operand.walk.stride(),
                        len,
                        &mut row[done..],
                    );
                    done += len;
                }
            }
            OperandSource::Lattice { align_corners } => {
                dispatch!(self.level, simd => lattice::<R, _>(simd, operand, align_corners, points, row));
            }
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
        let interleaved = scratch.take::<Row<R>>(axes).as_flattened_mut();
        for (tile, bytes) in grid.chunks_mut(TILE * axes * element.size()).enumerate() {
            let start = first + tile * TILE;
            let len = bytes.len() / (axes * element.size());
            self.interleaved(start..start + len, rows, interleaved);
            codec.encode(self.level, Rounding::EXACT, interleaved, bytes);
        }
        Ok(())
    }
}

/// Writes the first `len` values of `rows` side by side.
pub fn interleave<R: Real>(level: Level, rows: &[Row<R>], len: usize, interleaved: &mut [R]) {
    match rows.len() {
        2 => dispatch!(level, _ => side_by_side::<R>(&rows[..2], len, interleaved)),
        3 => dispatch!(level, _ => side_by_side::<R>(&rows[..3], len, interleaved)),
        _ => side_by_side::<R>(rows, len, interleaved),
    }
}

#[inline(always)]
fn side_by_side<R: Real>(rows: &[Row<R>], len: usize, interleaved: &mut [R]) {
    for (point, values) in interleaved.chunks_exact_mut(rows.len()).take(len.min(TILE)).enumerate()
    {
        for (value, row) in values.iter_mut().zip(rows) {
            *value = row[point];
        }
    }
}

#[inline(always)]
fn combine<R: Real, S: Simd>(
    simd: S,
    op: Arithmetic,
    left: &mut Row<R>,
    right: &Row<R>,
    len: usize,
) {
    for start in (0..len.min(TILE)).step_by(lanes::<R, S>()) {
        let a = R::read(simd, left, start);
        let b = R::read(simd, right, start);
        let result = match op {
            Arithmetic::Add => a + b,
            Arithmetic::Sub => a - b,
            Arithmetic::Mul => a * b,
            Arithmetic::Div => a / b,
        };
        R::write::<S>(result, left, start);
    }
}

#[inline(always)]
fn lattice<R: Real, S: Simd>(
    simd: S,
    operand: &BoundOperand,
    align_corners: bool,
    points: Range<usize>,
    row: &mut Row<R>,
) {
    let (shift, span) = operand.lattice(align_corners);
    let step = 2.0 * operand.walk.stride() as f64;
    let ramp = R::ramp(simd) * R::of(step);
    let mut done = 0;
    for (start, len) in operand.walk.runs(points) {
        let mut numerator = ramp + R::of(2.0 * start as f64 - shift as f64);
        for at in (0..len).step_by(lanes::<R, S>()) {
            R::write::<S>(numerator / R::of(span as f64), row, done + at);
            numerator += R::of(step * lanes::<R, S>() as f64);
        }
        done += len;
    }
}
