//! Builds an op from each type of node.

mod build;
mod deform_conv;
mod mmlab;
mod mmlab_attention;
mod pooling;
mod resize;
mod roi_align;
mod sampling;

use super::stock::Builder;
use crate::ops::list::{Operator, each_operator};
use build::FromOnnx;

pub fn builders() -> impl Iterator<Item = (&'static str, Builder)> {
    each_operator!(O => O::BUILDERS).into_iter().flatten().copied().chain(mmlab::BUILDERS)
}

/// The input whose values decide the shape of the output, for the node of one of our operators.
pub fn shape_input(op_type: &str) -> Option<usize> {
    let is_own =
        |builders: &[(&str, Builder)]| builders.first().is_some_and(|own| own.0 == op_type);
    each_operator!(O => O::SHAPE_INPUT.filter(|_| is_own(O::BUILDERS))).into_iter().flatten().next()
}
