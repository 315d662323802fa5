//! The passes over a tile that are left of a formula.

use super::linear::{Linear, Ratio, Scalar};
use super::reader::Reader;
use super::runs::parts;
use crate::cpu::quantize::quantize;
use crate::cpu::scratch::Row;
use crate::simd::Storable;
use crate::simd::prelude::*;
use crate::spec::formula::{Arithmetic, Unary};
use std::ops::Range;

/// What to compute a node for.
pub struct Pass {
    pub level: Level,
    /// Points in a run.
    pub width: usize,
    /// At most a tile.
    pub points: Range<usize>,
}

pub enum FormulaNode<'a, R> {
    Read(Reader<'a, R>),
    Repeat(Scalar<R>),
    Linear(Box<Linear<'a, R>>),
    Ratio(Box<Ratio<'a, R>>),
    Unary(Unary, Box<Self>),
    Binary(Arithmetic, Box<[Self; 2]>),
}

impl<R: Storable> FormulaNode<'_, R> {
    /// The rows that `compute` needs.
    pub fn rows(&self) -> usize {
        match self {
            Self::Read(_) | Self::Repeat(_) => 1,
            Self::Linear(linear) => linear.rows(),
            Self::Ratio(ratio) => ratio.rows(),
            Self::Unary(_, inner) => inner.rows(),
            Self::Binary(_, sides) => sides[0].rows().max(1 + sides[1].rows()),
        }
    }

    /// Leaves the values in `rows[0]`.
    pub fn compute(&self, pass: &Pass, rows: &mut [Row<R>]) {
        let padded = pass.points.len().next_multiple_of(MAX_LANES);
        match self {
            Self::Read(reader) => {
                reader.read(pass.level, &reader.operand.walk, pass.points.clone(), &mut rows[0]);
            }
            Self::Repeat(scalar) => {
                for part in parts(&pass.points, pass.width) {
                    rows[0][part.start..][..part.len].fill(scalar.at(part.run));
                }
            }
            Self::Linear(linear) => linear.compute(pass, rows),
            Self::Ratio(ratio) => ratio.compute(pass, rows),
            Self::Unary(op, inner) => {
                inner.compute(pass, rows);
                apply(pass.level, *op, &mut rows[0][..padded]);
            }
            Self::Binary(op, sides) => {
                sides[0].compute(pass, rows);
                let (left, rest) = rows.split_at_mut(1);
                sides[1].compute(pass, rest);
                combine(pass.level, *op, &mut left[0][..padded], &rest[0]);
            }
        }
    }
}

/// `values` is whole vectors.
pub fn apply<R: Real>(level: Level, op: Unary, values: &mut [R]) {
    match op {
        Unary::Quantize(quantizer) => quantize(level, quantizer, values),
        Unary::ZeroToOne => {
            for value in values {
                *value = if *value == R::of(0.0) { R::of(1.0) } else { *value };
            }
        }
    }
}

/// `left` is whole vectors, and takes the result.
pub fn combine<R: Real>(level: Level, op: Arithmetic, left: &mut [R], right: &[R]) {
    dispatch!(level, simd => combine_vectors::<R, _>(simd, op, left, right));
}

#[inline(always)]
fn combine_vectors<R: Real, S: Simd>(simd: S, op: Arithmetic, left: &mut [R], right: &[R]) {
    let lanes = lanes::<R, S>();
    for (left, right) in left.chunks_exact_mut(lanes).zip(right.chunks_exact(lanes)) {
        let a = R::read(simd, left, 0);
        let b = R::read(simd, right, 0);
        let result = match op {
            Arithmetic::Add => a + b,
            Arithmetic::Sub => a - b,
            Arithmetic::Mul => a * b,
            Arithmetic::Div => a / b,
        };
        R::write::<S>(result, left, 0);
    }
}
