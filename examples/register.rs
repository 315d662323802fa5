//! Aligns a picture with a warped copy of itself, by gradient descent on an affine map.
//!
//! `cargo run --release --example register [PICTURE]`

mod common;

use tract_core::internal::*;
use tract_core::ops::math;
use tract_ndarray::{Array2, arr2};
use tract_spatial::{AffineGrid, Gradients, GridSample, GridSampleGrad, Padding, Sampling};

const STEPS: usize = 200;

/// From the moving picture, the fixed one and theta, to the warped picture, its error, the gradient
/// of the squared error by the grid, and the grid.
fn step_model(shape: &[usize]) -> TractResult<TypedModel> {
    let sampling = Sampling { padding: Padding::Border, ..Sampling::default() };
    let mut model = TypedModel::default();
    let moving = model.add_source("moving", f32::fact(shape))?;
    let fixed = model.add_source("fixed", f32::fact(shape))?;
    let theta = model.add_source("theta", f32::fact([1, 2, 3]))?;
    let size = model
        .add_const("size", tensor1(&shape.iter().map(|&len| len as i64).collect::<Vec<_>>()))?;
    let grid = model.wire_node("grid", AffineGrid::new(false), &[theta, size])?[0];
    let warped = model.wire_node("warp", GridSample::new(sampling), &[moving, grid])?[0];
    let error = model.wire_node("error", math::sub(), &[warped, fixed])?[0];
    let gradient = model.wire_node(
        "gradient",
        GridSampleGrad::new(sampling, Gradients::Grid),
        &[error, moving, grid],
    )?[0];
    model.select_output_outlets(&[warped, error, gradient, grid])?;
    Ok(model)
}

/// One row per point.
fn points(tensor: &Tensor) -> TractResult<Array2<f32>> {
    Ok(tensor.to_plain_array_view::<f32>()?.to_shape((tensor.len() / 2, 2))?.to_owned())
}

fn main() -> TractResult<()> {
    let moving = TValue::from(common::picture()?);
    let plan = step_model(moving.shape())?.into_optimized()?.into_runnable()?;
    let step = |fixed: &TValue, theta: &Array2<f32>| {
        plan.run(tvec![
            moving.clone(),
            fixed.clone(),
            Tensor::from(theta.clone()).into_shape(&[1, 2, 3])?.into()
        ])
    };

    let mut theta = arr2(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]);
    let fixed = step(&moving, &arr2(&[[0.96, -0.05, 0.04], [0.06, 0.97, -0.03]]))?.remove(0);
    // The grid is theta times these points, so they carry its gradient back to theta.
    let lattice = points(&step(&fixed, &theta)?[3])?;
    let lattice =
        Array2::from_shape_fn((lattice.nrows(), 3), |at| lattice.get(at).copied().unwrap_or(1.0));
    common::save("target", &fixed)?;
    common::save("before", &moving)?;

    let mut errors = vec![];
    for number in 0..=STEPS {
        let outputs = step(&fixed, &theta)?;
        errors.push(outputs[1].to_plain_array_view::<f32>()?.pow2().mean().unwrap_or(0.0));
        if number % 20 == 0 {
            println!("step {number:3}: mean squared error {:.6}", errors[number]);
        }
        let gradient = points(&outputs[2])?.t().dot(&lattice);
        let length = 0.004 * 0.98f32.powi(number as i32);
        theta.scaled_add(-length / gradient.pow2().sum().sqrt().max(f32::EPSILON), &gradient);
    }
    ensure!(errors[STEPS] < errors[0] / 10.0, "the descent has not converged");
    common::save("after", &step(&fixed, &theta)?[0])
}
