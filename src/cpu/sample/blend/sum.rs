//! What the kernels that sum taps have in common.
//!
//! They all add taps in the same order, so the choice between them never changes a result.

use crate::cpu::sample::taps::Taps;
use crate::simd::prelude::*;
use std::ops::Range;

/// Some points of a tile, on the image that they read.
#[derive(Clone)]
pub struct BlendArgs<'a, R: Real> {
    pub taps: &'a Taps<'a, R>,
    pub points: Range<usize>,
    /// From the first channel to be read to the end of the tensor.
    pub image: &'a [u8],
    /// Elements between planes, between packs, or between the pixels of a channel-last image.
    pub stride: usize,
    /// Subtracted from integer pixels.
    pub zero_point: R,
}

#[inline(always)]
pub fn add_tap<R: Real, T: Pixel<R>, S: Simd, const MASKED: bool>(
    sum: R::Vector<S>,
    weight: R::Vector<S>,
    pixels: R::Vector<S>,
    zero_point: R,
) -> R::Vector<S> {
    let pixels = if T::INTEGER { pixels - zero_point } else { pixels };
    let added = if T::VERBATIM { pixels } else { pixels.mul_add(weight, sum) };
    if MASKED { weight.is_nan().select(sum, added) } else { added }
}

/// Makes +0 of -0. Kernels differ in how they leave out a tap, which shows in the sign of a sum that
/// has underflowed.
#[inline(always)]
pub fn finish<R: Real, T: Pixel<R>, S: Simd>(sum: R::Vector<S>) -> R::Vector<S> {
    if T::VERBATIM || T::INTEGER { sum } else { sum + R::of(0.0) }
}
