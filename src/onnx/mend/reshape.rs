//! Symbolic sizes that agree on every input that a model accepts, which tract cannot prove.
//!
//! RAFT has `h / 8` rows by its own arithmetic and `(h + 7) / 8` by its convolutions. Where the two
//! meet, one is relabelled as the other, and the run checks that they agree.

use super::facts;
use super::wrapper::Remedied;
use crate::ops::relabel::Relabel;
use crate::ops::wiring::Wiring;
use tract_core::ops::array::TypedConcat;
use tract_core::ops::binary::TypedBinOp;
use tract_onnx::tract_hir::internal::*;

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

fn coincide(a: &TDim, b: &TDim) -> bool {
    a != b && samples([a, b].into_iter()).iter().all(|values| a.eval(values) == b.eval(values))
}

/// Gives later inputs the dimensions of the first, where they coincide. `None` if none do.
fn agreeing(model: &mut TypedModel, name: &str, inputs: &[OutletId]) -> Remedied {
    let (facts, mut wires) = (facts(model, inputs)?, TVec::from(inputs));
    for (index, fact) in facts.iter().enumerate().skip(1) {
        let mut shape = fact.shape.to_tvec();
        for (dim, first) in shape
            .iter_mut()
            .rev()
            .zip(facts[0].shape.iter().rev())
            .filter(|(dim, first)| coincide(dim, first))
        {
            *dim = first.clone();
        }
        if *shape != *fact.shape {
            wires[index] = model.add_op(
                format!("{name}.input-{index}"),
                Relabel { shape, reshapes: false },
                &[inputs[index]],
            )?[0];
        }
    }
    Ok((*wires != *inputs).then_some(wires))
}

/// tract would broadcast one size against the other, into expressions that double at each step.
pub fn arithmetic(
    model: &mut TypedModel,
    name: &str,
    inputs: &[OutletId],
    op: TypedBinOp,
) -> Remedied {
    rule_if_let!([a, b] = &facts(model, inputs)?[..]);
    rule_if!(a.datum_type == b.datum_type);
    rule_if_some!(inputs = agreeing(model, name, inputs)?);
    wire_with_rank_broadcast(name, model, op, &inputs).map(Some)
}

pub fn concat(model: &mut TypedModel, name: &str, inputs: &[OutletId], axis: i64) -> Remedied {
    let facts = facts(model, inputs)?;
    rule_if_some!(
        rank = facts
            .first()
            .map(|first| first.rank() as i64)
            .filter(|rank| (-rank..*rank).contains(&axis))
    );
    rule_if!(
        facts
            .iter()
            .all(|fact| fact.rank() == facts[0].rank() && fact.datum_type == facts[0].datum_type)
    );
    rule_if_some!(inputs = agreeing(model, name, inputs)?);
    model.add_op(name, TypedConcat { axis: axis.rem_euclid(rank) as usize }, &inputs).map(Some)
}

pub fn reshape(
    model: &mut TypedModel,
    name: &str,
    inputs: &[OutletId],
    allow_zero: bool,
) -> Remedied {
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
    model.add_op(name, Relabel { shape, reshapes: true }, &inputs[..1]).map(Some)
}
