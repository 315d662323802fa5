//! RoiAlign and Resize on the device.

use super::call::{DeviceCall, OnDevice, bad_input};
use crate::ops::{Resize, RoiAlign};
use crate::vulkan::kernels;
use tract_core::internal::*;

impl OnDevice for RoiAlign {
    fn launch(&self, DeviceCall { job, inputs, to, .. }: DeviceCall) -> TractResult<TVec<TValue>> {
        let boxes = self.bind(inputs).map_err(bad_input)?;
        kernels::align(job, &boxes, &inputs[0], to)
    }
}

impl OnDevice for Resize {
    /// Axes that it leaves alone are merged.
    fn takes_rank(_: usize) -> bool {
        true
    }

    fn launch(
        &self,
        DeviceCall { job, inputs, symbols, to }: DeviceCall,
    ) -> TractResult<TVec<TValue>> {
        let call = self.bind(inputs, symbols).map_err(bad_input)?;
        kernels::resize(job, &call, &inputs[0], to)
    }
}
