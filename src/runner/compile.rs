//! Makes optimized plans of a piece.

use super::guards::Guards;
use super::options::RunnerOptions;
use super::piece::Piece;
use crate::panics;
use crate::precision::WidenF16;
use tract_core::internal::*;
use tract_core::transform::ModelTransform;

pub type Plan = Arc<TypedRunnableModel>;

/// The type and the shape of each input.
pub type Signature = TVec<(DatumType, TVec<usize>)>;

pub fn signature(inputs: &[TValue]) -> Signature {
    inputs.iter().map(|input| (input.datum_type(), input.shape().into())).collect()
}

pub fn facts(signature: &Signature) -> Vec<TypedFact> {
    signature.iter().map(|(datum_type, shape)| datum_type.fact(shape)).collect()
}

fn optimize(model: TypedModel, options: &RunnerOptions) -> TractResult<Plan> {
    options.optimize(WidenF16.transform_into(model)?)?.into_runnable()
}

pub fn specialize(
    piece: &Piece,
    signature: &Signature,
    parameters: &[TValue],
    options: &RunnerOptions,
) -> TractResult<Plan> {
    let (model, _) = piece.typed(&SymbolScope::default(), &facts(signature), parameters)?;
    optimize(model, options)
}

/// A plan with a symbol for each size that has been seen to change.
pub struct SymbolicPlan {
    /// Symbols are only valid while this lives.
    _scope: SymbolScope,
    inputs: Vec<TypedFact>,
    /// `None` if tract cannot make one.
    plan: Option<(Plan, Guards)>,
}

impl SymbolicPlan {
    /// Sizes that were equal in all `samples` share a symbol. The samples have equal types and ranks.
    pub fn new(piece: &Piece, samples: &[Signature], options: &RunnerOptions) -> Self {
        let scope = SymbolScope::default();
        let mut symbols = HashMap::new();
        let mut inputs = facts(&samples[0]);
        for (index, input) in inputs.iter_mut().enumerate() {
            for axis in 0..input.rank() {
                let lens: Vec<_> = samples.iter().map(|sample| sample[index].1[axis]).collect();
                if lens.iter().any(|len| *len != lens[0]) {
                    let symbol =
                        symbols.entry(lens).or_insert_with(|| scope.new_with_prefix("size"));
                    input.shape.set(axis, symbol.clone().into());
                }
            }
        }
        let plan = panics::as_error(|| {
            let (model, guards) = piece.typed(&scope, &inputs, &[])?;
            Ok((optimize(model, options)?, guards))
        });
        let plan =
            plan.inspect_err(|error| log::info!("there is no symbolic plan: {error:#}")).ok();
        Self { _scope: scope, inputs, plan }
    }

    /// The values of the symbols, if `inputs` are of the form that this was made for.
    pub fn bind(&self, inputs: &Signature) -> Option<SymbolValues> {
        let mut symbols = SymbolValues::default();
        for (fact, (_, shape)) in self.inputs.iter().zip(inputs) {
            for (dim, &len) in fact.shape.iter().zip(shape) {
                match dim {
                    TDim::Sym(symbol) if symbols.get(symbol).is_none() => {
                        symbols.set(symbol, len as i64)
                    }
                    _ => (dim.eval_to_i64(&symbols).ok()? == len as i64).then_some(())?,
                }
            }
        }
        Some(symbols)
    }

    pub fn plan_for(&self, inputs: &Signature) -> Option<&Plan> {
        let (plan, guards) = self.plan.as_ref()?;
        guards.hold(&self.bind(inputs)?).then_some(plan)
    }
}
