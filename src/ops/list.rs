//! The one list of our operators.
//!
//! NNEF, ONNX and the offload each have a trait that they ask of every operator on it, so with all
//! features a new one does not compile until it has all three.

use tract_core::internal::*;

pub trait Operator: TypedOp + Listed {
    /// The input whose values decide the shape of the output.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code))]
    const SHAPE_INPUT: Option<usize>;
}

/// An array with `$value` for each operator, in which `$operator` names its type.
macro_rules! each_operator {
    ($operator:ident => $value:expr) => {
        $crate::ops::list::each_operator!(
            $operator => $value;
            GridSample,
            GridSampleGrad,
            DeformableAttention,
            AffineGrid,
            MaxPoolWithIndices,
            MaxUnpool,
            RoiAlign,
            Resize,
            DeformConv
        )
    };
    ($operator:ident => $value:expr; $($name:ident),*) => {
        [$({
            type $operator = $crate::ops::$name;
            $value
        }),*]
    };
}
pub(crate) use each_operator;

/// Only the list implements it, so an [`Operator`] that is left out of the list does not compile.
pub trait Listed {}
const _: &[()] = &each_operator!(O => { impl Listed for O {} });

/// Whether a node is one of the list, and not offloaded.
pub fn is_spatial(node: &TypedNode) -> bool {
    fn is<O: Operator>(node: &TypedNode) -> bool {
        node.op_is::<O>()
    }
    each_operator!(O => is::<O>(node)).contains(&true)
}
