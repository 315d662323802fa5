//! Operators whose taps are a list of rows times a list of columns.

mod columns;
mod reduce;
pub mod roi;
