#![doc = include_str!("../README.md")]

mod cpu;
mod exec;
mod host;
mod nnef;
#[cfg(feature = "onnx")]
mod onnx;
mod ops;
#[cfg(feature = "vulkan")]
mod runtime;
mod simd;
mod spec;
mod transform;
#[cfg(feature = "vulkan")]
mod vulkan;

pub use ops::{
    AffineGrid, Gradients, GridSample, GridSampleGrad, MaxPoolWithIndices, MaxUnpool,
    disable_rewrites,
};
pub use simd::SimdLevel;
pub use spec::pooling::{Pads, Window};
pub use spec::sampling::{Interpolation, Padding, Sampling};
pub use transform::SpatialTransform;
#[cfg(feature = "vulkan")]
pub use {
    ops::offload::Vulkan,
    vulkan::{DeviceInfo, Limits, Packing, Statistics, VulkanOptions},
};

/// Adds the spatial operators to one of tract's loaders.
pub trait WithSpatial: Sized {
    /// Adds the operators in place.
    fn enable_spatial(&mut self);

    /// Returns the loader with the operators added.
    fn with_spatial(mut self) -> Self {
        self.enable_spatial();
        self
    }
}
