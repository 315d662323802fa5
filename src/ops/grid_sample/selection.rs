//! Nodes that take each slice of their output from one input: concatenations, and gathers and
//! scatters with constant indices, which is how `grid[..., [1, 0]]` and `grid[:, 0] = x` export.

use crate::algebra::view::{Change, View};
use crate::ops::pattern::constant_integers;
use tract_core::internal::*;
use tract_core::ops::array::{
    Gather, GatherNd, ScatterElements, ScatterNd, ScatterReduction, TypedConcat,
};

/// The one input that is seen through `changes`, and the changes that put it in the node's place.
pub fn select(
    model: &TypedModel,
    node: &TypedNode,
    changes: &[Change],
) -> Option<(OutletId, Vec<Change>)> {
    let shape = &node.outputs[0].fact.shape;
    let shape_of =
        |input: usize| model.outlet_fact(node.inputs[input]).ok().map(|fact| &fact.shape);
    let seen = |axis| View::along(shape, axis).after(changes)?.span();
    let position = |axis| seen(axis).filter(|(first, last)| first == last).map(|(first, _)| first);
    let placed = |input: usize, axis: usize, start: i64| {
        Some((
            node.inputs[input],
            vec![Change::Embed { axis, start: TDim::Val(start), len: shape[axis].clone() }],
        ))
    };

    if let Some(&TypedConcat { axis }) = node.op_as() {
        let (first, last) = seen(axis)?;
        let mut start = 0;
        for input in 0..node.inputs.len() {
            let end = start + shape_of(input)?[axis].as_i64()?;
            if start <= first && last < end {
                return placed(input, axis, start);
            }
            start = end;
        }
    } else if let Some(axis) = gathered_axis(node, shape_of) {
        let at = position(axis)?;
        let index = *constant_integers(model, node.inputs[1])?.get(at as usize)?;
        return placed(0, axis, at - wrapped(index, &shape_of(0)?[axis])?);
    } else if let Some((axis, index)) = overwritten_slice(model, node, shape_of) {
        return if position(axis)? == index {
            placed(2, axis, index)
        } else {
            Some((node.inputs[0], vec![]))
        };
    }
    None
}

fn wrapped(index: i64, len: &TDim) -> Option<i64> {
    let len = len.as_i64()?;
    (-len..len).contains(&index).then(|| index.rem_euclid(len))
}

/// The axis along which a node gathers by a list of indices.
fn gathered_axis<'a>(
    node: &TypedNode,
    shape_of: impl Fn(usize) -> Option<&'a ShapeFact>,
) -> Option<usize> {
    if let Some(gather) = node.op_as::<Gather>() {
        return (shape_of(1)?.rank() == 1).then_some(gather.axis);
    }
    (node.op_as::<GatherNd>()?.batch_dims == 0 && matches!(shape_of(1)?.as_concrete()?, [_, 1]))
        .then_some(0)
}

/// The axis and the position of the one slice that a scatter replaces with its updates.
fn overwritten_slice<'a>(
    model: &TypedModel,
    node: &TypedNode,
    shape_of: impl Fn(usize) -> Option<&'a ShapeFact>,
) -> Option<(usize, i64)> {
    let (axis, index) = if let Some(&ScatterElements { axis, reduction: ScatterReduction::None }) =
        node.op_as()
    {
        let indices =
            constant_integers(model, node.inputs[1]).filter(|_| shape_of(1) == shape_of(2))?;
        (axis, *indices.first().filter(|first| indices.iter().all(|index| index == *first))?)
    } else {
        node.op_as::<ScatterNd>().filter(|op| op.reduction == ScatterReduction::None)?;
        let indices = constant_integers(model, node.inputs[1])?;
        let (index, leading) = indices.split_last().filter(|_| {
            shape_of(1).and_then(|shape| shape.last()) == Some(&indices.len().to_dim())
        })?;
        let is_whole = |(index, len): (&i64, &TDim)| *index == 0 && len.is_one();
        leading.iter().zip(shape_of(0)?.iter()).all(is_whole).then_some((leading.len(), *index))?
    };
    let mut slice = shape_of(0)?.to_tvec();
    let len = std::mem::replace(slice.get_mut(axis)?, TDim::Val(1));
    (**shape_of(2)? == *slice).then_some((axis, wrapped(index, &len)?))
}
