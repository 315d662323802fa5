//! Making and comparing tensors.

use fastrand::Rng;
use tract_core::internal::*;

pub fn floats() -> Vec<DatumType> {
    // The oldest supported tract has no bf16.
    ["f32", "f16", "bf16", "f64"].iter().filter_map(|name| name.parse().ok()).collect()
}

pub fn tensor(datum_type: DatumType, shape: &[usize], mut value: impl FnMut() -> f64) -> Tensor {
    let values: Vec<f64> = (0..shape.iter().product()).map(|_| value()).collect();
    Tensor::from_shape(shape, &values).unwrap().cast_to_dt(datum_type).unwrap().into_owned()
}

/// Uniform between `-reach` and `reach`.
pub fn noise(rng: &mut Rng, shape: &[usize], reach: f64) -> Tensor {
    tensor(DatumType::F32, shape, || reach * (2.0 * rng.f64() - 1.0))
}

/// Floats between -1 and 1, or integers from all of an 8-bit range.
pub fn any_values(rng: &mut Rng, datum_type: DatumType, shape: &[usize]) -> Tensor {
    tensor(datum_type, shape, || match datum_type {
        DatumType::Bool => rng.u8(..2).into(),
        _ if datum_type.is_float() => 2.0 * rng.f64() - 1.0,
        _ if datum_type.is_signed() => rng.i8(..).into(),
        _ => rng.u8(..).into(),
    })
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.cast_to::<f64>().unwrap().try_as_plain_ram().unwrap().as_slice().unwrap().to_vec()
}

/// Absolute and relative. For bf16, it is half the spacing of its values.
pub fn tolerance(datum_type: DatumType) -> f64 {
    match datum_type {
        DatumType::F64 => 1e-9,
        DatumType::F32 => 1e-5,
        DatumType::F16 => 2e-3,
        _ if datum_type.is_float() => 1.0 / 256.0,
        _ => 0.0,
    }
}

pub fn compare(
    got: &Tensor,
    expected: &[f64],
    agree: impl Fn(f64, f64) -> bool,
) -> TractResult<()> {
    ensure!(got.len() == expected.len(), "shape {:?} for {} values", got.shape(), expected.len());
    for (at, (got, &expected)) in values(got).into_iter().zip(expected).enumerate() {
        ensure!(agree(got, expected), "element {at} is {got}, expected {expected}");
    }
    Ok(())
}

pub fn within(got: &Tensor, expected: &[f64], tolerance: f64) -> TractResult<()> {
    compare(got, expected, |got, expected| {
        got == expected
            || (got.is_nan() && expected.is_nan())
            || (expected.is_finite()
                && (got - expected).abs() <= tolerance * (1.0 + expected.abs()))
    })
}

pub fn close(got: &Tensor, expected: &[f64]) -> TractResult<()> {
    within(got, expected, tolerance(got.datum_type()))
}

/// Tells -0.0 from 0.0.
pub fn identical(got: &Tensor, expected: &[f64]) -> TractResult<()> {
    compare(got, expected, |got, expected| {
        got.to_bits() == expected.to_bits() || (got.is_nan() && expected.is_nan())
    })
}
