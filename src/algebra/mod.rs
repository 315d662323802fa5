//! Reasoning about symbolic shapes, with which a rewrite proves that it applies.

pub mod proof;
pub mod view;
