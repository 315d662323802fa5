//! A part of a model whose shapes all follow from those of its inputs.

use super::graph::{Call, Constants, Value};
use super::guards::Guards;
use super::typing::{Typer, fold};
use std::collections::HashSet;
use tract_core::internal::*;

pub enum Piece {
    Calls(Calls),
    /// A whole model that tract has typed already.
    Typed(TypedModel),
}

pub struct Calls {
    pub calls: Vec<Arc<Call>>,
    pub constants: Constants,
    /// With their names.
    pub inputs: Vec<(Value, String)>,
    /// Values that are computed in a run, and that each plan takes for constants.
    pub parameters: Vec<Value>,
    pub outputs: Vec<Value>,
}

impl Piece {
    /// The model for these inputs, whose sizes may have symbols of `scope`.
    pub fn typed(
        &self,
        scope: &SymbolScope,
        inputs: &[TypedFact],
        parameters: &[TValue],
    ) -> TractResult<(TypedModel, Guards)> {
        match self {
            Self::Calls(calls) => calls.typed(scope, inputs, parameters),
            Self::Typed(model) => Ok((with_sizes(model, inputs)?, Guards::default())),
        }
    }
}

fn with_sizes(model: &TypedModel, inputs: &[TypedFact]) -> TractResult<TypedModel> {
    let mut sizes = HashMap::new();
    for (index, given) in inputs.iter().enumerate() {
        for (dim, len) in model.input_fact(index)?.shape.iter().zip(given.shape.iter()) {
            if let (TDim::Sym(symbol), TDim::Val(_)) = (dim, len) {
                sizes.entry(symbol.clone()).or_insert_with(|| len.clone());
            }
        }
    }
    if sizes.is_empty() { Ok(model.clone()) } else { model.set_symbols(&sizes) }
}

impl Calls {
    fn typed(
        &self,
        scope: &SymbolScope,
        inputs: &[TypedFact],
        parameters: &[TValue],
    ) -> TractResult<(TypedModel, Guards)> {
        let mut typer = Typer { constants: self.constants.clone(), ..Typer::default() };
        typer.model.symbols = scope.clone();
        let given = parameters.iter().map(|value| value.clone().into_arc_tensor());
        typer.constants.extend(self.parameters.iter().copied().zip(given));
        for ((value, name), fact) in self.inputs.iter().zip(inputs) {
            typer.source(*value, name, fact.clone())?;
            if let Some(shape) = fact.shape.as_concrete().filter(|shape| shape.contains(&0)) {
                typer.constants.insert(*value, Tensor::zero_dt(fact.datum_type, shape)?.into());
            }
        }
        let is_symbolic = inputs.iter().any(|fact| !fact.shape.is_concrete());
        let mut guards = Guards::default();
        typer.model.nodes.iter().try_for_each(|source| guards.watch_node(&typer.model, source))?;
        let needed = self.needed();
        for call in &self.calls {
            let mut add = || {
                let is_needed = call.outputs.iter().any(|output| needed.contains(output));
                if let Some(outputs) = fold(call, &typer.constants, is_needed)? {
                    typer.constants.extend(call.outputs.iter().copied().zip(outputs));
                    return Ok(());
                }
                let first = typer.model.nodes.len();
                typer.add(call)?;
                if is_symbolic { guards.watch(&mut typer, call, first) } else { Ok(()) }
            };
            add().with_context(|| call.to_string())?;
        }
        let outputs = self.outputs.iter().map(|&output| typer.plain_outlet(output));
        let outputs = outputs.collect::<TractResult<TVec<_>>>()?;
        typer.model.select_output_outlets(&outputs)?;
        Ok((typer.model, guards))
    }

    /// The values that a parameter is computed from.
    fn needed(&self) -> HashSet<Value> {
        let mut needed = HashSet::new();
        for call in self.calls.iter().rev() {
            needed.extend(&call.parameters);
            let is_needed = call.outputs.iter().any(|output| needed.contains(output));
            if is_needed && !super::operators::reads_only_shapes(&call.op_type) {
                needed.extend(&call.inputs);
            }
        }
        needed
    }
}
