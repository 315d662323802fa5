//! Looks for NaN in a loop, without a branch.

use super::pixel::Pixel;
use super::real::Real;
use fearless_simd::prelude::*;

/// Notes whether any of many vectors may hold a NaN. Huge values can raise a false alarm.
#[derive(Clone, Copy)]
pub struct NanCheck<R: Real, S: Simd>(R::Vector<S>);

impl<R: Real, S: Simd> NanCheck<R, S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(R::splat(simd, 1.0))
    }

    /// Looks at sums of `T`. A NaN survives any arithmetic, and one multiply-add takes two vectors.
    #[inline(always)]
    pub fn see<T: Pixel<R>>(&mut self, sums: &[R::Vector<S>]) {
        if !T::VERBATIM && !T::INTEGER {
            for pair in sums.chunks(2) {
                self.0 = match *pair {
                    [a, b] => a.mul_add(b, self.0),
                    _ => pair[0] + self.0,
                };
            }
        }
    }

    #[inline(always)]
    pub fn found(self) -> bool {
        self.0.is_nan().any_true()
    }
}
