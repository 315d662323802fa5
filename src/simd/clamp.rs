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
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    if let Some(result) = wasm::apply::<R, S>(|a, b| wasm::f32x4_pmax(a, b), low, values) {
        return result;
    }
    match () {
        _ if X86 => values.max(low),
        _ if NEON => values.max_precise(low),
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
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    if let Some(result) = wasm::apply::<R, S>(|a, b| wasm::f32x4_pmin(a, b), b, a) {
        return result;
    }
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

/// wasm's `min` and `max` take several instructions on most hosts. These take one.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm {
    use super::*;
    use bytemuck::cast_slice;
    use fearless_simd::f32x4;
    pub use std::arch::wasm32::{f32x4_pmax, f32x4_pmin, v128};

    /// `None` unless the lanes are f32.
    #[inline(always)]
    pub fn apply<R: Real, S: Simd>(
        op: impl Fn(v128, v128) -> v128,
        a: R::Vector<S>,
        b: R::Vector<S>,
    ) -> Option<R::Vector<S>> {
        let simd = a.token().level().as_wasm_simd128().filter(|_| size_of::<R>() == 4)?;
        let [first, second] =
            [a, b].map(|it| f32x4::from_slice(simd, cast_slice(it.as_slice())).into());
        let result = f32x4::simd_from(simd, op(first, second));
        Some(R::Vector::<S>::from_slice(a.token(), cast_slice(result.as_slice())))
    }
}
