//! What one node may ask for. Past these limits it is refused before any work is done.

use tract_core::internal::*;

/// Spatial axes of an image.
pub const MAX_SPATIAL_AXES: usize = 8;

/// Pixels blended into one sample: cubic mode on six axes.
pub const MAX_TAPS: usize = 4096;

/// Taps of all the outputs along one axis, where an operator lists them beforehand.
pub const MAX_AXIS_TAPS: u64 = 1 << 28;

/// Operands and operators in the formula of one coordinate.
pub const MAX_FORMULA_TERMS: usize = 1024;

/// Bytes of one output or scratch buffer.
pub const MAX_BYTES: u64 = 1 << 35;

/// Comparisons or multiplications in one call.
pub const MAX_WORK: u64 = 1 << 37;

/// A kernel size, stride, dilation or pad. Products of two of them fit an `i64`.
pub const MAX_WINDOW_ATTRIBUTE: usize = i32::MAX as usize;

/// The number of spatial axes of a tensor `[N, C, spatial...]`.
pub fn spatial_axes(rank: usize) -> TractResult<usize> {
    ensure!(
        (3..=MAX_SPATIAL_AXES + 2).contains(&rank),
        "the input has rank {rank}, expected batch, channels and 1 to {MAX_SPATIAL_AXES} spatial axes"
    );
    Ok(rank - 2)
}

/// The bytes of a tensor. Empty axes count as 1 against the limit, because strides ignore them.
pub fn byte_size(shape: &[usize], element_size: usize) -> TractResult<usize> {
    let span =
        shape.iter().fold(element_size as u64, |n, &len| n.saturating_mul(len.max(1) as u64));
    let limit = MAX_BYTES.min(isize::MAX as u64);
    ensure!(
        span <= limit,
        "a tensor of shape {shape:?} with {element_size}-byte elements is past the limit of {} GiB",
        limit.div_ceil(1 << 30)
    );
    Ok(if shape.contains(&0) { 0 } else { span as usize })
}

/// The product of `factors`, held at `u64::MAX`.
pub fn work(factors: impl IntoIterator<Item = usize>) -> u64 {
    factors.into_iter().fold(1, |n, factor| n.saturating_mul(factor as u64))
}

pub fn check_work(work: u64) -> TractResult<()> {
    ensure!(work <= MAX_WORK, "the call needs {work} operations, past the limit of {MAX_WORK}");
    Ok(())
}

/// A dimension as a length. On a 32-bit target, `TDim::to_usize` would wrap.
pub fn length(dim: &TDim, symbols: &SymbolValues) -> TractResult<usize> {
    let value = dim.eval_to_i64(symbols)?;
    usize::try_from(value).map_err(|_| format_err!("{value} is not a valid length"))
}

/// Whether two dimensions are known to differ. Symbols are settled at run time.
pub fn differ(a: &TDim, b: &TDim) -> bool {
    matches!((a.as_i64(), b.as_i64()), (Some(a), Some(b)) if a != b)
}
