//! Ways to fold weighted vectors into one.

use crate::simd::prelude::*;

pub trait Reduce {
    /// What the first vector is folded into.
    const START: f64;

    fn next<R: Real, S: Simd>(
        so_far: R::Vector<S>,
        values: R::Vector<S>,
        weight: R::Vector<S>,
    ) -> R::Vector<S>;
}

pub struct Sum;

impl Reduce for Sum {
    const START: f64 = 0.0;

    #[inline(always)]
    fn next<R: Real, S: Simd>(
        so_far: R::Vector<S>,
        values: R::Vector<S>,
        weight: R::Vector<S>,
    ) -> R::Vector<S> {
        values.mul_add(weight, so_far)
    }
}

/// A NaN wins over any number.
pub struct Max;

impl Reduce for Max {
    const START: f64 = f64::NEG_INFINITY;

    #[inline(always)]
    fn next<R: Real, S: Simd>(
        so_far: R::Vector<S>,
        values: R::Vector<S>,
        weight: R::Vector<S>,
    ) -> R::Vector<S> {
        let weighted = values * weight;
        (weighted.simd_gt(so_far) | weighted.is_nan()).select(weighted, so_far)
    }
}
