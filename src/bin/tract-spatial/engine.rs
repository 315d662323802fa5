//! The flags that all commands share.

use clap::{Args, ValueEnum};
use tract_core::internal::*;
use tract_linalg::multithread::{Executor, set_default_executor};
use tract_nnef::framework::Nnef;
use tract_onnx::Onnx;
use tract_onnx::prelude::*;
use tract_spatial::{RunnerOptions, SimdLevel, WithSpatial};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Backend {
    /// The plugin's SIMD kernels.
    Cpu,
    /// Offloads all that it can to a Vulkan device.
    Vulkan,
    /// Offloads what is faster on a GPU, if there is one.
    Auto,
    /// tract without the plugin, for comparison.
    Stock,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Engine {
    /// Threads of tract's executor.
    #[arg(long, global = true, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: u16,
    /// What runs the spatial operators.
    #[arg(long, global = true, value_enum, default_value_t = Backend::Cpu)]
    pub backend: Backend,
    #[command(flatten)]
    pub device: crate::device::Device,
    /// The highest SIMD level to use.
    #[arg(long, global = true, value_parser = |name: &str| name.parse::<SimdLevel>().map_err(|error| error.to_string()))]
    simd: Option<SimdLevel>,
    /// Turns off the plugin's graph rewrites.
    #[arg(long, global = true)]
    no_rewrites: bool,
    /// Makes one plan for all sizes, as `.with_spatial()` does.
    #[arg(long, global = true)]
    symbolic: bool,
    /// Fixes symbolic sizes to those of the given inputs, also in one plan or in a converted file.
    #[arg(long, global = true)]
    pub pin: bool,
    /// The most iterations of all Loop nodes in one run.
    #[arg(long, global = true, value_name = "COUNT", default_value_t = RunnerOptions::default().max_loop_iterations)]
    max_loop_iterations: u64,
}

impl Engine {
    pub fn scope(&self, task: impl FnOnce() -> TractResult<()>) -> TractResult<()> {
        if self.threads > 1 {
            set_default_executor(Executor::multithread(self.threads.into()));
        }
        self.simd.map_or_else(SimdLevel::current, Ok)?.scope(task)
    }

    pub fn wants_one_plan(&self) -> bool {
        self.symbolic || self.backend == Backend::Stock
    }

    pub fn onnx(&self) -> Onnx {
        if self.backend == Backend::Stock { onnx() } else { onnx().with_spatial() }
    }

    pub fn nnef(&self) -> Nnef {
        let nnef = tract_nnef::nnef().with_onnx();
        if self.backend == Backend::Stock { nnef } else { nnef.with_spatial() }
    }

    pub fn cpu_options(&self) -> RunnerOptions {
        RunnerOptions {
            rewrites: !self.no_rewrites,
            max_loop_iterations: self.max_loop_iterations,
            ..RunnerOptions::default()
        }
    }

    pub fn options(&self) -> TractResult<RunnerOptions> {
        let mut options = self.cpu_options();
        if matches!(self.backend, Backend::Vulkan | Backend::Auto) {
            self.device.offload(self.backend == Backend::Auto, &mut options)?;
        }
        Ok(options)
    }
}
