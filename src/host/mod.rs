//! The host's memory and threads, which every back end draws on.

pub mod buffers;
pub mod threads;
