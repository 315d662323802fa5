//! Turns coordinates on one axis into taps: a first pixel, and a weight for each of 1, 2 or 4.
//!
//! The first pixel is clamped so that all taps can be read. A tap that the sample does not
//! include gets a NaN weight, which survives products and tells the kernels to mask it.

use crate::simd::prelude::*;
use crate::spec::sampling::{Padding, Sampling};

const CUBIC_A: f64 = -0.75;

/// Beyond this, a coordinate has no fraction left to reflect, and scaling it could overflow.
const FAR: f64 = 1e18;

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub size: usize,
    /// Pixels from one index to the next.
    pub stride: usize,
    pub sampling: Sampling,
    /// A NaN coordinate reads index 0.
    pub nan_is_first: bool,
    /// In f64 lanes, round as f32 would, to pick the same pixels near a tie.
    pub single_precision: bool,
}

pub struct Taps<R: Real, S: Simd, const K: usize> {
    pub first: R::Vector<S>,
    pub weights: [R::Vector<S>; K],
    /// Whether any lane has a masked tap.
    pub masked: bool,
    /// Lanes whose coordinate is no number.
    pub undefined: Mask<R, S>,
}

/// An axis's constants, in vectors.
pub struct Ruler<R: Real, S: Simd> {
    simd: S,
    axis: Axis,
    scale: R::Vector<S>,
    /// From the centre of pixel 0 to where -1 points.
    margin: R::Vector<S>,
    last: R::Vector<S>,
    period: R::Vector<S>,
    frequency: R::Vector<S>,
}

impl<R: Real, S: Simd> Ruler<R, S> {
    #[inline(always)]
    pub fn new(simd: S, axis: Axis) -> Self {
        let aligned = axis.sampling.align_corners;
        let span = (axis.size - usize::from(aligned)) as f64;
        Self {
            simd,
            axis,
            scale: R::splat(simd, span / 2.0),
            margin: R::splat(simd, if aligned { 0.0 } else { 0.5 }),
            last: R::splat(simd, axis.size as f64 - 1.0),
            period: R::splat(simd, 2.0 * span),
            frequency: R::splat(
                simd,
                if axis.sampling.padding == Padding::Reflection {
                    0.5 / span.max(0.5)
                } else {
                    0.0
                },
            ),
        }
    }

    #[inline(always)]
    fn constant(&self, value: f64) -> R::Vector<S> {
        R::splat(self.simd, value)
    }

    /// The taps of `K`-tap interpolation. With `SLOPE`, weights are derivatives by the coordinate.
    #[inline(always)]
    pub fn taps<const K: usize, const SLOPE: bool>(
        &self,
        normalized: R::Vector<S>,
    ) -> Taps<R, S, K> {
        // Away from the edges, padding has no say.
        let position = self.unnormalize(normalized);
        let floor = if K == 1 { position.round_ties_even() } else { position.floor() };
        let first = if K == 4 { floor - R::of(1.0) } else { floor };
        let interior =
            first.simd_ge(self.constant(0.0)) & first.simd_le(self.last - R::of(K as f64 - 1.0));
        if SLOPE || interior.any_false() {
            return self.padded_taps::<K, SLOPE>(normalized);
        }
        let (one, fraction) = (self.constant(1.0), position - floor);
        let weights = match K {
            1 => [one; 4],
            2 => [one - fraction, fraction, one, one],
            _ => self.cubic_weights::<false>(fraction),
        };
        let mut kept = [one; K];
        kept.copy_from_slice(&weights[..K]);
        Taps {
            first,
            weights: kept,
            masked: false,
            undefined: Mask::<R, S>::splat(self.simd, false),
        }
    }

    #[inline(always)]
    fn padded_taps<const K: usize, const SLOPE: bool>(
        &self,
        normalized: R::Vector<S>,
    ) -> Taps<R, S, K> {
        let (mut position, mut gain) = (self.position(normalized), self.scale);
        let mut undefined = position.is_nan();
        if self.axis.nan_is_first {
            position = undefined.select(self.constant(0.0), position);
            undefined = Mask::<R, S>::splat(self.simd, false);
        }
        if self.axis.sampling.padding == Padding::Reflection {
            let mirrored;
            (position, mirrored) = self.reflect(position);
            gain = mirrored.select(-gain, gain);
        }
        if self.axis.sampling.padding != Padding::Zeros && K < 4 {
            let moves = position.simd_gt(self.constant(0.0)) & position.simd_lt(self.last);
            gain = moves.select(gain, self.constant(0.0));
            position = undefined.select(position, self.inside(position));
        }
        let (first, weights, masked) = match K {
            1 => self.nearest(position),
            2 => self.linear::<SLOPE>(position),
            _ => self.cubic::<SLOPE>(position),
        };
        let mut kept = [gain; K];
        for tap in 0..K {
            kept[tap] = if SLOPE { weights[tap] * gain } else { weights[tap] };
        }
        Taps { first, weights: kept, masked, undefined }
    }

    /// As `unnormalize`, with the right result for coordinates that are huge or infinite.
    #[inline(always)]
    fn position(&self, mut normalized: R::Vector<S>) -> R::Vector<S> {
        let reflects = self.axis.sampling.padding == Padding::Reflection;
        if reflects {
            // Adds NaN to an infinity, which reflects to nowhere.
            #[expect(clippy::eq_op)]
            let poison = normalized - normalized;
            normalized = normalized.max(self.constant(-FAR)).min(self.constant(FAR)) + poison;
        } else if self.axis.size == 1 && self.axis.sampling.align_corners {
            return normalized.is_finite().select(self.constant(0.0), normalized);
        }
        self.unnormalize(normalized)
    }

    /// In pixels. Adding 1 first, with no fused multiply-add, rounds as other runtimes do.
    #[inline(always)]
    fn unnormalize(&self, normalized: R::Vector<S>) -> R::Vector<S> {
        self.round(self.round(self.round(normalized + R::of(1.0)) * self.scale) - self.margin)
    }

    #[inline(always)]
    fn round(&self, values: R::Vector<S>) -> R::Vector<S> {
        match size_of::<R>() == 8 && self.axis.single_precision {
            true => R::Vector::<S>::from_fn(self.simd, |lane| {
                R::of(f64::from(values[lane].into() as f32))
            }),
            false => values,
        }
    }

    /// Folds a position into the image, and says where that reverses its direction.
    #[inline(always)]
    fn reflect(&self, position: R::Vector<S>) -> (R::Vector<S>, Mask<R, S>) {
        let from_edge = position + self.margin;
        let distance = from_edge.abs();
        let forward = distance - (distance * self.frequency).trunc() * self.period;
        let backward = self.period - forward;
        let returning = backward.simd_lt(forward);
        let folded = returning.select(backward, forward).abs() - self.margin;
        (folded, returning ^ from_edge.simd_lt(self.constant(0.0)))
    }

    /// Clamps to `0..=high`. NaN becomes 0 on every instruction set.
    #[inline(always)]
    fn clamp(&self, values: R::Vector<S>, high: R::Vector<S>) -> R::Vector<S> {
        values.simd_gt(self.constant(0.0)).select(values, self.constant(0.0)).min(high)
    }

    #[inline(always)]
    fn inside(&self, values: R::Vector<S>) -> R::Vector<S> {
        self.clamp(values, self.last)
    }

    /// The closest first pixel from which `taps` pixels can be read.
    #[inline(always)]
    fn first(&self, wanted: R::Vector<S>, taps: usize) -> R::Vector<S> {
        self.clamp(wanted, self.constant(self.axis.size.saturating_sub(taps) as f64))
    }

    #[inline(always)]
    fn unless(&self, present: Mask<R, S>, weight: R::Vector<S>) -> R::Vector<S> {
        present.select(weight, self.constant(f64::NAN))
    }

    #[inline(always)]
    fn nearest(&self, position: R::Vector<S>) -> (R::Vector<S>, [R::Vector<S>; 4], bool) {
        let pixel = position.round_ties_even();
        let first = self.inside(pixel);
        let present = first.simd_eq(pixel);
        (first, [self.unless(present, self.constant(1.0)); 4], present.any_false())
    }

    #[inline(always)]
    fn linear<const SLOPE: bool>(
        &self,
        position: R::Vector<S>,
    ) -> (R::Vector<S>, [R::Vector<S>; 4], bool) {
        let (one, floor) = (self.constant(1.0), position.floor());
        let first = self.first(floor, 2);
        let fraction = position - floor;
        let [lower, upper] = if SLOPE { [-one, one] } else { [one - fraction, fraction] };
        let unmoved = first.simd_eq(floor);
        let shift = floor - first;
        let weights = [
            unmoved.select(lower, self.unless(shift.simd_eq(-one), upper)),
            unmoved.select(upper, self.unless(shift.simd_eq(one), lower)),
        ];
        (first, [weights[0], weights[1], one, one], unmoved.any_false() || self.axis.size < 2)
    }

    #[inline(always)]
    fn cubic<const SLOPE: bool>(
        &self,
        position: R::Vector<S>,
    ) -> (R::Vector<S>, [R::Vector<S>; 4], bool) {
        // Further out than this, every tap has the same fate.
        let (low, high) = (self.constant(-4.0), self.last + R::of(4.0));
        let position =
            position.simd_lt(low).select(low, position.simd_gt(high).select(high, position));
        let floor = position.floor();
        let weights = self.cubic_weights::<SLOPE>(position - floor);
        let wanted = floor - R::of(1.0);
        let first = self.first(wanted, 4);
        // Padding is per tap, and never leaves the four pixels that are read.
        let mut folded = [self.constant(f64::NAN); 4];
        for (tap, weight) in weights.into_iter().enumerate() {
            let pixel = wanted + R::of(tap as f64);
            let slot = match self.axis.sampling.padding {
                Padding::Zeros => pixel,
                Padding::Border => self.inside(pixel),
                Padding::Reflection => self.inside(self.reflect(pixel).0),
            } - first;
            for (index, sum) in folded.iter_mut().enumerate() {
                let added = sum.is_nan().select(weight, *sum + weight);
                *sum = slot.simd_eq(self.constant(index as f64)).select(added, *sum);
            }
        }
        (first, folded, true)
    }

    #[inline(always)]
    fn cubic_weights<const SLOPE: bool>(&self, t: R::Vector<S>) -> [R::Vector<S>; 4] {
        let (a, one) = (R::of(CUBIC_A), self.constant(1.0));
        let u = one - t;
        if SLOPE {
            let (three, inner) = (R::of(3.0), R::of(3.0 * (CUBIC_A + 2.0)));
            let bend = R::of(2.0 * (CUBIC_A + 3.0));
            [
                u * (one - t * three) * a,
                t * (t * inner - bend),
                -(u * (u * inner - bend)),
                -(t * (one - u * three) * a),
            ]
        } else {
            let (inner, bend, outer) = (R::of(CUBIC_A + 2.0), R::of(CUBIC_A + 3.0), t * u * a);
            [
                outer * u,
                (t * inner - bend) * t * t + one,
                (u * inner - bend) * u * u + one,
                outer * t,
            ]
        }
    }
}
