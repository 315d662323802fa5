//! Changes a block of channels, as many as a vector has lanes, between planar and channel-last.

use crate::simd::prelude::*;
use crate::simd::{Raw, store_some, transpose, vector_starts};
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
/// vector of them, and elements have at most 4 bytes.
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
    for start in vector_starts(pixels.len(), lanes) {
        let mut square = [f32::splat(simd, 0.0); MAX_LANES];
        for (channel, row) in square[..lanes].iter_mut().enumerate() {
            *row = T::load(simd, &data[channel.min(width - 1) * planes.stride + start..]);
        }
        let square = transpose::<f32, S>(square);
        // In a narrow block, each store spills into the pixel that the next one overwrites.
        match packed.get_mut(start * width..(start + lanes - 1) * width + lanes) {
            Some(room) => {
                for (pixel, channels) in square[..lanes].iter().enumerate() {
                    T::store(simd, *channels, &mut room[pixel * width..]);
                }
            }
            None => {
                for (pixel, channels) in
                    std::hint::black_box(&{ square }[..lanes]).iter().enumerate()
                {
                    store_some::<f32, T, S>(
                        simd,
                        *channels,
                        &mut packed[(start + pixel) * width..],
                    );
                }
            }
        }
    }
}

/// Spreads `pixels`, `width` values each, over one row per channel. Past its last pixel,
/// `pixels` has room for a square of lanes.
pub fn unpack<R: Real + Pixel<R>>(level: Level, pixels: &[R], width: usize, rows: &mut [&mut [R]]) {
    dispatch!(level, simd => unpack_rows::<R, _>(simd, pixels, width, rows));
}

#[inline(always)]
fn unpack_rows<R: Real + Pixel<R>, S: Simd>(
    simd: S,
    pixels: &[R],
    width: usize,
    rows: &mut [&mut [R]],
) {
    let (len, lanes) = (rows[0].len(), lanes::<R, S>());
    for start in vector_starts(len, lanes) {
        let pixels = &pixels[start * width..][..(lanes - 1) * width + lanes];
        let mut square = [R::splat(simd, 0.0); MAX_LANES];
        for (pixel, channels) in square[..lanes].iter_mut().enumerate() {
            *channels = R::read(simd, pixels, pixel * width);
        }
        let square = transpose::<R, S>(square);
        if rows.len() == lanes && len >= lanes {
            for channel in 0..lanes {
                R::write::<S>(square[channel], rows[channel], start);
            }
        } else {
            for (row, values) in rows.iter_mut().zip(square) {
                store_some::<R, R, S>(simd, values, &mut row[start..]);
            }
        }
    }
}
