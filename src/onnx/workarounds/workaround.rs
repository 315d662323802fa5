//! Another way to wire one of tract's operators, for the inputs that it fails on.

use crate::onnx::patched_op::{Hooks, Known, Refined, Translation, infer};
use crate::onnx::typed_op_adapter::TypedOpAdapter;
use tract_onnx::tract_hir::infer::{Factoid, InferenceOp};
use tract_onnx::tract_hir::internal::*;

/// The outputs that a workaround has wired, or `None` if tract's operator needs no help.
pub type Rewired = TractResult<Option<TVec<OutletId>>>;

type Wire = dyn Fn(&mut TypedModel, &str, &[OutletId]) -> Rewired + Send + Sync;

pub struct Workaround(Arc<Wire>);

impl Workaround {
    pub fn new(
        wire: impl Fn(&mut TypedModel, &str, &[OutletId]) -> Rewired + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(wire))
    }
}

/// Workarounds are for symbolic sizes, bool and f64, so other nodes are spared the attempt.
fn is_suspect(fact: &InferenceFact) -> bool {
    let is_symbolic = |dim: TDim| dim.as_i64().is_none();
    matches!(fact.datum_type(), Some(DatumType::Bool | DatumType::F64))
        || fact.shape.dims().any(|dim| dim.concretize().is_some_and(is_symbolic))
}

impl Hooks for Workaround {
    fn infer(&self, op: &mut dyn InferenceOp, known: Known) -> TractResult<Refined> {
        let is_known =
            |fact: &&InferenceFact| fact.shape.is_concrete() && fact.datum_type.is_concrete();
        if known.inputs.iter().all(is_known) && known.inputs.iter().any(|fact| is_suspect(fact)) {
            let workaround = self.0.clone();
            let wire = move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
                workaround(model, name, inputs)?.context("no workaround")
            };
            let mut rewired = TypedOpAdapter {
                name: "workaround",
                outputs: 1,
                shape_input: None,
                wire: Arc::new(wire),
            };
            let inputs = known.inputs.into();
            let outputs = known.outputs.into();
            if let Ok(facts) = rewired.infer_facts(inputs, outputs, tvec![]) {
                return Ok(facts);
            }
        }
        infer(op, known)
    }

    fn translate(&self, op: &dyn InferenceOp, mut at: Translation) -> TractResult<TVec<OutletId>> {
        (self.0)(at.target, &at.node.name, &at.inputs)?.map_or_else(|| at.by(op), Ok)
    }
}

pub fn facts(model: &TypedModel, inputs: &[OutletId]) -> TractResult<TVec<TypedFact>> {
    inputs.iter().map(|input| model.outlet_fact(*input).cloned()).collect()
}
