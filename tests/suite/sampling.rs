//! GridSample against the oracle.

use crate::oracle;
use crate::support::*;
use DatumType::*;

/// Reaches gathering and packing, with whole and partial vectors, blocks and tiles.
pub fn any_shapes(rng: &mut Rng) -> (Vec<usize>, Vec<usize>) {
    let axes = pick(rng, &[1, 2, 2, 2, 2, 3, 3, 4]);
    let mut image = match rng.u8(..10) {
        0 => vec![23, 1],
        _ => vec![pick(rng, &[1, 1, 2, 5]), pick(rng, &[1, 2, 3, 4, 7, 8, 16, 17, 35])],
    };
    image.extend((0..axes).map(|_| rng.usize(1..=[60, 20, 7, 4][axes - 1])));
    let mut grid = vec![image[0]];
    grid.extend((0..axes).map(|_| rng.usize(1..=[700, 28, 9, 3][axes - 1])));
    grid.push(axes);
    (image, grid)
}

/// Inside the image, around it, or on a lattice that makes exact ties.
pub fn any_grid(rng: &mut Rng, datum_type: DatumType, shape: &[usize]) -> Tensor {
    let reach = pick(rng, &[0.3, 1.0, 1.3, 3.5]);
    let steps = pick(rng, &[8.0, 1e15]);
    tensor(datum_type, shape, || (reach * (2.0 * rng.f64() - 1.0) * steps).round() / steps)
}

/// A zoom and a turn, so that neighbouring points read neighbouring pixels.
pub fn smooth_inputs(rng: &mut Rng) -> [Tensor; 2] {
    let rows = rng.usize(2..14);
    let columns = pick(rng, &[16, 37, 70, 131, 600]) + rng.usize(..4);
    let image = [
        rng.usize(1..=2),
        pick(rng, &[1, 1, 2, 3, 5]),
        rows + rng.usize(..5),
        columns - rng.usize(..5),
    ];
    let zoom = pick(rng, &[0.4, 0.9, 1.0, 1.2]);
    let turn = pick(rng, &[0.0, 0.1, 0.5, 3.0]) * rng.f64();
    let mut positions = (0..).flat_map(|point| {
        let [x, y] = [(point % columns, columns), (point / columns % rows, rows)]
            .map(|(at, len)| (2 * at + 1) as f64 / len as f64 - 1.0);
        [zoom * x + turn * y * rows as f64 / columns as f64, zoom * y - turn * x]
    });
    let grid = tensor(F32, &[image[0], rows, columns, 2], || positions.next().unwrap());
    let datum_type = pick(rng, &[F32, F32, F16, U8, I8]);
    [any_values(rng, datum_type, &image), grid]
}

fn check(sampling: Sampling, image: Tensor, grid: Tensor) -> TractResult<()> {
    let datum_type = image.datum_type();
    let narrow_image = datum_type == F32 || (datum_type.size_of() < 4 && datum_type != Bool);
    let single = grid.datum_type() != F64
        && (narrow_image || (sampling.mode == Interpolation::Nearest && datum_type != F64));
    let expected = oracle::grid_sample(sampling, &image, &grid, single);
    let inputs = [image, grid];
    let cast = |value: f64| values(&tensor(datum_type, &[], || value))[0];
    on_every_backend(&single_node(sampling, &inputs)?, &inputs, |outputs| match datum_type {
        _ if datum_type.is_float() => close(&outputs[0], &expected),
        Bool => compare(&outputs[0], &expected, |got, exact| {
            (got != 0.0) == (exact != 0.0) || exact.abs() < 1e-9
        }),
        // Next to a whole number, truncation may fall either way.
        _ => compare(&outputs[0], &expected, |got, exact| {
            got == exact.trunc() || got == cast(exact - 5e-3) || got == cast(exact + 5e-3)
        }),
    })
    .with_context(|| {
        format!(
            "{sampling:?} of {datum_type:?} {:?} at {:?} {:?}",
            inputs[0].shape(),
            inputs[1].datum_type(),
            inputs[1].shape()
        )
    })
}

fn single_node(sampling: Sampling, inputs: &[Tensor]) -> TractResult<TypedModel> {
    single(GridSample::new(sampling), inputs)
}

#[test]
fn f32_matches_the_oracle() {
    for_seeds(300, |rng| {
        let (image, grid) = any_shapes(rng);
        check(any_sampling(rng), any_values(rng, F32, &image), any_grid(rng, F32, &grid))
    });
}

#[test]
fn every_pair_of_types_matches_the_oracle() {
    for_seeds(400, |rng| {
        let (image, grid) = any_shapes(rng);
        let image_type =
            pick(rng, &[floats(), vec![U8, U8, I8, U16, I16, U32, I32, U64, I64, Bool]].concat());
        let grid_type = pick(rng, &[floats(), vec![F32; 3]].concat());
        check(
            any_sampling(rng),
            any_values(rng, image_type, &image),
            any_grid(rng, grid_type, &grid),
        )
    });
}

#[test]
fn smooth_grids_match_the_oracle() {
    for_seeds(200, |rng| {
        let [image, grid] = smooth_inputs(rng);
        check(any_sampling(rng), image, grid)
    });
}

/// With this many points, one or two planes are copied straight from the grid.
#[test]
fn nearest_on_many_points_matches_the_oracle() {
    for_seeds(60, |rng| {
        let sampling = Sampling { mode: Interpolation::Nearest, ..any_sampling(rng) };
        let axes = rng.usize(2..=3);
        let items = rng.usize(1..=2);
        let mut image = vec![items, rng.usize(1..=2)];
        image.extend((0..axes).map(|_| rng.usize(1..12)));
        let grid = [&[items][..], &vec![1; axes - 1], &[rng.usize(256..1100), axes]].concat();
        let datum_type = pick(rng, &[F32, U8]);
        check(sampling, any_values(rng, datum_type, &image), any_grid(rng, F32, &grid))
    });
}

/// Points between the centres of the outer pixels skip the padding. These are a few bits to either side.
#[test]
fn points_at_the_rim_of_the_interior_match_the_oracle() {
    for_seeds(60, |rng| {
        let sampling = Sampling { mode: Interpolation::Linear, ..any_sampling(rng) };
        let side = rng.usize(2..30);
        let rim = if sampling.align_corners { 1.0 } else { 1.0 - 1.0 / side as f64 };
        let reach = rim + f64::from(rng.i8(-12..4)) * f64::from(f32::EPSILON);
        let grid = tensor(F32, &[1, 1, 40, 2], || pick(rng, &[-reach, reach]));
        check(sampling, any_values(rng, F32, &[1, 1, side, side]), grid)
    });
}

#[test]
fn pixels_that_are_not_finite_only_reach_the_samples_that_include_them() {
    for_seeds(150, |rng| {
        let (image, grid) = any_shapes(rng);
        let sampling = any_sampling(rng);
        // Cubic taps that padding folds onto one infinity may or may not cancel.
        let odd = if sampling.mode == Interpolation::Cubic {
            f64::NAN
        } else {
            pick(rng, &[f64::NAN, f64::INFINITY])
        };
        let image = tensor(F32, &image, || if rng.usize(..20) == 0 { odd } else { rng.f64() });
        check(sampling, image, noise(rng, &grid, 1.4))
    });
}

#[test]
fn a_flat_integer_image_stays_flat() {
    for_seeds(120, |rng| {
        let (image, grid) = any_shapes(rng);
        let (datum_type, level) = pick(
            rng,
            &[
                (U8, 255.0),
                (U8, 77.0),
                (I8, -127.0),
                (U16, 65535.0),
                (I16, -30001.0),
                (I32, 2e9 + 1.0),
            ],
        );
        let sampling = Sampling {
            padding: pick(rng, &[Padding::Border, Padding::Reflection]),
            ..any_sampling(rng)
        };
        let inputs = [tensor(datum_type, &image, || level), any_grid(rng, F32, &grid)];
        on_every_backend(&single_node(sampling, &inputs)?, &inputs, |outputs| {
            identical(&outputs[0], &vec![level; outputs[0].len()])
        })
    });
}

#[test]
fn any_bits_in_the_grid_read_inside_the_image() {
    for_seeds(150, |rng| {
        let (image, grid) = any_shapes(rng);
        let sampling = Sampling {
            mode: pick(rng, &[Interpolation::Linear, Interpolation::Nearest]),
            ..any_sampling(rng)
        };
        let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, 0.0];
        let grid = tensor(F32, &grid, || {
            if rng.bool() { f32::from_bits(rng.u32(..)) } else { pick(rng, &odd) }.into()
        });
        let inputs = [tensor(F32, &image, || 7.0), grid];
        let least = if sampling.padding == Padding::Zeros { 0.0 } else { 6.999 };
        on_every_backend(&single_node(sampling, &inputs)?, &inputs, |outputs| {
            let may_be_nan = sampling.mode == Interpolation::Linear;
            compare(&outputs[0], &vec![7.001; outputs[0].len()], |got, most| {
                (least..=most).contains(&got) || (may_be_nan && got.is_nan())
            })
        })
    });
}

#[test]
fn threads_do_not_change_a_bit() {
    let shapes: [([usize; 4], [usize; 2]); 6] = [
        ([1, 3, 40, 50], [211, 203]),
        ([1, 19, 33, 31], [150, 151]),
        ([2, 80, 20, 21], [40, 77]),
        ([700, 2, 9, 9], [9, 11]),
        ([3, 1, 30, 30], [190, 190]),
        ([900, 1, 9, 9], [9, 11]),
    ];
    for_seeds(14, |rng| {
        let (image, points) = pick(rng, &shapes);
        let sampling = any_sampling(rng);
        let inputs =
            [noise(rng, &image, 1.0), noise(rng, &[image[0], points[0], points[1], 2], 1.1)];
        let outputs = same_on_any_threads(&single_node(sampling, &inputs)?, &inputs)?;
        close(&outputs[0], &oracle::grid_sample(sampling, &inputs[0], &inputs[1], true))
    });
}

#[test]
fn a_sum_that_underflows_is_positive_zero_in_every_kernel() {
    for_seeds(60, |rng| {
        let (image, grid) = any_shapes(rng);
        let sampling = Sampling {
            mode: pick(rng, &[Interpolation::Linear, Interpolation::Cubic]),
            ..any_sampling(rng)
        };
        let inputs =
            [tensor(F32, &image, || -f64::from(f32::from_bits(1))), noise(rng, &grid, 1.3)];
        for level in SimdLevel::available() {
            let samples =
                values(&level.scope(|| run(single_node(sampling, &inputs)?, &inputs))?[0]);
            ensure!(
                !samples.iter().any(|sample| sample.to_bits() == (-0f64).to_bits()),
                "on {level}"
            );
        }
        Ok(())
    });
}

#[test]
fn every_f16_survives_a_weight_of_one() {
    let halves: Vec<f16> = (0..=u16::MAX).map(f16::from_bits).collect();
    let inputs =
        [Tensor::from_shape(&[1, halves.len(), 1], &halves).unwrap(), tensor3(&[[[0f32]]])];
    let model = single_node(Sampling::default(), &inputs).unwrap();
    on_every_backend(&model, &inputs, |outputs| within(&outputs[0], &values(&inputs[0]), 0.0))
        .unwrap();
}
