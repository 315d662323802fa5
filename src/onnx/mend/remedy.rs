//! One of tract's operators, which behaves as ever unless a remedy applies.

use crate::onnx::inference::{Inferred, owned};
use crate::onnx::stock::{Built, stock};
use crate::ops::anchor::Anchor;
use crate::ops::wiring::Wiring;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::infer::{InferenceNode, InferenceOp};
use tract_onnx::tract_hir::internal::*;

/// The outputs that a remedy has wired, or `None` if tract's operator needs no help.
pub type Remedied = TractResult<Option<TVec<OutletId>>>;

type Remedy = dyn Fn(&mut TypedModel, &str, &[OutletId]) -> Remedied + Send + Sync;
type Facts = TVec<InferenceFact>;

#[derive(Clone)]
struct Wrapper {
    stock: Box<dyn InferenceOp>,
    /// Without one, the op gets an anchor instead.
    remedy: Option<Arc<Remedy>>,
}

pub fn mended(
    context: &ParsingContext,
    node: &NodeProto,
    remedy: impl Fn(&mut TypedModel, &str, &[OutletId]) -> Remedied + Send + Sync + 'static,
) -> Built {
    stock(context, node).map(|(stock, closures)| {
        (Wrapper { stock, remedy: Some(Arc::new(remedy)) }.into(), closures)
    })
}

/// tract's operator, followed by an [`Anchor`].
pub fn anchored(context: &ParsingContext, node: &NodeProto) -> Built {
    stock(context, node).map(|(stock, closures)| (Wrapper { stock, remedy: None }.into(), closures))
}

impl std::fmt::Debug for Wrapper {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.stock.fmt(f)
    }
}

impl PartialEq for Wrapper {
    fn eq(&self, other: &Self) -> bool {
        self.stock.as_op() == other.stock.as_op()
    }
}

impl Eq for Wrapper {}

impl Op for Wrapper {
    fn name(&self) -> StaticName {
        self.stock.name()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        self.stock.info()
    }

    not_a_typed_op!();
}

impl EvalOp for Wrapper {
    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        self.stock.eval(context, inputs)
    }

    fn eval_out_of_plan(&self, inputs: TVec<TValue>) -> TractResult<Option<TVec<TValue>>> {
        self.stock.eval_out_of_plan(inputs)
    }
}

impl InferenceOp for Wrapper {
    fn infer(
        &mut self,
        inputs: TVec<&InferenceFact>,
        outputs: TVec<&InferenceFact>,
        observed: TVec<&InferenceFact>,
    ) -> TractResult<(Facts, Facts, Facts)> {
        // Remedies are for symbolic sizes and for bool, so other nodes are spared the attempt.
        let is_known =
            |fact: &&InferenceFact| fact.shape.is_concrete() && fact.datum_type.is_concrete();
        let is_suspect = |fact: &&InferenceFact| {
            fact.datum_type.concretize() == Some(DatumType::Bool)
                || fact
                    .shape
                    .dims()
                    .any(|dim| dim.concretize().is_some_and(|dim| dim.as_i64().is_none()))
        };
        if let Some(remedy) = self
            .remedy
            .clone()
            .filter(|_| inputs.iter().all(is_known) && inputs.iter().any(is_suspect))
        {
            let wire = move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
                remedy(model, name, inputs)?.context("no remedy")
            };
            let mut remedied =
                Inferred { name: "remedy", outputs: 1, shape_input: None, wire: Arc::new(wire) };
            if let Ok(facts) =
                remedied.infer_facts(inputs.clone(), outputs.clone(), observed.clone())
            {
                return Ok(facts);
            }
        }
        // Until every size is known, tract's rules would only copy one symbolic size onto another.
        if self.remedy.is_some() && !inputs.iter().all(is_known) && inputs.iter().any(is_suspect) {
            return Ok((owned(inputs), owned(outputs), owned(observed)));
        }
        self.stock.infer(inputs, outputs, observed)
    }

    fn infer_facts(
        &mut self,
        inputs: TVec<&InferenceFact>,
        outputs: TVec<&InferenceFact>,
        observed: TVec<&InferenceFact>,
    ) -> TractResult<(Facts, Facts, Facts)> {
        self.stock.infer_facts(inputs, outputs, observed)
    }

    fn to_typed(
        &self,
        source: &InferenceModel,
        node: &InferenceNode,
        target: &mut TypedModel,
        mapping: &HashMap<OutletId, OutletId>,
    ) -> TractResult<TVec<OutletId>> {
        let Some(remedy) = &self.remedy else {
            let outputs = self.stock.to_typed(source, node, target, mapping)?;
            return target.add_op(format!("{}.anchor", node.name), Anchor, &outputs);
        };
        let inputs: TVec<_> = node.inputs.iter().map(|input| mapping[input]).collect();
        remedy(target, &node.name, &inputs)?
            .map_or_else(|| self.stock.to_typed(source, node, target, mapping), Ok)
    }

    as_op!();
}
