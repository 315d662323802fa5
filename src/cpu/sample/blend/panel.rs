//! The arguments of the permute kernel, on every target.

use crate::cpu::sample::taps::axis::{AxisConstants, SampleAxis};
use crate::simd::{MAX_LANES, RowsMut};
use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;

/// Points on a side of a square.
pub const SQUARE_SIDE: usize = 4;

/// `SQUARE_SIDE` rows of at least a vector of points.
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
pub type PermuteKernel = fn(Level, &Panel, usize, RowsMut<f32>, &mut SquareTaps) -> usize;

/// Squares that are prepared together and then blended together. In one loop, each square would
/// wait for its own long chain from coordinates to addresses.
pub const SQUARES: usize = 16;

/// The taps of one square, with a point in each lane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Square {
    /// Where the points are in the square's patch, as the bits of a `Cursor`.
    pub cursor: [[f32; MAX_LANES]; 2],
    /// What a sum starts from: 0, but for a NaN coordinate.
    pub bias: [f32; MAX_LANES],
    /// There is room for the 16 taps of `cubic`.
    pub weights: [[f32; MAX_LANES]; 16],
}

pub type SquareTaps = [Square; SQUARES];
