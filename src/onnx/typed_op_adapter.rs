//! Puts a typed op in an ONNX graph. Its `output_facts` is then the only rule for shapes.

use tract_onnx::tract_hir::infer::{Factoid, InferenceNode, InferenceOp};
use tract_onnx::tract_hir::internal::*;

/// Enough for the scales of any tensor, or the sizes of a pyramid.
const MAX_PARAMETERS: usize = 128;

/// Wires an op into a typed model.
pub trait Wire:
    Fn(&mut TypedModel, &str, &[OutletId]) -> TractResult<TVec<OutletId>> + Send + Sync + 'static
{
}

impl<F> Wire for F where
    F: Fn(&mut TypedModel, &str, &[OutletId]) -> TractResult<TVec<OutletId>>
        + Send
        + Sync
        + 'static
{
}

#[derive(Clone)]
pub struct TypedOpAdapter {
    pub name: &'static str,
    pub outputs: usize,
    /// The first input that decides the output's shape, if any.
    pub shape_input: Option<usize>,
    pub wire: Arc<dyn Wire>,
}

impl TypedOpAdapter {
    fn model(&self, inputs: impl Iterator<Item = TypedFact>) -> TractResult<TypedModel> {
        let mut model = TypedModel::default();
        let mut wires = tvec![];
        for (index, fact) in inputs.enumerate() {
            wires.push(match fact.konst {
                Some(value) => model.add_const(format!("input {index}"), value)?,
                None => model.add_source(format!("input {index}"), fact)?,
            });
        }
        let outputs = (self.wire)(&mut model, self.name, &wires)?;
        model.select_output_outlets(&outputs)?;
        Ok(model)
    }
}

pub fn owned(facts: TVec<&InferenceFact>) -> TVec<InferenceFact> {
    facts.into_iter().cloned().collect()
}

/// With its value, if that could be a shape, or is small and `decides_shape`.
fn typed_fact(fact: &InferenceFact, decides_shape: bool) -> Option<TypedFact> {
    let typed = fact.datum_type.concretize()?.fact(fact.shape.concretize()?);
    let is_shape = |value: &Arc<Tensor>| {
        let is_integer = matches!(value.datum_type(), DatumType::I64 | DatumType::TDim);
        (is_integer && value.rank() <= 1) || (decides_shape && value.len() <= MAX_PARAMETERS)
    };
    Some(TypedFact { konst: fact.value.concretize().filter(is_shape), ..typed })
}

impl std::fmt::Debug for TypedOpAdapter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for TypedOpAdapter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.wire, &other.wire)
    }
}

impl Eq for TypedOpAdapter {}

impl Op for TypedOpAdapter {
    fn name(&self) -> StaticName {
        self.name.into()
    }

    not_a_typed_op!();
}

impl EvalOp for TypedOpAdapter {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let facts = inputs.iter().map(|input| input.datum_type().fact(input.shape()));
        SimplePlan::new(self.model(facts)?)?.run(inputs)
    }
}

impl InferenceOp for TypedOpAdapter {
    fn infer_facts(
        &mut self,
        inputs: TVec<&InferenceFact>,
        outputs: TVec<&InferenceFact>,
        observed: TVec<&InferenceFact>,
    ) -> TractResult<(TVec<InferenceFact>, TVec<InferenceFact>, TVec<InferenceFact>)> {
        ensure!(
            outputs.len() == self.outputs,
            "there are {} outputs, expected {}",
            outputs.len(),
            self.outputs
        );
        let mut outputs = owned(outputs);
        let first_shape = self.shape_input.unwrap_or(usize::MAX);
        let typed = inputs.iter().enumerate().map(|(at, fact)| typed_fact(fact, at >= first_shape));
        if let Some(typed) = typed.collect::<Option<TVec<_>>>() {
            let model = self.model(typed.into_iter())?;
            // Symbols for a run-time shape are only made for good when the op is translated.
            let dynamic = self.shape_input.is_some()
                && model.nodes().iter().any(|node| node.op.mints_runtime_symbols());
            for (index, output) in outputs.iter_mut().enumerate() {
                let fact = model.output_fact(index)?;
                let dims = fact.shape.iter().map(|dim| match dynamic && dim.as_i64().is_none() {
                    true => DimFact::default(),
                    false => dim.clone().into(),
                });
                *output = output.unify(&InferenceFact::dt_shape(
                    fact.datum_type,
                    ShapeFactoid::closed(dims.collect()),
                ))?;
            }
        }
        Ok((owned(inputs), outputs, owned(observed)))
    }

    fn nboutputs(&self) -> TractResult<usize> {
        Ok(self.outputs)
    }

    fn to_typed(
        &self,
        _: &InferenceModel,
        node: &InferenceNode,
        target: &mut TypedModel,
        mapping: &HashMap<OutletId, OutletId>,
    ) -> TractResult<TVec<OutletId>> {
        let inputs: TVec<_> = node.inputs.iter().map(|input| mapping[input]).collect();
        (self.wire)(target, &node.name, &inputs)
    }

    as_op!();
}
