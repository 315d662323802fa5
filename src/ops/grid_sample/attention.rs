//! Samples that are only weighted and summed over the last axis of their grids become one
//! DeformableAttention.
//!
//! The match is on where each sample ends up, so it holds for any reshapes and concatenations.

use super::trace::{Rounding, Tracer, preceded, rearrangement};
use super::{Fusion, GridSample};
use crate::ops::attention::DeformableAttention;
use crate::ops::pattern::{Patch, is_binary, sole_consumer};
use crate::ops::wiring::Wiring;
use crate::spec::attention::Level;
use crate::spec::proof::{at_most, quotient};
use crate::spec::recipe::Route;
use crate::spec::sampling::Interpolation;
use crate::spec::view::{Change, View, merged};
use tract_core::internal::*;
use tract_core::ops::array::TypedConcat;
use tract_core::ops::identity::Identity;
use tract_core::ops::math::Mul;
use tract_core::ops::nn::{Reduce, Reducer};
use tract_num_traits::Zero;

/// The op has a channel in each lane, and the graph a point. With fewer channels than this, the op
/// only wins where tract is slow to sum a short axis.
const MANY_CHANNELS: i64 = 32;
const FEW_CHANNELS: i64 = 3;
const FEW_SAMPLES: i64 = 12;

/// A GridSample, and the changes that cut its output `[batch, channels, queries, samples]` out of
/// the product.
type Sample<'m> = (&'m TypedNode, Vec<Change>);

/// The samples of which `node`'s are a part, their product with weights, and the sum of that.
pub fn weighted_sum<'m>(
    model: &'m TypedModel,
    node: &TypedNode,
) -> Option<(OutletId, &'m TypedNode, &'m TypedNode)> {
    let mut samples = node.id.into();
    let mut next = sole_consumer(model, samples)?;
    while next.op_is::<AxisOp>() || next.op_is::<Identity>() || next.op_is::<TypedConcat>() {
        samples = next.id.into();
        next = sole_consumer(model, samples)?;
    }
    let sum = sole_consumer(model, next.id.into())
        .filter(|sum| sum.op_as::<Reduce>().is_some_and(|op| op.reducer == Reducer::Sum))?;
    (is_binary::<Mul>(next) && model.outlet_fact(samples).ok()?.shape == next.outputs[0].fact.shape)
        .then_some((samples, next, sum))
}

pub fn fuse(_: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!((samples, product, sum) = weighted_sum(model, node));
    let weights = product.inputs[usize::from(product.inputs[0] == samples)];

    let (mut tracer, mut found) = (Tracer::new(model, sum, Rounding::Narrowed), vec![]);
    rule_if!(collect(model, &tracer, model.node(samples.node), vec![], &mut found).is_some());
    // tract visits nodes in order, so it has simplified the inputs of all once it reaches the last.
    rule_if!(found.iter().all(|(sample, _)| sample.id <= node.id));
    let shape: [TDim; 3] =
        std::array::from_fn(|axis| found[0].0.outputs[0].fact.shape[axis].clone());
    rule_if!(found.iter().all(|(sample, _)| sample.outputs[0].fact.shape.starts_with(&shape)));
    rule_if!(shape.iter().product::<TDim>() == sum.outputs[0].fact.shape.volume());
    let count = found.iter().map(|(sample, _)| &sample.outputs[0].fact.shape[3]).sum();
    let least = if at_most(&count, &TDim::Val(FEW_SAMPLES)) { FEW_CHANNELS } else { MANY_CHANNELS };
    rule_if!(at_most(&TDim::Val(least), &shape[1]));
    let (mut levels, mut transposed) = (vec![], vec![]);
    for (sample, changes) in &found {
        let changes = preceded(Change::Broadcast(product.outputs[0].fact.shape.to_tvec()), changes);
        rule_if!(sums_last_axis(sample, sum, &changes, &shape));
        rule_if_some!(
            level = level(model, &mut tracer, sample, weights, &changes, &mut transposed)
        );
        levels.push(level);
    }

    let mut patch = TypedModelPatch::default();
    let mut inputs = tracer.wire_inputs(&mut patch, &node.name)?;
    for input in transposed {
        inputs.push(
            patch.add_op(
                format!("{}.channel-last-{}", node.name, inputs.len()),
                AxisOp::Move(1, 3),
                &[inputs[input]],
            )?[0],
        );
    }
    let first_transposed =
        inputs.len() - levels.iter().filter(|level| level.input == PENDING).count();
    levels
        .iter_mut()
        .filter(|level| level.input == PENDING)
        .zip(first_transposed..)
        .for_each(|(level, input)| level.input = input);
    let (heads, last) = heads_side_by_side(model, sum, &shape).unwrap_or((TDim::Val(1), sum));
    let [items, channels, queries] = shape;
    rule_if_some!(batch = quotient(&items, &heads));
    let mut wire = patch.add_op(
        &node.name,
        DeformableAttention::new([batch, queries, heads, channels], levels)?,
        &inputs,
    )?;
    if last.id == sum.id {
        wire = patch.add_op(format!("{}.planar", node.name), AxisOp::Move(1, 3), &wire)?;
    }
    let from = patch.outlet_fact(wire[0])?.shape.to_tvec();
    for (index, op) in
        to_axis_ops_with_tf_rules(&from, &last.outputs[0].fact.shape)?.into_iter().enumerate()
    {
        wire = patch.add_op(format!("{}.reshape-{index}", node.name), op, &wire)?;
    }
    patch.shunt_outside(model, last.id.into(), wire[0])?;
    Ok(Some(patch))
}

/// Models go on to put the heads of each query side by side, which the op can do as it writes.
/// Returns the number of heads, and the node that has them so.
fn heads_side_by_side<'m>(
    model: &'m TypedModel,
    sum: &'m TypedNode,
    [_, channels, queries]: &[TDim; 3],
) -> Option<(TDim, &'m TypedNode)> {
    let (mut view, mut node) = (View::of(&sum.outputs[0].fact.shape), sum);
    loop {
        node = sole_consumer(model, node.id.into())
            .filter(|next| next.op_is::<AxisOp>() || next.op_is::<Identity>())?;
        view = view.after(&rearrangement(model, node))?;
        if let [batch @ .., query, channel] = &merged(view.steps())[..]
            && (batch.len() <= 1
                && query.stride.is_one()
                && query.len == *queries
                && channel.stride == *queries)
        {
            return Some((quotient(&channel.len, channels)?, node));
        }
    }
}

/// The input of a level whose image is still to be transposed.
const PENDING: usize = usize::MAX;

/// Finds the samples that make up all of `node`, which `changes` cut out of the product.
fn collect<'m>(
    model: &'m TypedModel,
    tracer: &Tracer,
    node: &'m TypedNode,
    changes: Vec<Change>,
    found: &mut Vec<Sample<'m>>,
) -> Option<()> {
    let then = |change| [&changes[..], &[change]].concat();
    let input = |index: usize| {
        sole_consumer(model, node.inputs[index]).map(|_| model.node(node.inputs[index].node))
    };
    let fact = &node.outputs[0].fact;
    if let Some(op) = node.op_as::<GridSample>() {
        let is_plain = op.fusion == Fusion::default()
            && fact.datum_type == DatumType::F32
            && fact.rank() == 4
            && op.sampling.mode != Interpolation::Nearest;
        return (is_plain && tracer.is_private(node) && !fact.shape.volume().is_zero())
            .then(|| found.push((node, changes)));
    }
    if let Some(&TypedConcat { axis }) = node.op_as() {
        let mut start = TDim::Val(0);
        for index in 0..node.inputs.len() {
            let len = model.outlet_fact(node.inputs[index]).ok()?.shape[axis].clone();
            collect(
                model,
                tracer,
                input(index)?,
                then(Change::Slice { axis, start: start.clone(), len: len.clone() }),
                found,
            )?;
            start += len;
        }
        return Some(());
    }
    match node.op_as::<AxisOp>() {
        Some(op) => collect(model, tracer, input(0)?, then(Change::Axes(op.recip())), found),
        None if node.op_is::<Identity>() => collect(model, tracer, input(0)?, changes, found),
        None => None,
    }
}

/// Whether sample `[b, c, q, s]` is added to element `[b, c, q]` of the sum.
fn sums_last_axis(
    sample: &TypedNode,
    sum: &TypedNode,
    changes: &[Change],
    shape: &[TDim; 3],
) -> bool {
    let expected =
        [Change::Axes(AxisOp::Add(3)), Change::Broadcast(sample.outputs[0].fact.shape.to_tvec())];
    let (target, expected) =
        (View::of(&sum.outputs[0].fact.shape).after(changes), View::of(shape).after(&expected));
    target.zip(expected).is_some_and(|(target, expected)| target.route() == expected.route())
}

fn level(
    model: &TypedModel,
    tracer: &mut Tracer,
    sample: &TypedNode,
    weights: OutletId,
    changes: &[Change],
    transposed: &mut Vec<usize>,
) -> Option<Level> {
    let weight_view = View::of(&model.outlet_fact(weights).ok()?.shape).after(changes)?;
    if !weight_view.axes[1].iter().all(|step| step.stride.is_zero()) {
        return None;
    }
    let samples_first = Change::Axes(AxisOp::Move(2, 1));
    let one_channel = [
        Change::Slice { axis: 1, start: TDim::Val(0), len: TDim::Val(1) },
        Change::Axes(AxisOp::Rm(1)),
        samples_first.clone(),
    ];
    let mut formulas = tracer.coordinates(sample.inputs[1], &[samples_first])?;
    formulas.push(tracer.formula(weights, &[changes, &one_channel].concat())?);
    let grid = &model.outlet_fact(sample.inputs[1]).ok()?.shape;
    let recipe = tracer.recipe(tvec![grid[0].clone(), grid[2].clone(), grid[1].clone()], formulas);

    // The op reads by offsets, so nothing would notice a grid for another batch.
    let image = &model.outlet_fact(sample.inputs[0]).ok()?.shape;
    if image[0] != grid[0] {
        return None;
    }
    let (input, (items, pixel_stride)) = match channel_last_source(model, sample.inputs[0]) {
        Some((outlet, strides)) => (tracer.input(outlet), strides),
        None => {
            // Transposing an image is only repaid by enough samples of it.
            let pixels = image[2].clone() * &image[3];
            let points = grid[1].clone() * &grid[2];
            if !at_most(&pixels, &points) {
                return None;
            }
            transposed.push(tracer.input(sample.inputs[0]));
            let moved = [0, 2, 3, 1].map(|axis| image[axis].clone());
            (
                PENDING,
                channel_last_strides(
                    &View::of(&moved).after(&[Change::Axes(AxisOp::Move(3, 1))])?,
                )?,
            )
        }
    };
    Some(Level {
        sampling: sample.op_as::<GridSample>()?.sampling,
        input,
        items,
        sizes: image[2..].into(),
        pixel_stride,
        recipe,
    })
}

/// The earliest tensor in which an image already lies channel-last.
fn channel_last_source(
    model: &TypedModel,
    mut outlet: OutletId,
) -> Option<(OutletId, (Route, TDim))> {
    let (mut changes, mut source) = (vec![], None);
    loop {
        let view = View::of(&model.outlet_fact(outlet).ok()?.shape).after(&changes);
        source = view
            .as_ref()
            .and_then(channel_last_strides)
            .map(|strides| (outlet, strides))
            .or(source);
        let Some(change) = rearrangement(model, model.node(outlet.node)) else { return source };
        changes.insert(0, change);
        outlet = model.node(outlet.node).inputs[0];
    }
}

/// Where the items of an image start and how far apart its pixels are, if its channels are adjacent.
fn channel_last_strides(image: &View) -> Option<(Route, TDim)> {
    let stride = |axes: &[Vec<_>]| match &merged(axes.iter().flatten())[..] {
        [] => Some(TDim::Val(1)),
        [only] => Some(only.stride.clone()),
        _ => None,
    };
    let items = View { offset: image.offset.clone(), axes: image.axes[..1].to_vec() };
    stride(&image.axes[1..2])?.is_one().then_some((items.route(), stride(&image.axes[2..])?))
}
