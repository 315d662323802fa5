//! Stores up to four vectors as the channels of interleaved pixels.
//!
//! A pixel is built in 1, 2 or 4 words. Those are transposed, so that each block holds whole
//! pixels. If a pixel does not fill its words, one shuffle closes the gaps.

use super::blocks::{self, BLOCK};
use super::bytes;
use super::pixel::Narrow;
use bytemuck::must_cast_slice_mut;
use fearless_simd::prelude::*;
use fearless_simd::u8x16;

const WORD: usize = size_of::<u32>();

/// Bytes past the last pixel that a store may overwrite.
pub const SPILL: usize = BLOCK * WORD;

/// Writes a pixel for each lane. Unless the pixels fill their words, `pixels` has `SPILL` more bytes.
/// For integer types, no value is NaN or above 2^31.
#[inline(always)]
pub fn store_pixels<T: Narrow, S: Simd, const CHANNELS: usize>(
    simd: S,
    channels: [S::f32s; CHANNELS],
    pixels: &mut [T],
) {
    if const { T::INTEGER && size_of::<T>() == 1 } {
        return store_bytes(simd, channels, pixels);
    }
    let pixel_bytes = CHANNELS * size_of::<T>();
    let padded_bytes = pixel_bytes.next_power_of_two().max(WORD);
    let word_count = padded_bytes / WORD;

    let mut words = [S::u32s::splat(simd, 0); BLOCK];
    for (channel, &values) in channels.iter().enumerate() {
        let byte = channel * size_of::<T>();
        let bits = T::to_words(simd, values) & (u32::MAX >> (8 * (WORD - size_of::<T>())));
        words[byte / WORD] |= bits << (8 * (byte % WORD)) as u32;
    }
    let mut vectors =
        [words[0].bitcast(), words[1].bitcast(), words[2].bitcast(), words[3].bitcast()];
    match word_count {
        1 => {}
        2 => [vectors[0], vectors[1]] = blocks::zip::<S>(vectors[0], vectors[1]),
        _ => vectors = blocks::transpose::<S>(vectors),
    }

    let bytes: &mut [u8] = must_cast_slice_mut(pixels);
    if pixel_bytes == WORD {
        return vectors[0].to_bytes().store_slice(&mut bytes[..S::u8s::LEN]);
    }
    let pitch = BLOCK / word_count * pixel_bytes;
    let gapless = S::u8s::from_fn(simd, |byte| {
        let byte = byte % SPILL % pitch;
        (byte / pixel_bytes * padded_bytes + byte % pixel_bytes) as u8
    });
    for vector in &mut vectors[..word_count] {
        if pixel_bytes < padded_bytes {
            *vector = vector.swizzle_dyn_within_blocks(gapless);
        }
    }
    let block_count = S::f32s::LEN / BLOCK * word_count;
    let bytes = &mut bytes[..(block_count - 1) * pitch + SPILL];
    for block in 0..block_count {
        let pixels: u8x16<S> =
            blocks::extract::<S>(vectors[block % word_count], block / word_count).to_bytes();
        pixels.store_slice(&mut bytes[block * pitch..][..SPILL]);
    }
}

/// One shuffle turns the narrowed bytes of a block into its four pixels.
#[inline(always)]
fn store_bytes<T: Narrow, S: Simd, const CHANNELS: usize>(
    simd: S,
    channels: [S::f32s; CHANNELS],
    pixels: &mut [T],
) {
    let channel = |index: usize| channels[index.min(CHANNELS - 1)];
    let narrowed = bytes::narrow(simd, [channel(0), channel(1), channel(2), channel(3)], T::SIGNED);
    let pitch = BLOCK * CHANNELS;
    let interleaved = narrowed.swizzle_dyn_within_blocks(S::u8s::from_fn(simd, |byte| {
        let byte = byte % SPILL % pitch;
        (byte % CHANNELS * BLOCK + byte / CHANNELS) as u8
    }));
    let bytes: &mut [u8] = must_cast_slice_mut(pixels);
    if pitch == SPILL {
        return interleaved.store_slice(&mut bytes[..S::u8s::LEN]);
    }
    let bytes = &mut bytes[..(S::f32s::LEN / BLOCK - 1) * pitch + SPILL];
    for (block, pixels) in interleaved.as_slice().chunks_exact(SPILL).enumerate() {
        bytes[block * pitch..][..SPILL].copy_from_slice(pixels);
    }
}
