//! Runs kernels on tensors: allocates outputs, picks a kernel and spreads it over threads.

pub mod attention;
mod cost;
pub mod deform;
pub mod gradient;
pub mod grid;
mod pack_plan;
pub mod pool;
pub mod resize;
pub mod roi;
pub mod sample;
pub mod strategy;
pub mod tap_cache;
pub mod transpose;
pub mod unpool;
