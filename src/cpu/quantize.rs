//! Rounds floats to the values that 8 bits can hold.

use crate::simd::prelude::*;
use crate::spec::quantizer::Quantizer;

/// `values` is whole vectors.
pub fn quantize<R: Real>(level: Level, quantizer: Quantizer, values: &mut [R]) {
    dispatch!(level, simd => in_place::<R, _>(simd, quantizer, values));
}

#[inline(always)]
fn in_place<R: Real, S: Simd>(simd: S, quantizer: Quantizer, values: &mut [R]) {
    let lowest = R::splat(simd, quantizer.lowest.into());
    let highest = R::splat(simd, quantizer.highest.into());
    for vector in values.chunks_exact_mut(lanes::<R, S>()) {
        let steps =
            (R::read(simd, vector, 0) * R::of(quantizer.inverse_scale.into())).round_ties_even();
        let steps = steps.is_nan().select(R::splat(simd, 0.0), steps).max(lowest).min(highest);
        R::write::<S>(steps * R::of(quantizer.scale.into()), vector, 0);
    }
}
