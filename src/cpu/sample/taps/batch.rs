//! Treats a batch of one-channel images with few points each as one image, so that a tile is
//! blended in one call and with full vectors.

use crate::cpu::scratch::{Row, TILE};
use crate::simd::prelude::*;
use crate::spec::sampling::SampleInputs;

#[derive(Clone, Copy)]
pub struct Batch {
    /// Per item.
    points: usize,
    /// Elements from one item to the next.
    stride: usize,
}

impl Batch {
    pub fn takes(inputs: &SampleInputs) -> bool {
        let image = &inputs.image;
        (image.channels, image.pixel_stride()) == (1, 1)
            && (1..TILE / 2).contains(&inputs.points)
            && image.items.steps().count() == 1
            && image.items.end() + image.pixels() <= i32::MAX as usize
    }

    pub fn new(inputs: &SampleInputs) -> Self {
        Self { points: inputs.points, stride: inputs.image.items.stride() }
    }

    /// Moves the offsets of `len` points from `first` on into their items.
    #[inline(always)]
    pub fn offset<R: Real, S: Simd>(
        self,
        simd: S,
        first: usize,
        len: usize,
        offsets: &mut Row<R::Index>,
    ) {
        // The middle of a point is far enough from the next item for a rounded quotient.
        let middle = (first % self.points) as f64 + 0.5;
        let share = R::of(1.0 / self.points as f64);
        let mut points = R::ramp(simd) + R::of(middle);
        let last = R::of(middle + len as f64 - 1.0);
        for start in (0..len.min(TILE)).step_by(lanes::<R, S>()) {
            let items = R::to_indices::<S>((points.min(last) * share).floor());
            let moved =
                R::read_indices(simd, offsets, start) + items * R::index(self.stride as i64);
            R::write_indices::<S>(moved, offsets, start);
            points += R::of(lanes::<R, S>() as f64);
        }
    }
}
