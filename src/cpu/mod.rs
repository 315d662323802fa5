//! CPU kernels: slices in and out, on the calling thread.

pub mod convert;
pub mod deform;
pub mod grid_expr;
pub mod pool;
mod quantize;
pub mod sample;
pub mod scratch;
pub mod separable;
pub mod transpose;
pub mod unpool;
