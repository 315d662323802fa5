//! GridSample and its relatives on the device.

use super::call::{DeviceCall, OnDevice, bad_input};
use crate::ops::{AffineGrid, DeformableAttention, GridSample, GridSampleGrad};
use crate::vulkan::kernels::{self, Destination};
use tract_core::internal::*;

impl OnDevice for GridSample {
    fn launch(
        &self,
        DeviceCall { job, inputs, symbols, to }: DeviceCall,
    ) -> TractResult<TVec<TValue>> {
        kernels::sample(job, &self.bind(inputs, symbols).map_err(bad_input)?, to)
    }
}

impl OnDevice for GridSampleGrad {
    fn launch(
        &self,
        DeviceCall { job, inputs, symbols, to }: DeviceCall,
    ) -> TractResult<TVec<TValue>> {
        let bound = self.bind(inputs, symbols).map_err(bad_input)?;
        kernels::differentiate(job, &bound, inputs, self.gradients.wanted(), to)
    }
}

impl OnDevice for DeformableAttention {
    fn launch(
        &self,
        DeviceCall { job, inputs, symbols, to }: DeviceCall,
    ) -> TractResult<TVec<TValue>> {
        let (shape, levels) = self.bind(inputs, symbols).map_err(bad_input)?;
        // The host converts the sums to any other type.
        let keep = [to.keep[0] && inputs[self.levels[0].input].datum_type() == DatumType::F32];
        let mut sums = kernels::attend(job, shape, &levels, Destination { keep: &keep, ..to })?;
        self.output(sums.remove(0), inputs)
    }
}

impl OnDevice for AffineGrid {
    fn launch(
        &self,
        DeviceCall { job, inputs, symbols, to }: DeviceCall,
    ) -> TractResult<TVec<TValue>> {
        let (shape, grid) = self.bind(inputs, symbols).map_err(bad_input)?;
        kernels::store_grid(job, &grid, inputs[0].datum_type(), &shape, to)
    }
}
