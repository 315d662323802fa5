//! Vectors seen as packs of four lanes, which hold four channels of a pixel.
//!
//! Most instruction sets shuffle within a pack more cheaply than across packs.

use super::gather::CheckedGather;
use super::pixel::{Pixel, load_halves};
use super::real::{Real, lanes};
use fearless_simd::prelude::*;

pub const PACK: usize = 4;

/// For the point in lane `lane` of each pack, loads a run of two packs. Returns the first ones and
/// the second ones.
#[inline(always)]
pub fn load_pairs<R: Real + Pixel<R>, S: Simd, const STEP: usize>(
    simd: S,
    runs: CheckedGather<R, R, STEP>,
    lane: usize,
    delta: usize,
) -> [R::Vector<S>; 2] {
    let pair = |group: usize| runs.get(group * PACK + lane, delta);
    let (low, high) = match lanes::<R, S>() / PACK {
        1 => return [R::load(simd, pair(0)), R::load(simd, &pair(0)[PACK..])],
        2 => (R::load(simd, pair(0)), R::load(simd, pair(1))),
        _ => (
            load_halves::<R, R, S>(simd, pair(0), pair(1)),
            load_halves::<R, R, S>(simd, pair(2), pair(3)),
        ),
    };
    [every_other_pack::<R, S>(low, high, 0), every_other_pack::<R, S>(low, high, 1)]
}

/// Gathers a run of two packs for each lane, and returns a vector for each element of the runs.
#[inline(always)]
pub fn gather_runs<R: Real + Pixel<R>, S: Simd>(
    simd: S,
    runs: CheckedGather<R, R, 1>,
) -> [[R::Vector<S>; PACK]; 2] {
    let a = load_pairs(simd, runs, 0, 0);
    let b = load_pairs(simd, runs, 1, 0);
    let c = load_pairs(simd, runs, 2, 0);
    let d = load_pairs(simd, runs, 3, 0);
    [transpose::<R, S>([a[0], b[0], c[0], d[0]]), transpose::<R, S>([a[1], b[1], c[1], d[1]])]
}

#[inline(always)]
fn every_other_pack<R: Real, S: Simd>(
    a: R::Vector<S>,
    b: R::Vector<S>,
    first: usize,
) -> R::Vector<S> {
    R::Vector::<S>::from_fn(
        a.token(),
        #[inline(always)]
        |lane| match (lane / PACK + first) * PACK + lane {
            from if from < lanes::<R, S>() => a[from],
            from => b[from - lanes::<R, S>()],
        },
    )
}

/// Fills each pack with its lane number `lane`, which is a constant.
#[inline(always)]
pub fn spread<R: Real, S: Simd>(values: R::Vector<S>, lane: usize) -> R::Vector<S> {
    if lanes::<R, S>() == PACK {
        // NEON multiplies by a lane with no shuffle at all.
        return R::Vector::<S>::splat(values.token(), values[lane]);
    }
    let bytes = S::u8s::from_fn(values.token(), |byte| (4 * lane + byte % 4) as u8);
    values.swizzle_dyn_within_blocks(bytes)
}

/// Transposes the first packs of four vectors, the second packs, and so on.
#[inline(always)]
pub fn transpose<R: Real, S: Simd>([a, b, c, d]: [R::Vector<S>; PACK]) -> [R::Vector<S>; PACK] {
    let [low_ac, high_ac] = zip::<R, S>(a, c);
    let [low_bd, high_bd] = zip::<R, S>(b, d);
    let [a, b] = zip::<R, S>(low_ac, low_bd);
    let [c, d] = zip::<R, S>(high_ac, high_bd);
    [a, b, c, d]
}

/// Interleaves the low halves of each pack, and the high halves.
#[inline(always)]
fn zip<R: Real, S: Simd>(a: R::Vector<S>, b: R::Vector<S>) -> [R::Vector<S>; 2] {
    #[cfg(target_arch = "x86_64")]
    {
        let simd = a.token();
        let bytes = [a.to_bytes(), b.to_bytes()];
        let [a, b] = [bytes[0].as_slice(), bytes[1].as_slice()];
        let vector = |bytes: &[u8]| S::u8s::from_slice(simd, bytes).bitcast();
        match simd.level() {
            fearless_simd::Level::Avx512(x) => {
                let [low, high] = x86::zip_16(x, a, b);
                return [vector(&low), vector(&high)];
            }
            fearless_simd::Level::Avx2(x) => {
                let [low, high] = x86::zip_8(x, a, b);
                return [vector(&low), vector(&high)];
            }
            _ => {}
        }
    }
    a.interleave(b).into()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use fearless_simd::prelude::*;
    use fearless_simd::{kernel, u8x32, u8x64};
    use std::arch::x86_64::*;

    kernel!(
        #[inline(always)]
        pub fn zip_16(simd: Avx512, a: &[u8], b: &[u8]) -> [[u8; 64]; 2] {
            let a = u8x64::from_slice(simd, a).into();
            let b = u8x64::from_slice(simd, b).into();
            [
                *u8x64::simd_from(simd, _mm512_unpacklo_epi32(a, b)),
                *u8x64::simd_from(simd, _mm512_unpackhi_epi32(a, b)),
            ]
        }
    );

    kernel!(
        #[inline(always)]
        pub fn zip_8(simd: Avx2, a: &[u8], b: &[u8]) -> [[u8; 32]; 2] {
            let a = u8x32::from_slice(simd, a).into();
            let b = u8x32::from_slice(simd, b).into();
            [
                *u8x32::simd_from(simd, _mm256_unpacklo_epi32(a, b)),
                *u8x32::simd_from(simd, _mm256_unpackhi_epi32(a, b)),
            ]
        }
    );
}
