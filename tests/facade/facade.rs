//! The transform, as users of the `tract` facade crate reach it.

use tract::prelude::*;
use tract_onnx::prelude::TractResult;
use tract_spatial as _;

/// The first output of an edge case that stock tract gets wrong, on inputs filled with one value.
fn run(case: &str, inputs: &[(&[usize], f32)], spatial: bool) -> TractResult<Vec<f32>> {
    let mut model = tract::onnx()?.load(format!("models/edge/{case}/model.onnx"))?.into_model()?;
    if spatial {
        model.transform("spatial")?;
    }
    let filled = |&(shape, value): &(&[usize], f32)| {
        Tensor::from_slice(shape, &vec![value; shape.iter().product()])
    };
    let inputs = inputs.iter().map(filled).collect::<TractResult<Vec<_>>>()?;
    Ok(model.into_runnable()?.run(inputs)?[0].as_slice::<f32>()?.to_vec())
}

#[test]
fn the_transform_swaps_grid_sample() -> TractResult<()> {
    let inputs: [(&[usize], f32); 2] = [(&[1, 2, 3, 4], 1.0), (&[1, 1, 17, 2], f32::INFINITY)];
    let case = "gridsample_huge_and_inf_grid_linear_zeros";
    assert_eq!(run(case, &inputs, true)?, [0.0; 34]);
    // Stock tract gives NaN, or overflows in a debug build.
    let stock = std::panic::catch_unwind(|| run(case, &inputs, false).unwrap());
    assert!(!stock.is_ok_and(|values| values == [0.0; 34]));
    Ok(())
}

#[test]
fn the_transform_swaps_max_pool() -> TractResult<()> {
    let inputs: [(&[usize], f32); 1] = [(&[1, 2, 4, 6], f32::NEG_INFINITY)];
    assert_eq!(run("maxpool_window_of_neg_inf", &inputs, true)?, [f32::NEG_INFINITY; 12]);
    assert_ne!(run("maxpool_window_of_neg_inf", &inputs, false)?, [f32::NEG_INFINITY; 12]);
    Ok(())
}
