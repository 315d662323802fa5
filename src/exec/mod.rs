//! Runs kernels on tensors: allocates outputs, picks a kernel and spreads it over threads.

pub mod attention;
pub mod gradient;
pub mod grid;
pub mod pool;
pub mod sample;
pub mod unpool;
