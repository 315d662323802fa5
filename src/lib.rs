#![doc = include_str!("../README.md")]

mod cpu;
mod exec;
mod nnef;
#[cfg(feature = "onnx")]
mod onnx;
mod ops;
mod simd;
mod spec;
mod transform;

pub use ops::{
    AffineGrid, Gradients, GridSample, GridSampleGrad, MaxPoolWithIndices, MaxUnpool,
    disable_rewrites,
};
pub use simd::SimdLevel;
pub use spec::pooling::{Pads, Window};
pub use spec::sampling::{Interpolation, Padding, Sampling};
pub use transform::SpatialTransform;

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
