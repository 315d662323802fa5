//! Gathers a short run of neighbouring elements for each lane.
//!
//! A gather costs one load for each lane, whether that brings 1 byte or 16. So a run is loaded
//! whole, and taken apart in the vectors.

use super::blocks::{self, BLOCK};
use super::real::unrolled;
use bytemuck::pod_read_unaligned;
use fearless_simd::f64x2;
use fearless_simd::prelude::*;

const WORD: usize = size_of::<u32>();
const MAX_WORDS: usize = 4 * BLOCK;

/// Word `i` of every lane's run is in vector `i`.
#[derive(Clone, Copy)]
pub struct Runs<S: Simd>([S::f32s; MAX_WORDS]);

/// The bytes that are read for a run of `len` bytes. A load has 4, 8 or 16.
pub const fn loaded_bytes(len: usize) -> usize {
    let blocks = (len - 1) / (BLOCK * WORD) * BLOCK * WORD;
    blocks + (len - blocks).next_multiple_of(WORD).next_power_of_two()
}

impl<S: Simd> Runs<S> {
    /// `len` is a constant of at most 64, and a result of `loaded_bytes`.
    #[inline(always)]
    pub fn gather<'a>(simd: S, len: usize, run: impl Fn(usize) -> &'a [u8]) -> Self {
        let mut words = [S::f32s::splat(simd, 0.0); MAX_WORDS];
        unrolled::<{ MAX_WORDS / BLOCK }>(
            #[inline(always)]
            |block| {
                let start = block * BLOCK * WORD;
                if start < len {
                    words.as_chunks_mut().0[block] = gather_block(
                        simd,
                        len - start,
                        #[inline(always)]
                        |lane| &run(lane)[start..],
                    );
                }
            },
        );
        Self(words)
    }

    /// Every run from `byte` on, which is a constant, as far as that byte's word goes.
    #[inline(always)]
    pub fn words_at(&self, byte: usize) -> S::u32s {
        self.0[byte / WORD].to_bits() >> (8 * (byte % WORD)) as u32
    }
}

/// The first words of each run, as far as `len` bytes reach.
#[inline(always)]
fn gather_block<'a, S: Simd>(
    simd: S,
    len: usize,
    run: impl Fn(usize) -> &'a [u8],
) -> [S::f32s; BLOCK] {
    if len == WORD {
        let words = S::u32s::from_fn(
            simd,
            #[inline(always)]
            |lane| pod_read_unaligned(&run(lane)[..WORD]),
        );
        return [words.bitcast(); BLOCK];
    }
    let mut loads = [S::f32s::splat(simd, 0.0); BLOCK];
    if len == 2 * WORD {
        for (half, load) in loads[..2].iter_mut().enumerate() {
            *load = blocks::join(
                simd,
                #[inline(always)]
                |block| {
                    // Written so, the second run is loaded straight into the upper half of the block.
                    let lane = block * BLOCK + 2 * half;
                    let first = f64x2::splat(simd, pod_read_unaligned(&run(lane)[..len]));
                    let second = f64x2::splat(simd, pod_read_unaligned(&run(lane + 1)[..len]));
                    first.zip_low(second).bitcast()
                },
            );
        }
        let [first, second] = blocks::unzip::<S>(loads[0], loads[1]);
        return [first, second, first, second];
    }
    for (lane, load) in loads.iter_mut().enumerate() {
        *load = blocks::join(
            simd,
            #[inline(always)]
            |block| blocks::load(simd, run(block * BLOCK + lane)),
        );
    }
    blocks::transpose::<S>(loads)
}
