//! DeformConv on the device.

use super::call::{DeviceCall, OnDevice, bad_input};
use crate::ops::DeformConv;
use crate::vulkan::kernels;
use tract_core::internal::*;

impl OnDevice for DeformConv {
    fn launch(&self, DeviceCall { job, inputs, to, .. }: DeviceCall) -> TractResult<TVec<TValue>> {
        kernels::convolve(job, &self.bind(inputs).map_err(bad_input)?, to)
    }
}
