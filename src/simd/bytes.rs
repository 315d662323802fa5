//! Narrows four vectors to bytes at once, with the instructions that saturate.

use fearless_simd::prelude::*;

/// Truncates and saturates values that are below 2^31 and not NaN. Each block of the result has the
/// four lanes of `a`, then those of `b`, `c` and `d`.
#[inline(always)]
pub fn narrow<S: Simd>(simd: S, [a, b, c, d]: [S::f32s; 4], is_signed: bool) -> S::u8s {
    let words: [S::i32s; 4] = [a.to_int(), b.to_int(), c.to_int(), d.to_int()];
    #[cfg(target_arch = "x86_64")]
    {
        use fearless_simd::{Level, i32x4, i32x8, i32x16, kernel, u8x16, u8x32, u8x64};
        use std::arch::x86_64::*;

        macro_rules! at_level {
            ($level:ident, $words:ident, $bytes:ident, $halve:ident, $signed:ident, $unsigned:ident) => {
                if const { size_of::<S::i32s>() == size_of::<$words<S>>() }
                    && let Level::$level(x86) = simd.level()
                {
                    kernel!(
                        #[inline(always)]
                        fn narrow(
                            simd: $level,
                            words: [&[i32]; 4],
                            is_signed: bool,
                        ) -> $bytes<fearless_simd::x86::$level> {
                            let word = |at: usize| $words::from_slice(simd, words[at]).into();
                            let low = $halve(word(0), word(1));
                            let high = $halve(word(2), word(3));
                            if is_signed { $signed(low, high) } else { $unsigned(low, high) }
                                .simd_into(simd)
                        }
                    );
                    let [a, b, c, d] = &words;
                    let bytes = narrow(
                        x86,
                        [a.as_slice(), b.as_slice(), c.as_slice(), d.as_slice()],
                        is_signed,
                    );
                    return S::u8s::from_slice(simd, bytes.as_slice());
                }
            };
        }
        at_level!(Sse4_2, i32x4, u8x16, _mm_packs_epi32, _mm_packs_epi16, _mm_packus_epi16);
        at_level!(Avx2, i32x8, u8x32, _mm256_packs_epi32, _mm256_packs_epi16, _mm256_packus_epi16);
        at_level!(
            Avx512,
            i32x16,
            u8x64,
            _mm512_packs_epi32,
            _mm512_packs_epi16,
            _mm512_packus_epi16
        );
    }
    // Other vectors are one block.
    let low = words[0].saturating_narrow(words[1]);
    let high = words[2].saturating_narrow(words[3]);
    if is_signed {
        return low.saturating_narrow(high).to_bytes();
    }
    let zero = S::i16s::splat(simd, 0);
    low.max(zero).bitcast::<S::u16s>().saturating_narrow(high.max(zero).bitcast())
}
