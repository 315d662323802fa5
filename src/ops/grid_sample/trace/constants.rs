//! Shrinks a constant to the values that differ.

use crate::algebra::view::{View, merged};
use crate::spec::grid_expr::SymbolicStrides;
use tract_core::internal::*;
use tract_num_traits::Zero;

/// Shorter rows are quicker to read as one long run than to repeat.
const MIN_ROW: i64 = 128;

/// Values, and the strides through them.
pub type Distinct = (Vec<f32>, SymbolicStrides);

/// The loops along which to look for repeats.
pub fn loops(view: &View) -> SymbolicStrides {
    let row = view.steps().last().and_then(|step| step.len.as_i64());
    if row.is_none_or(|len| len < MIN_ROW) {
        return view.strides();
    }
    SymbolicStrides { offset: view.offset.clone(), steps: view.steps().cloned().collect() }
}

/// What `strides` picks from a constant, without the loops along which it does not change. A lattice
/// shrinks to one row.
pub fn distinct(constant: &Tensor, strides: &SymbolicStrides) -> Option<Distinct> {
    let constant = constant.in_ram().then(|| constant.cast_to::<f32>())?.ok()?;
    let data = constant.as_plain_ram()?.as_slice::<f32>().ok()?;
    let moving = strides.steps.iter().filter(|step| !step.stride.is_zero()).cloned().collect();
    let walk = SymbolicStrides { offset: strides.offset.clone(), steps: moving }
        .resolve(&SymbolValues::default())
        .ok()
        .filter(|walk| walk.len() > 0 && walk.end() <= data.len())?;
    let mut values = Vec::with_capacity(walk.len());
    for (start, len) in walk.runs(0..walk.len()) {
        values.extend((0..len).map(|index| data[start + index * walk.stride()]));
    }
    let mut steps = strides.steps.clone();
    let mut inner = 1;
    for step in steps.iter_mut().rev().filter(|step| !step.stride.is_zero()) {
        let len = step.len.to_usize().ok()?;
        let repeats =
            |run: &[f32]| run.iter().zip(&run[inner..]).all(|(a, b)| a.to_bits() == b.to_bits());
        if values.chunks(len * inner).all(repeats) {
            values = values.chunks(len * inner).flat_map(|run| &run[..inner]).copied().collect();
            step.stride = TDim::Val(0);
        } else {
            (step.stride, inner) = (inner.to_dim(), inner * len);
        }
    }
    Some((values, SymbolicStrides { offset: TDim::Val(0), steps: merged(&steps).into() }))
}
