//! The two precisions that kernels compute in.

use crate::spec::element::Element;
use bytemuck::Pod;
use fearless_simd::prelude::*;

/// The most lanes that any vector has.
pub const MAX_LANES: usize = 16;

/// The largest number that `Real::to_indices` converts in f32.
pub const MAX_INDEX_IN_F32: usize = 1 << 23;

pub type Mask<R, S> = <R as Real>::Mask<S>;

/// A float with an unsigned integer of the same width, so that values and positions share lanes.
pub trait Real: SimdFloatElement + Pod + Into<f64> + PartialOrd + Send + Sync {
    type Index: SimdIntElement + Pod + Into<u64> + Send + Sync;
    type Vector<S: Simd>: SimdFloat<S, Element = Self, Mask = Mask<Self, S>, ByteVector = S::u8s>;
    type Indices<S: Simd>: SimdInt<S, Element = Self::Index, Mask = Mask<Self, S>, ByteVector = S::u8s>;
    type Mask<S: Simd>: SimdMask<S> + Select<Self::Vector<S>> + Select<Self::Indices<S>>;

    const ELEMENT: Element;
    const EPSILON: f64;
    const LOWEST: f64;

    fn of(value: f64) -> Self;

    /// Keeps the low bits, so negative numbers wrap.
    fn index(value: i64) -> Self::Index;

    /// Converts whole numbers from 0 to 2^23 in f32, and to 2^52 in f64.
    fn to_indices<S: Simd>(values: Self::Vector<S>) -> Self::Indices<S>;

    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: f64) -> Self::Vector<S> {
        Self::Vector::<S>::splat(simd, Self::of(value))
    }

    #[inline(always)]
    fn splat_index<S: Simd>(simd: S, value: i64) -> Self::Indices<S> {
        Self::Indices::<S>::splat(simd, Self::index(value))
    }

    /// 0, 1, 2 and so on.
    #[inline(always)]
    fn lane_numbers<S: Simd>(simd: S) -> Self::Indices<S> {
        Self::Indices::<S>::from_fn(simd, |lane| Self::index(lane as i64))
    }

    /// As `lane_numbers`, in floats.
    #[inline(always)]
    fn ramp<S: Simd>(simd: S) -> Self::Vector<S> {
        Self::Vector::<S>::from_fn(simd, |lane| Self::of(lane as f64))
    }

    /// The vector at `start`.
    #[inline(always)]
    fn read<S: Simd>(simd: S, values: &[Self], start: usize) -> Self::Vector<S> {
        Self::Vector::<S>::from_slice(simd, &values[start..][..lanes::<Self, S>()])
    }

    #[inline(always)]
    fn write<S: Simd>(vector: Self::Vector<S>, values: &mut [Self], start: usize) {
        vector.store_slice(&mut values[start..][..lanes::<Self, S>()]);
    }

    #[inline(always)]
    fn read_indices<S: Simd>(simd: S, values: &[Self::Index], start: usize) -> Self::Indices<S> {
        Self::Indices::<S>::from_slice(simd, &values[start..][..lanes::<Self, S>()])
    }

    #[inline(always)]
    fn write_indices<S: Simd>(vector: Self::Indices<S>, values: &mut [Self::Index], start: usize) {
        vector.store_slice(&mut values[start..][..lanes::<Self, S>()]);
    }
}

macro_rules! real {
    ($float:ident, $element:ident, $index:ty, $vector:ident, $indices:ident, $signed:ident, $mask:ident) => {
        impl Real for $float {
            type Index = $index;
            type Vector<S: Simd> = S::$vector;
            type Indices<S: Simd> = S::$indices;
            type Mask<S: Simd> = S::$mask;

            const ELEMENT: Element = Element::$element;
            const EPSILON: f64 = $float::EPSILON as f64;
            const LOWEST: f64 = $float::MIN as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn index(value: i64) -> $index {
                value as $index
            }

            #[inline(always)]
            fn to_indices<S: Simd>(values: S::$vector) -> S::$indices {
                if cfg!(target_arch = "wasm32") {
                    // Its conversion saturates, which takes many instructions. Next to this power of
                    // two, a whole number is the low bits.
                    let shift = 1.0 / $float::EPSILON;
                    return (values + shift).to_bits() - shift.to_bits();
                }
                // Below AVX-512, x86 only converts to signed integers.
                values.to_int::<S::$signed>().bitcast()
            }
        }
    };
}

real!(f32, F32, u32, f32s, u32s, i32s, mask32s);
real!(f64, F64, u64, f64s, u64s, i64s, mask64s);

#[inline(always)]
pub const fn lanes<R: Real, S: Simd>() -> usize {
    <R::Vector<S> as SimdBase<S>>::LEN
}

/// Starts of the vectors that cover `0..len`. The last one overlaps its neighbour rather than
/// pass the end, so only a `len` below `lanes` needs a partial store.
#[inline(always)]
pub fn vector_starts(len: usize, lanes: usize) -> impl Iterator<Item = usize> {
    let last = len.max(lanes) - lanes;
    let mut next = usize::from(len == 0);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            // A branch, which unlike `min` adds nothing to the chain that each address waits for.
            if next > last {
                rarely();
                if next >= len {
                    return None;
                }
                next = last;
            }
            next += lanes;
            Some(next - lanes)
        },
    )
}

/// Marks the branch that calls it as unlikely.
#[cold]
#[inline(always)]
fn rarely() {}

/// Calls `step` with each of `0..N`, as constants. The compiler would keep a loop around a large body.
#[inline(always)]
pub fn unrolled<const N: usize>(mut step: impl FnMut(usize)) {
    const { assert!(1 <= N && N <= 4) };
    // Debug builds inline too, and nested copies would take them minutes and gigabytes to compile.
    if cfg!(debug_assertions) {
        for index in 0..N {
            step(index);
        }
        return;
    }
    step(0);
    if const { N > 1 } {
        step(1);
    }
    if const { N > 2 } {
        step(2);
    }
    if const { N > 3 } {
        step(3);
    }
}

pub fn lane_count<R: Real>(level: fearless_simd::Level) -> usize {
    #[inline(always)]
    fn of<R: Real, S: Simd>(_: S) -> usize {
        lanes::<R, S>()
    }
    fearless_simd::dispatch!(level, simd => of::<R, _>(simd))
}
