//! What an operator has to provide to run on the device.

use crate::ops::list::Operator;
use crate::vulkan::kernels::Destination;
use crate::vulkan::{Job, Unsupported};
use tract_core::internal::*;

/// One evaluation of a node.
pub struct DeviceCall<'a> {
    pub job: Job<'a>,
    pub inputs: &'a [TValue],
    pub symbols: &'a SymbolValues,
    pub to: Destination<'a>,
}

pub trait OnDevice: Operator {
    /// Of the output. Most shaders index a batch, channels and 3 spatial axes.
    fn takes_rank(rank: usize) -> bool {
        rank <= 5
    }

    /// An [`Unsupported`] error hands the call to the CPU.
    fn launch(&self, call: DeviceCall) -> TractResult<TVec<TValue>>;
}

/// Bad input is no fault of the device. The CPU refuses it with the same words.
pub fn bad_input(error: TractError) -> TractError {
    Unsupported(format!("{error:#}")).into()
}
