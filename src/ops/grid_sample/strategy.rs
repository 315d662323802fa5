//! Says how a node will be run, without running it.

use super::GridSample;
use crate::exec::strategy::Strategy;
use crate::simd::SimdLevel;
use tract_core::internal::*;

/// The CPU's strategy for a GridSample, in words. `None` for other nodes, for sizes that only a run
/// knows, and where there is nothing to sample.
pub fn sampling_strategy(model: &TypedModel, node: &TypedNode) -> TractResult<Option<String>> {
    let Some(op) = node.op_as::<GridSample>() else { return Ok(None) };
    rule_if!(node.outputs[0].fact.shape.as_concrete().is_some_and(|shape| !shape.contains(&0)));
    // A strategy depends on types and sizes alone, so zeros stand in for the data.
    let mut inputs = TVec::new();
    for fact in model.node_input_facts(node.id)? {
        let Some(shape) = fact.shape.as_concrete() else { return Ok(None) };
        crate::spec::limits::byte_size(shape, fact.datum_type.size_of())?;
        inputs.push(Tensor::zero_dt(fact.datum_type, shape)?.into_tvalue());
    }
    let Ok(call) = op.bind(&inputs, &SymbolValues::default()) else { return Ok(None) };
    Ok(Some(Strategy::choose(SimdLevel::current()?.level, &call).to_string()))
}
