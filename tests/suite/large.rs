//! Planes with more pixels than an f32 or an i32 can number. The latter run with `--ignored`.

use crate::support::*;
use tract_core::internal::TypedOp;

const SIDE: usize = 46_400;

/// Zeros, with four values in the last corner.
fn plane() -> Tensor {
    let mut plane = Tensor::zero::<u8>(&[1, 1, SIDE, SIDE]).unwrap();
    for (back, value) in [(SIDE + 2, 10), (SIDE + 1, 20), (2, 32), (1, 40)] {
        plane.as_bytes_mut()[SIDE * SIDE - back] = value;
    }
    plane
}

fn eval(op: impl TypedOp, inputs: TVec<TValue>) -> TVec<TValue> {
    op.eval_out_of_plan(inputs).unwrap().unwrap()
}

#[test]
fn offsets_past_2_to_the_24_are_right() -> TractResult<()> {
    const SIDE: usize = 4097;
    let mut plane = Tensor::zero::<u8>(&[1, 1, SIDE, SIDE])?;
    let last_rows = &mut plane.as_bytes_mut()[(SIDE - 2) * SIDE..];
    for (at, pixel) in last_rows.iter_mut().enumerate() {
        *pixel = (at % SIDE % 251) as u8;
    }
    // With 4096 steps between its corners, these coordinates are exact.
    let columns = 3000..3600;
    let points =
        columns.clone().flat_map(|column| [column as f32 / 2048.0 - 1.0, 1.0 - 1.0 / 4096.0]);
    let grid = tensor1(&points.collect::<Vec<_>>()).into_shape(&[1, 1, columns.len(), 2])?;
    let expected: Vec<_> = columns.map(|column| (column % 251) as u8).collect();

    let inputs = tvec![TValue::from(plane), grid.into()];
    for mode in [Interpolation::Linear, Interpolation::Nearest] {
        for level in simd_levels() {
            let op = GridSample::new(Sampling { mode, align_corners: true, ..Sampling::default() });
            assert_eq!(level.scope(|| eval(op, inputs.clone()))[0].as_bytes(), expected);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs 5 GiB"]
fn offsets_past_2_to_the_31_are_right() {
    let plane = TValue::from(plane());
    let grid = tensor4(&[[[[1f64, 1.], [1. - 1. / (SIDE - 1) as f64; 2]]]]);
    let samples = eval(
        GridSample::new(Sampling { align_corners: true, ..Sampling::default() }),
        tvec![plane.clone(), grid.into()],
    );
    assert_eq!(*samples[0], tensor4(&[[[[40u8, 25]]]]));

    let window =
        Window::new(&[2, 2]).and_then(|window| window.with_strides(&[SIDE - 2; 2])).unwrap();
    let pooled = eval(MaxPoolWithIndices::new(window.clone()), tvec![plane]);
    assert_eq!(
        *pooled[1],
        tensor4(&[[[[0, SIDE - 2], [(SIDE - 2) * SIDE, SIDE * SIDE - 1]]
            .map(|row| row.map(|at| at as i64))]])
    );
    assert_eq!(eval(MaxUnpool::new(window), pooled)[0].as_bytes()[SIDE * SIDE - 2..], [0, 40]);
}
