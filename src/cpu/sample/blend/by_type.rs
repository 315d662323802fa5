//! Finds the kernels of a pixel type, which is only known at run time.

use super::relayout::{self, Planes};
use super::sum::{BlendArgs, PixelSums};
use super::{channels, general, points};
use crate::cpu::scratch::Row;
use crate::simd::prelude::*;
use crate::simd::{ForPixel, Format, Narrow, Raw, Rounding, RowsMut, Storable};
use crate::spec::element::Element;
use half::f16;

type ToRows<R> = fn(Level, &BlendArgs<R>, RowsMut<R>) -> bool;
pub type FillPack<R> = fn(Level, Planes, R, usize, &mut [R]);
type Interleave<R> = fn(Level, Rounding, &[Row<R>], &mut [u8]);

#[derive(Clone, Copy)]
pub struct PixelKernels<R: Real> {
    /// As [`Pixel::level`].
    pub level: fn(Level) -> Level,
    pub by_point: ToRows<R>,
    pub by_channel: fn(Level, &BlendArgs<R>, PixelSums<R>) -> bool,
    /// For the types that packs hold.
    pub by_channel_to_rows: Option<ToRows<R>>,
    pub pack: Option<FillPack<R>>,
    /// For outputs of this type.
    pub interleave: Option<Interleave<R>>,
}

impl<R: Real> ForPixel<R> for PixelKernels<R> {
    fn for_pixel<T: Pixel<R>>() -> Self {
        Self {
            level: T::level,
            by_point: general::by_point::<R, T>,
            by_channel: general::by_channel::<R, T>,
            by_channel_to_rows: None,
            pack: None,
            interleave: None,
        }
    }
}

impl PixelKernels<f32> {
    fn packable<T: Narrow>() -> Self {
        Self { pack: Some(relayout::pack::<T>), ..Self::for_pixel::<T>() }
    }

    /// For a type that models use enough to be worth the size of specialized loops.
    fn common<T: Narrow>() -> Self {
        Self {
            by_point: points::blend::<T>,
            by_channel: channels::to_pixels::<T>,
            interleave: Some(relayout::interleave::<T>),
            ..Self::packable::<T>()
        }
    }

    fn of_packs<T: Narrow>() -> Self {
        Self { by_channel_to_rows: Some(channels::to_rows::<T>), ..Self::common::<T>() }
    }
}

/// A type that samples are computed in.
pub trait SamplePrecision: Storable {
    fn kernels(format: Format) -> Option<PixelKernels<Self>>;
}

impl SamplePrecision for f32 {
    fn kernels(format: Format) -> Option<PixelKernels<Self>> {
        Some(match format {
            Format::Number(Element::F32) => PixelKernels::of_packs::<f32>(),
            Format::Number(Element::F16) => PixelKernels::common::<f16>(),
            Format::Number(Element::U8) => PixelKernels::common::<u8>(),
            Format::Number(Element::I8) => PixelKernels::common::<i8>(),
            Format::Number(Element::Bf16) => PixelKernels::packable::<half::bf16>(),
            Format::Number(Element::U16) => PixelKernels::packable::<u16>(),
            Format::Number(Element::I16) => PixelKernels::packable::<i16>(),
            Format::Raw(1) => PixelKernels::common::<Raw<u8>>(),
            Format::Raw(2) => PixelKernels::common::<Raw<u16>>(),
            Format::Raw(4) => PixelKernels::of_packs::<Raw<u32>>(),
            _ => return None,
        })
    }
}

impl SamplePrecision for f64 {
    fn kernels(format: Format) -> Option<PixelKernels<Self>> {
        Self::select(format)
    }
}
