//! A constant grid, as in undistortion and bird's-eye views, keeps its taps from run to run.

use super::GridSample;
use crate::exec::tap_cache::TapCache;
use crate::ops::pattern::{Patch, constant, replace};
use tract_core::internal::*;

pub fn fuse(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if!(op.tap_cache.is_none());
    // The grid, or all that it is computed from.
    rule_if!(node.inputs[1..].iter().all(|input| constant(model, *input).is_some()));
    rule_if!(node.outputs[0].fact.shape.is_concrete());
    let mut fused = GridSample { tap_cache: Some(TapCache::default()), ..op.clone() };
    // A symbol could pick another part of the constants in each run.
    rule_if!(fused.dims_mut().all(|dim| dim.as_i64().is_some()));
    replace(model, node, fused, &node.inputs, &[node.id.into()])
}
