//! Turns coordinates on one axis into taps: a first pixel, and a weight for each of 1, 2 or 4.
//!
//! The first pixel is clamped so that all taps can be read. A tap that the sample does not include
//! gets a weight of 0 from `zeroed_taps`, and of NaN from `masked_taps`. Either survives products.

use crate::simd::clamp;
use crate::simd::prelude::*;
use crate::spec::sampling::{Interpolation, Padding, Sampling};

const CUBIC_A: f64 = -0.75;

/// Beyond this, a coordinate has no fraction left to reflect, and scaling it could overflow.
const FAR: f64 = 1e18;

#[derive(Clone, Copy, Debug)]
pub struct SampleAxis {
    pub size: usize,
    /// Elements from one index to the next.
    pub stride: usize,
    pub sampling: Sampling,
    /// A NaN coordinate reads index 0.
    pub nan_is_first: bool,
    /// In f64 lanes, round as f32 would, to pick the same pixels near a tie.
    pub single_precision: bool,
}

impl SampleAxis {
    /// The number of pixels that its taps cover.
    pub fn slots(&self) -> usize {
        self.size.min(self.sampling.mode.taps())
    }

    /// A coordinate that is closer to 0 than this lies between the centres of the outer pixels, where
    /// linear taps need no padding.
    pub fn interior(&self) -> f64 {
        let margin = if self.sampling.align_corners { 0.0 } else { 1.0 / self.size as f64 };
        // Well above the three roundings on the way to a position.
        1.0 - margin - 8.0 * f64::from(f32::EPSILON)
    }

    pub fn constants<R: Real>(&self) -> AxisConstants<R> {
        let Sampling { mode, padding, align_corners } = self.sampling;
        let span = (self.size - usize::from(align_corners)) as f64;
        let last = self.size as f64 - 1.0;
        let (low, high) = match (mode, padding) {
            // Further out than this, every tap has the same fate.
            (Interpolation::Cubic, _) => (-4.0, last + 4.0),
            (_, Padding::Zeros) => (f64::NEG_INFINITY, f64::INFINITY),
            _ => (0.0, last),
        };
        AxisConstants {
            scale: R::of(span / 2.0),
            margin: R::of(if align_corners { 0.0 } else { 0.5 }),
            last: R::of(last),
            last_first: R::of(self.size.saturating_sub(mode.taps()) as f64),
            bounds: [R::of(low), R::of(high)],
            period: R::of(2.0 * span),
            frequency: R::of(0.5 / span.max(0.5)),
            padding,
            has_room: self.size >= mode.taps(),
            is_point: span == 0.0,
            nan_is_first: self.nan_is_first,
            single_precision: self.single_precision,
        }
    }
}

/// An axis's constants, in working precision.
#[derive(Clone, Copy)]
pub struct AxisConstants<R> {
    scale: R,
    /// From the centre of pixel 0 to where -1 points.
    margin: R,
    last: R,
    /// The last pixel from which all taps can be read.
    last_first: R,
    /// Positions are clamped to these.
    bounds: [R; 2],
    period: R,
    frequency: R,
    padding: Padding,
    /// The axis has a pixel for each tap.
    has_room: bool,
    /// The scale is 0, which would make a NaN of an infinity.
    is_point: bool,
    nan_is_first: bool,
    single_precision: bool,
}

#[derive(Clone, Copy)]
pub struct AxisTaps<R: Real, S: Simd, const K: usize> {
    pub first: R::Vector<S>,
    pub weights: [R::Vector<S>; K],
    /// Lanes with no masked tap.
    pub whole: Mask<R, S>,
    /// In pixels. Where it is NaN, the sample is undefined.
    pub position: R::Vector<S>,
}

/// The row-major number of the first tap's pixel, in an image of at most `MAX_INDEX_IN_F32` pixels.
#[inline(always)]
pub fn first_pixel<R: Real, S: Simd, const K: usize, const AXES: usize>(
    taps: &[AxisTaps<R, S, K>; AXES],
    sizes: &[R::Vector<S>; AXES],
) -> R::Indices<S> {
    let mut pixel = taps[AXES - 1].first;
    for axis in (0..AXES - 1).rev() {
        pixel = pixel.mul_add(sizes[axis], taps[axis].first);
    }
    R::to_indices::<S>(pixel)
}

#[derive(Clone, Copy)]
pub struct AxisMapper<R: Real, S: Simd> {
    pub simd: S,
    pub constants: AxisConstants<R>,
}

impl<R: Real, S: Simd> AxisMapper<R, S> {
    /// `padding` is that of the axes. As a constant, it takes the branches out of the caller's loop.
    #[inline(always)]
    pub fn for_axes<const AXES: usize>(
        simd: S,
        constants: &[AxisConstants<R>],
        padding: Padding,
    ) -> [Self; AXES] {
        let mut mappers = [Self { simd, constants: constants[0] }; AXES];
        for (mapper, &constants) in mappers.iter_mut().zip(&constants[..AXES]) {
            mapper.constants = AxisConstants { padding, ..constants };
        }
        mappers
    }

    #[inline(always)]
    fn splat(&self, value: R) -> R::Vector<S> {
        R::Vector::<S>::splat(self.simd, value)
    }

    #[inline(always)]
    fn constant(&self, value: f64) -> R::Vector<S> {
        R::splat(self.simd, value)
    }

    /// The taps of `K`-tap interpolation with no padding, which are right in the lanes that are
    /// `whole`. The axis must have room for all taps.
    #[inline(always)]
    pub fn interior_taps<const K: usize>(
        &self,
        normalized: R::Vector<S>,
        slope: bool,
    ) -> AxisTaps<R, S, K> {
        let position = self.unnormalize(normalized);
        let floor = if K == 1 { position.round_ties_even() } else { position.floor() };
        let first = if K == 4 { floor - R::of(1.0) } else { floor };
        // As unsigned integers, the bits of a negative number or of NaN are above those of any size.
        let last_first = self.splat(self.constants.last_first).bitcast::<R::Indices<S>>();
        let mut whole = first.bitcast::<R::Indices<S>>().simd_le(last_first);
        let one = self.constant(1.0);
        let fraction = position - floor;
        let weights = match K {
            1 => [one; 4],
            2 if slope => [-one, one, one, one],
            2 => [one - fraction, fraction, one, one],
            _ => self.cubic_weights(fraction, slope),
        };
        let mut kept = [one; K];
        for tap in 0..K {
            kept[tap] = if slope { weights[tap] * self.constants.scale } else { weights[tap] };
        }
        if slope {
            // A position that is clamped has no slope.
            whole &= position.simd_gt(self.constants.bounds[0]);
        }
        AxisTaps { first, weights: kept, whole, position }
    }

    /// The weights of `masked_taps`, with 0 in place of NaN. They are wrong where the position is
    /// NaN. The axis has room for all taps.
    #[inline(always)]
    pub fn zeroed_taps<const K: usize>(&self, normalized: R::Vector<S>) -> AxisTaps<R, S, K> {
        let zero = R::of(0.0);
        let one = self.constant(1.0);
        let mut taps = self.interior_taps::<K>(normalized, false);
        if const { K == 4 } {
            // Only cubic padding costs more than a mispredicted branch.
            if taps.whole.any_false() {
                taps = self.padded_taps(normalized, false);
                for weight in &mut taps.weights {
                    *weight = weight.is_nan().select(self.splat(zero), *weight);
                }
            }
            return taps;
        }
        let padding = self.constants.padding;
        let mut position = self.unnormalize(normalized);
        if padding == Padding::Reflection && self.is_inside(position).any_false() {
            position = self.reflected(normalized).0;
        }
        if const { K == 1 } {
            let nearest = self.nearest::<K>(position);
            return AxisTaps {
                weights: [nearest.whole.select(one, self.splat(zero)); K],
                ..nearest
            };
        }
        let clamped = if padding == Padding::Zeros { position } else { self.inside(position) };
        let mut first = clamp::at_most::<R, S>(clamped.floor(), self.constants.last_first);
        let [lower, upper] = if padding == Padding::Zeros {
            first = clamp::at_least::<R, S>(first, zero);
            // Each weight is a triangle around its pixel, in a form that rounds as `linear` does.
            let distance = position - first;
            let falling = self.constant(2.0) - distance;
            [
                clamp::at_least::<R, S>(one - distance.abs(), zero),
                clamp::at_least::<R, S>(clamp::smaller::<R, S>(distance, falling), zero),
            ]
        } else {
            let distance = clamped - first;
            [one - distance, distance]
        };
        taps.weights[0] = lower;
        taps.weights[K - 1] = upper;
        AxisTaps { first, position, ..taps }
    }

    /// The taps of `K`-tap interpolation. With `slope`, weights are derivatives by the coordinate.
    #[inline(always)]
    pub fn masked_taps<const K: usize>(
        &self,
        normalized: R::Vector<S>,
        slope: bool,
    ) -> AxisTaps<R, S, K> {
        let taps = self.interior_taps(normalized, slope);
        if self.constants.has_room && taps.whole.all_true() {
            taps
        } else {
            self.padded_taps(normalized, slope)
        }
    }

    #[inline(always)]
    fn padded_taps<const K: usize>(
        &self,
        normalized: R::Vector<S>,
        slope: bool,
    ) -> AxisTaps<R, S, K> {
        let AxisConstants { bounds: [low, high], padding, .. } = self.constants;
        let mut position = self.unnormalize(normalized);
        let mut gain = self.splat(self.constants.scale);
        if padding == Padding::Reflection {
            let mirrored;
            (position, mirrored) = self.reflected(normalized);
            gain = mirrored.select(-gain, gain);
        }
        if const { K == 1 } {
            return self.nearest(position);
        }
        if self.constants.is_point && padding != Padding::Reflection {
            position = normalized.is_finite().select(position, normalized);
        }
        if self.constants.nan_is_first {
            position = position.is_nan().select(self.constant(0.0), position);
        }
        if slope {
            gain =
                (position.simd_gt(low) & position.simd_lt(high)).select(gain, self.constant(0.0));
        }
        position = clamp::keeping_nan::<R, S>(position, [low, high]);
        let AxisTaps { first, weights, whole, position } = if const { K == 2 } {
            self.linear(position, slope)
        } else {
            self.cubic(position, slope)
        };
        let mut kept = [gain; K];
        for tap in 0..K {
            kept[tap] = if slope { weights[tap] * gain } else { weights[tap] };
        }
        AxisTaps { first, weights: kept, whole, position }
    }

    /// As `reflect`, which could change the last bit of a position that is inside already.
    #[inline(always)]
    fn reflected(&self, normalized: R::Vector<S>) -> (R::Vector<S>, Mask<R, S>) {
        let position = self.unnormalize(self.bounded(normalized));
        let (folded, mirrored) = self.reflect(position);
        (self.is_inside(position).select(position, folded), mirrored)
    }

    /// Limits huge coordinates, and makes a NaN of an infinity, which reflects to nowhere.
    #[inline(always)]
    fn bounded(&self, normalized: R::Vector<S>) -> R::Vector<S> {
        #[expect(clippy::eq_op)]
        let poison = normalized - normalized;
        normalized.max(self.constant(-FAR)).min(self.constant(FAR)) + poison
    }

    /// In pixels. Adding 1 first, with no fused multiply-add, rounds as other runtimes do.
    #[inline(always)]
    fn unnormalize(&self, normalized: R::Vector<S>) -> R::Vector<S> {
        self.round(
            self.round(self.round(normalized + R::of(1.0)) * self.constants.scale)
                - self.constants.margin,
        )
    }

    #[inline(always)]
    fn round(&self, values: R::Vector<S>) -> R::Vector<S> {
        match size_of::<R>() == 8 && self.constants.single_precision {
            true => R::Vector::<S>::from_fn(self.simd, |lane| {
                R::of(f64::from(values[lane].into() as f32))
            }),
            false => values,
        }
    }

    /// Folds a position into the image, and says where that reverses its direction.
    #[inline(always)]
    fn reflect(&self, position: R::Vector<S>) -> (R::Vector<S>, Mask<R, S>) {
        let from_edge = position + self.constants.margin;
        let distance = from_edge.abs();
        let forward = distance
            - (distance * self.constants.frequency).trunc() * self.splat(self.constants.period);
        let backward = self.splat(self.constants.period) - forward;
        let returning = backward.simd_lt(forward);
        let folded = returning.select(backward, forward).abs() - self.constants.margin;
        (folded, returning ^ from_edge.simd_lt(self.constant(0.0)))
    }

    #[inline(always)]
    fn inside(&self, values: R::Vector<S>) -> R::Vector<S> {
        clamp::from_zero::<R, S>(values, self.constants.last)
    }

    #[inline(always)]
    fn is_inside(&self, position: R::Vector<S>) -> Mask<R, S> {
        self.inside(position).simd_eq(position)
    }

    /// The closest first pixel from which all taps can be read.
    #[inline(always)]
    fn first(&self, wanted: R::Vector<S>) -> R::Vector<S> {
        clamp::from_zero::<R, S>(wanted, self.constants.last_first)
    }

    #[inline(always)]
    fn unless(&self, present: Mask<R, S>, weight: R::Vector<S>) -> R::Vector<S> {
        present.select(weight, self.constant(f64::NAN))
    }

    /// A NaN reads index 0, or nothing where padding is zeros.
    #[inline(always)]
    fn nearest<const K: usize>(&self, position: R::Vector<S>) -> AxisTaps<R, S, K> {
        let pixel = position.round_ties_even();
        let first = self.inside(pixel);
        let whole = first.simd_eq(pixel)
            | Mask::<R, S>::splat(self.simd, self.constants.padding != Padding::Zeros);
        AxisTaps {
            first,
            weights: [self.unless(whole, self.constant(1.0)); K],
            whole,
            position: first,
        }
    }

    #[inline(always)]
    fn linear(&self, position: R::Vector<S>, slope: bool) -> AxisTaps<R, S, 4> {
        let one = self.constant(1.0);
        let floor = position.floor();
        let first = self.first(floor);
        let fraction = position - floor;
        let [lower, upper] = if slope { [-one, one] } else { [one - fraction, fraction] };
        let unmoved = first.simd_eq(floor);
        let weights = [
            unmoved.select(lower, self.unless(first.simd_eq(floor + one), upper)),
            unmoved.select(upper, self.unless(first.simd_eq(floor - one), lower)),
        ];
        AxisTaps { first, weights: [weights[0], weights[1], one, one], whole: unmoved, position }
    }

    #[inline(always)]
    fn cubic(&self, position: R::Vector<S>, slope: bool) -> AxisTaps<R, S, 4> {
        let floor = position.floor();
        let weights = self.cubic_weights(position - floor, slope);
        let wanted = floor - R::of(1.0);
        let first = self.first(wanted);
        // Padding is per tap, and never leaves the four pixels that are read.
        let mut folded = [self.constant(f64::NAN); 4];
        for (tap, weight) in weights.into_iter().enumerate() {
            let pixel = wanted + R::of(tap as f64);
            let slot = match self.constants.padding {
                Padding::Zeros => pixel,
                Padding::Border => self.inside(pixel),
                Padding::Reflection => self.inside(self.reflect(pixel).0),
            } - first;
            for (index, sum) in folded.iter_mut().enumerate() {
                let added = sum.is_nan().select(weight, *sum + weight);
                *sum = slot.simd_eq(self.constant(index as f64)).select(added, *sum);
            }
        }
        AxisTaps { first, weights: folded, whole: Mask::<R, S>::splat(self.simd, false), position }
    }

    #[inline(always)]
    fn cubic_weights(&self, t: R::Vector<S>, slope: bool) -> [R::Vector<S>; 4] {
        let a = R::of(CUBIC_A);
        let one = self.constant(1.0);
        let u = one - t;
        if slope {
            let three = R::of(3.0);
            let inner = R::of(3.0 * (CUBIC_A + 2.0));
            let bend = R::of(2.0 * (CUBIC_A + 3.0));
            [
                u * (one - t * three) * a,
                t * (t * inner - bend),
                -(u * (u * inner - bend)),
                -(t * (one - u * three) * a),
            ]
        } else {
            let inner = R::of(CUBIC_A + 2.0);
            let bend = R::of(CUBIC_A + 3.0);
            let outer = t * u * a;
            [
                outer * u,
                (t * inner - bend) * t * t + one,
                (u * inner - bend) * u * u + one,
                outer * t,
            ]
        }
    }
}
