//! A grid that is cheap to compute is never stored.

use super::trace::{Exactness, FusedInput, Tracer};
use super::{Fusion, GridSample};
use crate::ops::AffineGrid;
use crate::ops::pattern::{Declined, Patch, keeps_order, private_producer, replace};
use crate::ops::wiring::Wiring;
use crate::spec::affine;
use crate::spec::grid_expr::GridExpr;
use crate::spec::sampling::Interpolation;
use tract_core::internal::*;
use tract_core::ops::array::Slice;

/// The shape of a grid without its last axis, unless the grid is computed already.
fn points(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Option<TVec<TDim>> {
    // A formula computes f16 in f32, which could make `nearest` pick another pixel.
    let takes = |grid: &&TypedFact| match grid.datum_type {
        DatumType::F16 => op.sampling.mode != Interpolation::Nearest,
        other => other == DatumType::F32,
    };
    let grid = model.outlet_fact(*node.inputs.get(1)?).ok().filter(takes)?;
    let (coordinates, points) = grid.shape.split_last()?;
    (op.fusion.grid.is_none() && *coordinates == (points.len() - 1).to_dim()).then(|| points.into())
}

pub fn fuse_affine(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(shape = points(op, model, node));
    rule_if_some!(producer = private_producer(model, node.inputs[1]));
    rule_if_some!(grid = producer.op_as::<AffineGrid>().filter(|grid| grid.extents.0.is_empty()));
    let axes = shape.len() - 1;
    rule_if!(
        *model.outlet_fact(producer.inputs[0])?.shape
            == [shape[0].clone(), axes.to_dim(), (axes + 1).to_dim()]
    );
    let operands = affine::operands(1, &shape, grid.align_corners).collect();
    let grid_expr = GridExpr { formulas: affine::formulas(axes).to_vec(), operands, shape };
    let fused = op.with(Fusion { grid: Some(grid_expr), ..op.fusion.clone() });
    replace(model, node, fused, &[node.inputs[0], producer.inputs[0]], &[node.id.into()])
}

pub fn fuse_arithmetic(op: &GridSample, model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(shape = points(op, model, node));
    let producer = model.node(node.inputs[1].node);
    rule_if!(!producer.inputs.is_empty());
    private_producer(model, node.inputs[1]).ok_or(Declined("something else reads the grid"))?;
    // One rounding more or less could pick another pixel.
    let is_nearest = op.sampling.mode == Interpolation::Nearest;
    let mut tracer =
        Tracer::new(model, node, if is_nearest { Exactness::Same } else { Exactness::Reordered });
    tracer.inputs.push(FusedInput::Image(node.inputs[0]));
    rule_if_some!(formulas = tracer.coordinates(node.inputs[1], &[]));
    let is_slice = producer.op_is::<Slice>() && tracer.absorbed.is_empty();
    ensure!(!is_slice, Declined("its slice may reach past a symbolic axis"));
    rule_if!(!tracer.absorbed.iter().all(|absorbed| keeps_order(absorbed)));
    // tract may yet simplify these nodes, and the formula must round as its final graph would.
    for absorbed in &tracer.absorbed {
        rule_if!(absorbed.op.declutter(model, absorbed)?.is_none());
    }
    let fused =
        op.with(Fusion { grid: Some(tracer.grid_expr(shape, formulas)), ..op.fusion.clone() });
    let mut patch = TypedModelPatch::default();
    let inputs = tracer.wire_inputs(&mut patch, &node.name)?;
    let output = patch.add_op(&node.name, fused, &inputs)?[0];
    patch.shunt_outside(model, node.id.into(), output)?;
    Ok(Some(patch))
}
