//! Takes every `step`th lane of several vectors, in whichever order is cheapest.
//!
//! A maximum does not care which lane a window is in. So taps stay in a scrambled order where that
//! saves shuffles, and only the result is put right. Steps above 1 are for 32-bit lanes.

use crate::simd::blocks::{self, BLOCK};
use crate::simd::prelude::*;
use crate::simd::thirds;

/// The largest step.
pub const MAX_STEP: usize = 4;

/// Whether it is slow to move a lane out of its block of four, as on AVX2.
#[inline(always)]
fn stays_in_blocks<S: Simd>() -> bool {
    cfg!(target_arch = "x86_64") && S::u32s::LEN == 2 * BLOCK
}

/// Elements `first`, `first + step` and so on, where `load(at)` is the vector at element `at`.
/// The `n`th goes to lane `lane_of(n)`. Calls with neighbouring `first` share their loads.
#[inline(always)]
pub fn every<R: Real, S: Simd>(
    step: usize,
    first: usize,
    load: impl Fn(usize) -> R::Vector<S>,
) -> R::Vector<S> {
    let lanes = lanes::<R, S>();
    let phase = first % step;
    let start = first - phase;
    match step {
        1 => load(first),
        2 => unzip::<R, S>(load(start), load(start + lanes), phase),
        // AVX2 moves lanes by an odd count slowly, so it loads them in their place.
        3 if phase == 1 && stays_in_blocks::<S>() => {
            thirds::blend::<R, S>([load(first), load(first + lanes), load(first + 2 * lanes)], 0)
        }
        3 => {
            let vectors = [load(start), load(start + lanes), load(start + 2 * lanes)];
            // A permute costs less than three more loads, which would not be aligned.
            let blended = thirds::blend::<R, S>(vectors, phase);
            if phase == 0 {
                blended
            } else {
                permute(
                    blended,
                    #[inline(always)]
                    |lane| (lane + phase) % lanes,
                )
            }
        }
        _ => {
            let low = unzip::<R, S>(load(start), load(start + lanes), phase % 2);
            let high = unzip::<R, S>(load(start + 2 * lanes), load(start + 3 * lanes), phase % 2);
            unzip::<R, S>(low, high, phase / 2)
        }
    }
}

/// Where `every` puts its `n`th element.
#[inline(always)]
fn lane_of<S: Simd>(n: usize, step: usize) -> usize {
    match step {
        2 if stays_in_blocks::<S>() => [0, 1, 4, 5, 2, 3, 6, 7][n],
        4 if stays_in_blocks::<S>() => [0, 4, 1, 5, 2, 6, 3, 7][n],
        3 => 3 * n % S::u32s::LEN,
        _ => n,
    }
}

/// The inverse of `lane_of`.
#[inline(always)]
fn element_in<S: Simd>(lane: usize, step: usize) -> usize {
    match step {
        4 if stays_in_blocks::<S>() => [0, 2, 4, 6, 1, 3, 5, 7][lane],
        // 3 * 11 is 1 modulo every count of lanes.
        3 => 11 * lane % S::u32s::LEN,
        _ => lane_of::<S>(lane, step),
    }
}

/// Which way `reorder` moves lanes.
#[derive(Clone, Copy)]
pub enum Order {
    /// To where `every` puts them.
    Scrambled,
    /// From there, back in order.
    Natural,
}

/// `step` and `order` are constants.
#[inline(always)]
pub fn reorder<S: Simd, V: SimdBase<S, ByteVector = S::u8s>>(
    vector: V,
    step: usize,
    order: Order,
) -> V {
    let is_scrambled = step == 3 || (step > 1 && stays_in_blocks::<S>());
    if !is_scrambled {
        return vector;
    }
    permute(
        vector,
        #[inline(always)]
        |lane| match order {
            Order::Scrambled => element_in::<S>(lane, step),
            Order::Natural => lane_of::<S>(lane, step),
        },
    )
}

/// Puts lanes back in order, in two vectors of wider lanes.
#[inline(always)]
pub fn widen_in_order<S: Simd>(vector: S::u32s, step: usize) -> [S::i64s; 2] {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(simd) = vector.token().level() {
        // Widening within blocks undoes the order of step 2.
        let vector = permute(
            vector,
            #[inline(always)]
            |lane| lane_of::<S>(element_in::<S>(lane, 2), step),
        );
        let [low, high] = avx2::widen(simd, vector.as_slice());
        return [
            S::i64s::from_slice(vector.token(), &low),
            S::i64s::from_slice(vector.token(), &high),
        ];
    }
    let (low, high) = reorder(vector, step, Order::Natural).widen();
    [low.bitcast(), high.bitcast()]
}

/// `source` gives constants, so that this becomes one instruction, or none.
#[inline(always)]
pub fn permute<S: Simd, V: SimdBase<S, ByteVector = S::u8s>>(
    vector: V,
    source: impl Fn(usize) -> usize,
) -> V {
    let simd = vector.token();
    let sources = S::u32s::from_fn(
        simd,
        #[inline(always)]
        |lane| source(lane) as u32,
    );
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(level) = simd.level() {
        let lanes =
            avx2::permute(level, vector.bitcast::<S::u32s>().as_slice(), sources.as_slice());
        return S::u32s::from_slice(simd, &lanes).bitcast();
    }
    vector.swizzle_dyn((sources * 0x0404_0404 + u32::from_ne_bytes([0, 1, 2, 3])).to_bytes())
}

/// The even or the odd lanes of `a`, and then those of `b`. On AVX2, that is within each block.
#[inline(always)]
fn unzip<R: Real, S: Simd>(a: R::Vector<S>, b: R::Vector<S>, phase: usize) -> R::Vector<S> {
    if stays_in_blocks::<S>() {
        return blocks::unzip::<S>(a.bitcast(), b.bitcast())[phase].bitcast();
    }
    if phase == 0 { a.unzip_low(b) } else { a.unzip_high(b) }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use fearless_simd::prelude::*;
    use fearless_simd::{i64x4, kernel, u32x8};
    use std::arch::x86_64::*;

    kernel!(
        #[inline(always)]
        pub fn permute(simd: Avx2, lanes: &[u32], sources: &[u32]) -> [u32; 8] {
            let lanes = u32x8::from_slice(simd, lanes).into();
            let sources = u32x8::from_slice(simd, sources).into();
            *u32x8::simd_from(simd, _mm256_permutevar8x32_epi32(lanes, sources))
        }
    );

    kernel!(
        #[inline(always)]
        pub fn widen(simd: Avx2, lanes: &[u32]) -> [[i64; 4]; 2] {
            let lanes = u32x8::from_slice(simd, lanes).into();
            [
                *i64x4::simd_from(simd, _mm256_unpacklo_epi32(lanes, _mm256_setzero_si256())),
                *i64x4::simd_from(simd, _mm256_unpackhi_epi32(lanes, _mm256_setzero_si256())),
            ]
        }
    );
}
