//! The choice of sampling kernel never changes a bit.
//!
//! The reference samples one channel at a time, which no kernel packs or interleaves. `sampling.rs`
//! compares that with the oracle.

use crate::sampling::{any_grid, any_shapes, smooth_inputs};
use crate::support::*;
use DatumType::{F16, F32, I8, U8, U16};
use tract_core::ops::change_axes::AxisOp;

/// A planar image and a grid. Some have pixels or coordinates that are not finite.
fn any_inputs(rng: &mut Rng) -> [Tensor; 2] {
    let (image, grid) = match rng.u8(..8) {
        0 => (vec![5, pick(rng, &[3, 16, 45]), 4, 6], vec![5, 1, 1, 2]),
        1 | 2 => {
            let [image, grid] = smooth_inputs(rng);
            let channels = pick(rng, &[2, 3, 4, 6, 13]);
            (
                [&image.shape()[..1], &[channels], &image.shape()[2..]].concat(),
                grid.shape().to_vec(),
            )
        }
        _ => any_shapes(rng),
    };
    let datum_type = pick(rng, &[F32, F32, F32, F16, U8, U8, I8, U16]);
    let image = any_values(rng, datum_type, &image);
    let grid = any_grid(rng, F32, &grid);
    [image, grid].map(|clean| {
        if !clean.datum_type().is_float() || rng.u8(..3) > 0 {
            return clean;
        }
        let mut numbers = values(&clean).into_iter();
        tensor(clean.datum_type(), clean.shape(), || {
            match (numbers.next().unwrap(), rng.u8(..200)) {
                (_, 0) => f64::NAN,
                (_, 1) => f64::INFINITY,
                (number, _) => number,
            }
        })
    })
}

fn channel_by_channel(sampling: Sampling, [image, grid]: &[Tensor; 2]) -> TractResult<Tensor> {
    let sample = |channel: usize| {
        let inputs = [image.slice(1, channel, channel + 1)?, grid.clone()];
        Ok(run(single(GridSample::new(sampling), &inputs)?, &inputs)?.remove(0))
    };
    Tensor::stack_tensors(1, &(0..image.shape()[1]).map(sample).collect::<TractResult<Vec<_>>>()?)
}

/// GridSample between the transposes that it absorbs, and its inputs.
pub fn channel_last(
    sampling: Sampling,
    [image, grid]: &[Tensor; 2],
    output_too: bool,
) -> TractResult<(TypedModel, [Tensor; 2])> {
    let last = image.rank() - 1;
    let inputs = [image.clone().move_axis(1, last)?, grid.clone()];
    let mut model = TypedModel::default();
    let image = model.add_source("image", TypedFact::shape_and_dt_of(&inputs[0]))?;
    let grid = model.add_source("grid", TypedFact::shape_and_dt_of(&inputs[1]))?;
    let planes = model.wire_node("planes", AxisOp::Move(last, 1), &[image])?[0];
    let mut output = model.wire_node("sample", GridSample::new(sampling), &[planes, grid])?;
    if output_too {
        output = model.wire_node("pixels", AxisOp::Move(1, last), &output)?;
    }
    model.select_output_outlets(&output)?;
    let model = model.into_optimized()?;
    ensure!(operators(&model) == ["GridSample"], "{:?}", operators(&model));
    Ok((model, inputs))
}

/// One NaN is as good as another.
fn same_bits(got: &Tensor, expected: &Tensor) -> TractResult<()> {
    compare(got, &values(expected), |got, expected| {
        got.to_bits() == expected.to_bits() || (got.is_nan() && expected.is_nan())
    })
}

#[test]
fn every_layout_gives_the_bits_of_single_channels() {
    for_seeds(250, |rng| {
        let sampling = any_sampling(rng);
        let inputs = any_inputs(rng);
        let last = inputs[0].rank() - 1;
        let check = || {
            let expected = channel_by_channel(sampling, &inputs)?;
            let planar = run(single(GridSample::new(sampling), &inputs)?, &inputs)?;
            same_bits(&planar[0], &expected).context("planar")?;
            let (model, pixels) = channel_last(sampling, &inputs, false)?;
            same_bits(&run(model, &pixels)?[0], &expected).context("a channel-last image")?;
            let (model, pixels) = channel_last(sampling, &inputs, true)?;
            same_bits(&run(model, &pixels)?[0], &expected.move_axis(1, last)?)
                .context("channel-last")
        };
        simd_levels().into_iter().try_for_each(|level| {
            level.scope(check).with_context(|| {
                let [image, grid] = &inputs;
                format!(
                    "{sampling:?} of {:?} {:?} at {:?} on {level}",
                    image.datum_type(),
                    image.shape(),
                    grid.shape()
                )
            })
        })
    });
}

#[test]
fn a_flat_frame_stays_flat() {
    for_seeds(40, |rng| {
        let level = f64::from(rng.u8(..));
        let shape = [1, rng.usize(1..=4), 9, 11];
        let sampling = Sampling { padding: Padding::Border, ..any_sampling(rng) };
        let inputs = [tensor(U8, &shape, || level), noise(rng, &[1, 30, 31, 2], 1.2)];
        let (model, inputs) = channel_last(sampling, &inputs, true)?;
        on_every_backend(&model, &inputs, |outputs| {
            identical(&outputs[0], &vec![level; outputs[0].len()])
        })
    });
}
