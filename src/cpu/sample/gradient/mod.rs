//! The gradients of GridSample.
//!
//! Each has two kernels. One reads and writes planes, with a point in each lane. The other works on
//! packs, with a channel in each lane. They sum in different orders, so the choice between them must
//! not depend on the threads.

mod dots;
mod grid;
mod image;
mod inputs;
mod splat;

pub use inputs::{GROUP, Gradient};
