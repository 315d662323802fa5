//! Turns the fuzzer's bytes into numbers and tensors, and runs a model.

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use tract_onnx::prelude::*;
use tract_spatial::SimdLevel;

/// Larger outputs are valid, but only their shapes are worth the fuzzer's time.
const MAX_OUTPUT: i64 = 1 << 16;

/// Mostly small, and now and then at the edge of some integer type.
pub fn number(bytes: &mut Unstructured) -> Result<i64> {
    let edges = [
        -1,
        17,
        40,
        1 << 16,
        (1 << 30) - 1,
        1 << 30,
        (1 << 31) - 1,
        1 << 31,
        1 << 32,
        1 << 62,
        i64::MAX,
        i64::MIN,
    ];
    Ok(if bytes.ratio(1, 8)? {
        bytes.int_in_range(0..=9)?
    } else if bytes.ratio(1, 8)? {
        *bytes.choose(&edges)?
    } else {
        bytes.int_in_range(1..=3)?
    })
}

pub fn numbers(bytes: &mut Unstructured, usual: usize) -> Result<Vec<i64>> {
    let len = if bytes.ratio(1, 32)? { bytes.int_in_range(0..=10)? } else { usual };
    (0..len).map(|_| number(bytes)).collect()
}

pub fn shape(bytes: &mut Unstructured, rank: usize) -> Result<Vec<usize>> {
    let mut room = 4096;
    let mut len = || {
        let len = (*bytes.choose(&[1, 2, 3, 4, 5, 8, 17, 33, 0])?).min(room);
        room /= len.max(1);
        Ok(len)
    };
    (0..rank).map(|_| len()).collect()
}

/// Any bits at all, repeated to fill the shape.
pub fn tensor(bytes: &mut Unstructured, datum_type: DatumType, shape: &[usize]) -> Result<Tensor> {
    let mut tensor = Tensor::zero_dt(datum_type, shape).expect("a small tensor");
    let pattern: Vec<u8> = match datum_type {
        DatumType::I64 => {
            numbers(bytes, 5)?.iter().flat_map(|number| number.to_le_bytes()).collect()
        }
        _ => bytes.arbitrary::<[u8; 24]>()?.into(),
    };
    tensor
        .as_bytes_mut()
        .iter_mut()
        .zip(pattern.iter().cycle())
        .for_each(|(byte, bits)| *byte = *bits);
    Ok(tensor)
}

pub fn datum_type(bytes: &mut Unstructured) -> Result<DatumType> {
    use DatumType::*;
    bytes.choose(&[F32, F32, F32, F16, F64, U8, I8, I32, I64]).copied()
}

/// Errors are fine. A panic, an abort or a hang is a finding.
pub fn run(model: TractResult<TypedModel>, inputs: Vec<Tensor>) {
    let Ok(model) = model else { return };
    let is_small = |node: &TypedNode| {
        node.outputs
            .iter()
            .all(|output| output.fact.shape.volume().as_i64().is_some_and(|len| len <= MAX_OUTPUT))
    };
    if let (true, Ok(plan)) = (model.nodes().iter().all(is_small), model.into_runnable()) {
        for level in SimdLevel::available() {
            let _ = level.scope(|| plan.run(inputs.iter().cloned().map(TValue::from).collect()));
        }
    }
}
