//! The arguments of the window kernel, on every target.

use crate::cpu::sample::taps::axis::{AxisConstants, SampleAxis};
use crate::simd::RowsMut;
use fearless_simd::Level;

/// Points on a side of a block.
pub const BLOCK: usize = 4;

/// `BLOCK` rows of at least a vector of points.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub struct Panel<'a> {
    pub axes: &'a [SampleAxis],
    pub constants: [AxisConstants<f32>; 2],
    pub columns: usize,
    /// Coordinates side by side.
    pub grid: &'a [f32],
    pub grid_pitch: usize,
    pub image: &'a [u8],
    pub plane_stride: usize,
    pub output_pitch: usize,
    pub zero_point: f32,
    /// The sample at a NaN coordinate.
    pub undefined: f32,
}

/// Fills one output per channel from a column on. Returns the column at which it had to stop.
pub type WindowKernel = fn(Level, &Panel, usize, RowsMut<f32>, &mut BlockTaps) -> usize;

/// Blocks that are planned together and then blended together. In one loop, each block would
/// wait for its own long chain from coordinates to addresses.
pub const PLANNED: usize = 16;

/// For each block that is planned: two vectors of positions, one of nan_bias, and the weights.
pub type BlockTaps = [[[f32; 16]; 3 + 16]; PLANNED];
