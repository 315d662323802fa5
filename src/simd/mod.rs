//! Vector primitives. Kernels are written once over these, for every instruction set.
//!
//! Everything that touches a vector is `#[inline(always)]`: only then is it compiled with the
//! instructions of the `dispatch!` that calls it.

pub mod blocks;
mod bytes;
pub mod clamp;
mod codec;
mod gather;
mod half_float;
pub mod interleave;
mod level;
mod nan_check;
mod partial;
#[cfg(target_arch = "x86_64")]
pub mod patch;
mod pixel;
mod real;
mod rounding;
mod rows_mut;
pub mod runs;
mod spans;
pub mod thirds;
mod transpose;

pub use codec::Codec;
pub use gather::{Gather, Lanes, OffsetRing, Offsets, prefetch};
pub use level::{SimdLevel, narrowed, specializes};
pub use nan_check::NanCheck;
pub use partial::{read_padded, write_clipped};
pub use pixel::{ForPixel, Format, Narrow, Pixel, Raw, Storable, load_every};
pub use real::{
    MAX_INDEX_IN_F32, MAX_LANES, Mask, Real, lane_count, lanes, unrolled, vector_starts,
};
pub use rounding::Rounding;
pub use rows_mut::RowsMut;
pub use spans::Spans;
pub use transpose::{read_transposed, transpose};

/// What a kernel imports.
pub mod prelude {
    pub use super::{MAX_LANES, Mask, Pixel, Real, lanes, specializes};
    pub use fearless_simd::prelude::*;
    pub use fearless_simd::{Level, dispatch};
}
