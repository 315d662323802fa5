//! Seeded inputs and one-node plans for the benchmarks.

use std::time::{Duration, Instant};
use tract_core::internal::*;
use tract_spatial::{MaxPoolWithIndices, Pads, Window};

pub fn noise(datum_type: DatumType, shape: &[usize]) -> TValue {
    let mut rng = fastrand::Rng::with_seed(0);
    let scale = if datum_type.is_float() { 1.0 } else { 255.0 };
    let values = tract_ndarray::ArrayD::from_shape_simple_fn(shape, || scale * rng.f32());
    values.into_tensor().cast_to_dt(datum_type).unwrap().into_owned().into()
}

/// A slight zoom and turn.
pub fn warp(batch: usize, height: usize, width: usize) -> TValue {
    let coordinate = |(_, row, column, axis): (usize, usize, usize, usize)| {
        let x = 2.0 * column as f32 / width as f32 - 1.0;
        let y = 2.0 * row as f32 / height as f32 - 1.0;
        if axis == 0 { 0.97 * x - 0.05 * y } else { 0.05 * x + 0.97 * y }
    };
    tract_ndarray::Array4::from_shape_fn((batch, height, width, 2), coordinate).into_tvalue()
}

pub fn pool(kernel: usize, stride: usize, pad: usize) -> MaxPoolWithIndices {
    let pads = Pads::Explicit { pads: vec![pad; 4], ceil_mode: false };
    MaxPoolWithIndices::new(
        Window::new(&[kernel; 2])
            .and_then(|window| window.with_strides(&[stride; 2])?.with_pads(pads))
            .unwrap(),
    )
}

pub fn plan(op: impl TypedOp, inputs: &[TValue]) -> Arc<TypedRunnableModel> {
    let mut model = TypedModel::default();
    let mut source = |(index, input): (usize, &TValue)| {
        model.add_source(format!("input {index}"), input.datum_type().fact(input.shape())).unwrap()
    };
    let sources: TVec<_> = inputs.iter().enumerate().map(&mut source).collect();
    let outputs = model.wire_node("node", op, &sources).unwrap();
    model.select_output_outlets(&outputs).unwrap();
    model.into_runnable().unwrap()
}

pub type Run<'a> = &'a dyn Fn() -> TractResult<TVec<TValue>>;

/// The best time of each, in seconds. They take turns, so that all see the same machine.
#[allow(dead_code, reason = "not every benchmark compares")]
pub fn side_by_side<const N: usize>(runs: [Run; N]) -> TractResult<[f64; N]> {
    let mut best = [f64::MAX; N];
    for _ in 0..5 {
        for (run, best) in runs.iter().zip(&mut best) {
            let turn = Instant::now();
            run()?;
            loop {
                let start = Instant::now();
                run()?;
                *best = best.min(start.elapsed().as_secs_f64());
                if turn.elapsed() > Duration::from_millis(3) {
                    break;
                }
            }
        }
    }
    Ok(best)
}
