//! Wires nodes into a typed model one by one, from inputs whose types and shapes are known.
//!
//! Unlike tract's analysis, this never reasons backwards, and it keeps integers as i64: tract's own
//! type for sizes is very slow in large tensors.

use super::empty::{empty_summands, reversed_slice};
use super::graph::{Call, Constants, Value};
use super::operators;
use crate::ops::assert_shape::AssertShape;
use crate::ops::wiring::Wiring;
use crate::spec::limits;
use tract_core::ops::cast::{Cast, cast};
use tract_onnx::prelude::InferenceModelExt;
use tract_onnx::tract_hir::internal::*;

/// A constant may always grow to this many bytes, and else to what dequantizing makes of it.
const FREE_BYTES: usize = 4 << 20;
const MAX_GROWTH: usize = 4;

/// tract moves each slice of a concatenation onto each of its parts. With this many, an op that it
/// does not know stands in the way, or the graph would grow to the product of the two counts.
const MANY_PARTS: usize = 16;

#[derive(Default)]
pub struct Typer {
    pub model: TypedModel,
    /// They only become nodes once an op reads them.
    pub constants: Constants,
    pub wires: HashMap<Value, OutletId>,
}

impl Typer {
    pub fn source(&mut self, value: Value, name: &str, fact: TypedFact) -> TractResult<()> {
        let name = self.model.unique_name(name).into_owned();
        self.wires.insert(value, self.model.add_source(name, fact)?);
        Ok(())
    }

    pub fn outlet(&mut self, value: Value) -> TractResult<OutletId> {
        if let Some(outlet) = self.wires.get(&value) {
            return Ok(*outlet);
        }
        let constant = self.constants.get(&value).context("a node has left out an output")?;
        let outlet = self.model.add_const(format!("constant {value}"), constant.clone())?;
        self.wires.insert(value, outlet);
        Ok(outlet)
    }

    /// As `outlet`, with symbolic sizes as i64.
    pub fn plain_outlet(&mut self, value: Value) -> TractResult<OutletId> {
        let outlet = self.outlet(value)?;
        self.as_i64(outlet)
    }

    fn as_i64(&mut self, mut outlet: OutletId) -> TractResult<OutletId> {
        if self.model.outlet_fact(outlet)?.datum_type != DatumType::TDim {
            return Ok(outlet);
        }
        let node = self.model.node(outlet.node);
        let name = self.model.unique_name(format!("{}.i64", node.name)).into_owned();
        if node.op_is::<Cast>() {
            outlet = node.inputs[0];
        }
        Ok(self.model.add_op(name, cast(DatumType::I64), &[outlet])?[0])
    }

    pub fn add(&mut self, call: &Call) -> TractResult<()> {
        let inputs = call.inputs.iter().map(|&input| self.outlet(input));
        let mut inputs = inputs.collect::<TractResult<TVec<_>>>()?;
        if let Some(data) =
            inputs.first().map(|input| self.model.outlet_fact(*input)).transpose()?
            && let Some(shape) = data.shape.as_concrete()
            && let Some(sliced) = reversed_slice(call, shape, &self.constants)
        {
            self.constants
                .insert(call.outputs[0], Tensor::zero_dt(data.datum_type, &sliced)?.into());
            return Ok(());
        }
        let is_data =
            |input: &OutletId| self.model.outlet_fact(*input).is_ok_and(|it| it.konst.is_none());
        if inputs.iter().any(is_data) {
            for (input, value) in inputs.iter_mut().zip(&call.inputs) {
                if !call.parameters.contains(value) {
                    *input = self.as_i64(*input)?;
                }
            }
        }
        let mut outputs = wire(call, &mut self.model, &inputs)?;
        if call.op_type == "Concat" && inputs.len() >= MANY_PARTS {
            let fact = self.model.outlet_fact(outputs[0])?;
            let barrier = AssertShape { shape: fact.shape.to_tvec(), reshapes: false };
            let name = self.model.unique_name(format!("{}.whole", call.name)).into_owned();
            outputs = self.model.add_op(name, barrier, &outputs)?;
        }
        call.outputs.iter().zip(outputs).try_for_each(|(value, outlet)| self.record(*value, outlet))
    }

    fn record(&mut self, value: Value, outlet: OutletId) -> TractResult<()> {
        let fact = self.model.outlet_fact(outlet)?;
        if let Some(shape) = fact.shape.as_concrete() {
            limits::byte_size(shape, fact.datum_type.size_of())?;
        }
        match fact.konst.clone().map(plain) {
            Some(Ok(constant)) => drop(self.constants.insert(value, constant)),
            // A shape with symbols in it.
            Some(Err(_)) => drop(self.wires.insert(value, outlet)),
            None => {
                let outlet = self.as_i64(outlet)?;
                self.wires.insert(value, outlet);
            }
        }
        Ok(())
    }
}

/// With i64 in place of tract's own type for sizes.
pub fn plain(tensor: Arc<Tensor>) -> TractResult<Arc<Tensor>> {
    match tensor.datum_type() {
        DatumType::TDim => Ok(tensor.cast_to::<i64>()?.into_owned().into()),
        _ => Ok(tensor),
    }
}

fn wire(call: &Call, target: &mut TypedModel, inputs: &[OutletId]) -> TractResult<TVec<OutletId>> {
    // An expansion finds its facts as it is wired. Its rules only refuse valid forms of some nodes.
    let needs_analysis = !call.op.as_op().is::<Box<dyn Expansion>>();
    let mut source = InferenceModel { symbols: target.symbols.clone(), ..Default::default() };
    let mut mapping = HashMap::new();
    let mut sources = vec![];
    for (index, input) in inputs.iter().enumerate() {
        let fact = needs_analysis.then(|| target.outlet_fact(*input).map(InferenceFact::from));
        let outlet =
            source.add_source(format!("input {index}"), fact.transpose()?.unwrap_or_default())?;
        mapping.insert(outlet, *input);
        sources.push(outlet);
    }
    let name = target.unique_name(&call.name).into_owned();
    let outputs = source.wire_node(name, call.op.clone(), &sources)?;
    ensure!(
        outputs.len() >= call.outputs.len(),
        "there are {} outputs, expected {}",
        call.outputs.len(),
        outputs.len()
    );
    let analysis = if needs_analysis { source.analyse(false).map(drop) } else { Ok(()) };
    let node = source.node(outputs[0].node);
    node.op.to_typed(&source, node, target, &mapping).or_else(|error| analysis.and(Err(error)))
}

/// The outputs of a node whose inputs are all among `constants`. Unless they are `needed`, also
/// `None` if they would take much more memory than those.
pub fn fold(
    call: &Call,
    constants: &Constants,
    needed: bool,
) -> TractResult<Option<Vec<Arc<Tensor>>>> {
    rule_if!(!operators::is_random(&call.op_type));
    let inputs = call.inputs.iter().map(|input| Some((*input, constants.get(input)?.clone())));
    rule_if_some!(inputs = inputs.collect::<Option<Constants>>());
    if operators::selects(&call.op_type) {
        let inputs = call.inputs.iter().map(|input| inputs[input].clone().into_tvalue());
        let outputs = call.op.eval(&EvalContext::out_of_plan(), inputs.collect())?;
        return Ok(Some(outputs.into_iter().map(TValue::into_arc_tensor).collect()));
    }
    let given: usize =
        inputs.values().map(|input| input.len() * input.datum_type().size_of()).sum();
    let mut typer = Typer { constants: inputs, ..Typer::default() };
    // tract's sum panics on an empty tensor, so it is only asked for the shape.
    if let Some(empty) = empty_summands(call, &typer.constants).cloned() {
        typer.source(call.inputs[0], "empty", empty.datum_type().fact(empty.shape()))?;
        typer.add(call)?;
        let sum = typer.outlet(call.outputs[0])?;
        let shape = typer.model.outlet_fact(sum)?.shape.as_concrete().context("no shape")?;
        return Ok(Some(vec![Tensor::zero_dt(empty.datum_type(), shape)?.into()]));
    }
    typer.add(call)?;
    if let Some(outputs) = call.outputs.iter().map(|it| typer.constants.get(it).cloned()).collect()
    {
        return Ok(Some(outputs));
    }
    let outputs = call.outputs.iter().map(|&output| typer.plain_outlet(output));
    let outputs = outputs.collect::<TractResult<TVec<_>>>()?;
    let size =
        |output: &OutletId| typer.model.outlet_fact(*output).ok()?.mem_size().to_usize().ok();
    let made = outputs.iter().map(size).sum::<Option<usize>>();
    rule_if!(needed || made.is_some_and(|made| made <= FREE_BYTES.max(MAX_GROWTH * given)));
    typer.model.select_output_outlets(&outputs)?;
    let outputs = typer.model.into_runnable()?.run(tvec![])?;
    Ok(Some(outputs.into_iter().map(TValue::into_arc_tensor).collect()))
}
