//! Moves values between planes and pixels whose channels lie side by side.

use crate::cpu::scratch::{CACHE_LINE, Row, TILE};
use crate::simd::blocks::BLOCK;
use crate::simd::interleave::{SPILL, store_pixels};
use crate::simd::prelude::*;
use crate::simd::runs::Runs;
use crate::simd::{Narrow, Rounding, RowsMut, lane_count, prefetch, transpose, vector_starts};
use crate::spec::element::{typed, typed_mut};
use crate::spec::sampling::Image;
use bytemuck::cast_slice;

/// Elements from the one in use to the one that is prefetched.
const LOOKAHEAD: usize = 128;

/// Planes of one length, at one stride.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub bytes: &'a [u8],
    /// In elements.
    pub stride: usize,
    pub count: usize,
    /// At least a vector.
    pub len: usize,
}

impl<'a> Planes<'a> {
    /// The channels of a planar image that one pack takes, from `channel` on.
    pub fn of(image: &Image<'a>, item: usize, channel: usize, pack_channels: usize) -> Self {
        Self {
            bytes: image.data.bytes_from(image.start(item, channel)),
            stride: image.stride,
            count: pack_channels.min(image.channels - channel),
            len: image.pixels(),
        }
    }

    /// The last plane stands in for any after it.
    #[inline(always)]
    fn get<T: Narrow>(&self, plane: usize) -> &'a [T] {
        &typed(self.bytes)[plane.min(self.count - 1) * self.stride..][..self.len]
    }
}

/// Fills a pack: f32 pixels with a vector of channels, or with at most four. Spare channels of a
/// vector are 0.
pub fn pack<T: Narrow>(
    level: Level,
    planes: Planes,
    zero_point: f32,
    pack_channels: usize,
    pixels: &mut [f32],
) {
    match pack_channels {
        _ if pack_channels == lane_count::<f32>(level) => {
            dispatch!(level, simd => pack_vectors::<T, _>(simd, planes, zero_point, pixels))
        }
        2 => dispatch!(level, simd => pack_few::<T, _, 2>(simd, planes, zero_point, pixels)),
        3 => dispatch!(level, simd => pack_few::<T, _, 3>(simd, planes, zero_point, pixels)),
        _ => dispatch!(level, simd => pack_few::<T, _, 4>(simd, planes, zero_point, pixels)),
    }
}

#[inline(always)]
fn load<T: Narrow, S: Simd>(simd: S, plane: &[T], at: usize, zero_point: f32) -> S::f32s {
    let values = <T as Pixel<f32>>::load(simd, &plane[at..]);
    if <T as Narrow>::INTEGER { values - zero_point } else { values }
}

#[inline(always)]
fn pack_vectors<T: Narrow, S: Simd>(simd: S, planes: Planes, zero_point: f32, pixels: &mut [f32]) {
    // Whole packs get a loop with no test before each load.
    match planes.count == S::f32s::LEN {
        true => pack_squares::<T, S>(simd, planes, S::f32s::LEN, zero_point, pixels),
        false => pack_squares::<T, S>(simd, planes, planes.count, zero_point, pixels),
    }
}

#[inline(always)]
fn pack_squares<T: Narrow, S: Simd>(
    simd: S,
    planes: Planes,
    count: usize,
    zero_point: f32,
    pixels: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    let mut sources = [planes.get::<T>(0); MAX_LANES];
    for (plane, source) in sources[..lanes].iter_mut().enumerate() {
        *source = planes.get(plane);
    }
    for at in vector_starts(planes.len, lanes) {
        let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
        for (plane, values) in square[..lanes].iter_mut().enumerate() {
            if plane < count {
                prefetch(sources[plane], at + LOOKAHEAD);
                *values = load(simd, sources[plane], at, zero_point);
            }
        }
        let pixels = &mut pixels[at * lanes..][..lanes * lanes];
        for (pixel, channels) in transpose::<f32, S>(square)[..lanes].iter().enumerate() {
            f32::write::<S>(*channels, pixels, pixel * lanes);
        }
    }
}

#[inline(always)]
fn pack_few<T: Narrow, S: Simd, const CHANNELS: usize>(
    simd: S,
    planes: Planes,
    zero_point: f32,
    pixels: &mut [f32],
) {
    let sources: [&[T]; CHANNELS] = std::array::from_fn(|plane| planes.get(plane));
    for at in vector_starts(planes.len, S::f32s::LEN) {
        let mut channels = [S::f32s::splat(simd, 0.0); CHANNELS];
        for (values, source) in channels.iter_mut().zip(&sources) {
            *values = load(simd, source, at, zero_point);
        }
        store_pixels::<f32, S, CHANNELS>(simd, channels, &mut pixels[at * CHANNELS..]);
    }
}

/// Fills `output` with pixels of `T`, whose channels are 2 to 4 rows of sums.
pub fn interleave<T: Narrow>(
    level: Level,
    rounding: Rounding,
    rows: &[Row<f32>],
    output: &mut [u8],
) {
    let output = typed_mut::<T>(output);
    match rows {
        [a, b] => dispatch!(level, simd => encode(simd, rounding, [a, b], output)),
        [a, b, c] => dispatch!(level, simd => encode(simd, rounding, [a, b, c], output)),
        [a, b, c, d] => dispatch!(level, simd => encode(simd, rounding, [a, b, c, d], output)),
        _ => unreachable!("2 to 4 channels are interleaved"),
    }
}

#[inline(always)]
fn encode<T: Narrow, S: Simd, const CHANNELS: usize>(
    simd: S,
    rounding: Rounding,
    rows: [&Row<f32>; CHANNELS],
    output: &mut [T],
) {
    let lanes = S::f32s::LEN;
    let mut last = [T::zeroed(); 4 * MAX_LANES + SPILL];
    for at in (0..TILE.min(output.len() / CHANNELS)).step_by(lanes) {
        let mut channels = [S::f32s::splat(simd, 0.0); CHANNELS];
        for (values, &row) in channels.iter_mut().zip(&rows) {
            *values = f32::read(simd, row, at);
        }
        rounding.apply::<f32, T, S>(&mut channels);
        let rest = &mut output[at * CHANNELS..];
        for line in (0..lanes * CHANNELS).step_by(CACHE_LINE / size_of::<T>()) {
            prefetch(rest, TILE * CHANNELS + line);
        }
        if rest.len() >= lanes * CHANNELS + SPILL / size_of::<T>() {
            store_pixels(simd, channels, rest);
        } else {
            store_pixels(simd, channels, &mut last);
            let len = rest.len().min(lanes * CHANNELS);
            rest[..len].copy_from_slice(&last[..len]);
        }
    }
}

/// Spreads pixels with a vector or a block of channels over one row for each channel.
/// Rows hold at least a vector.
pub fn to_rows<R: Real>(level: Level, pack_channels: usize, pixels: &[R], rows: RowsMut<R>) {
    match pack_channels == lane_count::<R>(level) {
        true => dispatch!(level, simd => spread::<R, _>(simd, pixels, rows)),
        false => dispatch!(level, simd => spread_blocks(simd, cast_slice(pixels), rows.cast())),
    }
}

#[inline(always)]
fn spread_blocks<S: Simd>(simd: S, pixels: &[f32], mut rows: RowsMut<f32>) {
    let lanes = S::f32s::LEN;
    for start in vector_starts(rows.len(), lanes) {
        let pixels = &pixels[start * BLOCK..][..lanes * BLOCK];
        let runs = Runs::gather::<f32, 1, BLOCK>(
            simd,
            #[inline(always)]
            |lane| &pixels[lane * BLOCK..],
        );
        for channel in 0..BLOCK {
            if channel < rows.count() {
                f32::write::<S>(
                    runs.words_at(channel * size_of::<f32>()).bitcast(),
                    rows.row(channel),
                    start,
                );
            }
        }
    }
}

#[inline(always)]
fn spread<R: Real, S: Simd>(simd: S, pixels: &[R], mut rows: RowsMut<R>) {
    let lanes = lanes::<R, S>();
    for start in vector_starts(rows.len(), lanes) {
        let pixels = &pixels[start * lanes..][..lanes * lanes];
        let mut square = [R::splat(simd, 0.0); MAX_LANES];
        for (point, channels) in square[..lanes].iter_mut().enumerate() {
            *channels = R::read(simd, pixels, point * lanes);
        }
        let square = transpose::<R, S>(square);
        for (channel, values) in square[..lanes].iter().enumerate() {
            if channel < rows.count() {
                R::write::<S>(*values, rows.row(channel), start);
            }
        }
    }
}
