//! Resize against an oracle that weighs every pixel of an axis, as ONNX's text defines it.

use crate::nnef::round_trip;
use crate::support::*;
use tract_core::transform::ModelTransform;
use tract_onnx::prelude::WithOnnx;

/// `None` where the output is extrapolated. The scale is `to / from`.
fn position(
    resizing: &Resizing,
    [from, to]: [f64; 2],
    [start, end]: [f64; 2],
    x: f64,
) -> Option<f64> {
    Some(match resizing.coordinates {
        Coordinates::AlignCorners | Coordinates::PytorchHalfPixel if to == 1.0 => 0.0,
        Coordinates::AlignCorners => x * (from - 1.0) / (to - 1.0),
        Coordinates::Asymmetric => x * from / to,
        Coordinates::TfHalfPixel => (x + 0.5) * from / to,
        Coordinates::Crop => {
            let at = if to == 1.0 {
                (start + end) / 2.0
            } else {
                start + x * (end - start) / (to - 1.0)
            };
            return Some(at * (from - 1.0)).filter(|at| (0.0..=from - 1.0).contains(at));
        }
        _ => (x + 0.5) * from / to - 0.5,
    })
}

/// The weight of each pixel of an axis.
fn weights(resizing: &Resizing, [from, to]: [f64; 2], at: f64) -> Vec<f64> {
    let nearest = match resizing.nearest_mode {
        NearestMode::Simple if to < from => at.ceil(),
        NearestMode::Floor | NearestMode::Simple => at.floor(),
        NearestMode::Ceil => at.ceil(),
        NearestMode::RoundPreferFloor if at - at.floor() == 0.5 => at.floor(),
        NearestMode::RoundPreferCeil if at - at.floor() == 0.5 => at.ceil(),
        _ => at.round(),
    };
    let a = f64::from(resizing.cubic_coeff_a);
    let squeeze = if resizing.antialias { (to / from).min(1.0) } else { 1.0 };
    let mut weights = vec![0.0; from as usize];
    for pixel in (-3 * from as i64..4 * from as i64).map(|pixel| pixel as f64) {
        let edge = pixel.clamp(0.0, from - 1.0);
        let d = (pixel - at).abs() * squeeze;
        weights[edge as usize] += match resizing.mode {
            Interpolation::Nearest => f64::from(pixel == nearest),
            _ if resizing.exclude_outside && edge != pixel => 0.0,
            Interpolation::Linear => (1.0 - d).max(0.0),
            _ if d <= 1.0 => (a + 2.0) * d.powi(3) - (a + 3.0) * d * d + 1.0,
            _ if d < 2.0 => a * d.powi(3) - 5.0 * a * d * d + 8.0 * a * d - 4.0 * a,
            _ => 0.0,
        };
    }
    let sum: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / sum).collect()
}

pub struct Trial {
    resizing: Resizing,
    sizes: Vec<(usize, usize)>,
    /// The tensor, and for a crop its region.
    pub inputs: Vec<Tensor>,
}

impl Trial {
    /// Resizes up to three neighbouring axes of `shape`, or with `scattered` any of them.
    pub fn any(rng: &mut Rng, shape: &[usize], scattered: bool) -> Self {
        use {Coordinates::*, DatumType::*, NearestMode::*};
        let resizing = Resizing {
            mode: any_sampling(rng).mode,
            coordinates: pick(
                rng,
                &[
                    HalfPixel,
                    HalfPixelSymmetric,
                    PytorchHalfPixel,
                    AlignCorners,
                    Asymmetric,
                    TfHalfPixel,
                    Crop,
                ],
            ),
            nearest_mode: pick(rng, &[RoundPreferFloor, RoundPreferCeil, Floor, Ceil, Simple]),
            cubic_coeff_a: pick(rng, &[-0.75, -0.75, -0.5]),
            antialias: rng.u8(..4) == 0,
            exclude_outside: rng.u8(..4) == 0,
            extrapolation_value: 7.0,
            ..Resizing::default()
        };
        let first = if scattered { 0 } else { rng.usize(..shape.len()) };
        let mut sizes = vec![];
        for (axis, &len) in shape.iter().enumerate().skip(first).take(if scattered { 9 } else { 3 })
        {
            let choices = [len, 2 * len, 3 * len, len.div_ceil(2), rng.usize(1..=2 * len)];
            sizes.extend((rng.u8(..5) > 0).then(|| (axis, pick(rng, &choices))));
        }
        rng.shuffle(&mut sizes);
        let datum_type = pick(rng, &[floats(), vec![F32, F32, F32, U8, I8, I32]].concat());
        let mut inputs = vec![any_values(rng, datum_type, shape)];
        if resizing.coordinates == Crop {
            inputs.push(tensor(F32, &[2 * sizes.len()], || 1.4 * rng.f64() - 0.2));
        }
        Self { resizing, sizes, inputs }
    }

    pub fn model(&self) -> TractResult<TypedModel> {
        let sizes = self.sizes.iter().map(|&(axis, size)| (axis, size.into()));
        single(Resize::to_sizes(self.resizing, sizes)?, &self.inputs)
    }

    /// NaN where the output is extrapolated.
    fn oracle(&self) -> Vec<f64> {
        let mut shape = self.inputs[0].shape().to_vec();
        let mut data = values(&self.inputs[0]);
        let region = self.inputs.get(1).map(values);
        for (index, &(axis, size)) in self.sizes.iter().enumerate() {
            if size == shape[axis] && region.is_none() {
                continue;
            }
            let ends =
                region.as_ref().map_or([0.0, 1.0], |it| [it[index], it[self.sizes.len() + index]]);
            let lens = [shape[axis] as f64, size as f64];
            let weights = |x| {
                position(&self.resizing, lens, ends, x as f64)
                    .map(|at| weights(&self.resizing, lens, at))
            };
            let weights: Vec<_> = (0..size).map(weights).collect();
            let inner: usize = shape[axis + 1..].iter().product();
            let mut next = vec![];
            for block in data.chunks(shape[axis] * inner) {
                for weights in &weights {
                    next.extend((0..inner).map(|offset| {
                        let Some(weights) = weights else { return f64::NAN };
                        weights
                            .iter()
                            .zip(block[offset..].iter().step_by(inner))
                            .map(|(w, v)| w * v)
                            .sum()
                    }));
                }
            }
            data = next;
            shape[axis] = size;
        }
        data
    }

    fn check(&self, on_device: bool) -> TractResult<()> {
        let datum_type = self.inputs[0].datum_type();
        let expected: Vec<_> =
            self.oracle().iter().map(|&it| if it.is_nan() { 7.0 } else { it }).collect();
        let whole = |value: f64| {
            let value = if self.resizing.antialias { value.round() } else { value.trunc() };
            match datum_type {
                DatumType::U8 => value.clamp(0.0, 255.0),
                DatumType::I8 => value.clamp(-128.0, 127.0),
                _ => value,
            }
        };
        let check = |outputs: &[Tensor]| match datum_type.is_float() {
            true => close(&outputs[0], &expected),
            // Right beside a step, either side is right.
            false => compare(&outputs[0], &expected, |got, it| {
                [it - 0.01, it + 0.01].map(whole).contains(&got)
            }),
        };
        let model = self.model()?;
        same_on_any_threads(&model, &self.inputs)?;
        let result = match on_device {
            true => on_every_backend(&model, &self.inputs, check),
            false => simd_levels()
                .into_iter()
                .try_for_each(|it| check(&it.scope(|| run(model.clone(), &self.inputs))?)),
        };
        result.with_context(|| {
            format!("{} of {:?} to {:?}", self.resizing, self.inputs[0].shape(), self.sizes)
        })
    }
}

pub fn any_shape(rng: &mut Rng) -> Vec<usize> {
    let longest = pick(
        rng,
        &[&[300][..], &[9, 20], &[2, 3, 5, 9], &[2, 6, 6, 3], &[3, 3, 20], &[2, 2, 3, 3, 3]],
    );
    longest.iter().map(|&len| rng.usize(1..=len)).collect()
}

#[test]
fn small_tensors_match_the_oracle() {
    for_seeds(300, |rng| {
        let shape = any_shape(rng);
        Trial::any(rng, &shape, false).check(true)
    });
}

#[test]
fn large_tensors_and_any_axes_match_the_oracle() {
    for_seeds(60, |rng| {
        let shape =
            pick(rng, &[&[3, 70, 150][..], &[2, 60, 70, 3], &[2, 19, 23, 20], &[2, 3, 5, 9, 21]]);
        Trial::any(rng, shape, true).check(false)
    });
}

#[test]
fn saved_ops_give_the_same_under_our_name_and_under_tracts() {
    let nnef = tract_nnef::nnef().with_onnx().with_spatial();
    let stock = tract_nnef::nnef().with_onnx();
    for_seeds(150, |rng| {
        let shape = any_shape(rng);
        let trial = Trial::any(rng, &shape, true);
        let mut model = trial.model()?;
        let mut inputs = trial.inputs.clone();
        if let Some(region) = inputs.pop_if(|_| trial.inputs.len() > 1) {
            let source = model.inputs.pop().context("a region")?;
            model.node_mut(source.node).op =
                Box::new(tract_core::ops::konst::Const::new(region.into())?);
        }
        let expected = run(model.clone(), &inputs)?;
        let ours = tract_nnef::nnef().with_spatial();
        for nnef in [&nnef, &ours] {
            let loaded = nnef.model_for_read(&mut &*nnef.write_to_tar(&model, vec![])?)?;
            ensure!(loaded.eval_order()?.iter().any(|&id| is_spatial(loaded.node(id))));
            agree(&run(loaded, &inputs)?, &expected, tolerance)?;
        }
        if trial.resizing.nearest_mode != NearestMode::Simple {
            let loaded = stock.model_for_read(&mut &*nnef.write_to_tar(&model, vec![])?)?;
            ensure!(run(loaded, &inputs)?[0].shape() == expected[0].shape());
        }
        Ok(())
    });
}

fn ramp() -> Net {
    Net::default().input("x", tensor4(&[[[[0f32, 4., 8., 12.]]]]))
}

const LINEAR: (&str, Attribute) = ("mode", Text("linear"));

#[test]
fn stock_tract_runs_what_we_save_and_we_take_over_what_it_loads() -> TractResult<()> {
    for mode in ["linear", "nearest", "cubic"] {
        let net = ramp().symbolic(&[Some("N")]).constant("scales", tensor1(&[1f32, 1., 2., 3.]));
        let net = net.with("y = Resize x _ scales", &[("mode", Text(mode))]).outputs("y");
        let saved = tract_nnef::nnef().with_spatial().write_to_tar(&net.load()?, vec![])?;
        let stock = tract_nnef::nnef().model_for_read(&mut &*saved)?;
        agree(&run(stock, &net.inputs)?, &net.run()?, tolerance)?;

        let adopted = SpatialTransform.transform_into(net.load_stock()?.into_decluttered()?)?;
        ensure!(adopted.nodes().iter().any(is_spatial), "{mode}");
        agree(&run(adopted, &net.inputs)?, &net.run()?, tolerance)?;
    }
    Ok(())
}

#[test]
fn old_opsets_floor_when_they_grow_and_ceil_when_they_shrink() {
    let net = |opset, operator: &str, scale: f32| {
        let net = ramp().constant("scales", tensor1(&[1., 1., 1., scale]));
        Net { opset: Some(opset), ..net.node(&format!("y = {operator} x scales")).outputs("y") }
    };
    net(9, "Upsample", 1.5).gives(&[&[0., 0., 4., 8., 8., 12.]]);
    net(10, "Resize", 0.75).gives(&[&[0., 8., 12.]]);
    let scales = [("height_scale", Float(1.0)), ("width_scale", Float(2.0)), LINEAR];
    let net = Net { opset: Some(6), ..ramp().with("y = Upsample x", &scales).outputs("y") };
    net.gives(&[&[0., 2., 4., 6., 8., 10., 12., 12.]]);
}

#[test]
fn a_scale_is_kept_where_the_length_was_rounded() {
    let net = |coordinates| {
        let attributes =
            [LINEAR, ("axes", Ints(&[-1])), ("coordinate_transformation_mode", Text(coordinates))];
        ramp()
            .constant("scales", tensor1(&[0.625f32]))
            .with("y = Resize x _ scales", &attributes)
            .outputs("y")
    };
    net("half_pixel").gives(&[&[1.2, 7.6]]);
    net("half_pixel_symmetric").gives(&[&[2.8, 9.2]]);
}

#[test]
fn one_plan_follows_a_symbolic_input() -> TractResult<()> {
    let input = || ramp().symbolic(&[None, None, Some("H"), Some("W")]);
    let by = |scale| {
        input().constant("scales", tensor1(&[1f32, 1., 1., scale])).node("y = Resize x _ scales")
    };
    let fit = [("axes", Ints(&[2, 3])), ("keep_aspect_ratio_policy", Text("not_larger"))];
    // A constant, such as a position embedding, that takes the size of the input.
    let embedding = input().constant("table", tensor4(&[[[[1f32, 2.]]]])).node("sizes = Shape x");
    for (net, shapes) in [
        (by(0.5), [[2, 5], [3, 1]]),
        (by(0.7), [[2, 7], [3, 2]]),
        (by(std::f32::consts::PI), [[2, 31], [3, 9]]),
        (input().ints("sizes", &[6, 5]).with("y = Resize x _ _ sizes", &fit), [[1, 5], [5, 5]]),
        (embedding.node("y = Resize table _ _ sizes"), [[2, 10], [3, 3]]),
    ] {
        let model = net.outputs("y").load()?.into_decluttered()?;
        let plan = model.clone().into_optimized()?.into_runnable()?;
        for (input, shape) in [[1, 1, 2, 10], [1, 1, 3, 3]].iter().zip(shapes) {
            let inputs = [noise(&mut Rng::with_seed(0), input, 1.0)];
            assert_eq!(run_plan(&plan, &inputs)?[0].shape()[2..], shape);
            round_trip(&model, &inputs)?;
        }
    }
    Ok(())
}

#[test]
fn one_plan_follows_scales_that_give_the_same_size() -> TractResult<()> {
    let pixels = tensor1(&[0f32, 10., 20., 30.]);
    let attributes = [LINEAR, ("coordinate_transformation_mode", Text("asymmetric"))];
    let net = Net::default().input("x", pixels.clone()).input("scales", tensor1(&[1f32]));
    let model = net.with("y = Resize x _ scales", &attributes).outputs("y").load()?;
    let plan = model.into_optimized()?.into_runnable()?;
    for (scale, second) in [(0.5f32, 20.0), (0.5, 20.0), (0.625, 16.0), (0.5, 20.0)] {
        close(&run_plan(&plan, &[pixels.clone(), tensor1(&[scale])])?[0], &[0.0, second])?;
    }
    Ok(())
}

#[test]
fn sizes_that_arrive_at_run_time_leave_the_channels_known() -> TractResult<()> {
    let net = ramp().input("size", tensor1(&[1i64, 2])).ints("leading", &[1, 1]);
    let net = net.with("sizes = Concat leading size", &[("axis", Int(0))]);
    let net = net.with("y = Resize x _ _ sizes", &[LINEAR]).outputs("y");
    assert_eq!(net.load()?.output_fact(0)?.shape[1], 1.into());
    net.gives(&[&[2.0, 10.0]]);
    round_trip(&net.load()?, &net.inputs)
}

#[test]
fn a_flat_picture_stays_flat() {
    for mode in ["linear", "cubic"] {
        let net = Net::default().input("x", tensor(DatumType::U8, &[1, 7, 9, 3], || 255.0));
        let net = net
            .ints("sizes", &[1, 23, 31, 3])
            .with("y = Resize x _ _ sizes", &[("mode", Text(mode))]);
        net.outputs("y").gives(&[&[255.0; 23 * 31 * 3]]);
    }
}

#[test]
fn nearest_copies_every_bit() -> TractResult<()> {
    let net = Net::default().input("x", tensor1(&[i64::MAX - 1, 5])).ints("sizes", &[3]);
    let outputs = net.node("y = Resize x _ _ sizes").outputs("y").run()?;
    assert_eq!(outputs, [tensor1(&[i64::MAX - 1, i64::MAX - 1, 5])]);
    Ok(())
}

#[test]
fn bad_requests_are_refused() {
    let sized = |sizes: &[i64], attributes: &[(&str, Attribute)]| {
        ramp()
            .input("sizes", tensor1(sizes))
            .with("y = Resize x _ _ sizes", attributes)
            .outputs("y")
            .run()
    };
    assert_refused(sized(&[1, 1, 1, -2], &[]), &["size is -2"]);
    assert_refused(sized(&[1, 2], &[]), &["2 scales or sizes, expected 4"]);
    assert_refused(sized(&[1, 1, 1 << 40, 1 << 40], &[]), &["limit"]);
    assert_refused(sized(&[1, 1, 1, 1 << 30], &[]), &["limit"]);
    assert_refused(sized(&[2, 2], &[("axes", Ints(&[3, -1]))]), &["twice"]);
    assert_refused(sized(&[2], &[("axes", Ints(&[4]))]), &["rank 4"]);
    assert_refused(sized(&[1; 4], &[("nearest_mode", Text("up"))]), &["nearest_mode", "floor"]);
    let crop = ("coordinate_transformation_mode", Text("tf_crop_and_resize"));
    assert_refused(sized(&[1; 4], &[crop]), &["roi is missing"]);
    assert_refused(ramp().node("y = Resize x").outputs("y").run(), &["neither"]);
    for scale in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        let net = ramp().constant("scales", tensor1(&[1., 1., 1., scale]));
        assert_refused(net.node("y = Resize x _ scales").outputs("y").run(), &["a scale is"]);
    }
    let empty = Net::default().input("x", tensor1::<f32>(&[])).ints("sizes", &[2]);
    assert_refused(empty.node("y = Resize x _ _ sizes").outputs("y").run(), &["some elements"]);
}
