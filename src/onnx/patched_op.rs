//! An op that behaves as ever, except where a hook steps in.

use tract_onnx::tract_hir::infer::{InferenceModelPatch, InferenceNode, InferenceOp};
use tract_onnx::tract_hir::internal::*;

/// What the analysis knows at a node.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub inputs: &'a [&'a InferenceFact],
    pub outputs: &'a [&'a InferenceFact],
    pub observed: &'a [&'a InferenceFact],
}

/// The same three lists, refined.
pub type Refined = (TVec<InferenceFact>, TVec<InferenceFact>, TVec<InferenceFact>);

/// A node on its way into a typed model.
pub struct Translation<'a> {
    pub source: &'a InferenceModel,
    pub node: &'a InferenceNode,
    pub target: &'a mut TypedModel,
    /// In `target`.
    pub inputs: TVec<OutletId>,
}

impl Translation<'_> {
    pub fn by(&mut self, op: &dyn InferenceOp) -> TractResult<TVec<OutletId>> {
        let mapping = self.node.inputs.iter().copied().zip(self.inputs.iter().copied()).collect();
        op.to_typed(self.source, self.node, self.target, &mapping)
    }
}

/// The methods of `InferenceOp`. By default each is left to the wrapped `op`.
pub trait Hooks: Send + Sync + 'static {
    fn observe(
        &self,
        op: &dyn InferenceOp,
        model: &InferenceModel,
        node: &InferenceNode,
    ) -> TractResult<Vec<OutletId>> {
        op.observe_outlets(model, node)
    }

    fn infer(&self, op: &mut dyn InferenceOp, known: Known) -> TractResult<Refined> {
        infer(op, known)
    }

    fn incorporate(
        &self,
        op: &dyn InferenceOp,
        model: &InferenceModel,
        node: &InferenceNode,
    ) -> TractResult<Option<InferenceModelPatch>> {
        op.incorporate(model, node)
    }

    fn translate(&self, op: &dyn InferenceOp, mut at: Translation) -> TractResult<TVec<OutletId>> {
        at.by(op)
    }
}

pub fn infer(op: &mut dyn InferenceOp, known: Known) -> TractResult<Refined> {
    op.infer(known.inputs.into(), known.outputs.into(), known.observed.into())
}

pub fn wrap(op: Box<dyn InferenceOp>, hooks: impl Hooks) -> Box<dyn InferenceOp> {
    Box::new(PatchedOp { op, hooks: Arc::new(hooks) })
}

#[derive(Clone)]
struct PatchedOp {
    op: Box<dyn InferenceOp>,
    hooks: Arc<dyn Hooks>,
}

impl std::fmt::Debug for PatchedOp {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.op.fmt(f)
    }
}

impl PartialEq for PatchedOp {
    fn eq(&self, other: &Self) -> bool {
        self.op.as_op() == other.op.as_op()
    }
}

impl Eq for PatchedOp {}

impl Op for PatchedOp {
    fn name(&self) -> StaticName {
        self.op.name()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        self.op.info()
    }

    not_a_typed_op!();
}

impl EvalOp for PatchedOp {
    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        self.op.eval(context, inputs)
    }

    fn eval_out_of_plan(&self, inputs: TVec<TValue>) -> TractResult<Option<TVec<TValue>>> {
        self.op.eval_out_of_plan(inputs)
    }

    fn state(&self, context: &EvalContext) -> TractResult<Option<Box<dyn OpState>>> {
        self.op.state(context)
    }
}

impl InferenceOp for PatchedOp {
    fn observe_outlets(
        &self,
        model: &InferenceModel,
        node: &InferenceNode,
    ) -> TractResult<Vec<OutletId>> {
        self.hooks.observe(&*self.op, model, node)
    }

    fn infer(
        &mut self,
        inputs: TVec<&InferenceFact>,
        outputs: TVec<&InferenceFact>,
        observed: TVec<&InferenceFact>,
    ) -> TractResult<Refined> {
        let known = Known { inputs: &inputs, outputs: &outputs, observed: &observed };
        self.hooks.infer(&mut *self.op, known)
    }

    fn infer_facts(
        &mut self,
        inputs: TVec<&InferenceFact>,
        outputs: TVec<&InferenceFact>,
        observed: TVec<&InferenceFact>,
    ) -> TractResult<Refined> {
        self.infer(inputs, outputs, observed)
    }

    fn incorporate(
        &self,
        model: &InferenceModel,
        node: &InferenceNode,
    ) -> TractResult<Option<InferenceModelPatch>> {
        self.hooks.incorporate(&*self.op, model, node)
    }

    fn nboutputs(&self) -> TractResult<usize> {
        self.op.nboutputs()
    }

    fn to_typed(
        &self,
        source: &InferenceModel,
        node: &InferenceNode,
        target: &mut TypedModel,
        mapping: &HashMap<OutletId, OutletId>,
    ) -> TractResult<TVec<OutletId>> {
        let inputs = node.inputs.iter().map(|input| mapping[input]).collect();
        self.hooks.translate(&*self.op, Translation { source, node, target, inputs })
    }

    /// Code that looks for one of tract's ops in the model still finds it.
    fn as_op(&self) -> &dyn Op {
        self.op.as_op()
    }

    fn as_op_mut(&mut self) -> &mut dyn Op {
        self.op.as_op_mut()
    }
}
