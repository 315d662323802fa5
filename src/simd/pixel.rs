//! Stored element types, and how each moves into and out of vectors.

use super::real::{MAX_LANES, Real, lanes};
use super::runs::Runs;
use super::{bytes, clamp, half_float, thirds};
use crate::spec::element::Element;
use bytemuck::{Pod, Zeroable, must_cast_slice, must_cast_slice_mut};
use fearless_simd::Level;
use fearless_simd::prelude::*;
use half::{bf16, f16};

/// An element type that kernels of precision `R` can read and write.
pub trait Pixel<R: Real>: Pod {
    /// Lanes carry the bits of a pixel, not its value, and no arithmetic may touch them.
    const VERBATIM: bool = false;
    const INTEGER: bool = false;

    /// Few models use it, so its kernels exist for the target's baseline alone.
    const RARE: bool = false;

    /// The level at which its kernels run. As a constant, it leaves the others out of a program.
    #[inline(always)]
    fn level(best: Level) -> Level {
        if Self::RARE { Level::baseline() } else { best }
    }

    /// One pixel per lane.
    fn gather<S: Simd>(simd: S, pixel: impl Fn(usize) -> Self) -> R::Vector<S>;

    /// Two neighbours per lane.
    #[inline(always)]
    fn gather_pairs<'a, S: Simd>(
        simd: S,
        pair: impl Fn(usize) -> &'a [Self] + Copy,
    ) -> [R::Vector<S>; 2] {
        if const { size_of::<Self>() == 4 && size_of::<R>() == 4 } {
            let runs = Runs::gather::<Self, 2, 1>(simd, pair);
            return [runs.words_at(0).bitcast(), runs.words_at(size_of::<f32>()).bitcast()];
        }
        [
            Self::gather(
                simd,
                #[inline(always)]
                |lane| pair(lane)[0],
            ),
            Self::gather(
                simd,
                #[inline(always)]
                |lane| pair(lane)[1],
            ),
        ]
    }

    /// The first vector of `pixels`.
    #[inline(always)]
    fn load<S: Simd>(simd: S, pixels: &[Self]) -> R::Vector<S> {
        let pixels = &pixels[..lanes::<R, S>()];
        Self::gather(
            simd,
            #[inline(always)]
            |lane| pixels[lane],
        )
    }

    /// Overwrites the first vector of `pixels`. Integer types truncate and saturate.
    fn store<S: Simd>(simd: S, values: R::Vector<S>, pixels: &mut [Self]);

    /// As `store` for four vectors. For integer types, no value is NaN or above 2^31.
    #[inline(always)]
    fn store_four<S: Simd>(simd: S, vectors: [R::Vector<S>; 4], pixels: &mut [Self]) {
        store_each::<R, Self, S>(simd, vectors, pixels);
    }
}

#[inline(always)]
fn store_each<R: Real, T: Pixel<R>, S: Simd>(
    simd: S,
    vectors: [R::Vector<S>; 4],
    pixels: &mut [T],
) {
    for (index, &values) in vectors.iter().enumerate() {
        T::store(simd, values, &mut pixels[index * lanes::<R, S>()..]);
    }
}

/// Stores as much of `values` as `pixels` has room for.
#[inline(always)]
pub fn store_some<R: Real, T: Pixel<R>, S: Simd>(simd: S, values: R::Vector<S>, pixels: &mut [T]) {
    if pixels.len() >= lanes::<R, S>() {
        T::store(simd, values, pixels);
    } else {
        let mut whole = [T::zeroed(); MAX_LANES];
        T::store(simd, values, &mut whole);
        pixels.copy_from_slice(&whole[..pixels.len()]);
    }
}

/// As `from_slice`, which can leave a test for null at every address.
#[inline(always)]
pub fn load_bytes<S: Simd, V: SimdBase<S, Element = u8>>(simd: S, bytes: &[u8]) -> V {
    let mut vector = V::splat(simd, 0);
    vector.as_mut_slice().copy_from_slice(bytes);
    vector
}

/// Every `STEP`th pixel of the first `STEP` vectors, from pixel `phase`, which is a constant.
#[inline(always)]
pub fn load_every<R: Real, T: Pixel<R>, S: Simd, const STEP: usize>(
    simd: S,
    pixels: &[T],
    phase: usize,
) -> R::Vector<S> {
    const { assert!(STEP <= 3) };
    let lanes = lanes::<R, S>();
    let pixels = &pixels[..STEP * lanes];
    let mut vectors = [R::splat(simd, 0.0); 3];
    for (index, vector) in vectors[..STEP].iter_mut().enumerate() {
        *vector = T::load(simd, &pixels[index * lanes..]);
    }
    let [a, b, c] = vectors;
    match STEP {
        1 => a,
        2 if phase == 0 => a.unzip_low(b),
        2 => a.unzip_high(b),
        _ => thirds::in_order::<R, S>([a, b, c], phase),
    }
}

/// Bits to be moved without being understood.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Raw<B>(B);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Flag(u8);

/// A type of at most 32 bits, which reaches an f32 lane through the low bits of a word.
pub trait Narrow: Pod {
    type Bits: Pod + Into<u32>;
    const VERBATIM: bool = false;
    const INTEGER: bool = false;
    /// Of an integer type.
    const SIGNED: bool = false;

    /// Ignores the bits above the type's.
    fn from_words<S: Simd>(simd: S, words: S::u32s) -> S::f32s;
    fn to_words<S: Simd>(simd: S, values: S::f32s) -> S::u32s;
}

impl<T: Narrow> Pixel<f32> for T {
    const VERBATIM: bool = T::VERBATIM;
    const INTEGER: bool = T::INTEGER;

    #[inline(always)]
    fn gather<S: Simd>(simd: S, pixel: impl Fn(usize) -> Self) -> S::f32s {
        let words = S::u32s::from_fn(
            simd,
            #[inline(always)]
            |lane| bytemuck::cast::<T, T::Bits>(pixel(lane)).into(),
        );
        T::from_words(simd, words)
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, pixels: &[Self]) -> S::f32s {
        let pixels = &pixels[..S::f32s::LEN];
        match size_of::<T>() {
            4 => T::from_words(
                simd,
                load_bytes::<S, S::u8s>(simd, must_cast_slice(pixels)).bitcast(),
            ),
            _ => Self::gather(
                simd,
                #[inline(always)]
                |lane| pixels[lane],
            ),
        }
    }

    #[inline(always)]
    fn store<S: Simd>(simd: S, values: S::f32s, pixels: &mut [Self]) {
        let words = T::to_words(simd, values);
        let pixels = &mut pixels[..S::f32s::LEN];
        let halves = words.narrow(words);
        let packed = match size_of::<T>() {
            4 => words.to_bytes(),
            2 => halves.to_bytes(),
            _ => halves.narrow(halves),
        };
        let bytes: &mut [u8] = must_cast_slice_mut(pixels);
        bytes.copy_from_slice(&packed.as_slice()[..bytes.len()]);
    }

    #[inline(always)]
    fn store_four<S: Simd>(simd: S, vectors: [S::f32s; 4], pixels: &mut [Self]) {
        if const { !T::INTEGER || size_of::<T>() > 1 } {
            return store_each::<f32, T, S>(simd, vectors, pixels);
        }
        let lanes = S::f32s::LEN;
        let in_order = S::u8s::from_fn(simd, |byte| {
            let (vector, lane) = (byte / lanes, byte % lanes);
            (lane / 4 * 16 + vector * 4 + lane % 4) as u8
        });
        let narrowed = bytes::narrow(simd, vectors, T::SIGNED).swizzle_dyn(in_order);
        narrowed.store_slice(must_cast_slice_mut(&mut pixels[..4 * lanes]));
    }
}

macro_rules! narrow {
    ($type:ty: $bits:ty $(, $flag:ident = $value:expr)*; |$simd:pat_param, $words:ident| $from:expr, |$values:ident| $to:expr) => {
        impl Narrow for $type {
            type Bits = $bits;
            $(const $flag: bool = $value;)*

            #[inline(always)]
            fn from_words<S: Simd>($simd: S, $words: S::u32s) -> S::f32s {
                $from
            }

            #[inline(always)]
            fn to_words<S: Simd>($simd: S, $values: S::f32s) -> S::u32s {
                $to
            }
        }
    };
}

macro_rules! narrow_integer {
    ($($type:ty: $bits:ty),*) => {$(
        narrow!($type: $bits, INTEGER = true, SIGNED = <$type>::MIN != 0;
            |_, words| match <$type>::MIN {
                0 => (words & u32::from(<$bits>::MAX)).bitcast::<S::i32s>().to_float(),
                _ => ((words << (32 - <$type>::BITS)).bitcast::<S::i32s>() >> (32 - <$type>::BITS)).to_float(),
            },
            |values| clamp::at_most::<f32, S>(clamp::at_least::<f32, S>(values, <$type>::MIN.into()), <$type>::MAX.into()).to_int::<S::i32s>().bitcast()
        );
    )*};
}

narrow!(f32: u32; |_, words| words.bitcast(), |values| values.bitcast());
narrow!(f16: u16; |simd, words| half_float::from_f16(simd, words), |values| half_float::to_f16(simd, values));
narrow!(bf16: u16; |_, words| (words << 16).bitcast(), |values| half_float::to_bf16::<S>(values));
narrow!(Raw<u8>: u8, VERBATIM = true; |_, words| words.bitcast(), |values| values.bitcast());
narrow!(Raw<u16>: u16, VERBATIM = true; |_, words| words.bitcast(), |values| values.bitcast());
narrow!(Raw<u32>: u32, VERBATIM = true; |_, words| words.bitcast(), |values| values.bitcast());
narrow_integer!(u8: u8, i8: u8, u16: u16, i16: u16);

/// Pixels of the f64 kernels are converted one by one, which the compiler vectorizes if it can.
macro_rules! wide {
    ($($type:ty $(, $flag:ident)?: |$pixel:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Pixel<f64> for $type {
            const RARE: bool = size_of::<$type>() < 8 || <Self as Pixel<f64>>::INTEGER;
            $(const $flag: bool = true;)?

            #[inline(always)]
            fn gather<S: Simd>(simd: S, pixel: impl Fn(usize) -> Self) -> S::f64s {
                S::f64s::from_fn(simd, #[inline(always)] |lane| {
                    let $pixel = pixel(lane);
                    $from
                })
            }

            #[inline(always)]
            fn store<S: Simd>(_: S, values: S::f64s, pixels: &mut [Self]) {
                for (pixel, &$value) in pixels[..S::f64s::LEN].iter_mut().zip(values.as_slice()) {
                    *pixel = $to;
                }
            }
        }
    )*};
}

wide! {
    f64: |pixel| pixel, |value| value;
    f32: |pixel| pixel.into(), |value| value as f32;
    f16: |pixel| pixel.to_f64(), |value| f16::from_f64(value);
    bf16: |pixel| pixel.to_f64(), |value| bf16::from_f64(value);
    u8, INTEGER: |pixel| pixel.into(), |value| value as u8;
    i8, INTEGER: |pixel| pixel.into(), |value| value as i8;
    u16, INTEGER: |pixel| pixel.into(), |value| value as u16;
    i16, INTEGER: |pixel| pixel.into(), |value| value as i16;
    u32, INTEGER: |pixel| pixel.into(), |value| value as u32;
    i32, INTEGER: |pixel| pixel.into(), |value| value as i32;
    u64, INTEGER: |pixel| pixel as f64, |value| value as u64;
    i64, INTEGER: |pixel| pixel as f64, |value| value as i64;
    Flag: |pixel| pixel.0.into(), |value| Flag(u8::from(value != 0.0));
    Raw<u8>, VERBATIM: |pixel| f64::from_bits(pixel.0.into()), |value| Raw(value.to_bits() as u8);
    Raw<u16>, VERBATIM: |pixel| f64::from_bits(pixel.0.into()), |value| Raw(value.to_bits() as u16);
    Raw<u32>, VERBATIM: |pixel| f64::from_bits(pixel.0.into()), |value| Raw(value.to_bits() as u32);
    Raw<u64>, VERBATIM: |pixel| f64::from_bits(pixel.0), |value| Raw(value.to_bits());
}

/// Names a [`Pixel`] type at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Number(Element),
    /// Of this many bytes.
    Raw(usize),
}

/// Something that exists for each pixel type, such as a table of kernels.
pub trait ForPixel<R: Real> {
    fn for_pixel<T: Pixel<R>>() -> Self;
}

/// A precision, with the pixel types that it serves.
pub trait Storable: Real + Pixel<Self> {
    fn select<K: ForPixel<Self>>(format: Format) -> Option<K>;
}

/// The formats of both precisions, then those of `$extra`.
macro_rules! storable {
    ($real:ty $(, $format:pat => $extra:ty)*) => {
        impl Storable for $real {
            fn select<K: ForPixel<Self>>(format: Format) -> Option<K> {
                Some(match format {
                    Format::Number(Element::F32) => K::for_pixel::<f32>(),
                    Format::Number(Element::F16) => K::for_pixel::<f16>(),
                    Format::Number(Element::Bf16) => K::for_pixel::<bf16>(),
                    Format::Number(Element::U8) => K::for_pixel::<u8>(),
                    Format::Number(Element::I8) => K::for_pixel::<i8>(),
                    Format::Number(Element::U16) => K::for_pixel::<u16>(),
                    Format::Number(Element::I16) => K::for_pixel::<i16>(),
                    Format::Raw(1) => K::for_pixel::<Raw<u8>>(),
                    Format::Raw(2) => K::for_pixel::<Raw<u16>>(),
                    Format::Raw(4) => K::for_pixel::<Raw<u32>>(),
                    $($format => K::for_pixel::<$extra>(),)*
                    _ => return None,
                })
            }
        }
    };
}

storable!(f32);
storable!(f64,
    Format::Number(Element::F64) => f64,
    Format::Number(Element::U32) => u32,
    Format::Number(Element::I32) => i32,
    Format::Number(Element::U64) => u64,
    Format::Number(Element::I64) => i64,
    Format::Number(Element::Bool) => Flag,
    Format::Raw(8) => Raw<u64>
);
