//! The second half of sampling: each kernel sums the taps of some points, for some channels.

pub mod channel_last;
pub mod pack;
mod packed;
pub mod panel;
mod planar;
mod sum;
#[cfg(target_arch = "x86_64")]
pub mod window;

use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{ForPixel, RowsMut};
pub use sum::BlendArgs;

type Pack<R> = fn(Level, [&[u8]; PACK], R, &mut [[R; PACK]]);

/// The kernels of one pixel type.
#[derive(Clone, Copy)]
pub struct KernelTable<R: Real> {
    pub level: fn(Level) -> Level,
    pub planar: fn(Level, &BlendArgs<R>, RowsMut<R>),
    pub pack: Pack<R>,
    pub packed: fn(Level, &BlendArgs<R>, RowsMut<R>),
    /// Writes one vector per point, or adds to it if asked.
    pub channel_last: fn(Level, &BlendArgs<R>, &mut [R], bool),
}

impl<R: Real + Pixel<R>> ForPixel<R> for KernelTable<R> {
    fn for_pixel<T: Pixel<R>>() -> Self {
        Self {
            level: T::level,
            planar: planar::blend::<R, T>,
            pack: pack::pack::<R, T>,
            packed: if T::VERBATIM { packed::blend::<R, true> } else { packed::blend::<R, false> },
            channel_last: channel_last::blend::<R, T>,
        }
    }
}
