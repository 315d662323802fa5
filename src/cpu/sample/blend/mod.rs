//! The second half of sampling: each kernel sums the taps of some points, for some channels.

mod by_type;
mod channels;
mod general;
pub mod panel;
#[cfg(target_arch = "x86_64")]
pub mod permute;
mod points;
pub mod relayout;
mod sum;

pub use by_type::{FillPack, PixelKernels, SamplePrecision};
pub use points::MAX_INTERLEAVED;
pub use sum::{BlendArgs, PixelSums};
