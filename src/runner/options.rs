//! What a user may choose about a `Runner`.

use crate::ops::{disable_rewrites, note_near_misses};
use tract_core::internal::*;

/// How a [`Runner`](crate::Runner) makes and keeps its plans.
///
/// ```
/// use tract_spatial::{Runner, RunnerOptions};
///
/// let options = RunnerOptions { max_plans: 2, ..RunnerOptions::default() };
/// let runner = Runner::open_with("models/undistort.onnx", options)?;
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Debug)]
pub struct RunnerOptions {
    /// Plans for fixed shapes that are kept of each piece of the model. 8 by default.
    pub max_plans: usize,
    /// The memory of all those together, beyond the newest of each piece. 1 GiB by default.
    pub max_plan_bytes: usize,
    /// Iterations of all Loop nodes in one run. 100,000 by default.
    pub max_loop_iterations: u64,
    /// Whether the plugin's rewrites apply, as they do by default.
    pub rewrites: bool,
    /// The device to offload to.
    #[cfg(feature = "vulkan")]
    pub vulkan: Option<crate::ops::offload::Vulkan>,
}

impl Default for RunnerOptions {
    fn default() -> Self {
        Self {
            max_plans: 8,
            max_plan_bytes: 1 << 30,
            max_loop_iterations: 100_000,
            rewrites: true,
            #[cfg(feature = "vulkan")]
            vulkan: None,
        }
    }
}

impl RunnerOptions {
    /// Optimizes a typed model, with or without rewrites and a device as these options say.
    pub fn optimize(&self, mut model: TypedModel) -> TractResult<TypedModel> {
        if !self.rewrites {
            disable_rewrites(&mut model);
        }
        model.declutter()?;
        note_near_misses(&mut model);
        #[cfg(feature = "vulkan")]
        if let Some(vulkan) = &self.vulkan {
            tract_core::transform::ModelTransform::transform(vulkan, &mut model)?;
        }
        model.optimize()?;
        Ok(model)
    }
}
