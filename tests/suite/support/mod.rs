//! What the tests share.

pub mod backend;
pub mod data;
#[cfg(feature = "vulkan")]
pub mod device;
pub mod folder;
pub mod graph;

pub use backend::*;
pub use data::*;
pub use fastrand::Rng;
pub use folder::*;
pub use graph::*;
pub use tract_core::internal::{TractErrorContext, bail, ensure};
pub use tract_onnx::prelude::*;
pub use tract_spatial::*;

/// Runs `case` once per seed, and names the seed that fails.
pub fn for_seeds(count: u64, case: impl Fn(&mut Rng) -> TractResult<()>) {
    for seed in 0..count {
        if let Err(error) = case(&mut Rng::with_seed(seed)) {
            panic!("seed {seed}: {error:#}");
        }
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn any_sampling(rng: &mut Rng) -> Sampling {
    Sampling {
        mode: pick(rng, &[Interpolation::Linear, Interpolation::Nearest, Interpolation::Cubic]),
        padding: pick(rng, &[Padding::Zeros, Padding::Border, Padding::Reflection]),
        align_corners: rng.bool(),
    }
}

#[track_caller]
pub fn assert_refused<T>(result: TractResult<T>, words: &[&str]) {
    let message = format!("{:#}", result.err().expect("an error"));
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
