//! Conversions between f32 lanes and 16-bit floats held in the low half of 32-bit lanes.

use fearless_simd::prelude::*;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use fearless_simd::prelude::*;
    use fearless_simd::{f32x8, f32x16, kernel, u16x8, u16x16, u32x8, u32x16};
    use std::arch::x86_64::*;

    kernel!(
        #[inline(always)]
        pub fn widen_16(simd: Avx512, words: &[u32]) -> [f32; 16] {
            let halves = _mm512_cvtepi32_epi16(u32x16::from_slice(simd, words).into());
            *f32x16::simd_from(simd, _mm512_cvtph_ps(halves))
        }
    );

    kernel!(
        #[inline(always)]
        pub fn narrow_16(simd: Avx512, values: &[f32]) -> [u32; 16] {
            let halves = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(
                f32x16::from_slice(simd, values).into(),
            );
            *u32x16::simd_from(simd, _mm512_cvtepu16_epi32(halves))
        }
    );

    kernel!(
        #[inline(always)]
        pub fn widen_8(simd: Avx2, words: &[u32]) -> [f32; 8] {
            // The optimizer sees through a plain shuffle, and cancels it against a widening load.
            let halves: u16x16<_> = u32x8::from_slice(simd, words).bitcast();
            let low = u16x8::from_fn(simd, |lane| halves[2 * lane]);
            *f32x8::simd_from(simd, _mm256_cvtph_ps(low.into()))
        }
    );

    kernel!(
        #[inline(always)]
        pub fn narrow_8(simd: Avx2, values: &[f32]) -> [u32; 8] {
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(
                f32x8::from_slice(simd, values).into(),
            );
            *u32x8::simd_from(simd, _mm256_cvtepu16_epi32(halves))
        }
    );
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use fearless_simd::prelude::*;
    use fearless_simd::{f32x4, kernel, u32x4};
    use std::arch::aarch64::*;
    use std::mem::transmute;

    kernel!(
        #[inline(always)]
        pub fn widen(simd: Neon, words: &[u32]) -> [f32; 4] {
            let bits = vmovn_u32(u32x4::from_slice(simd, words).into());
            // SAFETY: any 64 bits are four f16. The safe cast asks for f16 arithmetic, which older cores lack.
            let halves = unsafe { transmute::<uint16x4_t, float16x4_t>(bits) };
            *f32x4::simd_from(simd, vcvt_f32_f16(halves))
        }
    );

    kernel!(
        #[inline(always)]
        pub fn narrow(simd: Neon, values: &[f32]) -> [u32; 4] {
            let halves = vcvt_f16_f32(f32x4::from_slice(simd, values).into());
            // SAFETY: any 64 bits are four u16.
            let bits = unsafe { transmute::<float16x4_t, uint16x4_t>(halves) };
            *u32x4::simd_from(simd, vmovl_u16(bits))
        }
    );
}

const SIGN: u32 = 0x8000;
const F32_INFINITY: u32 = 0x7f80_0000;
/// The difference between the exponent biases, in place in an f32.
const REBIAS: u32 = (127 - 15) << 23;
/// The smallest normal f16.
const SMALLEST_NORMAL: f32 = 1.0 / 16384.0;

#[inline(always)]
pub fn from_f16<S: Simd>(simd: S, words: S::u32s) -> S::f32s {
    #[cfg(target_arch = "x86_64")]
    match simd.level() {
        fearless_simd::Level::Avx512(x) => {
            return S::f32s::from_slice(simd, &x86::widen_16(x, words.as_slice()));
        }
        fearless_simd::Level::Avx2(x) => {
            return S::f32s::from_slice(simd, &x86::widen_8(x, words.as_slice()));
        }
        _ => {}
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(arm) = simd.level().as_neon() {
        return S::f32s::from_slice(simd, &neon::widen(arm, words.as_slice()));
    }
    let magnitude = words & (SIGN - 1);
    let normal = (magnitude << 13) + REBIAS;
    // A subnormal is read with a leading 1, which is then taken away.
    let subnormal = (S::f32s::from_bits(normal + (1 << 23)) - SMALLEST_NORMAL).to_bits();
    let finite = magnitude.simd_lt(S::u32s::splat(simd, 0x0400)).select(subnormal, normal);
    let bits = magnitude.simd_lt(0x7c00).select(finite, normal | F32_INFINITY);
    S::f32s::from_bits(bits | (words & SIGN) << 16)
}

#[inline(always)]
pub fn to_f16<S: Simd>(simd: S, values: S::f32s) -> S::u32s {
    #[cfg(target_arch = "x86_64")]
    match simd.level() {
        fearless_simd::Level::Avx512(x) => {
            return S::u32s::from_slice(simd, &x86::narrow_16(x, values.as_slice()));
        }
        fearless_simd::Level::Avx2(x) => {
            return S::u32s::from_slice(simd, &x86::narrow_8(x, values.as_slice()));
        }
        _ => {}
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(arm) = simd.level().as_neon() {
        return S::u32s::from_slice(simd, &neon::narrow(arm, values.as_slice()));
    }
    let magnitude = values.abs();
    let normal = round_off::<S>(magnitude.to_bits() - REBIAS, 13).min(0x7c00);
    // Next to 0.5 the spacing of f32 is that of subnormal f16, so the addition does the rounding.
    let subnormal = (magnitude + 0.5).to_bits() - 0.5f32.to_bits();
    let number = magnitude.simd_lt(SMALLEST_NORMAL).select(subnormal, normal);
    values.is_nan().select(S::u32s::splat(simd, 0x7e00), number) | (values.to_bits() >> 16) & SIGN
}

#[inline(always)]
pub fn to_bf16<S: Simd>(values: S::f32s) -> S::u32s {
    let bits = values.to_bits();
    values.is_nan().select(bits >> 16 | 0x40, round_off::<S>(bits, 16))
}

/// Drops the low `count` bits, rounding to even.
#[inline(always)]
fn round_off<S: Simd>(bits: S::u32s, count: u32) -> S::u32s {
    (bits + ((1 << (count - 1)) - 1) + (bits >> count & 1)) >> count
}
