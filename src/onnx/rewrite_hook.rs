//! tract's own scatters and pools, followed by a [`RewriteHook`] from which they may be taken over.

use super::attributes::PoolAttributes;
use super::patched_op::{Hooks, Known, Refined, Translation, infer};
use crate::ops::rewrite_hook::RewriteHook;
use crate::ops::wiring::Wiring;
use tract_onnx::tract_hir::infer::{Factoid, InferenceOp};
use tract_onnx::tract_hir::internal::*;

pub enum WithRewriteHook {
    Scatter,
    /// tract's MaxPool panics on an input that these do not suit.
    Pool(Box<PoolAttributes>),
}

impl Hooks for WithRewriteHook {
    fn infer(&self, op: &mut dyn InferenceOp, known: Known) -> TractResult<Refined> {
        if let (Self::Pool(pool), Some(input)) = (self, known.inputs.first())
            && let Some(rank) = input.shape.rank().concretize()
        {
            pool.window.check_rank(rank as usize)?;
        }
        infer(op, known)
    }

    fn translate(&self, op: &dyn InferenceOp, mut at: Translation) -> TractResult<TVec<OutletId>> {
        if let Self::Pool(pool) = self {
            pool.check(&at.target.outlet_fact(at.inputs[0])?.shape)?;
        }
        let outputs = at.by(op)?;
        at.target.add_op(format!("{}.anchor", at.node.name), RewriteHook, &outputs)
    }
}
