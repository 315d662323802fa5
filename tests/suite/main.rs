//! One test binary, because each one has to link tract.

mod affine_grid;
mod cases;
mod deform_conv;
mod gradient;
mod graphs;
#[cfg(target_os = "linux")]
mod guard_pages;
mod kernels;
mod large;
mod mmlab;
mod nnef;
mod oracle;
mod policy;
mod pooling;
#[cfg(feature = "cli")]
mod program;
mod quantized;
mod resize;
mod rewrites;
mod roi_align;
mod runner;
mod sampling;
#[cfg(feature = "vulkan")]
mod small_gpus;
mod stock;
mod support;
#[cfg(feature = "vulkan")]
mod transfers;
mod unpooling;
#[cfg(feature = "vulkan")]
mod vulkan;
mod workarounds;
