//! mmcv's deformable attention, spelled out as its PyTorch fallback is. The rewrite for that graph
//! then fuses it.

use crate::ops::wiring::Wiring;
use crate::ops::{GridSample, shape_input};
use crate::spec::limits;
use crate::spec::sampling::Sampling;
use tract_core::internal::*;
use tract_core::ops::array::{Slice, TypedConcat};
use tract_core::ops::math;
use tract_core::ops::nn::{Reduce, Reducer};

/// Adds nodes under one name.
struct Graph<'a> {
    model: &'a mut TypedModel,
    name: &'a str,
}

impl Graph<'_> {
    fn next_name(&self) -> String {
        format!("{}.{}", self.name, self.model.nodes().len())
    }

    fn op(&mut self, op: impl TypedOp, inputs: &[OutletId]) -> TractResult<OutletId> {
        Ok(self.model.add_op(self.next_name(), op, inputs)?[0])
    }

    fn axes<const N: usize>(&mut self, input: OutletId, ops: [AxisOp; N]) -> TractResult<OutletId> {
        ops.into_iter().try_fold(input, |wire, op| self.op(op, &[wire]))
    }

    /// A constant that broadcasts against `like`.
    fn number(&mut self, value: f32, like: OutletId) -> TractResult<OutletId> {
        let fact = self.model.outlet_fact(like)?;
        let value = tensor0(value).cast_to_dt(fact.datum_type)?.into_owned();
        let value = value.broadcast_into_rank(fact.rank())?;
        self.model.add_const(self.next_name(), value)
    }
}

fn join(at: usize, a: &TDim, b: &TDim) -> AxisOp {
    AxisOp::Reshape(at, tvec![a.clone(), b.clone()], tvec![a.clone() * b])
}

fn split(at: usize, a: &TDim, b: &TDim) -> AxisOp {
    join(at, a, b).recip()
}

/// The inputs are values `[N, pixels, heads, C]`, the height and the width of each level, where
/// each level starts, locations `[N, queries, heads, levels, points, 2]` from 0 to 1, and their weights.
/// The output is `[N, queries, heads * C]`.
pub fn wire(
    model: &mut TypedModel,
    name: &str,
    inputs: &[OutletId],
) -> TractResult<TVec<OutletId>> {
    let &[values, sizes, _, locations, weights] = inputs else {
        bail!("there are {} inputs, expected 5", inputs.len())
    };
    let shape = |input| model.outlet_fact(input).map(|fact| fact.shape.to_tvec());
    let shapes = [shape(values)?, shape(locations)?, shape(weights)?];
    let ([batch, pixels, heads, channels], [_, _, _, levels, points, _]) =
        (&shapes[0][..], &shapes[1][..])
    else {
        bail!("the values and the locations have shapes {:?}, expected ranks 4 and 6", &shapes[..2])
    };
    ensure!(shapes[2].len() == 5, "the weights have shape {:?}, expected rank 5", shapes[2]);
    let sizes = model.outlet_fact(sizes)?.konst.clone();
    let sizes = sizes
        .context("the sizes of the levels are computed, expected them to follow from shapes")?;
    let sizes = shape_input::host_values::<TDim>(&sizes)?;
    let sizes = sizes.as_chunks::<2>().0;
    let total: TDim = sizes.iter().map(|[height, width]| height.clone() * width).sum();
    ensure!(
        *levels == sizes.len().into()
            && !limits::differ(&total, pixels)
            && sizes.as_flattened().iter().all(|len| len.as_i64().is_none_or(|len| len > 0)),
        "the levels have sizes {sizes:?}, expected {levels} of them with {pixels} pixels in all"
    );

    let mut graph = Graph { model, name };
    let two = graph.number(2.0, locations)?;
    let one = graph.number(1.0, locations)?;
    let doubled = graph.op(math::mul(), &[locations, two])?;
    let grids = graph.op(math::sub(), &[doubled, one])?;
    let mut start = TDim::Val(0);
    let mut samples = vec![];
    for (level, [height, width]) in sizes.iter().enumerate() {
        let end = start.clone() + height.clone() * width;
        let image = graph.op(Slice::new(1, start, end.clone()), &[values])?;
        let image = graph
            .axes(image, [AxisOp::Move(1, 3), join(0, batch, heads), split(2, height, width)])?;
        let grid = graph.op(Slice::new(3, level, level + 1), &[grids])?;
        let grid = graph.axes(grid, [AxisOp::Rm(3), AxisOp::Move(2, 1), join(0, batch, heads)])?;
        samples.push(graph.op(GridSample::new(Sampling::default()), &[image, grid])?);
        start = end;
    }
    // Both become [N * heads, C or 1, queries, levels * points].
    let samples = graph.op(TypedConcat::new(3), &samples)?;
    let weights = graph.axes(
        weights,
        [join(3, levels, points), AxisOp::Move(2, 1), join(0, batch, heads), AxisOp::Add(1)],
    )?;
    let terms = graph.op(math::mul(), &[samples, weights])?;
    let sums = graph.op(Reduce::new(tvec![3], Reducer::Sum), &[terms])?;
    let sums =
        graph.axes(sums, [AxisOp::Rm(3), split(0, batch, heads), join(1, heads, channels)])?;
    model.add_op(name, AxisOp::Move(1, 2), &[sums])
}
