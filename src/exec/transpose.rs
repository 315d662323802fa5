//! Moves an axis to or from the end of a tensor.

use crate::cpu::transpose::transpose;
use crate::host::buffers::Buffers;
use crate::simd::SimdLevel;
use crate::simd::prelude::*;
use crate::spec::element::{typed, typed_mut};
use crate::spec::swap::Swap;
use tract_core::internal::*;

/// `None` for any other move, for other than 32 or 64 bits, and where no element changes its place.
pub fn move_axis(
    buffers: &Buffers,
    input: &Tensor,
    from: usize,
    to: usize,
) -> TractResult<Option<Tensor>> {
    // Shuffles keep every bit, so floats can stand in for any type of their size.
    match input.datum_type() {
        DatumType::F32 | DatumType::I32 => move_as::<f32>(buffers, input, from, to),
        DatumType::F64 | DatumType::I64 => move_as::<f64>(buffers, input, from, to),
        _ => Ok(None),
    }
}

fn move_as<R: Real>(
    buffers: &Buffers,
    input: &Tensor,
    from: usize,
    to: usize,
) -> TractResult<Option<Tensor>> {
    let level = SimdLevel::current()?.level;
    let (Swap { rows, columns, inner }, shape) = Swap::of_move(input.shape(), from, to);
    rule_if!(inner == 1 && input.len() > 0 && rows.min(columns) > 1);
    let mut output = buffers.output(input.datum_type(), &shape)?;
    let matrices = typed::<R>(input.as_bytes()).chunks_exact(rows * columns);
    for (matrix, transposed) in
        matrices.zip(typed_mut(output.as_bytes_mut()).chunks_exact_mut(rows * columns))
    {
        transpose(level, matrix, columns, transposed);
    }
    Ok(Some(output))
}
