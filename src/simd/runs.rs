//! Gathers a short run of neighbouring elements for each lane.
//!
//! A gather costs one load for each lane, whether that brings 1 byte or 16. So a run is loaded
//! whole, and taken apart in the vectors.

use super::blocks::{self, BLOCK};
use bytemuck::{Pod, must_cast_slice, pod_read_unaligned};
use fearless_simd::f64x2;
use fearless_simd::prelude::*;

const WORD: usize = size_of::<u32>();
const BLOCK_BYTES: usize = BLOCK * WORD;

/// Word `i` of every lane's run is in vector `i`.
#[derive(Clone, Copy)]
pub struct Runs<S: Simd>([[S::f32s; BLOCK]; 4]);

/// The elements that are read for a run of `len`. A load has 4, 8 or 16 bytes.
pub const fn loaded_len<T>(len: usize) -> usize {
    let bytes = len * size_of::<T>();
    let blocks = (bytes - 1) / BLOCK_BYTES * BLOCK_BYTES;
    (blocks + (bytes - blocks).next_multiple_of(WORD).next_power_of_two()) / size_of::<T>()
}

impl<S: Simd> Runs<S> {
    /// A run is `PIXELS` pixels of `CHANNELS` elements, in at most 64 bytes. `run` gives its
    /// `loaded_len`.
    #[inline(always)]
    pub fn gather<'a, T: Pod, const PIXELS: usize, const CHANNELS: usize>(
        simd: S,
        run: impl Fn(usize) -> &'a [T] + Copy,
    ) -> Self {
        let mut words = [[S::f32s::splat(simd, 0.0); BLOCK]; 4];
        // Constant conditions keep the other loads from ever reaching the optimizer.
        macro_rules! gather {
            ($($block:literal)*) => {$({
                let bytes = from_byte(run, $block * BLOCK_BYTES);
                if const { bytes_from::<T>(PIXELS * CHANNELS, $block) >= BLOCK_BYTES } {
                    words[$block] = four_words(simd, bytes);
                } else if const { bytes_from::<T>(PIXELS * CHANNELS, $block) == 2 * WORD } {
                    [words[$block][0], words[$block][1]] = two_words(simd, bytes);
                } else if const { bytes_from::<T>(PIXELS * CHANNELS, $block) == WORD } {
                    words[$block][0] = one_word(simd, bytes);
                }
            })*};
        }
        gather!(0 1 2 3);
        Self(words)
    }

    /// Every run from `byte` on, which is a constant, as far as that byte's word goes.
    #[inline(always)]
    pub fn words_at(&self, byte: usize) -> S::u32s {
        self.0.as_flattened()[byte / WORD].to_bits() >> (8 * (byte % WORD)) as u32
    }
}

/// What is loaded of a run of `len` elements, from a block on.
const fn bytes_from<T>(len: usize, block: usize) -> usize {
    (loaded_len::<T>(len) * size_of::<T>()).saturating_sub(block * BLOCK_BYTES)
}

#[inline(always)]
fn from_byte<'a, T: Pod>(
    run: impl Fn(usize) -> &'a [T],
    start: usize,
) -> impl Fn(usize) -> &'a [u8] {
    #[inline(always)]
    move |lane| &must_cast_slice(run(lane))[start..]
}

#[inline(always)]
fn one_word<'a, S: Simd>(simd: S, run: impl Fn(usize) -> &'a [u8]) -> S::f32s {
    S::u32s::from_fn(
        simd,
        #[inline(always)]
        |lane| pod_read_unaligned(&run(lane)[..WORD]),
    )
    .bitcast()
}

#[inline(always)]
fn two_words<'a, S: Simd>(simd: S, run: impl Fn(usize) -> &'a [u8]) -> [S::f32s; 2] {
    let mut loads = [S::f32s::splat(simd, 0.0); 2];
    for (half, load) in loads.iter_mut().enumerate() {
        *load = blocks::join(
            simd,
            #[inline(always)]
            |block| {
                // Written so, the second run is loaded straight into the upper half of the block.
                let lane = block * BLOCK + 2 * half;
                let first = f64x2::splat(simd, pod_read_unaligned(&run(lane)[..2 * WORD]));
                let second = f64x2::splat(simd, pod_read_unaligned(&run(lane + 1)[..2 * WORD]));
                first.zip_low(second).bitcast()
            },
        );
    }
    blocks::unzip::<S>(loads[0], loads[1])
}

#[inline(always)]
fn four_words<'a, S: Simd>(simd: S, run: impl Fn(usize) -> &'a [u8]) -> [S::f32s; BLOCK] {
    let mut loads = [S::f32s::splat(simd, 0.0); BLOCK];
    for (lane, load) in loads.iter_mut().enumerate() {
        *load = blocks::join(
            simd,
            #[inline(always)]
            |block| blocks::load(simd, run(block * BLOCK + lane)),
        );
    }
    blocks::transpose::<S>(loads)
}
