//! Short sums, written out term by term.

use super::{Tracer, preceded};
use crate::algebra::view::Change;
use crate::spec::formula::{Arithmetic, Formula};
use tract_core::internal::*;
use tract_core::ops::einsum::EinSum;
use tract_core::ops::nn::{Reduce, Reducer};

/// A longer sum is better left to tract.
const MAX_TERMS: i64 = 4;

fn pick(axis: usize, at: i64) -> Change {
    Change::Slice { axis, start: TDim::Val(at), len: TDim::Val(1) }
}

fn sum(count: i64, term: impl FnMut(i64) -> Option<Formula>) -> Option<Formula> {
    let terms = (count <= MAX_TERMS).then_some(0..count)?.map(term);
    terms.reduce(|sum, term| Some(Formula::binary(Arithmetic::Add, sum?, term?)))?
}

impl Tracer<'_> {
    /// A ReduceSum over one axis.
    pub(super) fn reduction(&mut self, node: &TypedNode, changes: &[Change]) -> Option<Formula> {
        let op = node.op_as::<Reduce>().filter(|op| op.reducer == Reducer::Sum)?;
        let &[axis] = &op.axes[..] else { return None };
        let count = self.model.outlet_fact(node.inputs[0]).ok()?.shape[axis].as_i64()?;
        sum(count, |at| self.follow(node.inputs[0], &preceded(pick(axis, at), changes)))
    }

    /// A matrix product, such as points times a homography. `changes` starts with a broadcast to
    /// the node's shape.
    pub(super) fn product(&mut self, node: &TypedNode, changes: &[Change]) -> Option<Formula> {
        let axes = &node.op_as::<EinSum>().filter(|_| node.inputs.len() == 2)?.axes;
        let is_plain =
            |axis: &Axis| axis.inputs.iter().chain(&axis.outputs).all(|at| at.len() <= 1);
        axes.iter_all_axes().all(is_plain).then_some(())?;
        let summed: Vec<_> =
            axes.iter_all_axes().filter(|axis| axis.outputs[0].is_empty()).collect();
        let [summed] = summed[..] else { return None };
        let [left, right] = [0, 1].map(|input| {
            let shape = &self.model.outlet_fact(node.inputs[input]).ok()?.shape;
            shape[*summed.inputs[input].first()?].as_i64()
        });
        let count = left.filter(|_| left == right)?;
        sum(count, |at| {
            self.fuel = self.fuel.checked_sub(1)?;
            let [left, right] = [0, 1].map(|input| {
                let aligned = aligned(axes, input, summed.inputs[input][0], at);
                self.follow(node.inputs[input], &[&aligned, changes].concat())
            });
            let term = Formula::binary(Arithmetic::Mul, left?, right?);
            // tract's sum starts from 0, so it is never -0, and a division by it would tell. Adding
            // the 0 to any term does the same, and the last is often the same for all points.
            Some(match at + 1 == count {
                true => Formula::binary(Arithmetic::Add, term, Formula::constant(0.0)),
                false => term,
            })
        })
    }
}

/// Takes position `at` of an input's `summed` axis, and gives the rest the axes of the output.
fn aligned(axes: &AxesMapping, input: usize, summed: usize, at: i64) -> Vec<Change> {
    let mut changes = vec![pick(summed, at), Change::Axes(AxisOp::Rm(summed))];
    // Where each axis has to go.
    let mut places: Vec<usize> =
        axes.axes(InOut::In(input)).filter_map(|axis| axis.outputs[0].first().copied()).collect();
    for place in 0..axes.rank(InOut::Out(0)) {
        let change = match places.iter().position(|wanted| *wanted == place) {
            Some(from) => {
                places.remove(from);
                AxisOp::Move(from, place)
            }
            None => AxisOp::Add(place),
        };
        places.insert(place, place);
        changes.push(Change::Axes(change));
    }
    changes
}
