//! Clamping with one outcome for NaN, which `max` and `min` alone treat differently on each
//! instruction set. On x86 they give their second operand, and on NEON they give NaN.

use super::real::Real;
use fearless_simd::prelude::*;

const X86: bool = cfg!(target_arch = "x86_64");
const NEON: bool = cfg!(target_arch = "aarch64");

/// NaN stays NaN.
#[inline(always)]
pub fn keeping_nan<R: Real, S: Simd>(values: R::Vector<S>, [low, high]: [R; 2]) -> R::Vector<S> {
    let simd = values.token();
    let low = R::Vector::<S>::splat(simd, low);
    let high = R::Vector::<S>::splat(simd, high);
    if X86 || NEON {
        return high.min(low.max(values));
    }
    values.simd_lt(low).select(low, values.simd_gt(high).select(high, values))
}

/// To `0..=high`. NaN becomes 0.
#[inline(always)]
pub fn from_zero<R: Real, S: Simd>(values: R::Vector<S>, high: R) -> R::Vector<S> {
    if X86 { values.max(R::of(0.0)) } else { values.max_precise(R::of(0.0)) }.min(high)
}
