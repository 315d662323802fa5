//! The corners around some points of a channel-last image, and their blend.

use super::product::Panels;
use crate::cpu::scratch::Scratch;
use crate::simd::prelude::*;
use crate::simd::{Offsets, narrowed, read_padded, read_transposed, transpose};
use crate::spec::element::typed;
use std::ops::Range;

/// Vectors of channels that share the loads of a corner's start and weight.
const VECTORS: usize = 4;

type Square<R, S> = [<R as Real>::Vector<S>; MAX_LANES];

/// Where the points are along one axis: at `origins + shift + offsets`.
pub struct AxisPositions<'a, R> {
    pub origins: &'a [R],
    pub shift: f64,
    pub offsets: &'a [R],
    /// Pixels along the axis, and the values between two of them.
    pub len: usize,
    pub stride: usize,
}

/// What to sample.
pub struct Samples<'a> {
    /// How many points.
    pub points: usize,
    pub image: &'a [u8],
    pub channels: Range<usize>,
    /// The row of the panels that takes the first channel.
    pub first_row: usize,
}

/// [`blend`] for one type of pixel.
pub type Blend<R> = fn(Level, &Corners<R>, Samples, &mut Panels<R>);

pub fn blend<R: Real, T: Pixel<R>>(
    level: Level,
    corners: &Corners<R>,
    samples: Samples,
    panels: &mut Panels<R>,
) {
    // Few channels fill a narrower vector, and a vector of points should lie within a panel.
    let lanes = samples.channels.len().next_power_of_two().min(1 << panels.points.trailing_zeros());
    let level = narrowed(level, lanes);
    dispatch!(level, simd => corners.blend_squares::<T, _>(simd, samples, panels));
}

/// A row of starts and a row of weights for each corner, with a value for each point.
pub struct Corners<'a, R: Real> {
    starts: &'a mut [R::Index],
    weights: &'a mut [R],
    row_len: usize,
    count: usize,
}

impl<'a, R: Real> Corners<'a, R> {
    pub fn size(axes: usize, row_len: usize) -> usize {
        Scratch::total::<R>(&[row_len << axes; 2])
    }

    /// `row_len` is in whole vectors.
    pub fn new(axes: usize, row_len: usize, scratch: &mut Scratch<'a>) -> Self {
        let len = row_len << axes;
        let starts = scratch.take(len);
        // All are checked against the image, also those of points that a tile lacks.
        starts.fill(R::index(0));
        Self { starts, weights: scratch.take(len), row_len, count: 0 }
    }

    /// Begins with one corner, of the weight `mask`.
    pub fn start(&mut self, mask: Option<&[R]>) {
        self.count = 1;
        self.starts[..self.row_len].fill(R::index(0));
        match mask {
            Some(mask) => self.weights[..mask.len()].copy_from_slice(mask),
            None => self.weights[..self.row_len].fill(R::of(1.0)),
        }
    }

    /// Splits each corner in two along one more axis. One outside the image starts at `zeros`.
    pub fn split(&mut self, level: Level, axis: &AxisPositions<R>, zeros: usize) {
        dispatch!(level, simd => self.split_vectors(simd, axis, zeros));
        self.count *= 2;
    }

    #[inline(always)]
    fn split_vectors<S: Simd>(&mut self, simd: S, axis: &AxisPositions<R>, zeros: usize) {
        let zero = R::splat(simd, 0.0);
        let one = R::splat(simd, 1.0);
        let len = R::splat(simd, axis.len as f64);
        let zeros = R::splat_index(simd, zeros as i64);
        let stride = R::splat_index(simd, axis.stride as i64);
        let start_of = {
            #[inline(always)]
            |pixel: R::Vector<S>| {
                let is_inside = pixel.simd_ge(zero) & pixel.simd_lt(len);
                is_inside.select(R::to_indices::<S>(is_inside.select(pixel, zero)) * stride, zeros)
            }
        };
        for point in (0..axis.offsets.len()).step_by(lanes::<R, S>()) {
            let position = R::read(simd, axis.origins, point)
                + R::splat(simd, axis.shift)
                + read_padded(simd, axis.offsets, point);
            // An infinite position is just outside, and a NaN goes on into the weights.
            let position = position.abs().simd_gt(len + one).select(len, position);
            let low = position.floor();
            let fraction = position - low;
            let starts = [start_of(low), start_of(low + one)];
            for corner in 0..self.count {
                let at = corner * self.row_len + point;
                let other = at + self.count * self.row_len;
                let start = R::read_indices(simd, self.starts, at);
                let weight = R::read(simd, self.weights, at);
                R::write_indices::<S>((start + starts[0]).min(zeros), self.starts, at);
                R::write_indices::<S>((start + starts[1]).min(zeros), self.starts, other);
                R::write::<S>(weight * (one - fraction), self.weights, at);
                R::write::<S>(weight * fraction, self.weights, other);
            }
        }
    }

    #[inline(always)]
    fn blend_squares<T: Pixel<R>, S: Simd>(
        &self,
        simd: S,
        Samples { points, image, channels, first_row }: Samples,
        panels: &mut Panels<R>,
    ) {
        let image = typed::<T>(image);
        let lanes = lanes::<R, S>();
        let starts = Offsets::<R>::new(simd, &self.starts[..self.count * self.row_len]);
        for point in (0..points).step_by(lanes) {
            let place = panels.place(first_row, point);
            let is_aligned = panels.points.is_multiple_of(lanes);
            let mut row = 0;
            while is_aligned && row + VECTORS * lanes <= channels.len() {
                let image = &image[channels.start + row..];
                for square in &self.several_squares::<T, S>(simd, starts, point, image) {
                    let square = read_transposed::<R, S>(
                        simd,
                        #[inline(always)]
                        |lane| square[lane].as_slice(),
                    );
                    panels.put_square::<S>(place, row, &square);
                    row += lanes;
                }
            }
            for row in (row..channels.len()).step_by(lanes) {
                let image = &image[channels.start + row..];
                let square = transpose::<R, S>(self.one_square::<T, S>(simd, starts, point, image));
                let count = lanes.min(channels.len() - row);
                if count == lanes && is_aligned {
                    panels.put_square::<S>(place, row, &square);
                } else {
                    for (vector, row) in square[..count].iter().zip(first_row + row..) {
                        panels.put(row, point, vector.as_slice(), points);
                    }
                }
            }
        }
    }

    /// For each of a vector of points, the first vector of the channels of `image`.
    #[inline(always)]
    fn one_square<T: Pixel<R>, S: Simd>(
        &self,
        simd: S,
        starts: Offsets<R>,
        point: usize,
        image: &[T],
    ) -> Square<R, S> {
        let lanes = lanes::<R, S>();
        let mut square = [R::splat(simd, 0.0); MAX_LANES];
        for corner in 0..self.count {
            let at = corner * self.row_len + point;
            let pixel = starts.slice(at, lanes).reader(image, lanes);
            let weights = &self.weights[at..][..lanes];
            for (lane, sum) in square[..lanes].iter_mut().enumerate() {
                let weight = R::Vector::<S>::splat(simd, weights[lane]);
                *sum = T::load(simd, pixel(lane)).mul_add(weight, *sum);
            }
        }
        square
    }

    /// As `one_square`, for the first `VECTORS`. Too many for the registers, they go through the stack.
    #[inline(always)]
    fn several_squares<T: Pixel<R>, S: Simd>(
        &self,
        simd: S,
        starts: Offsets<R>,
        point: usize,
        image: &[T],
    ) -> [Square<R, S>; VECTORS] {
        let lanes = lanes::<R, S>();
        let pixel = starts.reader(image, VECTORS * lanes);
        let mut squares = [[R::splat(simd, 0.0); MAX_LANES]; VECTORS];
        for lane in 0..lanes {
            let mut sums = [R::splat(simd, 0.0); VECTORS];
            for corner in 0..self.count {
                let at = corner * self.row_len + point + lane;
                let weight = R::Vector::<S>::splat(simd, self.weights[at]);
                let pixel = pixel(at);
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = T::load(simd, &pixel[vector * lanes..]).mul_add(weight, *sum);
                }
            }
            for (square, sum) in squares.iter_mut().zip(sums) {
                square[lane] = sum;
            }
        }
        squares
    }
}
