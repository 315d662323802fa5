//! Vectors seen as blocks of 128 bits.
//!
//! Shuffling within blocks is cheaper than across them, and a load can fill any block for free.

use fearless_simd::f32x4;
use fearless_simd::prelude::*;

/// Lanes of 32 bits in a block.
pub const BLOCK: usize = 4;

/// The vector of `block(0)`, `block(1)` and so on.
#[inline(always)]
pub fn join<S: Simd>(simd: S, block: impl Fn(usize) -> f32x4<S>) -> S::f32s {
    if const { S::f32s::LEN == BLOCK } {
        return S::f32s::from_slice(simd, block(0).as_slice());
    }
    let low = block(0).combine(block(1));
    if const { S::f32s::LEN == 2 * BLOCK } {
        return S::f32s::from_slice(simd, low.as_slice());
    }
    S::f32s::from_slice(simd, low.combine(block(2).combine(block(3))).as_slice())
}

#[inline(always)]
pub fn extract<S: Simd>(vector: S::f32s, block: usize) -> f32x4<S> {
    f32x4::from_slice(vector.token(), &vector.as_slice()[block * BLOCK..][..BLOCK])
}

/// The first 16 bytes.
#[inline(always)]
pub fn load<S: Simd>(simd: S, bytes: &[u8]) -> f32x4<S> {
    f32x4::load_array(simd, bytemuck::pod_read_unaligned(&bytes[..4 * BLOCK]))
}

/// Transposes the first blocks of four vectors, the second blocks, and so on.
#[inline(always)]
pub fn transpose<S: Simd>([a, b, c, d]: [S::f32s; BLOCK]) -> [S::f32s; BLOCK] {
    let [even_ab, odd_ab] = unzip::<S>(a, b);
    let [even_cd, odd_cd] = unzip::<S>(c, d);
    let [first, third] = unzip::<S>(even_ab, even_cd);
    let [second, fourth] = unzip::<S>(odd_ab, odd_cd);
    [first, second, third, fourth]
}

/// Defines a shuffle of two vectors that acts on each block as `$narrow` does on four lanes.
macro_rules! shuffle {
    ($(#[$doc:meta])* $name:ident, $narrow:ident, $avx2:expr, $avx512:expr) => {
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<S: Simd>(a: S::f32s, b: S::f32s) -> [S::f32s; 2] {
            #[cfg(target_arch = "x86_64")]
            {
                use fearless_simd::{Level, f32x8, f32x16, kernel};
                use std::arch::x86_64::*;
                shuffle!(@level Avx2, f32x8, $avx2, a, b);
                shuffle!(@level Avx512, f32x16, $avx512, a, b);
            }
            a.$narrow(b).into()
        }
    };
    (@level $level:ident, $vector:ident, $both:expr, $a:ident, $b:ident) => {
        if const { size_of::<S::f32s>() == size_of::<$vector<S>>() } && let Level::$level(x86) = $a.token().level() {
            type Vector = $vector<fearless_simd::x86::$level>;
            kernel!(
                #[inline(always)]
                fn both(simd: $level, a: Vector, b: Vector) -> [Vector; 2] {
                    let (low, high) = $both;
                    [low(a.into(), b.into()).simd_into(simd), high(a.into(), b.into()).simd_into(simd)]
                }
            );
            let a = Vector::from_slice(x86, $a.as_slice());
            let b = Vector::from_slice(x86, $b.as_slice());
            let [low, high] = both(x86, a, b);
            return [
                S::f32s::from_slice($a.token(), low.as_slice()),
                S::f32s::from_slice($a.token(), high.as_slice()),
            ];
        }
    };
}

shuffle!(
    /// In each block, `[a0, a2, b0, b2]` and `[a1, a3, b1, b3]`.
    unzip,
    deinterleave,
    (_mm256_shuffle_ps::<0x88>, _mm256_shuffle_ps::<0xdd>),
    (_mm512_shuffle_ps::<0x88>, _mm512_shuffle_ps::<0xdd>)
);

shuffle!(
    /// In each block, `[a0, b0, a1, b1]` and `[a2, b2, a3, b3]`.
    zip,
    interleave,
    (_mm256_unpacklo_ps, _mm256_unpackhi_ps),
    (_mm512_unpacklo_ps, _mm512_unpackhi_ps)
);
