//! Copies the nearest pixels of planes, straight from a stored grid.
//!
//! ```text
//! for point in points:
//!     pixel = round(position of grid[point])
//!     for channel in channels:
//!         output[channel][point] = image[channel][pixel] if pixel is inside else 0
//! ```
//!
//! 1. With one tap and no weight, a tile of taps would cost as much as the copying. There is none.
//! 2. Pixels are found a few vectors before they are copied. The arithmetic for the former then
//!    runs while the loads of the latter wait, and neither waits for the other.

use super::output_slice::OutputSlice;
use super::sampler::Sampler;
use super::taps::axis::{AxisMapper, SampleAxis, first_pixel};
use super::taps::deinterleave;
use crate::simd::prelude::*;
use crate::simd::{MAX_INDEX_IN_F32, Narrow, OffsetRing, Raw, RowsMut, prefetch, vector_starts};
use crate::spec::element::{Element, typed};
use crate::spec::sampling::{Padding, SampleCall};
use bytemuck::cast_slice;

/// Vectors from finding pixels to copying them.
const DELAY: usize = 4;
/// More are quicker to copy from a pack, or a plane at a time.
const MAX_CHANNELS: usize = 2;

/// Whether there is a loop for this call, computed in f32.
pub fn takes(level: Level, SampleCall { inputs, output_format, .. }: &SampleCall) -> bool {
    let image = &inputs.image;
    specializes(level)
        && output_format.is_verbatim(inputs)
        && matches!(image.data.element.size(), 1 | 4)
        && matches!(image.sizes.len(), 2 | 3)
        && image.pixel_stride() == 1
        && image.channels <= MAX_CHANNELS
        && image.pixels() <= MAX_INDEX_IN_F32
        && inputs.points >= 4 * DELAY * MAX_LANES
        && inputs.grid.stored_grid().is_some_and(|grid| grid.element == Element::F32)
}

/// One item of a slice.
struct Item<'a> {
    axes: &'a [SampleAxis],
    /// From the first point on.
    grid: &'a [f32],
    image: &'a [u8],
    /// Elements from one plane to the next.
    stride: usize,
}

/// The slice has at least `MAX_LANES` points.
pub fn run<R: Real>(sampler: &Sampler<R>, mut slice: OutputSlice) {
    let image = sampler.image;
    let axes = &sampler.taps.axes;
    let grid: &[f32] = cast_slice(sampler.taps.grid.stored.expect("a stored grid"));
    let level = sampler.method.level;
    for index in 0..slice.output.dim().0 {
        let number = slice.origin.item + index;
        let item = Item {
            axes,
            grid: &grid[(number * sampler.points + slice.origin.point) * axes.len()..],
            image: image.data.bytes_from(image.start(number, 0)),
            stride: image.stride,
        };
        let rows = slice.rows(index);
        match (image.data.element.size(), axes.len()) {
            (1, 2) => dispatch!(level, simd => copy::<Raw<u8>, _, 2>(simd, item, rows.cast())),
            (1, _) => dispatch!(level, simd => copy::<Raw<u8>, _, 3>(simd, item, rows.cast())),
            (_, 2) => dispatch!(level, simd => copy::<Raw<u32>, _, 2>(simd, item, rows.cast())),
            _ => dispatch!(level, simd => copy::<Raw<u32>, _, 3>(simd, item, rows.cast())),
        }
    }
}

#[inline(always)]
fn copy<T: Narrow, S: Simd, const AXES: usize>(simd: S, item: Item, rows: RowsMut<T>) {
    // A single plane gets a loop with no loop in it, and with no branch on its padding.
    match (rows.count(), item.axes[0].sampling.padding) {
        (1, Padding::Zeros) => copy_planes::<T, S, AXES>(simd, item, 1, Padding::Zeros, rows),
        (1, Padding::Border) => copy_planes::<T, S, AXES>(simd, item, 1, Padding::Border, rows),
        (count, padding) => copy_planes::<T, S, AXES>(simd, item, count, padding, rows),
    }
}

#[inline(always)]
fn copy_planes<T: Narrow, S: Simd, const AXES: usize>(
    simd: S,
    item: Item,
    count: usize,
    padding: Padding,
    mut rows: RowsMut<T>,
) {
    let lanes = S::f32s::LEN;
    let len = rows.len();
    let grid = &item.grid.as_chunks::<AXES>().0[..len];
    let axes = &item.axes[..AXES];
    let finder = Finder::<S, AXES>::new(simd, axes, padding);
    let width = axes[0].size;
    let pixels: usize = axes.iter().map(|axis| axis.size).product();
    let image = typed::<T>(item.image);
    assert!(len >= lanes && rows.count() == count);

    let mut offsets = OffsetRing::<{ 2 * DELAY }>::new(pixels - 1);
    let mut masks = [S::u32s::splat(simd, 0); 2 * DELAY];
    let last = len - lanes;
    for vector in 0..DELAY {
        let (found, is_inside) = finder.find(&grid[last.min(vector * lanes)..]);
        offsets.set::<S>(vector, found);
        masks[vector] = is_inside;
    }
    for (vector, at) in vector_starts(len, lanes).enumerate() {
        let (found, is_inside) = finder.find(&grid[last.min(at + DELAY * lanes)..]);
        offsets.set::<S>(vector + DELAY, found);
        masks[(vector + DELAY) % masks.len()] = is_inside;

        let offsets = offsets.get(vector);
        for plane in 0..count {
            let plane_pixels = &image[plane * item.stride..][..pixels];
            // The next row of most grids reads the next line of the image.
            prefetch(plane_pixels, offsets.get(0) + width);
            let read = offsets.reader(plane_pixels, 1);
            let values = <T as Pixel<f32>>::gather(
                simd,
                #[inline(always)]
                |lane| read(lane)[0],
            );
            let values = values.to_bits() & masks[vector % masks.len()];
            <T as Pixel<f32>>::store(simd, values.bitcast(), &mut rows.row(plane)[at..]);
        }
    }
}

struct Finder<S: Simd, const AXES: usize> {
    mappers: [AxisMapper<f32, S>; AXES],
    sizes: [S::f32s; AXES],
}

impl<S: Simd, const AXES: usize> Finder<S, AXES> {
    #[inline(always)]
    fn new(simd: S, axes: &[SampleAxis], padding: Padding) -> Self {
        let constants: [_; AXES] = std::array::from_fn(|axis| axes[axis].constants());
        let mappers = AxisMapper::for_axes(simd, &constants, padding);
        let mut sizes = [S::f32s::splat(simd, 0.0); AXES];
        for (size, axis) in sizes.iter_mut().zip(axes) {
            *size = S::f32s::splat(simd, axis.size as f32);
        }
        Self { mappers, sizes }
    }

    /// For a vector of points: their pixels, and all bits set unless padding makes a 0 of one.
    #[inline(always)]
    fn find(&self, grid: &[[f32; AXES]]) -> (S::u32s, S::u32s) {
        let simd = self.mappers[0].simd;
        let coordinates = deinterleave::<f32, S, AXES>(simd, grid);
        let mut taps = [self.mappers[0].zeroed_taps::<1>(coordinates[0]); AXES];
        let mut is_inside = taps[0].whole;
        for axis in 1..AXES {
            taps[axis] = self.mappers[axis].zeroed_taps(coordinates[axis]);
            is_inside &= taps[axis].whole;
        }
        let mask = is_inside.select(S::u32s::splat(simd, u32::MAX), S::u32s::splat(simd, 0));
        (first_pixel(&taps, &self.sizes), mask)
    }
}
