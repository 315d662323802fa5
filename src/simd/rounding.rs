//! How computed values become integers.

use super::clamp;
use super::pixel::Pixel;
use super::real::Real;
use fearless_simd::prelude::*;

/// More steps than any type that is quantized has, and few enough to convert to an integer.
const MAX_STEPS: f64 = (1 << 20) as f64;

/// Prepares values for a store, which truncates. Types that are not integers ignore it.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    /// A value within this relative error of a whole number is that number: weights do not sum to
    /// exactly 1, and a flat area must stay flat.
    tolerance: f64,
    /// The scale and the zero point to quantize with. Without them, values are truncated.
    quantization: Option<(f32, i32)>,
}

impl Rounding {
    /// For values that are whole already.
    pub const EXACT: Self = Self { tolerance: 0.0, quantization: None };

    pub fn new(tolerance: f64, quantization: Option<(f32, i32)>) -> Self {
        // Quantizing rounds to the nearest step. That keeps an area flat by itself, unless some byte
        // is scaled to a tie.
        let needs_tolerance = quantization.is_none_or(|(scale, _)| {
            (1..=u8::MAX).map(|byte| f32::from(byte) * scale.abs()).fold(false, |found, steps| {
                let fraction = steps - steps as i32 as f32;
                found | ((fraction - 0.5).abs() <= 2.0 * tolerance as f32 * steps)
            })
        });
        Self { tolerance: if needs_tolerance { tolerance } else { 0.0 }, quantization }
    }

    /// Takes several vectors, which then share its branches.
    #[inline(always)]
    pub fn apply<R: Real, T: Pixel<R>, S: Simd>(self, vectors: &mut [R::Vector<S>]) {
        if !T::INTEGER {
            return;
        }
        if size_of::<T>() == 1 && self.quantization.is_none() {
            // One product is enough: it lifts a byte past a whole number by less than half a step.
            let factor = R::of(1.0 + self.tolerance.min(1.0 / 512.0));
            for values in vectors {
                *values *= factor;
            }
            return;
        }
        if self.tolerance != 0.0 {
            for values in vectors.iter_mut() {
                let whole = values.round_ties_even();
                let error = (*values - whole).abs();
                *values =
                    error.simd_le(values.abs() * R::of(self.tolerance)).select(whole, *values);
            }
        }
        if let Some((scale, zero_point)) = self.quantization {
            for values in vectors {
                let steps = (*values * R::of(scale.into())).round_ties_even();
                let steps = steps.is_nan().select(R::splat(steps.token(), 0.0), steps);
                *values =
                    clamp::at_most::<R, S>(steps + R::of(zero_point.into()), R::of(MAX_STEPS));
            }
        }
    }
}
