//! Vector primitives. Kernels are written once over these, for every instruction set.
//!
//! Everything that touches a vector is `#[inline(always)]`: only then is it compiled with the
//! instructions of the `dispatch!` that calls it.

mod codec;
mod gather;
mod half_float;
mod level;
mod pixel;
mod real;
mod transpose;

pub use codec::{Codec, Rounding};
pub use gather::{Offsets, prefetch};
pub use level::SimdLevel;
pub use pixel::{ForPixel, Format, Pixel, Raw, Storable, load_every, store_some};
pub use real::{MAX_LANES, Mask, Real, Vector, lane_count, lanes, vector_starts};
pub use transpose::transpose;

/// What a kernel imports.
pub mod prelude {
    pub use super::{MAX_LANES, Mask, Pixel, Real, Vector, lanes};
    pub use fearless_simd::prelude::*;
    pub use fearless_simd::{Level, dispatch};
}
