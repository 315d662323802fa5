//! Random formulas over random walks, against evaluating them point by point.

use super::*;
use crate::cpu::scratch::ROW;
use crate::simd::SimdLevel;
use crate::spec::element::Elements;
use crate::spec::formula::{Arithmetic, BoundOperand, Formula, OperandSource, Unary};
use crate::spec::strided_index::{Step, StridedIndex};
use fastrand::Rng;
use tract_core::prelude::*;

const OPERANDS: usize = 6;

fn number(rng: &mut Rng) -> f32 {
    let special = [0.0, -0.0, 1.0, -1.0, 1e-40, 3e38, f32::INFINITY, f32::NAN];
    special.get(rng.usize(..40)).copied().unwrap_or_else(|| 4.0 * rng.f32() - 2.0)
}

fn formula(rng: &mut Rng, depth: usize) -> Formula {
    let choice = rng.usize(..if depth == 0 { 4 } else { 16 });
    let mut inner = || formula(rng, depth - 1);
    match choice {
        0 => Formula::constant(number(rng)),
        1..4 => Formula::Operand(rng.usize(..OPERANDS)),
        4 => Formula::Unary(Unary::ZeroToOne, inner().into()),
        5 => Formula::binary(Arithmetic::Div, Formula::constant(1.0), inner()),
        _ => Formula::binary(Arithmetic::ALL[[0, 0, 1, 2, 2, 3][choice % 6]], inner(), inner()),
    }
}

fn operand<'a>(rng: &mut Rng, shape: &[usize], data: Elements<'a>) -> BoundOperand<'a> {
    let steps: Vec<_> = shape
        .iter()
        .map(|&len| Step { len, stride: if rng.bool() { 0 } else { rng.usize(1..7) } })
        .collect();
    let source = match rng.usize(..4) {
        0 => OperandSource::Lattice { align_corners: rng.bool() },
        _ => OperandSource::Tensor(data),
    };
    BoundOperand { source, walk: StridedIndex::new(rng.usize(..3), steps) }
}

fn value(formula: &Formula, operands: &[BoundOperand], point: usize) -> f32 {
    match formula {
        Formula::Constant(bits) => f32::from_bits(*bits),
        Formula::Operand(index) => {
            let operand = &operands[*index];
            let at = operand.walk.at(point);
            match operand.source {
                OperandSource::Tensor(data) => typed::<f32>(data.bytes)[at],
                OperandSource::Lattice { align_corners } => {
                    let (shift, span) = operand.lattice(align_corners);
                    (2.0 * at as f32 - shift as f32) / span as f32
                }
            }
        }
        Formula::Unary(_, inner) => {
            Some(value(inner, operands, point)).filter(|value| *value != 0.0).unwrap_or(1.0)
        }
        Formula::Binary(op, sides) => {
            let [a, b] = sides.each_ref().map(|side| value(side, operands, point));
            [a + b, a - b, a * b, a / b][*op as usize]
        }
    }
}

/// One NaN is as good as another.
fn bits(value: f32) -> Option<u32> {
    (!value.is_nan()).then(|| value.to_bits())
}

#[test]
fn every_value_keeps_its_bits_wherever_a_tile_starts() -> TractResult<()> {
    let mut rng = Rng::with_seed(0);
    let data = tensor1(&(0..12_000).map(|_| number(&mut rng)).collect::<Vec<_>>());
    let data = Elements::of(&data, "the data")?;
    for _ in 0..2000 {
        let shape: Vec<_> =
            (0..rng.usize(1..4)).map(|_| [1, 2, 3, 7, 16, 65, 600][rng.usize(..7)]).collect();
        let mut formulas = [(); 2].map(|()| formula(&mut rng, 4));
        if rng.usize(..4) == 0 {
            let shared =
                Formula::binary(Arithmetic::Div, Formula::constant(1.0), formula(&mut rng, 2));
            formulas = formulas.map(|own| Formula::binary(Arithmetic::Mul, own, shared.clone()));
        }
        let operands = (0..OPERANDS).map(|_| operand(&mut rng, &shape, data)).collect();
        let grid = BoundGridExpr { formulas: &formulas, operands };
        let count: usize = shape.iter().product();
        let start = rng.usize(..count);
        let points = start..count.min(start + rng.usize(1..=TILE));
        let expected = formulas.each_ref().map(|formula| -> Vec<_> {
            points.clone().map(|point| bits(value(formula, &grid.operands, point))).collect()
        });
        let got =
            |row: &Row<f32>| row[..points.len()].iter().copied().map(bits).collect::<Vec<_>>();
        for level in SimdLevel::available() {
            let evaluator = Evaluator::<f32>::new(level.level, &grid)?;
            let mut rows = vec![[7.0; ROW]; evaluator.interleaving_rows()];
            evaluator.coordinates(2, points.clone(), &mut rows);
            assert!(
                [got(&rows[0]), got(&rows[1])] == expected,
                "{formulas:?} of {shape:?} at {level}"
            );
            evaluator.evaluate(1, points.clone(), &mut rows[..evaluator.rows()]);
            assert!(got(&rows[0]) == expected[1], "{:?} of {shape:?} at {level}", formulas[1]);
        }
    }
    Ok(())
}
