//! AffineGrid as formulas: each coordinate is a row of theta times a point of the lattice.

use super::formula::{Arithmetic, Formula, OperandSource};
use super::grid_expr::{Operand, SymbolicStrides};
use super::limits::differ;
use super::strided_index::Step;
use std::sync::LazyLock;
use tract_core::internal::*;

/// Checks theta against `size`, which is `[N, C, spatial...]`, and returns the grid's shape.
pub fn grid_shape(theta: &[TDim], size: &[TDim]) -> TractResult<super::PerAxis<TDim>> {
    ensure!((4..=5).contains(&size.len()), "size is {size:?}, expected 4 or 5 values");
    let axes = size.len() - 2;
    let expected = [size[0].clone(), axes.to_dim(), (axes + 1).to_dim()];
    ensure!(
        theta.len() == 3 && !theta.iter().zip(&expected).any(|(a, b)| differ(a, b)),
        "theta has shape {theta:?}, expected {expected:?} for size {size:?}"
    );
    ensure!(
        size[2..].iter().all(|len| len.as_i64().is_none_or(|len| len > 0))
            && size[..2].iter().all(|len| len.as_i64().is_none_or(|len| len >= 0)),
        "size is {size:?}, expected positive extents"
    );
    Ok([&size[0]].into_iter().chain(&size[2..]).cloned().chain([axes.to_dim()]).collect())
}

/// The lattice's coordinates, then the elements of theta, which is input `theta`.
/// `points` is `[N, spatial...]`.
pub fn operands(
    theta: usize,
    points: &[TDim],
    align_corners: bool,
) -> impl Iterator<Item = Operand> {
    let axes = points.len() - 1;
    let strides = move |offset: usize, along: usize, stride: usize| {
        let step = |(axis, len): (usize, &TDim)| Step {
            len: len.clone(),
            stride: (stride * usize::from(axis == along)).to_dim(),
        };
        SymbolicStrides {
            offset: offset.to_dim(),
            steps: points.iter().enumerate().map(step).collect(),
        }
    };
    let lattice = (0..axes).map(move |axis| Operand {
        source: OperandSource::Lattice { align_corners },
        strides: strides(0, axes - axis, 1),
    });
    let len = axes * (axes + 1);
    lattice.chain((0..len).map(move |at| Operand {
        source: OperandSource::Tensor(theta),
        strides: strides(at, 0, len),
    }))
}

/// One per coordinate, over `operands`, for 2 or 3 axes.
pub fn formulas(axes: usize) -> &'static [Formula] {
    static FORMULAS: LazyLock<[Vec<Formula>; 2]> =
        LazyLock::new(|| [2, 3].map(|axes| (0..axes).map(|row| formula(axes, row)).collect()));
    &FORMULAS[axes - 2]
}

fn formula(axes: usize, row: usize) -> Formula {
    let theta = |column| Formula::Operand(axes + row * (axes + 1) + column);
    let term = |column| Formula::binary(Arithmetic::Mul, Formula::Operand(column), theta(column));
    let rest = (1..axes).map(term).chain([theta(axes)]);
    rest.fold(term(0), |sum, term| Formula::binary(Arithmetic::Add, sum, term))
}
