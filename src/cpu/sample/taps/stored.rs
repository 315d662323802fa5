//! Reads a grid whose coordinates lie side by side, as ONNX stores them.

use crate::cpu::scratch::TILE;
use crate::simd::blocks::{self, BLOCK};
use crate::simd::prelude::*;
use crate::simd::{Storable, load_every, prefetch};
use bytemuck::must_cast_slice;

/// Points from the one in use to the one whose coordinates are prefetched.
const LOOKAHEAD: usize = TILE;

/// The coordinates of a vector of points, from the start of `grid`.
#[inline(always)]
pub fn deinterleave<R: Storable, S: Simd, const AXES: usize>(
    simd: S,
    grid: &[[R; AXES]],
) -> [R::Vector<S>; AXES] {
    let grid = grid[..lanes::<R, S>()].as_flattened();
    let mut coordinates = [R::splat(simd, 0.0); AXES];
    for vector in 0..AXES {
        prefetch(grid, LOOKAHEAD * AXES + vector * lanes::<R, S>());
    }
    if AXES != 2 || size_of::<R>() != size_of::<f32>() {
        for (axis, coordinates) in coordinates.iter_mut().enumerate() {
            *coordinates = load_every::<R, R, S, AXES>(simd, grid, axis);
        }
        return coordinates;
    }
    // Two coordinates need only one shuffle each, if the loads put their blocks in order.
    let mut halves = [S::f32s::splat(simd, 0.0); 2];
    for (half, points) in halves.iter_mut().enumerate() {
        *points = blocks::join(
            simd,
            #[inline(always)]
            |block| blocks::load(simd, must_cast_slice(&grid[(2 * block + half) * BLOCK..])),
        );
    }
    let [x, y] = blocks::unzip::<S>(halves[0], halves[1]);
    coordinates[0] = x.bitcast();
    coordinates[AXES - 1] = y.bitcast();
    coordinates
}
