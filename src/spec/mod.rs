//! Attributes and validated geometry, shared by every back end.

pub mod affine;
pub mod attention;
pub mod axis_taps;
pub mod deform;
pub mod element;
pub mod formula;
pub mod grid_expr;
pub mod limits;
pub mod pooling;
pub mod quantizer;
pub mod resize;
pub mod roi;
pub mod sampling;
pub mod strided_index;
pub mod swap;
pub mod unpooling;

/// One value per axis, without a heap allocation at the ranks that models use.
pub type PerAxis<T> = smallvec::SmallVec<[T; 6]>;
