//! Segments the chart by colour, with a small ONNX network that pools and unpools.
//!
//! `cargo run --release --example segment`

mod common;

use tract_onnx::prelude::*;
use tract_spatial::WithSpatial;

const COLOURS: [[f32; 3]; 4] = [[0.1, 0.1, 0.1], [0.5, 0.5, 0.5], [1.0, 0.8, 0.0], [0.0, 0.8, 0.4]];

fn main() -> TractResult<()> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/models/segment.onnx");
    let plan = tract_onnx::onnx()
        .with_spatial()
        .model_for_path(path)?
        .into_optimized()?
        .into_runnable()?;

    let outputs = plan.run(tvec![common::picture()?.into()])?;
    let scores = outputs[0].to_plain_array_view::<f32>()?;
    let class = |y, x| {
        (0..COLOURS.len())
            .max_by(|&a, &b| scores[[0, a, y, x]].total_cmp(&scores[[0, b, y, x]]))
            .unwrap_or(0)
    };
    let shape = (1, 3, scores.shape()[2], scores.shape()[3]);
    let labels = tract_ndarray::Array4::from_shape_fn(shape, |(_, channel, y, x)| {
        COLOURS[class(y, x)][channel]
    });
    common::save("segmented", &labels.into())
}
