//! Finds the samples that a weighted sum is made of.

use crate::algebra::view::Change;
use crate::ops::GridSample;
use crate::ops::grid_sample::trace::RoundTrip;
use crate::ops::pattern::{is_binary, sole_consumer};
use crate::ops::quantization::Quantized;
use crate::spec::quantizer::Quantizer;
use tract_core::internal::*;
use tract_core::ops::array::TypedConcat;
use tract_core::ops::identity::Identity;
use tract_core::ops::math::Mul;
use tract_core::ops::nn::{Reduce, Reducer};
use tract_core::ops::quant::DequantizeLinearF32;

pub struct WeightedSum<'m> {
    pub samples: OutletId,
    pub product: &'m TypedNode,
    pub sum: &'m TypedNode,
}

/// A GridSample whose output is `[batch, channels, queries, samples]`.
pub struct Term<'m> {
    pub node: &'m TypedNode,
    /// They cut that output out of the product.
    pub changes: Vec<Change>,
    /// What it goes through on its way there.
    pub quantizers: Vec<Quantizer>,
}

fn converts(node: &TypedNode) -> bool {
    node.op_is::<DequantizeLinearF32>() || Quantized::by(node).is_some()
}

/// The first reader of `outlet` that `skips` does not hold for, and what it reads.
fn downstream(
    model: &TypedModel,
    mut outlet: OutletId,
    skips: impl Fn(&TypedNode) -> bool,
) -> Option<(OutletId, &TypedNode)> {
    loop {
        let next = sole_consumer(model, outlet)?;
        if !skips(next) {
            return Some((outlet, next));
        }
        outlet = next.id.into();
    }
}

impl<'m> WeightedSum<'m> {
    /// That of which the samples of `node` are a part.
    pub fn after(model: &'m TypedModel, node: &TypedNode) -> Option<Self> {
        let moves = |it: &TypedNode| {
            it.op_is::<AxisOp>() || it.op_is::<Identity>() || it.op_is::<TypedConcat>()
        };
        let (samples, product) = downstream(model, node.id.into(), |it| moves(it) || converts(it))?;
        let (_, sum) = downstream(model, product.id.into(), converts)?;
        let fits = is_binary::<Mul>(product)
            && sum.op_as::<Reduce>().is_some_and(|op| op.reducer == Reducer::Sum)
            && model.outlet_fact(samples).ok()?.shape == product.outputs[0].fact.shape;
        fits.then_some(Self { samples, product, sum })
    }

    pub fn weights(&self) -> OutletId {
        self.product.inputs[usize::from(self.product.inputs[0] == self.samples)]
    }

    /// What lies between the product and the sum.
    pub fn product_quantizers(&self, model: &TypedModel) -> Option<Vec<Quantizer>> {
        let mut quantizers = vec![];
        let mut node = model.node(self.sum.inputs[0].node);
        while node.id != self.product.id {
            let trip = RoundTrip::ending_in(model, node)?;
            quantizers.insert(0, trip.quantizer);
            node = model.node(trip.first.inputs[0].node);
        }
        Some(quantizers)
    }

    /// `None` unless the samples are all GridSample's, and nothing else reads them.
    pub fn terms(&self, model: &'m TypedModel) -> Option<Vec<Term<'m>>> {
        let mut terms = vec![];
        let private =
            |outlet: OutletId| sole_consumer(model, outlet).map(|_| model.node(outlet.node));
        let mut pending =
            vec![Term { node: private(self.samples)?, changes: vec![], quantizers: vec![] }];
        while let Some(mut term) = pending.pop() {
            let node = term.node;
            if node.op_is::<GridSample>() {
                terms.push(term);
            } else if let Some(&TypedConcat { axis }) = node.op_as() {
                let mut end = node.outputs[0].fact.shape[axis].clone();
                for input in node.inputs.iter().rev() {
                    let len = model.outlet_fact(*input).ok()?.shape[axis].clone();
                    end -= &len;
                    let changes =
                        [&term.changes[..], &[Change::Slice { axis, start: end.clone(), len }]]
                            .concat();
                    pending.push(Term {
                        node: private(*input)?,
                        changes,
                        quantizers: term.quantizers.clone(),
                    });
                }
            } else {
                if let Some(op) = node.op_as::<AxisOp>() {
                    term.changes.push(Change::Axes(op.recip()));
                } else if node.op_is::<DequantizeLinearF32>() {
                    term.quantizers.insert(0, RoundTrip::ending_in(model, node)?.quantizer);
                } else if !node.op_is::<Identity>() && !converts(node) {
                    return None;
                }
                pending.push(Term { node: private(node.inputs[0])?, ..term });
            }
        }
        Some(terms)
    }
}
