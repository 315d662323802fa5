//! The corners around some points of a channel-last image, and their blend.

use super::product::Panels;
use crate::cpu::convert::level_for;
use crate::cpu::scratch::Scratch;
use crate::simd::prelude::*;
use crate::simd::{Offsets, narrowed, read_padded, transpose};
use std::ops::Range;

/// Where the points are along one axis: at `origins + shift + offsets`.
pub struct AxisPositions<'a, R> {
    pub origins: &'a [R],
    pub shift: f64,
    pub offsets: &'a [R],
    /// Pixels along the axis, and the values between two of them.
    pub len: usize,
    pub stride: usize,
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
        dispatch!(level_for::<R>(level), simd => self.split_vectors(simd, axis, zeros));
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

    /// Samples `channels` of the first `points`, into the rows of `panels` from `first_row` on.
    pub fn blend(
        &self,
        level: Level,
        points: usize,
        image: &[R],
        channels: Range<usize>,
        panels: &mut Panels<R>,
        first_row: usize,
    ) {
        // Few channels fill a narrower vector, and a vector of points should lie within a panel.
        let lanes = channels.len().next_power_of_two().min(1 << panels.points.trailing_zeros());
        let level = level_for::<R>(narrowed(level, lanes));
        dispatch!(level, simd => self.blend_squares(simd, points, image, channels, panels, first_row));
    }

    #[inline(always)]
    fn blend_squares<S: Simd>(
        &self,
        simd: S,
        points: usize,
        image: &[R],
        channels: Range<usize>,
        panels: &mut Panels<R>,
        first_row: usize,
    ) {
        let lanes = lanes::<R, S>();
        let starts = Offsets::<R>::new(simd, &self.starts[..self.count * self.row_len]);
        for point in (0..points).step_by(lanes) {
            let place = panels.place(first_row, point);
            for (row, channel) in channels.clone().enumerate().step_by(lanes) {
                let mut square = [R::splat(simd, 0.0); MAX_LANES];
                for corner in 0..self.count {
                    let at = corner * self.row_len + point;
                    let pixel = starts.slice(at, lanes).reader(&image[channel..], lanes);
                    let weights = &self.weights[at..][..lanes];
                    for (lane, sum) in square[..lanes].iter_mut().enumerate() {
                        let weight = R::Vector::<S>::splat(simd, weights[lane]);
                        *sum = R::read(simd, pixel(lane), 0).mul_add(weight, *sum);
                    }
                }
                let square = transpose::<R, S>(square);
                let count = channels.end - channel;
                if count >= lanes && panels.points.is_multiple_of(lanes) {
                    let rows = &mut panels.values[place + row * panels.points..];
                    for (row, vector) in square[..lanes].iter().enumerate() {
                        R::write::<S>(*vector, rows, row * panels.points);
                    }
                } else {
                    for (vector, row) in square[..count.min(lanes)].iter().zip(first_row + row..) {
                        panels.put(row, point, vector.as_slice(), points);
                    }
                }
            }
        }
    }
}
