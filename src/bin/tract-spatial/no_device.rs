//! Takes the place of `device.rs` in a build without Vulkan.

use std::io::Write;
use tract_core::internal::*;

const MISSING: &str = "this build has no Vulkan; install it with --features cli,vulkan";

#[derive(clap::Args)]
pub struct Device {}

impl Device {
    pub fn offload(&self, auto: bool, _: &mut tract_spatial::RunnerOptions) -> TractResult<()> {
        static WARNING: std::sync::Once = std::sync::Once::new();
        ensure!(auto, MISSING);
        WARNING.call_once(|| log::warn!("running on the CPU: {MISSING}"));
        Ok(())
    }

    pub fn place(&self, inputs: &[TValue]) -> TractResult<TVec<TValue>> {
        Ok(inputs.into())
    }

    pub fn report(&self, _: &mut impl Write) -> TractResult<()> {
        Ok(())
    }

    pub fn milliseconds_per_run(
        &self,
        _: impl Fn() -> TractResult<()>,
    ) -> TractResult<Option<f64>> {
        Ok(None)
    }
}

pub fn list(out: &mut impl Write) -> TractResult<()> {
    Ok(writeln!(out, "Vulkan: {MISSING}")?)
}
