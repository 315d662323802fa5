//! Operators whose taps are a list of rows times a list of columns.

mod columns;
pub mod nearest;
pub mod pass;
mod reduce;
pub mod roi;
pub mod rows;
mod shuffle;
