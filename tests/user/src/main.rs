//! Runs `models/undistort.onnx` on a flat picture. Without the feature `plugin`, it only serves to
//! measure the size of stock tract.

use tract_onnx::prelude::*;

fn main() -> TractResult<()> {
    let onnx = tract_onnx::onnx();
    #[cfg(feature = "plugin")]
    let onnx = tract_spatial::WithSpatial::with_spatial(onnx);
    let plan = onnx.model_for_path("models/undistort.onnx")?.into_optimized()?.into_runnable()?;
    let outputs =
        plan.run(tvec![tensor0(0.5f32).broadcast_scalar_to_shape(&[1, 3, 240, 320])?.into()])?;
    let centre = outputs[0].to_plain_array_view::<f32>()?[[0, 0, 120, 160]];
    assert!((centre - 0.5).abs() < 1e-5, "the centre is {centre}");
    Ok(())
}
