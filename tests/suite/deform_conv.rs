//! DeformConv against an oracle that takes one sample at a time.

use crate::nnef::round_trip;
use crate::support::*;

/// The coordinates of an element of a row-major tensor.
fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, len) in coordinates.iter_mut().zip(shape).rev() {
        *coordinate = index % len;
        index /= len;
    }
    coordinates
}

/// Linear interpolation, with zeros around the plane.
fn sample(plane: &[f64], sizes: &[usize], at: &[f64]) -> f64 {
    let Some((&len, inner)) = sizes.split_first() else { return plane[0] };
    let low = at[0].floor();
    let side = |pixel: f64| match (0.0..len as f64).contains(&pixel) {
        true => sample(&plane[pixel as usize * inner.iter().product::<usize>()..], inner, &at[1..]),
        false => 0.0,
    };
    side(low) * (low + 1.0 - at[0]) + side(low + 1.0) * (at[0] - low)
}

#[derive(Debug)]
pub struct Layer {
    image: Vec<usize>,
    filters: usize,
    kernel: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    pads: Vec<usize>,
    groups: usize,
    offset_groups: usize,
    has_bias: bool,
    has_mask: bool,
}

impl Layer {
    pub fn any(rng: &mut Rng) -> Self {
        let longest = pick(rng, &[&[40][..], &[9, 12], &[9, 12], &[3, 4, 5]]);
        let axes = longest.len();
        let mut list = |len, most| (0..len).map(|_| rng.usize(1..=most)).collect::<Vec<_>>();
        let [kernel, strides, dilations] = [3, 2, 2].map(|most| list(axes, most));
        let pads = list(2 * axes, 3).iter().map(|pad| pad - 1).collect();
        let (channels, groups, offset_groups) = pick(
            rng,
            &[(1, 1, 1), (3, 3, 1), (6, 2, 3), (8, 1, 2), (19, 1, 1), (24, 2, 3), (32, 1, 2)],
        );
        let mut image = vec![rng.usize(1..3), channels];
        image.extend(
            (0..axes)
                .map(|axis| (kernel[axis] - 1) * dilations[axis] + rng.usize(1..=longest[axis])),
        );
        let filters = groups * pick(rng, &[1, 2, 7, 13]);
        let [has_bias, has_mask] = [rng.bool(), rng.bool()];
        Self {
            image,
            filters,
            kernel,
            strides,
            dilations,
            pads,
            groups,
            offset_groups,
            has_bias,
            has_mask,
        }
    }

    fn plain(image: &[usize], filters: usize, side: usize) -> Self {
        let axes = image.len() - 2;
        Self {
            image: image.into(),
            filters,
            kernel: vec![side; axes],
            strides: vec![1; axes],
            dilations: vec![1; axes],
            pads: vec![side / 2; 2 * axes],
            groups: 1,
            offset_groups: 1,
            has_bias: true,
            has_mask: true,
        }
    }

    fn output_sizes(&self) -> Vec<usize> {
        let axes = self.kernel.len();
        let size = |axis: usize| {
            let padded = self.image[2 + axis] + self.pads[axis] + self.pads[axes + axis];
            (padded - (self.kernel[axis] - 1) * self.dilations[axis] - 1) / self.strides[axis] + 1
        };
        (0..axes).map(size).collect()
    }

    pub fn inputs(&self, rng: &mut Rng, datum_type: DatumType) -> Vec<Tensor> {
        let taps = self.offset_groups * self.kernel.iter().product::<usize>();
        let planes = |count| [vec![self.image[0], count], self.output_sizes()].concat();
        let weights = [&[self.filters, self.image[1] / self.groups], &self.kernel[..]].concat();
        let reach = 1.0 / (weights[1..].iter().product::<usize>() as f64).sqrt();
        let mut inputs = vec![
            any_values(rng, datum_type, &self.image),
            tensor(datum_type, &weights, || reach * (2.0 * rng.f64() - 1.0)),
            tensor(datum_type, &planes(taps * self.kernel.len()), || 6.0 * rng.f64() - 3.0),
        ];
        inputs.extend(self.has_bias.then(|| any_values(rng, datum_type, &[self.filters])));
        inputs.extend(self.has_mask.then(|| any_values(rng, datum_type, &planes(taps))));
        inputs
    }

    pub fn op(&self) -> TractResult<DeformConv> {
        let pads = Pads::Explicit { pads: self.pads.clone(), ceil_mode: false };
        let window = Window::new(&self.kernel)?.with_strides(&self.strides)?;
        let op = DeformConv::new(window.with_dilations(&self.dilations)?.with_pads(pads)?);
        let op = op.with_groups(self.groups).with_offset_groups(self.offset_groups);
        let op = if self.has_bias { op.with_bias() } else { op };
        Ok(if self.has_mask { op.with_mask() } else { op })
    }

    fn oracle(&self, inputs: &[Tensor]) -> Vec<f64> {
        let data: Vec<_> = inputs.iter().map(values).collect();
        let sizes = self.output_sizes();
        let axes = sizes.len();
        let [pixels, points, taps] =
            [&self.image[2..], &sizes, &self.kernel].map(|it| it.iter().product::<usize>());
        let channels = self.image[1];
        let width = channels / self.groups;
        let output = |index: usize| {
            let &[item, filter, point] =
                &coordinates(index, &[self.image[0], self.filters, points])[..]
            else {
                unreachable!()
            };
            let window = coordinates(point, &sizes);
            let mut sum = if self.has_bias { data[3][filter] } else { 0.0 };
            for (term, weight) in
                data[1][filter * width * taps..][..width * taps].iter().enumerate()
            {
                let channel = filter / (self.filters / self.groups) * width + term / taps;
                let offset_group = channel / (channels / self.offset_groups);
                let plane = (item * self.offset_groups + offset_group) * taps + term % taps;
                let tap = coordinates(term % taps, &self.kernel);
                let position = |axis: usize| {
                    let regular =
                        window[axis] * self.strides[axis] + tap[axis] * self.dilations[axis];
                    regular as f64 - self.pads[axis] as f64
                        + data[2][(plane * axes + axis) * points + point]
                };
                let at: Vec<_> = (0..axes).map(position).collect();
                let mask =
                    if self.has_mask { data[data.len() - 1][plane * points + point] } else { 1.0 };
                sum += weight
                    * mask
                    * sample(
                        &data[0][(item * channels + channel) * pixels..],
                        &self.image[2..],
                        &at,
                    );
            }
            sum
        };
        (0..self.image[0] * self.filters * points).map(output).collect()
    }

    fn check(&self, inputs: &[Tensor]) -> TractResult<()> {
        let expected = self.oracle(inputs);
        let model = single(self.op()?, inputs)?;
        same_on_any_threads(&model, inputs)?;
        round_trip(&model, inputs)?;
        on_every_backend(&model, inputs, |outputs| close(&outputs[0], &expected))
            .with_context(|| format!("{self:?}"))
    }
}

#[test]
fn any_layer_matches_the_oracle() {
    for_seeds(60, |rng| {
        let layer = Layer::any(rng);
        let datum_type = pick(rng, &[floats(), vec![DatumType::F32; 3]].concat());
        layer.check(&layer.inputs(rng, datum_type))
    });
}

/// The last two are the deepest that the shader takes.
#[test]
fn wide_and_deep_layers_match_the_oracle() -> TractResult<()> {
    for layer in [
        Layer::plain(&[1, 16, 31, 33], 16, 3),
        Layer::plain(&[1, 8192, 2, 2], 5, 1),
        Layer::plain(&[1, 4096, 2, 2, 2], 5, 1),
    ] {
        layer.check(&layer.inputs(&mut Rng::with_seed(0), DatumType::F32))?;
    }
    Ok(())
}

#[test]
fn constant_filters_serve_any_size() -> TractResult<()> {
    let rng = &mut Rng::with_seed(0);
    let first = Layer::plain(&[1, 4, 5, 6], 3, 3).inputs(rng, DatumType::F32);
    let sizes = [Some("N"), None, Some("H"), Some("W")];
    let net = Net::default().input("x", first[0].clone()).symbolic(&sizes);
    let net = net.input("offset", first[2].clone()).symbolic(&sizes);
    let net = net.input("mask", first[4].clone()).symbolic(&sizes);
    let net = net.constant("w", first[1].clone()).constant("b", first[3].clone());
    let net = net.with("y = DeformConv x w offset b mask", &[("pads", Ints(&[1; 4]))]);
    let model = net.outputs("y").load()?;
    let mut check = |plan: &Arc<TypedRunnableModel>, image: [usize; 4]| {
        let layer = Layer::plain(&image, 3, 3);
        let mut inputs = layer.inputs(rng, DatumType::F32);
        inputs[1] = first[1].clone();
        inputs[3] = first[3].clone();
        close(&run_plan(plan, &[0, 2, 4].map(|at| inputs[at].clone()))?[0], &layer.oracle(&inputs))
    };
    let images = [[1, 4, 5, 6], [2, 4, 11, 13]];
    let plan = model.clone().into_optimized()?.into_runnable()?;
    images.into_iter().try_for_each(|image| check(&plan, image))?;

    #[cfg(feature = "vulkan")]
    if let Some(vulkan) = device::open(VulkanOptions::default()) {
        use tract_core::transform::ModelTransform;
        let plan = vulkan.transform_into(model)?.into_optimized()?.into_runnable()?;
        images.into_iter().try_for_each(|image| check(&plan, image))?;
        assert_eq!(vulkan.statistics().relayouts, 1, "the weights are packed once");
    }
    Ok(())
}

fn net(offsets: &[f32], attributes: &[(&str, Attribute)]) -> Net {
    Net::default()
        .input("x", tensor3(&[[[f32::NAN, 2., 4., 8., 16.]]]))
        .input("offset", Tensor::from_shape(&[1, 1, offsets.len()], offsets).unwrap())
        .constant("w", tensor3(&[[[1f32]]]))
        .with("y = DeformConv x w offset", attributes)
        .outputs("y")
}

#[test]
fn only_a_nan_offset_gives_nan() {
    let offsets = [-2.0, f32::INFINITY, -3e38, f32::NAN, 0.5];
    net(&offsets, &[]).gives(&[&[0.0, 0.0, 0.0, f64::NAN, 8.0]]);
}

#[test]
fn a_huge_dilation_keeps_its_last_bit() -> TractResult<()> {
    let far = (1 << 30) + 1;
    let net = Net::default().input("x", tensor3(&[[[1f32, 2., 4.]]]));
    let net = net
        .input("offset", Tensor::zero::<f32>(&[1, 2, 3])?)
        .constant("w", tensor3(&[[[5f32, 1.]]]));
    let net = net.with(
        "y = DeformConv x w offset",
        &[("dilations", Ints(&[far])), ("pads", Ints(&[far, 0]))],
    );
    close(&net.outputs("y").run()?[0], &[1.0, 2.0, 4.0])
}

#[test]
fn shapes_and_groups_that_do_not_fit_are_refused() {
    assert_refused(net(&[0.0; 4], &[]).run(), &["offset has shape", "expected"]);
    for name in ["group", "offset_group"] {
        for groups in [0, 2] {
            assert_refused(net(&[0.0; 5], &[(name, Int(groups))]).run(), &[name, "divisor"]);
        }
    }
    assert_refused(net(&[0.0; 4], &[("kernel_shape", Ints(&[2]))]).run(), &["W has shape"]);
    assert_refused(net(&[0.0; 5], &[("strides", Ints(&[0]))]).run(), &["strides"]);
}
