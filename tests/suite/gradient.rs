//! GridSampleGrad against GridSample itself.

use crate::oracle;
use crate::sampling::any_shapes;
use crate::support::*;
use DatumType::{F32, F64};

/// dY, the image and the grid.
fn any_inputs(rng: &mut Rng, datum_type: DatumType) -> [Tensor; 3] {
    let (image, grid) = any_shapes(rng);
    let samples = [&image[..2], &grid[1..grid.len() - 1]].concat();
    [
        any_values(rng, datum_type, &samples),
        any_values(rng, datum_type, &image),
        tensor(datum_type, &grid, || 2.6 * rng.f64() - 1.3),
    ]
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn the_images_gradient_is_the_adjoint_of_sampling() {
    for_seeds(120, |rng| {
        let datum_type = pick(rng, &[F32, F64]);
        let sampling = any_sampling(rng);
        let inputs = any_inputs(rng, datum_type);
        let samples = oracle::grid_sample(sampling, &inputs[1], &inputs[2], datum_type == F32);
        let expected = dot(&values(&inputs[0]), &samples);
        let scale = 1.0 + dot(&samples, &samples).sqrt();
        on_every_backend(
            &single(GridSampleGrad::new(sampling, Gradients::Image), &inputs)?,
            &inputs,
            |outputs| {
                let got = dot(&values(&outputs[0]), &values(&inputs[1]));
                ensure!(
                    (got - expected).abs() <= tolerance(datum_type) * scale,
                    "{sampling:?}: {got} for {expected}"
                );
                Ok(())
            },
        )
    });
}

#[test]
fn the_grids_gradient_matches_finite_differences() {
    const STEP: f64 = 1e-7;
    for_seeds(80, |rng| {
        let sampling = any_sampling(rng);
        let inputs = any_inputs(rng, F64);
        let upstream = values(&inputs[0]);
        let &[batch, channels] = inputs[0].shape().first_chunk().unwrap();
        let axes = inputs[1].rank() - 2;
        let points = upstream.len() / batch / channels;
        let mut expected = vec![0.0; inputs[2].len()];
        for axis in 0..axes {
            let [ahead, behind] = [STEP, -STEP].map(|step| {
                let mut moved = values(&inputs[2]);
                moved
                    .iter_mut()
                    .skip(axis)
                    .step_by(axes)
                    .for_each(|coordinate| *coordinate += step);
                oracle::grid_sample(
                    sampling,
                    &inputs[1],
                    &Tensor::from_shape(inputs[2].shape(), &moved).unwrap(),
                    false,
                )
            });
            for (at, upstream) in upstream.iter().enumerate() {
                expected[(at / (channels * points) * points + at % points) * axes + axis] +=
                    upstream * (ahead[at] - behind[at]) / (2.0 * STEP);
            }
        }
        let model = single(GridSampleGrad::new(sampling, Gradients::Grid), &inputs)?;
        on_every_backend(&model, &inputs, |outputs| within(&outputs[0], &expected, 1e-5))
            .with_context(|| format!("{sampling:?}"))
    });
}

/// f64 is never packed. Coordinates are multiples of 1/64, so both precisions find the same pixels.
#[test]
fn f32_gradients_match_those_in_f64() {
    for_seeds(100, |rng| {
        let sampling = any_sampling(rng);
        let [mut upstream, image, grid] = any_inputs(rng, F32);
        let grid = tensor(F32, grid.shape(), || f64::from(rng.i8(-83..=83)) / 64.0);
        if rng.usize(..4) == 0 {
            upstream =
                tensor(
                    F32,
                    upstream.shape(),
                    || if rng.u8(..) == 0 { f64::NAN } else { rng.f64() },
                );
        }
        let inputs = [upstream, image, grid];
        let wide = inputs.each_ref().map(|input| input.cast_to::<f64>().unwrap().into_owned());
        let op = GridSampleGrad::new(sampling, Gradients::Both);
        let expected = run(single(op.clone(), &wide)?, &wide)?;
        for level in simd_levels() {
            let outputs = level.scope(|| run(single(op.clone(), &inputs)?, &inputs))?;
            for (got, expected) in outputs.iter().zip(&expected) {
                // A sum of many terms, each scaled by the size of the image.
                within(got, &values(expected), 1e-3).with_context(|| {
                    format!("{sampling:?} of {:?} on {level}", inputs[1].shape())
                })?;
            }
        }
        Ok(())
    });
}

#[test]
#[cfg_attr(not(feature = "threads"), ignore = "needs the feature `threads`")]
fn threads_do_not_change_a_bit() {
    for_seeds(8, |rng| {
        let (batch, channels) = pick(rng, &[(1, 1), (1, 5), (40, 2), (2, 35)]);
        let shapes = [
            [batch, channels, 300 / batch, 301],
            [batch, channels, 20, 30],
            [batch, 300 / batch, 301, 2],
        ];
        let inputs = shapes.map(|shape| noise(rng, &shape, 1.1));
        same_on_any_threads(
            &single(GridSampleGrad::new(any_sampling(rng), Gradients::Both), &inputs)?,
            &inputs,
        )
        .map(drop)
    });
}

#[test]
fn an_output_that_is_left_blank_is_not_computed() {
    let [upstream, image, grid] = any_inputs(&mut Rng::with_seed(0), F32);
    let net = Net::default()
        .input("dy", upstream)
        .input("x", image)
        .input("grid", grid)
        .node("dx dgrid = GridSampleGrad dy x grid");
    let with = |outputs: [&str; 2]| {
        let mut net = net.clone().outputs(&outputs.join(" "));
        (net.graph.node[0].domain, net.graph.node[0].output) =
            ("tract.spatial".into(), outputs.map(String::from).into());
        net.run()
    };
    let both = with(["dx", "dgrid"]).unwrap();
    assert_eq!([with(["dx", ""]).unwrap(), with(["", "dgrid"]).unwrap()].concat(), both);
    assert_refused(with(["", ""]), &["dx", "no gradient"]);
}

#[test]
fn shapes_and_types_must_match() {
    let [upstream, image, grid] = any_inputs(&mut Rng::with_seed(1), F32);
    let op = GridSampleGrad::new(Sampling::default(), Gradients::Both);
    assert_refused(
        single(op.clone(), &[tensor1(&[0f32]), image.clone(), grid.clone()]),
        &["dY has shape"],
    );
    assert_refused(
        single(op, &[upstream, image, grid.cast_to::<f64>().unwrap().into_owned()]),
        &["all f32 or all f64"],
    );
}
