//! Moves runs of elements between tensors and rows of working precision.

use super::gather::prefetch;
use super::pixel::{ForPixel, Format, Pixel, Storable, load_every, store_some};
use super::real::{MAX_LANES, Real, lanes};
use crate::spec::element::{typed, typed_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use tract_core::internal::*;

/// Runs come one after another, so reading one prefetches this many values ahead.
const LOOKAHEAD: usize = 512;

/// How computed values become integers. Other types ignore it.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    /// A value within this relative error of a whole number is that number: weights do not sum to
    /// exactly 1, and a flat area must stay flat.
    tolerance: f64,
    /// The scale and the zero point to quantize with. Without them, values are truncated.
    quantization: Option<(f32, i32)>,
}

impl Rounding {
    /// For values that are whole already.
    pub const EXACT: Self = Self { tolerance: 0.0, quantization: None };

    pub fn new(tolerance: f64, quantization: Option<(f32, i32)>) -> Self {
        // Quantizing rounds to the nearest step. That keeps an area flat by itself, unless some byte
        // is scaled to a tie.
        let needs_tolerance = quantization.is_none_or(|(scale, _)| {
            (1..=u8::MAX).map(|byte| f32::from(byte) * scale.abs()).fold(false, |found, steps| {
                let fraction = steps - steps as i32 as f32;
                found | ((fraction - 0.5).abs() <= 2.0 * tolerance as f32 * steps)
            })
        });
        Self { tolerance: if needs_tolerance { tolerance } else { 0.0 }, quantization }
    }

    /// Set if it is enough to multiply by this, and let the store truncate: a byte then grows by less
    /// than half a step.
    #[inline(always)]
    pub fn factor<T>(self) -> Option<f64> {
        (size_of::<T>() == 1 && self.quantization.is_none())
            .then(|| 1.0 + self.tolerance.min(1.0 / 512.0))
    }

    #[inline(always)]
    pub fn apply<R: Real, T: Pixel<R>, S: Simd>(self, values: R::Vector<S>) -> R::Vector<S> {
        let simd = values.token();
        if !T::INTEGER || (self.tolerance == 0.0 && self.quantization.is_none()) {
            return values;
        }
        if let Some(factor) = self.factor::<T>() {
            return values * R::of(factor);
        }
        let whole = values.round_ties_even();
        let is_whole = (values - whole).abs().simd_le(values.abs() * R::of(self.tolerance));
        let Some((scale, zero_point)) = self.quantization else {
            return is_whole.select(whole, values.trunc());
        };
        let values = if self.tolerance == 0.0 { values } else { is_whole.select(whole, values) };
        let steps = (values * R::of(scale.into())).round_ties_even();
        steps.is_nan().select(R::splat(simd, 0.0), steps) + R::of(zero_point.into())
    }
}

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
    let whole = pixels.len() / lanes * lanes;
    for (vector, pixels) in row.chunks_exact(lanes).zip(pixels.chunks_exact_mut(lanes)) {
        T::store(simd, rounding.apply::<R, T, S>(R::read(simd, vector, 0)), pixels);
    }
    if whole < pixels.len() {
        let last = rounding.apply::<R, T, S>(R::read(simd, row, whole));
        store_some::<R, T, S>(simd, last, &mut pixels[whole..]);
    }
}
