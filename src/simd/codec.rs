//! Moves runs of elements between tensors and rows of working precision.

use super::gather::prefetch;
use super::pixel::{ForPixel, Format, Pixel, Storable, load_every, store_some};
use super::real::{MAX_LANES, Real, lanes};
use super::rounding::Rounding;
use crate::spec::element::{typed, typed_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use tract_core::internal::*;

/// Runs come one after another, so reading one prefetches this many values ahead.
const LOOKAHEAD: usize = 512;

type Decode<R> = fn(Level, &[u8], usize, usize, &mut [R]);
type Encode<R> = fn(Level, Rounding, &[R], &mut [u8]);

/// The conversions of one pixel type.
#[derive(Clone, Copy)]
pub struct Codec<R> {
    /// As [`Pixel::level`].
    pub level: fn(Level) -> Level,
    decode: Decode<R>,
    encode: Encode<R>,
}

impl<R: Real> ForPixel<R> for Codec<R> {
    fn for_pixel<T: Pixel<R>>() -> Self {
        Self {
            level: T::level,
            decode: |level, bytes, stride, len, row| {
                dispatch!(T::level(level), simd => decode::<R, T, _>(simd, typed(bytes), stride, len, row));
            },
            encode: |level, rounding, row, bytes| {
                dispatch!(T::level(level), simd => encode::<R, T, _>(simd, rounding, row, typed_mut(bytes)));
            },
        }
    }
}

impl<R: Storable> Codec<R> {
    pub fn new(format: Format) -> TractResult<Self> {
        R::select(format).with_context(|| format!("no {:?} kernel takes {format:?}", R::ELEMENT))
    }

    /// Reads `len` elements, `stride` apart, into `row`, which has a spare vector at its end.
    pub fn decode(&self, level: Level, bytes: &[u8], stride: usize, len: usize, row: &mut [R]) {
        (self.decode)(level, bytes, stride, len, row);
    }

    /// Fills `bytes` from `row`, which may end in a spare part of a vector.
    pub fn encode(&self, level: Level, rounding: Rounding, row: &[R], bytes: &mut [u8]) {
        (self.encode)(level, rounding, row, bytes);
    }
}

#[inline(always)]
fn decode<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    pixels: &[T],
    stride: usize,
    len: usize,
    row: &mut [R],
) {
    let lanes = lanes::<R, S>();
    // Only floats are ever read with a stride.
    let strided = !T::INTEGER && !T::VERBATIM && size_of::<R>() == 4;
    let done = match stride {
        1 => decode_every::<R, T, S, 1>(simd, pixels, len, row),
        2 if strided => decode_every::<R, T, S, 2>(simd, pixels, len, row),
        3 if strided => decode_every::<R, T, S, 3>(simd, pixels, len, row),
        0 if len > 0 => {
            let repeated = T::gather(simd, |_| pixels[0]);
            for vector in row[..len.next_multiple_of(lanes)].chunks_exact_mut(lanes) {
                repeated.store_slice(vector);
            }
            len
        }
        _ => 0,
    };
    for start in (done..len).step_by(lanes) {
        let mut picked = [T::zeroed(); MAX_LANES];
        for (lane, pixel) in picked[..lanes.min(len - start)].iter_mut().enumerate() {
            *pixel = pixels[(start + lane) * stride];
        }
        R::write::<S>(T::load(simd, &picked), row, start);
    }
}

/// Decodes whole vectors while `pixels` has them, and returns how far it got.
#[inline(always)]
fn decode_every<R: Real, T: Pixel<R>, S: Simd, const STEP: usize>(
    simd: S,
    pixels: &[T],
    len: usize,
    row: &mut [R],
) -> usize {
    let lanes = lanes::<R, S>();
    let vectors = len.div_ceil(lanes).min(pixels.len() / (STEP * lanes));
    for (vector, pixels) in
        row[..vectors * lanes].chunks_exact_mut(lanes).zip(pixels.chunks_exact(STEP * lanes))
    {
        for line in 0..STEP {
            prefetch(pixels, (LOOKAHEAD * STEP) + line * lanes);
        }
        load_every::<R, T, S, STEP>(simd, pixels, 0).store_slice(vector);
    }
    vectors * lanes
}

#[inline(always)]
fn encode<R: Real, T: Pixel<R>, S: Simd>(simd: S, rounding: Rounding, row: &[R], pixels: &mut [T]) {
    let lanes = lanes::<R, S>();
    let mut groups = pixels.chunks_exact_mut(4 * lanes);
    let done = groups.len() * 4 * lanes;
    for (pixels, group) in (&mut groups).zip(row.chunks_exact(4 * lanes)) {
        // The next call of most callers writes on from where this one ends.
        prefetch(pixels, done);
        let mut vectors = [R::splat(simd, 0.0); 4];
        for (index, values) in vectors.iter_mut().enumerate() {
            *values = R::read(simd, group, index * lanes);
        }
        rounding.apply::<R, T, S>(&mut vectors);
        T::store_four(simd, vectors, pixels);
    }
    for (index, pixels) in groups.into_remainder().chunks_mut(lanes).enumerate() {
        let mut vector = [R::read(simd, row, done + index * lanes)];
        rounding.apply::<R, T, S>(&mut vector);
        store_some::<R, T, S>(simd, vector[0], pixels);
    }
}
