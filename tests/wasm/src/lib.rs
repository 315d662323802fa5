//! Runs an ONNX test case that `run.mjs` hands over, on wasm32 with simd128.

use prost::Message;
use std::sync::Mutex;
use tract_onnx::data_resolver::FopenDataResolver;
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::{Approximation, ensure};
use tract_spatial::{SimdLevel, WithSpatial};

/// The model, its inputs and its expected outputs.
static FILES: Mutex<Vec<Vec<u8>>> = Mutex::new(vec![]);

unsafe extern "C" {
    safe fn report(text: *const u8, length: usize);
}

/// Where the host writes the next file.
#[unsafe(no_mangle)]
pub extern "C" fn add_file(length: usize) -> *mut u8 {
    let mut file = vec![0; length];
    let place = file.as_mut_ptr();
    FILES.lock().unwrap().push(file);
    place
}

/// Whether the files that were added make a case that passes.
#[unsafe(no_mangle)]
pub extern "C" fn check() -> bool {
    let files = std::mem::take(&mut *FILES.lock().unwrap());
    let result = compare(&files[0], &files[1..]).map_err(|error| format!("{error:#}"));
    result.inspect_err(|text| report(text.as_ptr(), text.len())).is_ok()
}

fn compare(mut model: &[u8], tensors: &[Vec<u8>]) -> TractResult<()> {
    ensure!(SimdLevel::current()?.to_string() == "simd128", "the kernels are not on simd128");
    let model = tract_onnx::onnx().with_spatial().model_for_read(&mut model)?.into_optimized()?;
    let decode = |bytes: &Vec<u8>| {
        let proto = tract_onnx::pb::TensorProto::decode(&bytes[..])?;
        Ok(tract_onnx::tensor::load_tensor(&FopenDataResolver, &proto, None)?.into_tvalue())
    };
    let mut inputs = tensors.iter().map(decode).collect::<TractResult<Vec<_>>>()?;
    let expected = inputs.split_off(model.inputs.len());
    let outputs = model.into_runnable()?.run(inputs.into())?;
    ensure!(outputs.len() == expected.len(), "the number of outputs differs");
    let tolerance = Approximation::Custom(1e-3, 1e-3, 0.0);
    outputs.iter().zip(&expected).try_for_each(|(got, want)| got.close_enough(want, tolerance))
}
