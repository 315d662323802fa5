//! The sizes on which a symbolic plan gives what a plan for those very sizes would.
//!
//! tract assumes that a symbolic size is never broadcast, never empty and never clamped by a slice.
//! These are those assumptions, written down so that each run can check them.

use super::graph::Call;
use super::typing::Typer;
use crate::ops::assert_shape::AssertShape;
use crate::ops::wiring::Wiring;
use std::collections::HashSet;
use tract_core::internal::*;
use tract_core::ops::array::{Slice, StridedSlice};

/// Some graphs double their expressions at each node, and would never load.
const MAX_TERMS: usize = 200;

/// Expressions that must not be negative.
#[derive(Default)]
pub struct Guards(HashSet<TDim>);

impl Guards {
    pub fn hold(&self, symbols: &SymbolValues) -> bool {
        self.0.iter().all(|dim| dim.eval_to_i64(symbols).is_ok_and(|value| value >= 0))
    }

    fn at_least(&mut self, dim: &TDim, least: i64) -> TractResult<()> {
        if dim.as_i64().is_none() {
            ensure!(terms(dim) <= MAX_TERMS, "a size has more than {MAX_TERMS} terms");
            self.0.insert(TDim::Add(vec![dim.clone(), TDim::Val(-least)]));
        }
        Ok(())
    }

    /// Takes in what `typer` has assumed for `call`, whose nodes start at `first`.
    pub fn watch(&mut self, typer: &mut Typer, call: &Call, first: usize) -> TractResult<()> {
        for output in &call.outputs {
            settle_broadcast(typer, *output)?;
        }
        let model = &typer.model;
        for outlet in call.parameters.iter().filter_map(|parameter| typer.wires.get(parameter)) {
            let value =
                model.outlet_fact(*outlet)?.konst.as_ref().context("a size is not known")?;
            let plain = value.try_as_plain_ram()?;
            // 0 and negative values have meanings of their own to Reshape and Slice.
            plain
                .as_slice::<TDim>()
                .unwrap_or_default()
                .iter()
                .try_for_each(|dim| self.at_least(dim, 1))?;
        }
        for node in &model.nodes[first..] {
            self.watch_node(model, node)?;
            if node.op_is::<StridedSlice>()
                && let Some(patch) = node.op.declutter(model, node)?
            {
                patch.nodes.iter().try_for_each(|node| self.watch_node(&patch, node))?;
            }
        }
        Ok(())
    }

    pub fn watch_node(&mut self, model: &TypedModel, node: &TypedNode) -> TractResult<()> {
        if let Some(Slice { axis, start, end }) = node.op_as() {
            self.at_least(start, 0)?;
            self.at_least(&(model.outlet_fact(node.inputs[0])?.shape[*axis].clone() - end), 0)?;
        }
        let mut dims = node.outputs.iter().flat_map(|output| output.fact.shape.iter());
        dims.try_for_each(|dim| self.at_least(dim, 2))
    }
}

/// Sizes above 1 only broadcast if they are equal, so one of them can stand for all.
fn settle_broadcast(typer: &mut Typer, value: usize) -> TractResult<()> {
    let Some(outlet) = typer.wires.get_mut(&value) else { return Ok(()) };
    let given = typer.model.outlet_fact(*outlet)?.shape.to_tvec();
    let settle = |dim: &TDim| match dim {
        TDim::Broadcast(sizes) => {
            sizes.iter().min_by_key(|it| (it.as_i64().is_none(), terms(it))).unwrap_or(dim).clone()
        }
        _ => dim.clone(),
    };
    if given.iter().any(|dim| matches!(dim, TDim::Broadcast(_))) {
        let name = typer.model.unique_name(format!("sizes of {value}")).into_owned();
        let relabel = AssertShape { shape: given.iter().map(settle).collect(), reshapes: false };
        *outlet = typer.model.add_op(name, relabel, &[*outlet])?[0];
    }
    Ok(())
}

fn terms(dim: &TDim) -> usize {
    1 + match dim {
        TDim::Val(_) | TDim::Sym(_) => 0,
        TDim::Add(all)
        | TDim::Mul(all)
        | TDim::Broadcast(all)
        | TDim::Min(all)
        | TDim::Max(all) => all.iter().map(terms).sum(),
        TDim::MulInt(_, inner) | TDim::Div(inner, _) => terms(inner),
        TDim::Ge(left, right) | TDim::Eq(left, right) => terms(left) + terms(right),
    }
}
