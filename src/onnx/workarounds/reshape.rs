//! A Reshape whose symbolic sizes tract cannot match up, and so refuses. The run checks them.

use super::workaround::{Rewired, Workaround, facts};
use crate::onnx::stock::{Built, hooked};
use crate::ops::assert_shape::AssertShape;
use crate::ops::wiring::Wiring;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

pub fn build(context: &ParsingContext, node: &NodeProto) -> Built {
    let allow_zero = node.get_attr_opt::<i64>("allowzero")?.is_some_and(|flag| flag != 0);
    let workaround =
        Workaround::new(move |model, name, inputs| reshape(model, name, inputs, allow_zero));
    hooked(context, node, workaround)
}

/// Two sets of values for the symbols in `dims`: all distinct, and multiples of every usual stride.
fn samples<'a>(dims: impl Iterator<Item = &'a TDim>) -> [SymbolValues; 2] {
    let symbols: std::collections::BTreeSet<_> = dims.flat_map(TDim::symbols).collect();
    [1, 2].map(|first| {
        symbols
            .iter()
            .zip(first..)
            .fold(SymbolValues::default(), |values, (symbol, at)| values.with(symbol, 384 * at))
    })
}

fn reshape(model: &mut TypedModel, name: &str, inputs: &[OutletId], allow_zero: bool) -> Rewired {
    rule_if_let!([input, TypedFact { konst: Some(request), .. }] = &facts(model, inputs)?[..]);
    let request = request.cast_to::<TDim>()?;
    let request = request.try_as_plain_ram()?.as_slice::<TDim>()?;
    rule_if!(compute_shape_with_onnx_rules(&input.shape, request, allow_zero).is_err());
    let [first, second] = samples(input.shape.iter().chain(request)).map(|values| {
        let sampled = |dims: &[TDim]| dims.iter().map(|dim| dim.eval(&values)).collect::<TVec<_>>();
        compute_shape_with_onnx_rules(&sampled(&input.shape), &sampled(request), allow_zero).ok()
    });
    rule_if_some!((first, second) = first.zip(second));
    let dim = |(axis, dim): (usize, &TDim)| match dim.as_i64() {
        Some(-1) => (first[axis] == second[axis]).then(|| first[axis].clone()),
        Some(0) if !allow_zero => Some(input.shape[axis].clone()),
        _ => Some(dim.clone()),
    };
    rule_if_some!(shape = request.iter().enumerate().map(dim).collect());
    model.add_op(name, AssertShape { shape, reshapes: true }, &inputs[..1]).map(Some)
}
