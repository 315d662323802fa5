//! Lets `peers.mjs` load one model and run it.

use prost::Message;
use std::cell::RefCell;
use tract_onnx::data_resolver::FopenDataResolver;
use tract_onnx::pb::TensorProto;
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};
use tract_spatial::{Runner, RunnerOptions, SimdLevel};

#[derive(Default)]
struct Case {
    /// The model, then its inputs.
    files: Vec<Vec<u8>>,
    runner: Option<Runner>,
    inputs: TVec<TValue>,
    outputs: TVec<TValue>,
}

thread_local! {
    static CASE: RefCell<Case> = RefCell::default();
}

unsafe extern "C" {
    /// Throws.
    safe fn fail(text: *const u8, length: usize);
}

fn attempt(step: impl FnOnce(&mut Case) -> TractResult<()>) {
    if let Err(error) = CASE.with_borrow_mut(step) {
        let text = format!("{error:#}");
        fail(text.as_ptr(), text.len());
    }
}

/// Where the host writes the next file.
#[unsafe(no_mangle)]
pub extern "C" fn add_file(length: usize) -> *mut u8 {
    let mut file = vec![0; length];
    let place = file.as_mut_ptr();
    CASE.with_borrow_mut(|case| case.files.push(file));
    place
}

/// Takes the files that were added.
#[unsafe(no_mangle)]
pub extern "C" fn load() {
    attempt(|case| {
        ensure!(SimdLevel::current()?.to_string() == "simd128", "the kernels are not on simd128");
        let files = std::mem::take(case).files;
        let (model, inputs) = files.split_first().context("there is no model")?;
        case.runner = Some(Runner::from_bytes(model, RunnerOptions::default())?);
        for input in inputs {
            let proto = TensorProto::decode(&input[..])?;
            let tensor = tract_onnx::tensor::load_tensor(&FopenDataResolver, &proto, None)?;
            case.inputs.push(tensor.into());
        }
        Ok(())
    });
}

/// Releases the outputs of the last run, and keeps the new ones.
#[unsafe(no_mangle)]
pub extern "C" fn run() {
    attempt(|case| {
        case.outputs.clear();
        let runner = case.runner.as_ref().context("no model is loaded")?;
        case.outputs = runner.run(case.inputs.clone())?;
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn output_start(index: usize) -> *const u8 {
    CASE.with_borrow(|case| case.outputs[index].as_bytes().as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn output_length(index: usize) -> usize {
    CASE.with_borrow(|case| case.outputs[index].as_bytes().len())
}
