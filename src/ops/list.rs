//! The one list of our operators.
//!
//! ONNX, NNEF and the offload each match on it, so a new operator does not compile until all three
//! have a case for it.

use super::attention::DeformableAttention;
use super::{AffineGrid, GridSample, GridSampleGrad, MaxPoolWithIndices, MaxUnpool};
use tract_core::internal::*;

macro_rules! operators {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy)]
        pub enum Operator {
            $($name),*
        }

        impl Operator {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        /// An op, downcast to the one of ours that it is.
        #[derive(Clone, Copy)]
        #[cfg_attr(not(feature = "vulkan"), expect(dead_code))]
        pub enum SpatialOp<'a> {
            $($name(&'a $name)),*
        }

        impl<'a> SpatialOp<'a> {
            pub fn of(op: &'a dyn Op) -> Option<Self> {
                None$(.or_else(|| op.downcast_ref().map(Self::$name)))*
            }
        }
    };
}

operators!(
    GridSample,
    GridSampleGrad,
    DeformableAttention,
    AffineGrid,
    MaxPoolWithIndices,
    MaxUnpool
);

/// Whether a node is one of the list, and not offloaded.
pub fn is_spatial(node: &TypedNode) -> bool {
    SpatialOp::of(node.op()).is_some()
}
