//! Pooling and unpooling on the device.

use super::call::{DeviceCall, OnDevice, bad_input};
use crate::ops::{MaxPoolWithIndices, MaxUnpool};
use crate::vulkan::kernels;
use tract_core::internal::*;

impl OnDevice for MaxPoolWithIndices {
    fn launch(&self, DeviceCall { job, inputs, to, .. }: DeviceCall) -> TractResult<TVec<TValue>> {
        let pooling = self.bind(inputs).map_err(bad_input)?;
        kernels::pool(job, &pooling, &inputs[0], to)
    }
}

impl OnDevice for MaxUnpool {
    /// Its indices are flat.
    fn takes_rank(_: usize) -> bool {
        true
    }

    fn launch(
        &self,
        DeviceCall { job, inputs, symbols, to }: DeviceCall,
    ) -> TractResult<TVec<TValue>> {
        let (unpooling, shape) = self.bind(inputs, symbols).map_err(bad_input)?;
        kernels::unpool(job, unpooling, inputs, &shape, to)
    }
}
