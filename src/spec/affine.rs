//! AffineGrid as formulas: each coordinate is a row of theta times a point of the lattice.

use super::element::Elements;
use super::formula::{Arithmetic, BoundGridExpr, BoundOperand, Formula, OperandSource};
use super::grid_expr::{Operand, SymbolicStrides};
use super::limits::differ;
use super::strided_index::{Step, StridedIndex};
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

/// The lattice's coordinates, then the elements of theta: the source, the offset and the loops of
/// each. `points` is `[N, spatial...]`.
fn layout<T: Copy, D: DimLike>(
    theta: T,
    points: &[D],
    align_corners: bool,
) -> impl Iterator<Item = (OperandSource<T>, usize, impl Iterator<Item = Step<D>>)> {
    let axes = points.len() - 1;
    let loops = move |along: usize, stride: usize| {
        points.iter().enumerate().map(move |(axis, len)| Step {
            len: len.clone(),
            stride: D::from(stride * usize::from(axis == along)),
        })
    };
    let lattice = OperandSource::Lattice { align_corners };
    let coordinates = (0..axes).map(move |axis| (lattice, 0, loops(axes - axis, 1)));
    let len = axes * (axes + 1);
    coordinates.chain((0..len).map(move |at| (OperandSource::Tensor(theta), at, loops(0, len))))
}

/// For an op whose input number `theta` is theta.
pub fn operands(
    theta: usize,
    points: &[TDim],
    align_corners: bool,
) -> impl Iterator<Item = Operand> {
    layout(theta, points, align_corners).map(|(source, offset, steps)| Operand {
        source,
        strides: SymbolicStrides { offset: offset.to_dim(), steps: steps.collect() },
    })
}

/// `points` is from a `grid_shape` that has accepted `theta`.
pub fn bind<'a>(theta: Elements<'a>, points: &[usize], align_corners: bool) -> BoundGridExpr<'a> {
    let operands = layout(theta, points, align_corners).map(|(source, offset, steps)| {
        BoundOperand { source, walk: StridedIndex::new(offset, steps) }
    });
    BoundGridExpr { formulas: formulas(points.len() - 1), operands: operands.collect() }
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
