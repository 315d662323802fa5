//! Samples that are only weighted and summed over the last axis of their grids become one
//! DeformableAttention.
//!
//! The match is on where each sample ends up, so it holds for any reshapes and concatenations.

mod image;
mod terms;

pub use terms::WeightedSum;

use super::trace::{Exactness, FusedInput, Tracer, preceded, rearrangement};
use super::{Fusion, GridSample};
use crate::algebra::proof::{at_most, quotient};
use crate::algebra::view::{Change, View, merged};
use crate::ops::attention::DeformableAttention;
use crate::ops::pattern::{Declined, Patch, sole_consumer};
use crate::ops::wiring::Wiring;
use crate::spec::attention::AttentionLevel;
use crate::spec::quantizer::{Quantizer, Quantizers};
use crate::spec::sampling::Interpolation;
use image::{ImageStrides, channel_last_source};
use terms::Term;
use tract_core::internal::*;
use tract_core::ops::identity::Identity;
use tract_num_traits::Zero;

/// The op has a channel in each lane, and the graph a point. With fewer channels than this, the op
/// only wins where tract is slow to sum a short axis.
const MANY_CHANNELS: i64 = 32;
const FEW_CHANNELS: i64 = 3;
const FEW_SAMPLES: i64 = 12;

const TANGLED: Declined = Declined("its reshapes or symbolic sizes cannot be followed");

pub fn fuse(_: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(pattern = WeightedSum::after(model, node));
    let terms = pattern
        .terms(model)
        .ok_or(Declined("not all that is summed is samples that nothing else reads"))?;
    // tract visits nodes in order, so it has simplified the inputs of all once it reaches the last.
    rule_if!(terms.iter().all(|term| term.node.id <= node.id));
    let shape = shared_shape(&terms)?;
    let sum = pattern.sum;
    let products = pattern.product_quantizers(model).ok_or(TANGLED)?;
    let mut tracer = Tracer::new(model, sum, Exactness::Narrowed);
    let level = |term| level(model, &mut tracer, &pattern, term, &products);
    let levels = terms.iter().map(level).collect::<Result<_, _>>()?;

    let mut patch = TypedModelPatch::default();
    let inputs = tracer.wire_inputs(&mut patch, &node.name)?;
    let (heads, last) = heads_side_by_side(model, sum, &shape).unwrap_or((TDim::Val(1), sum));
    let [items, channels, queries] = shape;
    let batch = quotient(&items, &heads).ok_or(TANGLED)?;
    let op = DeformableAttention::new([batch, queries, heads, channels], levels)?;
    let mut wire = patch.add_op(&node.name, op, &inputs)?;
    if last.id == sum.id {
        wire = patch.add_op(format!("{}.planar", node.name), AxisOp::Move(1, 3), &wire)?;
    }
    let from = patch.outlet_fact(wire[0])?.shape.to_tvec();
    let reshapes = to_axis_ops_with_tf_rules(&from, &last.outputs[0].fact.shape)?;
    for (index, op) in reshapes.into_iter().enumerate() {
        wire = patch.add_op(format!("{}.reshape-{index}", node.name), op, &wire)?;
    }
    patch.shunt_outside(model, last.id.into(), wire[0])?;
    Ok(Some(patch))
}

/// The batch, the channels and the queries of all terms, if the op takes them and pays.
fn shared_shape(terms: &[Term]) -> TractResult<[TDim; 3]> {
    let facts: Vec<_> = terms.iter().map(|term| &term.node.outputs[0].fact).collect();
    let is_plain = |op: &GridSample| {
        op.fusion == Fusion::default() && op.sampling.mode != Interpolation::Nearest
    };
    let is_taken = |fact: &&TypedFact| {
        matches!(fact.datum_type, DatumType::F32 | DatumType::F16)
            && fact.rank() == 4
            && !fact.shape.volume().is_zero()
    };
    ensure!(
        terms.iter().all(|term| term.node.op_as().is_some_and(is_plain))
            && facts.iter().all(is_taken),
        Declined("it only takes 2-D images of f32 or f16, in linear or cubic mode")
    );
    let shape: [TDim; 3] = std::array::from_fn(|axis| facts[0].shape[axis].clone());
    ensure!(
        facts
            .iter()
            .all(|fact| fact.shape.starts_with(&shape) && fact.datum_type == facts[0].datum_type),
        Declined("its levels differ in their batch, channels or queries")
    );
    let count = facts.iter().map(|fact| &fact.shape[3]).sum();
    let least = if at_most(&count, &TDim::Val(FEW_SAMPLES)) { FEW_CHANNELS } else { MANY_CHANNELS };
    ensure!(
        at_most(&TDim::Val(least), &shape[1]),
        Declined("it would be slower on so few channels")
    );
    Ok(shape)
}

/// Models go on to put the heads of each query side by side, which the op can do as it writes.
/// Returns the number of heads, and the node that has them so.
fn heads_side_by_side<'m>(
    model: &'m TypedModel,
    sum: &'m TypedNode,
    [_, channels, queries]: &[TDim; 3],
) -> Option<(TDim, &'m TypedNode)> {
    let mut view = View::of(&sum.outputs[0].fact.shape);
    let mut node = sum;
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

/// Whether sample `[b, c, q, s]` is added to element `[b, c, q]` of the sum.
fn sums_last_axis(samples: &[TDim], sum: &[TDim], changes: &[Change]) -> bool {
    let spread = [Change::Axes(AxisOp::Add(3)), Change::Broadcast(samples.into())];
    let target = View::of(sum).after(changes);
    let expected = View::of(&samples[..3]).after(&spread);
    samples[..3].iter().product::<TDim>() == sum.iter().product()
        && target
            .zip(expected)
            .is_some_and(|(target, expected)| target.strides() == expected.strides())
}

fn level(
    model: &TypedModel,
    tracer: &mut Tracer,
    pattern: &WeightedSum,
    term: &Term,
    products: &[Quantizer],
) -> Result<AttentionLevel, Declined> {
    let shape = |outlet: OutletId| &model.node(outlet.node).outputs[outlet.slot].fact.shape;
    let changes = preceded(Change::Broadcast(shape(pattern.samples).to_tvec()), &term.changes);
    if !sums_last_axis(shape(term.node.id.into()), shape(pattern.sum.id.into()), &changes) {
        return Err(Declined("the sum is not over the last axis of the grid"));
    }
    let weights = View::of(shape(pattern.weights())).after(&changes).ok_or(TANGLED)?;
    if !weights.axes[1].iter().all(|step| step.stride.is_zero()) {
        return Err(Declined("the weights differ between channels"));
    }
    let [image, grid] = [term.node.inputs[0], term.node.inputs[1]];
    // The op reads by offsets, so nothing would notice a grid for another batch.
    if shape(image)[0] != shape(grid)[0] {
        return Err(TANGLED);
    }

    let samples_first = Change::Axes(AxisOp::Move(2, 1));
    let one_channel = [
        Change::Slice { axis: 1, start: TDim::Val(0), len: TDim::Val(1) },
        Change::Axes(AxisOp::Rm(1)),
        samples_first.clone(),
    ];
    let mut formulas = tracer.coordinates(grid, &[samples_first]).ok_or(TANGLED)?;
    formulas.push(
        tracer.formula(pattern.weights(), &[&changes[..], &one_channel].concat()).ok_or(TANGLED)?,
    );
    let grid_expr =
        tracer.grid_expr([0, 2, 1].map(|axis| shape(grid)[axis].clone())[..].into(), formulas);

    let (input, strides) = match channel_last_source(model, image) {
        Some((source, strides)) => (tracer.input(source), strides),
        None if at_most(
            &shape(image)[2..].iter().product(),
            &shape(grid)[1..3].iter().product(),
        ) =>
        {
            tracer.inputs.push(FusedInput::ChannelLast(image));
            (tracer.inputs.len() - 1, ImageStrides::transposed(shape(image)).ok_or(TANGLED)?)
        }
        None => {
            return Err(Declined("too few samples would have to pay for transposing the image"));
        }
    };
    Ok(AttentionLevel {
        sampling: term.node.op_as::<GridSample>().ok_or(TANGLED)?.sampling,
        input,
        items: strides.items,
        sizes: shape(image)[2..].into(),
        pixel_stride: strides.pixels,
        grid_expr,
        quantizers: Quantizers { samples: term.quantizers.clone(), products: products.into() },
    })
}
