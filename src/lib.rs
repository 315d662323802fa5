// The first definition of a link wins, so these replace the README's relative ones.
//! [operators]: /crate/tract-spatial/latest/source/docs/operators.md
//! [runner]: /crate/tract-spatial/latest/source/docs/runner.md
//! [exporting]: /crate/tract-spatial/latest/source/docs/exporting.md
//! [deploying]: /crate/tract-spatial/latest/source/docs/deploying.md
//! [nnef]: /crate/tract-spatial/latest/source/docs/nnef.md
//! [vulkan]: /crate/tract-spatial/latest/source/docs/vulkan.md
//! [program]: /crate/tract-spatial/latest/source/docs/program.md
//! [performance]: /crate/tract-spatial/latest/source/docs/performance.md
//! [architecture]: /crate/tract-spatial/latest/source/ARCHITECTURE.md
//!
#![doc = include_str!("../README.md")]

mod algebra;
mod cpu;
mod exec;
mod extension;
mod host;
mod nnef;
#[cfg(feature = "onnx")]
mod onnx;
mod ops;
#[doc(hidden)]
pub mod panics;
mod precision;
#[cfg(feature = "onnx")]
mod runner;
#[cfg(feature = "vulkan")]
mod runtime;
mod simd;
mod spec;
mod transform;
#[cfg(feature = "vulkan")]
mod vulkan;

pub use extension::WithSpatial;
pub use nnef::read_nnef;
pub use ops::{
    AffineGrid, DeformConv, Gradients, GridSample, GridSampleGrad, MaxPoolWithIndices, MaxUnpool,
    Resize, RoiAlign, disable_rewrites, near_misses,
};
#[doc(hidden)]
pub use ops::{is_spatial, sampling_strategy};
pub use precision::WidenF16;
#[cfg(feature = "onnx")]
pub use runner::{Extent, Port, Runner, RunnerOptions};
pub use simd::SimdLevel;
pub use spec::pooling::{Pads, Window};
pub use spec::resize::{AspectRatio, Coordinates, NearestMode, Resizing};
pub use spec::roi::{Binning, Reduction};
pub use spec::sampling::{Interpolation, Padding, Sampling};
pub use transform::SpatialTransform;
#[cfg(feature = "vulkan")]
pub use {
    ops::offload::Vulkan,
    vulkan::{DeviceInfo, Limits, Packing, Statistics, VulkanOptions},
};

#[cfg(all(doctest, feature = "threads", feature = "vulkan"))]
#[doc = include_str!("../docs/deploying.md")]
#[doc = include_str!("../docs/nnef.md")]
#[doc = include_str!("../docs/runner.md")]
#[doc = include_str!("../docs/vulkan.md")]
mod manual {}
