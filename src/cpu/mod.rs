//! CPU kernels: slices in and out, on the calling thread.

pub mod field;
pub mod pool;
pub mod sample;
pub mod scratch;
pub mod unpool;
