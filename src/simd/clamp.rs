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

/// NaN becomes `low`.
#[inline(always)]
pub fn at_least<R: Real, S: Simd>(values: R::Vector<S>, low: R) -> R::Vector<S> {
    let low = R::Vector::<S>::splat(values.token(), low);
    match () {
        _ if X86 => values.max(low),
        _ if NEON => values.max_precise(low),
        // One instruction on wasm, whose `max` takes several on most hosts.
        _ => low.simd_lt(values).select(values, low),
    }
}

/// NaN becomes `high`.
#[inline(always)]
pub fn at_most<R: Real, S: Simd>(values: R::Vector<S>, high: R) -> R::Vector<S> {
    smaller::<R, S>(values, R::Vector::<S>::splat(values.token(), high))
}

/// Where `a` is NaN, `b`.
#[inline(always)]
pub fn smaller<R: Real, S: Simd>(a: R::Vector<S>, b: R::Vector<S>) -> R::Vector<S> {
    match () {
        _ if X86 => a.min(b),
        _ if NEON => a.min_precise(b),
        _ => a.simd_lt(b).select(a, b),
    }
}

/// To `0..=high`. NaN becomes 0.
#[inline(always)]
pub fn from_zero<R: Real, S: Simd>(values: R::Vector<S>, high: R) -> R::Vector<S> {
    at_most::<R, S>(at_least::<R, S>(values, R::of(0.0)), high)
}
