//! Multi-scale deformable attention, which only a rewrite builds.

use super::list::Operator;
use super::{output_fact, set_symbols_in_dims};
use crate::exec;
use crate::host::buffers::Buffers;
use crate::spec::attention::{AttentionLevel, BoundLevel};
use crate::spec::limits;
use smallvec::SmallVec;
use tract_core::internal::*;
use tract_itertools::Itertools;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeformableAttention {
    /// `[batch, queries, heads, channels]`. To a level, each head is an item of the batch.
    pub shape: [TDim; 4],
    pub levels: Vec<AttentionLevel>,
    buffers: Buffers,
}

pub type BoundLevels<'a> = SmallVec<[BoundLevel<'a>; 4]>;

impl DeformableAttention {
    pub fn new(shape: [TDim; 4], levels: Vec<AttentionLevel>) -> TractResult<Self> {
        ensure!(!levels.is_empty(), "there is no level, expected at least one");
        Ok(Self { shape, levels, buffers: Buffers::default() })
    }

    fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.shape.iter_mut().chain(self.levels.iter_mut().flat_map(AttentionLevel::dims_mut))
    }

    /// The shape of the output, and what each level reads.
    pub fn bind<'a>(
        &'a self,
        inputs: &'a [TValue],
        symbols: &SymbolValues,
    ) -> TractResult<([usize; 4], BoundLevels<'a>)> {
        let [batch, queries, heads, channels] =
            self.shape.each_ref().map(|dim| limits::length(dim, symbols));
        let shape = [batch?, queries?, heads?, channels?];
        limits::byte_size(&shape, size_of::<f32>())?;
        let levels: BoundLevels = self
            .levels
            .iter()
            .map(|level| level.bind(inputs, shape, symbols))
            .collect::<TractResult<_>>()?;
        limits::check_work(levels.iter().map(|level| level.inputs.work()).sum())?;
        Ok((shape, levels))
    }

    /// Sums are f32 on every back end. The output has the type of the values, which tract's
    /// transforms may have changed. `bind` has accepted the inputs.
    pub fn output(&self, sums: TValue, inputs: &[TValue]) -> TractResult<TVec<TValue>> {
        match inputs[self.levels[0].input].datum_type() {
            DatumType::F32 => Ok(tvec![sums]),
            other => Ok(tvec![sums.cast_to_dt(other)?.into_owned().into()]),
        }
    }
}

impl Operator for DeformableAttention {
    const SHAPE_INPUT: Option<usize> = None;
}

impl Op for DeformableAttention {
    fn name(&self) -> StaticName {
        "DeformableAttention".into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        let level = |level: &AttentionLevel| {
            let count = level.grid_expr.shape.get(1).cloned().unwrap_or_default();
            let kind = if level.quantizers.is_empty() { "samples" } else { "quantized samples" };
            format!("fused: {count} {kind} of a {} image", level.sizes.iter().join(" x "))
        };
        Ok([self.levels[0].sampling.to_string()]
            .into_iter()
            .chain(self.levels.iter().map(level))
            .collect())
    }

    fn validation(&self) -> Validation {
        Validation::Rounding
    }

    op_as_typed_op!();
}

impl EvalOp for DeformableAttention {
    op_out_of_plan!();

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        super::fetch(&inputs)?;
        let (shape, levels) = self.bind(&inputs, context.symbols)?;
        let mut output = self.buffers.output(DatumType::F32, &shape)?;
        exec::attention::attend(&self.buffers, &levels, &mut output)?;
        self.output(output.into(), &inputs)
    }
}

impl TypedOp for DeformableAttention {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let values = inputs.get(self.levels[0].input).context("a level reads a missing input")?;
        Ok(tvec![output_fact(values.datum_type, &self.shape)?])
    }

    set_symbols_in_dims!();
    as_op!();
}
