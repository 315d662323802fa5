//! What reshapes, transposes and slices make of a tensor, without moving its data.

use super::proof::{quotient, same};
use crate::spec::grid_expr::SymbolicStrides;
use crate::spec::strided_index::Step;
use std::collections::VecDeque;
use tract_core::internal::*;
use tract_num_traits::Zero;

/// A change of shape that moves no data in a [`View`].
#[derive(Clone, Debug)]
pub enum Change {
    Axes(AxisOp),
    Slice {
        axis: usize,
        start: TDim,
        len: TDim,
    },
    Broadcast(TVec<TDim>),
    /// The inverse of a slice. Only the positions that the slice held may be read afterwards.
    Embed {
        axis: usize,
        start: TDim,
        len: TDim,
    },
}

/// Each axis is a nest of loops over the original tensor, with none of length 1.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub offset: TDim,
    pub axes: Vec<Vec<Step<TDim>>>,
}

fn nest(len: &TDim, stride: TDim) -> Vec<Step<TDim>> {
    if len.is_one() { vec![] } else { vec![Step { len: len.clone(), stride }] }
}

fn product(a: &TDim, b: &TDim) -> TDim {
    a.clone() * b
}

/// Joins the loops that continue one another.
pub fn merged<'a>(steps: impl IntoIterator<Item = &'a Step<TDim>>) -> Vec<Step<TDim>> {
    let mut merged: Vec<Step<TDim>> = vec![];
    for step in steps {
        match merged.last_mut() {
            Some(outer) if same(&outer.stride, &product(&step.len, &step.stride)) => {
                *outer = Step { len: product(&outer.len, &step.len), stride: step.stride.clone() };
            }
            _ => merged.push(step.clone()),
        }
    }
    merged
}

impl View {
    /// A whole tensor.
    pub fn of(shape: &[TDim]) -> Self {
        let axes = shape
            .iter()
            .enumerate()
            .map(|(axis, len)| nest(len, shape[axis + 1..].iter().product()));
        Self { offset: TDim::Val(0), axes: axes.collect() }
    }

    /// Counts positions along one axis of a tensor, and ignores the others.
    pub fn along(shape: &[TDim], along: usize) -> Self {
        let axes = shape
            .iter()
            .enumerate()
            .map(|(axis, len)| nest(len, TDim::Val((axis == along).into())));
        Self { offset: TDim::Val(0), axes: axes.collect() }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step<TDim>> {
        self.axes.iter().flatten()
    }

    pub fn strides(&self) -> SymbolicStrides {
        SymbolicStrides { offset: self.offset.clone(), steps: merged(self.steps()).into() }
    }

    /// Whether some element is seen more than once.
    pub fn repeats(&self) -> bool {
        self.steps().any(|step| step.stride.is_zero())
    }

    /// The first and the last element, if they are known.
    pub fn span(&self) -> Option<(i64, i64)> {
        let reach: TDim = self.steps().map(|step| (step.len.clone() - 1) * &step.stride).sum();
        Some((self.offset.as_i64()?, (reach + &self.offset).as_i64()?))
    }

    /// `None` if no nest of loops describes the result.
    pub fn after<'a>(self, changes: impl IntoIterator<Item = &'a Change>) -> Option<Self> {
        changes.into_iter().try_fold(self, Self::change)
    }

    fn change(mut self, change: &Change) -> Option<Self> {
        match change {
            Change::Axes(AxisOp::Add(axis)) => self.axes.insert(*axis, vec![]),
            Change::Axes(AxisOp::Rm(axis)) => drop(self.axes.remove(*axis)),
            Change::Axes(AxisOp::Move(from, to)) => {
                let axis = self.axes.remove(*from);
                self.axes.insert(*to, axis);
            }
            Change::Axes(AxisOp::Reshape(at, from, to)) => {
                let mut steps = merged(self.axes[*at..][..from.len()].iter().flatten()).into();
                let axes: Option<Vec<_>> = to.iter().map(|len| take(&mut steps, len)).collect();
                self.axes.splice(*at..at + from.len(), axes.filter(|_| steps.is_empty())?);
            }
            Change::Slice { axis, start, len } | Change::Embed { axis, start, len } => {
                // Only the outermost loop can be cut.
                let steps = merged(&self.axes[*axis]);
                let (stride, inner) =
                    steps.split_first().map_or((TDim::Val(0), &[][..]), |(outer, inner)| {
                        (outer.stride.clone(), inner)
                    });
                let unit = inner.iter().map(|step| &step.len).product();
                let shift = product(&quotient(start, &unit)?, &stride);
                self.offset = if matches!(change, Change::Slice { .. }) {
                    self.offset + shift
                } else {
                    self.offset - shift
                };
                self.axes[*axis] = [&nest(&quotient(len, &unit)?, stride), inner].concat();
            }
            Change::Broadcast(shape) => {
                for (steps, len) in self.axes.iter_mut().zip(shape) {
                    if steps.is_empty() {
                        *steps = nest(len, TDim::Val(0));
                    } else if !same(&steps.iter().map(|step| &step.len).product(), len) {
                        return None;
                    }
                }
            }
        }
        Some(self)
    }
}

/// Takes the outermost loops that make up `len`, splitting the last if need be.
fn take(steps: &mut VecDeque<Step<TDim>>, len: &TDim) -> Option<Vec<Step<TDim>>> {
    let mut taken = vec![];
    let mut left = len.clone();
    while !left.is_one() {
        let mut step = steps.pop_front()?;
        match quotient(&left, &step.len) {
            Some(rest) => left = rest,
            None => {
                let inner = Step { len: quotient(&step.len, &left)?, stride: step.stride };
                step = Step {
                    len: std::mem::replace(&mut left, TDim::Val(1)),
                    stride: product(&inner.len, &inner.stride),
                };
                steps.push_front(inner);
            }
        }
        taken.push(step);
    }
    Some(taken)
}
