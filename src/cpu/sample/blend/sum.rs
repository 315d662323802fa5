//! What the kernels that sum taps have in common.
//!
//! They all add taps in the same order, so the choice between them never changes a result. Each
//! returns whether it may have met a pixel that is not finite under a zeroed tap, which shows as a
//! NaN among its sums.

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
    /// In elements.
    pub channel_stride: usize,
    pub pixel_stride: usize,
    /// Subtracted from integer pixels.
    pub zero_point: R,
}

/// Sums with the channels of each point side by side.
pub struct PixelSums<'a, R> {
    pub values: &'a mut [R],
    /// From one point to the next. Points are written in order, so their vectors may overlap.
    pub pitch: usize,
    /// Vectors of channels for each point.
    pub vectors: usize,
    /// Whether samples are added to what is there.
    pub accumulates: bool,
}

/// -0 changes nothing that is added to it, so the first tap compiles to a product.
#[inline(always)]
pub fn no_taps<R: Real, T: Pixel<R>, S: Simd>(simd: S) -> R::Vector<S> {
    R::splat(simd, if T::INTEGER { 0.0 } else { -0.0 })
}

#[inline(always)]
pub fn add_tap<R: Real, T: Pixel<R>, S: Simd, const MASKED: bool>(
    sum: R::Vector<S>,
    weight: R::Vector<S>,
    pixels: R::Vector<S>,
    zero_point: R,
) -> R::Vector<S> {
    if T::VERBATIM {
        let zero = R::splat(sum.token(), 0.0);
        if MASKED {
            return weight.simd_gt(zero).select(pixels, zero);
        }
        // A weight is 0 or 1. x86 takes one instruction less to tell them apart as integers.
        let is_left_out = weight.bitcast::<R::Indices<S>>().simd_eq(R::index(0));
        return is_left_out.select(zero, pixels);
    }
    let pixels = if T::INTEGER { pixels - zero_point } else { pixels };
    let added = pixels.mul_add(weight, sum);
    if MASKED { weight.is_nan().select(sum, added) } else { added }
}

/// Makes +0 of -0. Kernels differ in how they leave out a tap, which shows in the sign of a sum that
/// has underflowed.
#[inline(always)]
pub fn finish<R: Real, T: Pixel<R>, S: Simd>(sum: R::Vector<S>) -> R::Vector<S> {
    if T::VERBATIM || T::INTEGER { sum } else { sum + R::of(0.0) }
}
