//! GridSample, tile by tile: coordinates become taps, taps become sums, sums become the output.

pub mod attention;
mod bands;
mod blend;
pub mod gradient;
mod kernel;
mod nearest;
mod output_slice;
mod run;
mod sampler;
mod taps;
mod tiles;
mod writer;

pub use blend::{MAX_INTERLEAVED, SamplePrecision};
pub use kernel::{Kernel, Method};
pub use output_slice::{Origin, OutputSlice};
pub use sampler::{Sampler, can_pack, pack_bytes};
pub use taps::TapTable;
pub use tiles::Prepared;
