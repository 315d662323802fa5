//! Attributes and validated geometry, shared by every back end.

pub mod affine;
pub mod attention;
pub mod element;
pub mod formula;
pub mod limits;
pub mod pooling;
pub mod proof;
pub mod quantizer;
pub mod recipe;
pub mod sampling;
pub mod unpooling;
pub mod view;
pub mod walk;

/// One value per axis, without a heap allocation at the ranks that models use.
pub type PerAxis<T> = smallvec::SmallVec<[T; 6]>;
