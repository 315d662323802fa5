//! Stores a computed grid.

use crate::cpu::grid_expr::Evaluator;
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::{SimdLevel, Storable};
use crate::spec::element::Element;
use crate::spec::formula::BoundGridExpr;
use tract_core::internal::*;

/// Fills `grid`, whose last axis has one value per formula.
pub fn store(buffers: &Buffers, grid_expr: &BoundGridExpr, grid: &mut Tensor) -> TractResult<()> {
    match grid.len() {
        0 => Ok(()),
        _ if grid_expr.fits_f32() => fill::<f32>(buffers, grid_expr, grid),
        _ => fill::<f64>(buffers, grid_expr, grid),
    }
}

fn fill<R: Storable>(
    buffers: &Buffers,
    grid_expr: &BoundGridExpr,
    grid: &mut Tensor,
) -> TractResult<()> {
    let evaluator = Evaluator::<R>::new(SimdLevel::current()?.level, grid_expr)?;
    let element = Element::of(grid.datum_type(), "the grid")?;
    let axes = grid_expr.formulas.len();
    let budget = ThreadBudget::for_work(2 * grid.len() as u64);
    let points_each = (grid.len() / axes).div_ceil(budget.tasks()).next_multiple_of(TILE);
    budget.run(
        grid.as_bytes_mut().chunks_mut(points_each * axes * element.size()).enumerate(),
        |tasks| {
            let mut scratch = buffers.scratch(evaluator.store_scratch_size())?;
            for (task, bytes) in tasks {
                evaluator.store(task * points_each, element, bytes, Scratch(&mut scratch))?;
            }
            Ok(())
        },
    )
}
