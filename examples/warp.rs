//! Turns a picture by 20 degrees, with ops that are wired by hand.
//!
//! `cargo run --release --example warp [PICTURE]`

mod common;

use tract_core::prelude::*;
use tract_spatial::{AffineGrid, GridSample, Interpolation, Padding, Sampling};

fn main() -> TractResult<()> {
    let picture = common::picture()?;
    let size: Vec<i64> = picture.shape().iter().map(|&len| len as i64).collect();

    let mut model = TypedModel::default();
    let image = model.add_source("image", f32::fact(picture.shape()))?;
    let theta = model.add_source("theta", f32::fact([1, 2, 3]))?;
    let shape = model.add_const("size", tensor1(&size))?;
    let grid = model.wire_node("grid", AffineGrid::new(false), &[theta, shape])?[0];
    let sampling =
        Sampling { mode: Interpolation::Cubic, padding: Padding::Reflection, align_corners: false };
    let warped = model.wire_node("warp", GridSample::new(sampling), &[image, grid])?;
    model.select_output_outlets(&warped)?;
    let plan = model.into_optimized()?.into_runnable()?;

    // Coordinates run from -1 to 1 on both axes, whatever their lengths.
    let (sin, cos) = 20f32.to_radians().sin_cos();
    let aspect = size[3] as f32 / size[2] as f32;
    let theta = tensor3(&[[[cos, -sin / aspect, 0.0], [sin * aspect, cos, 0.0]]]);
    common::save("warped", &plan.run(tvec![picture.into(), theta.into()])?[0])
}
