//! Stores the product of some axes' taps in the rows of a tile.

use super::axis::{AxisTaps, SampleAxis, first_pixel};
use crate::cpu::scratch::Row;
use crate::simd::prelude::*;
use crate::simd::{MAX_INDEX_IN_F32, unrolled};

pub struct TapRows<'a, R: Real> {
    pub offsets: &'a mut Row<R::Index>,
    pub nan_bias: &'a mut Row<R>,
    pub weights: &'a mut [Row<R>],
}

/// Takes `K` taps for each of `AXES` axes: either one axis, or all of an image that has room for them.
pub struct TapWriter<'a, R: Real, S: Simd, const K: usize, const AXES: usize, const MASKED: bool> {
    simd: S,
    rows: TapRows<'a, R>,
    /// Whether the rows hold the product of earlier axes already.
    continues: bool,
    /// The taps of that product.
    earlier: usize,
    /// The taps of each axis that the image has room for.
    slots: usize,
    sizes: [R::Vector<S>; AXES],
    strides: [R::Indices<S>; AXES],
    /// Whether floats can number all pixels.
    pub is_small: bool,
    /// The sample at a NaN coordinate.
    undefined: R::Vector<S>,
    masked: Mask<R, S>,
}

impl<'a, R: Real, S: Simd, const K: usize, const AXES: usize, const MASKED: bool>
    TapWriter<'a, R, S, K, AXES, MASKED>
{
    /// For the last `AXES` of `axes`.
    #[inline(always)]
    pub fn new(simd: S, axes: &[SampleAxis], propagates_nan: bool, rows: TapRows<'a, R>) -> Self {
        let (done, own) = axes.split_at(axes.len() - AXES);
        // With all axes in one pass, these are constants, and the loops over taps unroll.
        let continues = AXES == 1 && !done.is_empty();
        let earlier = if continues { done.iter().map(SampleAxis::slots).product() } else { 1 };
        let slots = if AXES > 1 { K } else { own[0].slots() };

        let mut sizes = [R::splat(simd, 0.0); AXES];
        let mut strides = [R::splat_index(simd, 0); AXES];
        for (at, axis) in own.iter().enumerate() {
            sizes[at] = R::splat(simd, axis.size as f64);
            strides[at] = R::splat_index(simd, axis.stride as i64);
        }
        let weights = &mut rows.weights[..earlier * slots.pow(AXES as u32)];
        Self {
            simd,
            rows: TapRows { weights, ..rows },
            continues,
            earlier,
            slots,
            sizes,
            strides,
            is_small: own.iter().map(|axis| axis.size).product::<usize>() <= MAX_INDEX_IN_F32,
            undefined: R::splat(simd, if propagates_nan { f64::NAN } else { 0.0 }),
            masked: Mask::<R, S>::splat(simd, slots < K),
        }
    }

    /// For the vector of points at `start`.
    #[inline(always)]
    pub fn write(&mut self, taps: [AxisTaps<R, S, K>; AXES], start: usize) {
        let simd = self.simd;
        let mut offset = self.offset(&taps);
        let mut bias = R::splat(simd, 0.0);
        if self.continues {
            offset += R::read_indices(simd, self.rows.offsets, start);
            bias = R::read(simd, self.rows.nan_bias, start);
        }
        R::write_indices::<S>(offset, self.rows.offsets, start);
        if MASKED {
            for taps in &taps {
                bias = taps.position.is_nan().select(self.undefined, bias);
                self.masked |= !taps.whole;
            }
            R::write::<S>(bias, self.rows.nan_bias, start);
        }
        unrolled::<AXES>(
            #[inline(always)]
            |axis| self.multiply(axis, taps[axis].weights, start),
        );
    }

    #[inline(always)]
    pub fn has_masked(&self) -> bool {
        self.masked.any_true()
    }

    #[inline(always)]
    fn offset(&self, taps: &[AxisTaps<R, S, K>; AXES]) -> R::Indices<S> {
        // Integers are slow to multiply, so a small image takes one product for all axes.
        if AXES > 1 && self.is_small {
            return first_pixel(taps, &self.sizes) * self.strides[0];
        }
        let mut offset = R::splat_index(self.simd, 0);
        for (taps, &stride) in taps.iter().zip(&self.strides) {
            offset += R::to_indices::<S>(taps.first) * stride;
        }
        offset
    }

    /// Replaces each weight so far by its products with those `along` an axis.
    #[inline(always)]
    fn multiply(&mut self, axis: usize, along: [R::Vector<S>; K], start: usize) {
        let so_far = self.earlier * self.slots.pow(axis as u32);
        for tap in 0..so_far {
            let product = match self.continues || axis > 0 {
                true => R::read(self.simd, &self.rows.weights[tap], start),
                false => R::splat(self.simd, 1.0),
            };
            for (slot, &weight) in along.iter().enumerate() {
                if slot < self.slots {
                    let row = &mut self.rows.weights[slot * so_far + tap];
                    R::write::<S>(product * weight, row, start);
                }
            }
        }
    }
}
