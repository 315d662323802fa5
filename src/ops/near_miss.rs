//! Says why a pattern that came close was not rewritten.

use super::max_unpool::scatter;
use super::pattern::{Declined, rewrites_are_on};
use super::{GridSample, MaxPoolWithIndices, grid_sample, max_pool};
use std::collections::BTreeSet;
use tract_core::internal::*;

const PROPERTY: &str = "tract_spatial.near_misses";

/// A line for each pattern that a rewrite nearly matches, with the node and the reason.
///
/// `model` is decluttered, or is that of a plan which a `Runner` has made.
///
/// ```
/// use tract_core::prelude::*;
///
/// assert!(tract_spatial::near_misses(&TypedModel::default().into_decluttered()?).is_empty());
/// # Ok::<(), TractError>(())
/// ```
pub fn near_misses(model: &TypedModel) -> Vec<String> {
    let noted =
        model.properties.get(PROPERTY).and_then(|lines| lines.as_plain_ram()?.as_slice().ok());
    if let Some(lines) = noted {
        return Vec::from(lines);
    }
    let mut lines = BTreeSet::new();
    for node in model.nodes.iter().filter(|_| rewrites_are_on(model)) {
        let attempts: Vec<_> = if let Some(op) = node.op_as::<GridSample>() {
            grid_sample::rules(model, node)
                .iter()
                .map(|(name, rule)| (*name, rule(op, model, node)))
                .collect()
        } else if let Some(op) = node.op_as::<MaxPoolWithIndices>() {
            max_pool::RULES.iter().map(|(name, rule)| (*name, rule(op, model, node))).collect()
        } else {
            vec![(scatter::RULE.0, scatter::RULE.1(&(), model, node))]
        };
        for (name, attempt) in attempts {
            if let Some(Declined(reason)) = attempt.err().and_then(|error| error.downcast().ok()) {
                lines.insert(format!("{:?}: not fused: {name}, since {reason}", node.name));
            }
        }
    }
    lines.into_iter().collect()
}

/// Keeps them with the model, since optimizing hides the patterns.
#[cfg(feature = "onnx")]
pub fn note_near_misses(model: &mut TypedModel) {
    let lines = near_misses(model);
    model.properties.insert(PROPERTY.into(), rctensor1(&lines));
}
