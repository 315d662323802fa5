//! Vulkan kernels, and the device, memory and commands under them.

mod commands;
mod device;
mod gpu;
mod import;
mod job;
pub mod kernels;
mod limits;
mod memory;
mod parameters;
mod pipelines;
mod shader;
mod tensor;
mod uniforms;

pub use device::{DeviceInfo, devices};
pub use gpu::{Gpu, Packing, Statistics, VulkanOptions};
pub use job::{Job, MappedInput};
pub use limits::Limits;
pub use tensor::Resident;

/// Marks a call that the device cannot take, as opposed to one that went wrong.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl std::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

/// As `ensure!`, with an [`Unsupported`] error.
macro_rules! supported {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err($crate::vulkan::Unsupported(format!($($reason)*)).into());
        }
    };
}
pub(crate) use supported;
