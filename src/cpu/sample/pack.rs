//! Changes a block of channels, as many as a vector has lanes, between planar and channel-last.

use crate::cpu::scratch::TILE;
use crate::simd::prelude::*;
use crate::simd::{Lines, Offsets, Raw, prefetch, store_some, transpose, vector_starts};
use crate::spec::element::{typed, typed_mut};
use std::ops::Range;

/// Planes `stride` elements apart.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub bytes: &'a [u8],
    pub element_size: usize,
    pub stride: usize,
    pub count: usize,
}

/// Writes `pixels` of each plane side by side, with no gap between pixels. There is at least a
/// vector of them, elements have at most 4 bytes, and the block has fewer than 2^32.
pub fn pack(level: Level, planes: Planes, pixels: Range<usize>, packed: &mut [u8]) {
    match planes.element_size {
        1 => {
            dispatch!(level, simd => pack_as::<Raw<u8>, _>(simd, planes, pixels, typed_mut(packed)))
        }
        2 => {
            dispatch!(level, simd => pack_as::<Raw<u16>, _>(simd, planes, pixels, typed_mut(packed)))
        }
        _ => {
            dispatch!(level, simd => pack_as::<Raw<u32>, _>(simd, planes, pixels, typed_mut(packed)))
        }
    }
}

#[inline(always)]
fn pack_as<T: Pixel<f32>, S: Simd>(
    simd: S,
    planes: Planes,
    pixels: Range<usize>,
    packed: &mut [T],
) {
    let (data, lanes, width) =
        (&typed::<T>(planes.bytes)[pixels.start..], lanes::<f32, S>(), planes.count);
    let mut offsets = [0; MAX_LANES];
    for (channel, offset) in offsets.iter_mut().enumerate() {
        *offset = (channel.min(width - 1) * planes.stride) as u32;
    }
    let (offsets, mut tail) =
        (Offsets::<f32>::new(simd, &offsets), [T::zeroed(); MAX_LANES * MAX_LANES]);
    for start in vector_starts(pixels.len(), lanes) {
        let (read, mut square) =
            (offsets.reader(&data[start..], 1, lanes), [f32::splat(simd, 0.0); MAX_LANES]);
        for (channel, row) in square[..lanes].iter_mut().enumerate() {
            prefetch(read(channel), 8 * MAX_LANES);
            *row = T::load(simd, read(channel));
        }
        let square = transpose::<f32, S>(square);
        if width == lanes {
            for (pixel, channels) in
                packed[start * lanes..][..lanes * lanes].chunks_exact_mut(lanes).enumerate()
            {
                T::store(simd, square[pixel], channels);
            }
            continue;
        }
        // In a narrow block, each store spills into the pixel that the next one overwrites.
        let rest = &mut packed[start * width..];
        let has_room = rest.len() >= lanes * lanes;
        let (room, width) = (
            if has_room { &mut rest[..lanes * lanes] } else { &mut tail[..lanes * lanes] },
            width.min(lanes),
        );
        for (pixel, channels) in square[..lanes].iter().enumerate() {
            T::store(simd, *channels, &mut room[pixel * width..]);
        }
        if !has_room {
            rest[..lanes * width].copy_from_slice(&tail[..lanes * width]);
        }
    }
}

/// Spreads a vector of channels per point over one line per channel. `points` ends in a whole
/// square of lanes.
pub fn unpack<R: Real + Pixel<R>>(level: Level, points: &[R], lines: Lines<R>) {
    dispatch!(level, simd => unpack_lines::<R, _>(simd, points, lines));
}

#[inline(always)]
fn unpack_lines<R: Real + Pixel<R>, S: Simd>(simd: S, points: &[R], mut lines: Lines<R>) {
    let lanes = lanes::<R, S>();
    for start in vector_starts(lines.len(), lanes) {
        let (points, mut square) =
            (&points[start * lanes..][..lanes * lanes], [R::splat(simd, 0.0); MAX_LANES]);
        for (point, channels) in square[..lanes].iter_mut().enumerate() {
            *channels = R::read(simd, points, point * lanes);
        }
        let square = transpose::<R, S>(square);
        if start + lanes <= lines.len() {
            for (channel, values) in square[..lanes].iter().enumerate() {
                if channel < lines.count() {
                    prefetch(lines.line(channel), start + TILE);
                    values.store_slice(&mut lines.line(channel)[start..start + lanes]);
                }
            }
        } else {
            for (channel, values) in square.into_iter().enumerate().take(lines.count()) {
                store_some::<R, R, S>(simd, values, lines.line(channel));
            }
        }
    }
}
