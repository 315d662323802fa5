//! Symbolic sizes that are equal on every input that a model accepts, which tract cannot see.
//!
//! RAFT has `h / 8` rows by its own arithmetic and `(h + 7) / 8` by its convolutions, and
//! concatenates the two. ONNX demands equal sizes there, so one is relabelled as the other, and the
//! run checks them. After that Concat, they are known to be equal wherever else they meet.

use crate::onnx::patched_op::{Hooks, Known, Refined, Translation, infer};
use crate::onnx::typed_op_adapter::owned;
use crate::ops::assert_shape::AssertShape;
use crate::ops::wiring::Wiring;
use std::collections::{HashSet, VecDeque};
use tract_onnx::tract_hir::infer::{Factoid, InferenceNode, InferenceOp};
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::ops::array::Concat;

type Shape = TVec<TDim>;

pub enum EqualSizes {
    /// On all axes but this one.
    Concat(i64),
    /// tract would broadcast one size against the other, into expressions that double at each step.
    Arithmetic,
}

impl EqualSizes {
    /// The shapes with one label for all dimensions that must be equal: a number if there is one.
    fn relabelled(&self, shapes: &[Shape]) -> Vec<Shape> {
        let label = |rank: usize, axis: usize, dim: &TDim| {
            let from_end = rank - axis;
            let mut peers = shapes.iter().filter_map(|it| it.get(it.len().checked_sub(from_end)?));
            let first = peers.clone().next()?;
            match *self {
                Self::Concat(joined) if [axis as i64, -(from_end as i64)].contains(&joined) => None,
                Self::Concat(_) if dim.as_i64().is_some() => None,
                Self::Concat(_) => peers.find(|peer| peer.as_i64().is_some()).or(Some(first)),
                Self::Arithmetic => are_rivals(dim, first).then_some(first),
            }
        };
        let relabel = |shape: &Shape| {
            let dims = shape.iter().enumerate();
            dims.map(|(axis, dim)| label(shape.len(), axis, dim).unwrap_or(dim).clone()).collect()
        };
        shapes.iter().map(relabel).collect()
    }

    fn applies(&self, witnesses: usize) -> bool {
        matches!(self, Self::Concat(_)) || witnesses > 0
    }
}

fn are_rivals(a: &TDim, b: &TDim) -> bool {
    a.as_i64().is_none() && b.as_i64().is_none() && a != b
}

fn shapes<'a>(facts: impl IntoIterator<Item = &'a InferenceFact>) -> Option<Vec<Shape>> {
    facts.into_iter().map(|fact| fact.shape.concretize()).collect()
}

/// Concat nodes upstream of `node` that equate each pair of rival sizes in its two inputs.
fn witnesses(model: &InferenceModel, node: &InferenceNode) -> Option<Vec<OutletId>> {
    let [left, right] = &shapes(model.node_input_facts(node.id).ok()?)?[..] else { return None };
    let rivals = left.iter().rev().zip(right.iter().rev()).filter(|(a, b)| are_rivals(a, b));
    let witness = |(a, b)| ancestors(model, node).find(|it| equates(model, it, [a, b]));
    rivals.map(|pair| Some(witness(pair)?.id.into())).collect()
}

/// Nearest first.
fn ancestors<'m>(
    model: &'m InferenceModel,
    node: &InferenceNode,
) -> impl Iterator<Item = &'m InferenceNode> {
    let mut seen = HashSet::new();
    let mut pending: VecDeque<_> = node.inputs.iter().map(|input| input.node).collect();
    std::iter::from_fn(move || {
        let next = model.node(pending.pop_front()?);
        pending.extend(next.inputs.iter().map(|input| input.node).filter(|id| seen.insert(*id)));
        Some(next)
    })
}

fn equates(model: &InferenceModel, node: &InferenceNode, dims: [&TDim; 2]) -> bool {
    let concat = node.op_as::<Box<dyn Expansion>>().and_then(|op| (**op).as_any().downcast_ref());
    let Some(concat) = concat else { return false };
    let Some(shapes) = model.node_input_facts(node.id).ok().and_then(shapes) else { return false };
    let rank = shapes[0].len() as i64;
    let is_joined = |axis: i64| [axis, axis - rank].map(Concat::new).contains(concat);
    let has = |axis: i64, dim| shapes.iter().any(|shape| shape.get(axis as usize) == Some(dim));
    (0..rank).any(|axis| !is_joined(axis) && dims.iter().all(|dim| has(axis, *dim)))
}

impl Hooks for EqualSizes {
    fn observe(
        &self,
        _: &dyn InferenceOp,
        model: &InferenceModel,
        node: &InferenceNode,
    ) -> TractResult<Vec<OutletId>> {
        Ok(match self {
            Self::Concat(_) => vec![],
            Self::Arithmetic => witnesses(model, node).unwrap_or_default(),
        })
    }

    fn infer(&self, op: &mut dyn InferenceOp, known: Known) -> TractResult<Refined> {
        let given = shapes(known.inputs.iter().copied());
        let Some(given) = given.filter(|_| self.applies(known.observed.len())) else {
            return infer(op, known);
        };
        let relabelled = known.inputs.iter().zip(self.relabelled(&given));
        let facts: Vec<_> =
            relabelled.map(|(&fact, shape)| fact.clone().with_shape(shape)).collect();
        let inputs: Vec<_> = facts.iter().collect();
        let (refined, outputs, _) = infer(op, Known { inputs: &inputs, observed: &[], ..known })?;
        let inputs = refined.into_iter().zip(given).map(|(fact, shape)| fact.with_shape(shape));
        Ok((inputs.collect(), outputs, owned(known.observed.into())))
    }

    fn translate(&self, op: &dyn InferenceOp, mut at: Translation) -> TractResult<TVec<OutletId>> {
        if !self.applies(self.observe(op, at.source, at.node)?.len()) {
            return at.by(op);
        }
        let shape = |input: &OutletId| Ok(at.target.outlet_fact(*input)?.shape.to_tvec());
        let given = at.inputs.iter().map(shape).collect::<TractResult<Vec<_>>>()?;
        for (index, shape) in self.relabelled(&given).into_iter().enumerate() {
            if shape != given[index] {
                let name = format!("{}.input-{index}", at.node.name);
                let relabel = AssertShape { shape, reshapes: false };
                at.inputs[index] = at.target.add_op(name, relabel, &[at.inputs[index]])?[0];
            }
        }
        at.by(op)
    }
}
