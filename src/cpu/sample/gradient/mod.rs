//! The gradients of GridSample.
//!
//! Each has two kernels. One reads and writes planes, with a point in each lane. The other works on
//! packs, with a channel in each lane.

mod dots;
mod grid;
mod image;
mod inputs;
mod splat;

pub use inputs::{GROUP, Gradient};
