//! PyTorch never writes MaxUnpool. A scatter into zeros, of a flat tensor or of each plane, is one.

use super::{MaxUnpool, Target};
use crate::algebra::proof::same;
use crate::ops::pattern::{
    Declined, Patch, Rule, constant, constant_integers, is_binary, is_integer, keeps_order,
    private_producer, sole_consumer, upstream,
};
use crate::ops::wiring::Wiring;
use crate::spec::element::Element;
use crate::spec::limits::differ;
use crate::spec::unpooling::Addressing;
use tract_core::internal::*;
use tract_core::ops::array::{
    MultiBroadcastTo, Range, ScatterElements, ScatterNd, ScatterReduction,
};
use tract_core::ops::cast::{Cast, cast};
use tract_core::ops::math::{Add, Mul, ShiftLeft};

pub const RULE: Rule<()> = ("a scatter into zeros", fuse);

fn fuse(_: &(), model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_let!(&[zeros, indices, values] = &node.inputs[..]);
    rule_if!(node.op_is::<ScatterNd>() || node.op_is::<ScatterElements>());
    rule_if!(
        is_zeros(model, zeros) && Element::of(model.outlet_fact(values)?.datum_type, "").is_ok()
    );
    let (mut addressing, mut planes) = addressing(node, &model.node_input_facts(node.id)?)
        .ok_or(Declined("it has a reduction, or does not scatter along the last axis"))?;

    // With the reshapes around it, the kernel sees the windows again.
    let values = upstream(model, values, |node| keeps_order(node) || is_recount(model, node));
    let mut indices = upstream(model, indices, |node| keeps_integers(model, node));
    // The hook that calls this rule reads the scatter, so a sole reader is that hook.
    let hook = sole_consumer(model, node.id.into());
    let mut output = OutletId::from(hook.unwrap_or(node).id);
    while let Some(next) = sole_consumer(model, output).filter(|next| keeps_order(next)) {
        output = next.id.into();
    }
    let shape = model.outlet_fact(output)?.shape.to_tvec();
    if addressing == Addressing::Scatter {
        if let Some((local, count)) = without_plane_offsets(model, indices, &shape) {
            (addressing, indices, planes) = (Addressing::ScatterFromPlane, local, count);
        } else if let Some(leading) = shape.get(..2).filter(|leading| {
            model.outlet_fact(values).is_ok_and(|it| it.shape.starts_with(leading))
        }) {
            planes = leading.iter().product();
        }
    }

    let mut patch = TypedModelPatch::default();
    let mut inputs = patch.taps(model, &[values, indices])?;
    inputs[1] = patch.add_op(format!("{}.i64", node.name), cast(DatumType::I64), &inputs[1..])?[0];
    let unpooled = patch.add_op(
        &node.name,
        MaxUnpool::with_target(Target::Scatter { addressing, planes, shape }),
        &inputs,
    )?;
    patch.shunt_outside(model, output, unpooled[0])?;
    Ok(Some(patch))
}

/// What the indices of a plain scatter mean, and how many planes they count in.
fn addressing(node: &TypedNode, facts: &[&TypedFact]) -> Option<(Addressing, TDim)> {
    let [data, indices, values] = [0, 1, 2].map(|input| &*facts[input].shape);
    let (_, leading) = data.split_last().filter(|_| facts[0].datum_type == facts[2].datum_type)?;
    if let Some(ScatterNd { reduction: ScatterReduction::None }) = node.op_as() {
        let is_flat = matches!((leading, indices, values), ([], [count, TDim::Val(1)], [len]) if !differ(count, len));
        return is_flat.then_some((Addressing::Scatter, TDim::Val(1)));
    }
    let &ScatterElements { axis, reduction: ScatterReduction::None } = node.op_as()? else {
        return None;
    };
    let addressing =
        if leading.is_empty() { Addressing::Scatter } else { Addressing::ScatterWithinPlane };
    (axis == leading.len() && indices == values && indices.starts_with(leading))
        .then(|| (addressing, leading.iter().product()))
}

fn is_zeros(model: &TypedModel, outlet: OutletId) -> bool {
    let source =
        upstream(model, outlet, |node| node.op_is::<AxisOp>() || node.op_is::<MultiBroadcastTo>());
    let value = constant(model, source).and_then(|value| value.as_plain_ram());
    value.is_some_and(|value| value.as_bytes().iter().all(|&byte| byte == 0))
}

/// tract broadcasts the values to a count that it cannot prove to be theirs. Unless there may be
/// only one of them, that changes nothing or is an error, which the op reports too.
fn is_recount(model: &TypedModel, node: &TypedNode) -> bool {
    let is_never_one = |values: &TypedFact| values.rank() == 1 && values.shape[0].gcd() > 1;
    node.op_is::<MultiBroadcastTo>()
        && matches!(node.outputs[0].fact.shape[..], [TDim::Broadcast(_)])
        && model.outlet_fact(node.inputs[0]).is_ok_and(is_never_one)
}

/// Whether arithmetic on a node's output is exact for every index.
fn is_wide(node: &TypedNode) -> bool {
    matches!(node.outputs[0].fact.datum_type, DatumType::I64 | DatumType::TDim)
}

fn is_widening(model: &TypedModel, node: &TypedNode) -> bool {
    node.op_is::<Cast>()
        && is_wide(node)
        && model.outlet_fact(node.inputs[0]).is_ok_and(|input| is_integer(input.datum_type))
}

fn keeps_integers(model: &TypedModel, node: &TypedNode) -> bool {
    keeps_order(node) || is_widening(model, node)
}

/// If `indices` is per-plane indices plus the offset of each plane of `shape`: those, and the
/// number of planes.
fn without_plane_offsets(
    model: &TypedModel,
    indices: OutletId,
    shape: &[TDim],
) -> Option<(OutletId, TDim)> {
    let sum =
        private_producer(model, indices).filter(|node| is_binary::<Add>(node) && is_wide(node))?;
    let (leading, spatial) = shape.split_at_checked(2)?;
    let pooled = &sum.outputs[0].fact.shape;
    [[0, 1], [1, 0]].into_iter().find_map(|sides| {
        let [local, offsets] = sides.map(|side| sum.inputs[side]);
        let (starts, ones) = model.outlet_fact(offsets).ok()?.shape.split_at_checked(2)?;
        let fits = starts == leading
            && ones.iter().all(TDim::is_one)
            && pooled.starts_with(leading)
            && model.outlet_fact(local).ok()?.shape == *pooled;
        (fits && counts_in_steps(model, offsets, &spatial.iter().product())?).then(|| {
            (upstream(model, local, |node| is_widening(model, node)), leading.iter().product())
        })
    })
}

/// Whether `outlet` holds 0, `step`, `2 * step` and so on.
fn counts_in_steps(model: &TypedModel, outlet: OutletId, step: &TDim) -> Option<bool> {
    if let Some(values) = constant_integers(model, outlet) {
        return Some(values.iter().zip(0..).all(|(value, at)| {
            step.as_i64().and_then(|step| step.checked_mul(at)) == Some(*value)
        }));
    }
    let source =
        |outlet| model.node(upstream(model, outlet, |node| keeps_integers(model, node)).node);
    let product = Some(source(outlet)).filter(|node| is_wide(node))?;
    let [a, b] = <[OutletId; 2]>::try_from(&product.inputs[..]).ok()?.map(source);
    let (range, factor) = if a.op_is::<Range>() { (a, b) } else { (b, a) };
    let factor =
        constant(model, factor.id.into()).filter(|it| it.len() == 1)?.cast_to::<TDim>().ok()?;
    let factor = factor.as_plain_ram()?.as_slice::<TDim>().ok()?[0].clone();
    let factor = match is_binary::<ShiftLeft>(product) && a.op_is::<Range>() {
        true => TDim::Val(1i64.checked_shl(factor.as_i64()?.try_into().ok()?)?),
        false => is_binary::<Mul>(product).then_some(factor)?,
    };
    let is =
        |input: usize, value| constant_integers(model, range.inputs[input]) == Some(vec![value]);
    Some(range.op_is::<Range>() && is(0, 0) && is(2, 1) && same(&factor, step))
}
