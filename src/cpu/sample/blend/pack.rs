//! Packs four planes into one of working precision, with their channels side by side in each pixel.

use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{RowsMut, load_every, prefetch, vector_starts};
use crate::spec::element::typed;

/// Elements from the one in use to the one that is prefetched.
const LOOKAHEAD: usize = 128;

/// Fills `pixels` from the start of each plane.
pub fn pack<R: Real, T: Pixel<R>>(
    level: Level,
    planes: [&[u8]; PACK],
    zero_point: R,
    pixels: &mut [[R; PACK]],
) {
    if const { size_of::<R>() != 4 } {
        unreachable!("packs are f32");
    }
    let plane = |channel: usize| &typed::<T>(planes[channel])[..pixels.len()];
    let planes = [plane(0), plane(1), plane(2), plane(3)];
    if pixels.len() >= MAX_LANES {
        return dispatch!(level, simd => interleave(simd, planes, zero_point, pixels));
    }
    let mut padded = [[T::zeroed(); MAX_LANES]; PACK];
    let mut whole = [[R::of(0.0); PACK]; MAX_LANES];
    for (padded, plane) in padded.iter_mut().zip(planes) {
        padded[..plane.len()].copy_from_slice(plane);
    }
    pack::<R, T>(
        level,
        padded.each_ref().map(|plane| bytemuck::must_cast_slice(plane)),
        zero_point,
        &mut whole,
    );
    pixels.copy_from_slice(&whole[..pixels.len()]);
}

#[inline(always)]
fn interleave<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    planes: [&[T]; PACK],
    zero_point: R,
    pixels: &mut [[R; PACK]],
) {
    let lanes = lanes::<R, S>();
    for at in vector_starts(pixels.len(), lanes) {
        let mut rows = [R::splat(simd, 0.0); PACK];
        for (row, plane) in rows.iter_mut().zip(planes) {
            prefetch(plane, at + LOOKAHEAD);
            let values = T::load(simd, &plane[at..]);
            *row = if T::INTEGER { values - zero_point } else { values };
        }
        let even = rows[0].interleave(rows[2]);
        let odd = rows[1].interleave(rows[3]);
        let low = even.0.interleave(odd.0);
        let high = even.1.interleave(odd.1);
        let vectors = pixels[at..][..lanes].as_flattened_mut().chunks_exact_mut(lanes);
        for (values, vector) in [low.0, low.1, high.0, high.1].into_iter().zip(vectors) {
            values.store_slice(vector);
        }
    }
}

/// Fills a line for each of the first channels of `packs`. Rows hold at least a vector.
pub fn unpack<R: Real + Pixel<R>>(level: Level, packs: &[R], outputs: RowsMut<R>) {
    if const { size_of::<R>() != 4 } {
        unreachable!("packs are f32");
    }
    dispatch!(level, simd => deinterleave(simd, packs, outputs));
}

#[inline(always)]
fn deinterleave<R: Real + Pixel<R>, S: Simd>(simd: S, packs: &[R], mut outputs: RowsMut<R>) {
    for at in vector_starts(outputs.len(), lanes::<R, S>()) {
        let mut rows = [R::splat(simd, 0.0); PACK];
        for (channel, row) in rows.iter_mut().enumerate() {
            *row = load_every::<R, R, S, PACK>(simd, &packs[at * PACK..], channel);
        }
        for (channel, row) in rows.into_iter().enumerate() {
            if channel < outputs.count() {
                R::write::<S>(row, outputs.row(channel), at);
            }
        }
    }
}
