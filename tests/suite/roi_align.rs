//! RoiAlign against an oracle that takes one sample at a time.

use crate::nnef::round_trip;
use crate::support::*;

/// The weighted corners of a sample.
fn corners(plane: &[f64], [height, width]: [usize; 2], y: f64, x: f64) -> [f64; 4] {
    if y < -1.0 || y > height as f64 || x < -1.0 || x > width as f64 {
        return [0.0; 4];
    }
    let y = y.clamp(0.0, height as f64 - 1.0);
    let x = x.clamp(0.0, width as f64 - 1.0);
    [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(down, right)| {
        let row = (y as usize + down).min(height - 1);
        let column = (x as usize + right).min(width - 1);
        let weight = [1.0 - y.fract(), y.fract()][down] * [1.0 - x.fract(), x.fract()][right];
        weight * plane[row * width + column]
    })
}

/// The positions of the samples of each bin, along one side.
fn positions(binning: &Binning, from: f64, to: f64, bins: usize) -> Vec<Vec<f64>> {
    let scale = f64::from(binning.spatial_scale);
    let (start, len) = match binning.half_pixel {
        true => (from * scale - 0.5, (to - from) * scale),
        false => (from * scale, ((to - from) * scale).max(1.0)),
    };
    let samples = match binning.sampling_ratio {
        0 => (len / bins as f64).ceil() as usize,
        fixed => fixed,
    };
    let position = |bin: usize, sample: usize| {
        start + len * (2 * (bin * samples + sample) + 1) as f64 / (2 * bins * samples) as f64
    };
    (0..bins).map(|bin| (0..samples).map(|sample| position(bin, sample)).collect()).collect()
}

fn oracle(binning: &Binning, [image, boxes, items]: &[Tensor; 3]) -> Vec<f64> {
    let &[_, channels, height, width] = image.shape() else { panic!("an image of rank 4") };
    let pixels = values(image);
    let mut output = vec![];
    for (ends, item) in values(boxes).chunks(4).zip(values(items)) {
        let rows = positions(binning, ends[1], ends[3], binning.bins[0]);
        let columns = positions(binning, ends[0], ends[2], binning.bins[1]);
        for plane in pixels.chunks(height * width).skip(item as usize * channels).take(channels) {
            for (ys, xs) in rows.iter().flat_map(|ys| columns.iter().map(move |xs| (ys, xs))) {
                let samples = ys.iter().flat_map(|&y| xs.iter().map(move |&x| (y, x)));
                let terms = samples.flat_map(|(y, x)| corners(plane, [height, width], y, x));
                output.push(match binning.reduction {
                    Reduction::Average => terms.sum::<f64>() / (ys.len() * xs.len()).max(1) as f64,
                    Reduction::Max => terms.reduce(f64::max).unwrap_or(0.0),
                });
            }
        }
    }
    output
}

/// Boxes lie inside, across and beyond the edges, and some are reversed or empty.
///
/// The edge of the image is a step. Corners are eighths plus 1/1024, which keeps samples off it
/// in f32 and f64 alike.
pub fn any_boxes(rng: &mut Rng, shape: [usize; 4], count: usize) -> (Binning, [Tensor; 3]) {
    let binning = Binning {
        bins: [pick(rng, &[1, 2, 3, 7]), pick(rng, &[1, 2, 5, 7, 14])],
        spatial_scale: pick(rng, &[1.0, 0.5, 0.25]),
        sampling_ratio: pick(rng, &[0, 0, 1, 2, 3]),
        reduction: pick(rng, &[Reduction::Average, Reduction::Average, Reduction::Max]),
        half_pixel: rng.bool(),
    };
    let datum_type = pick(rng, &[floats(), vec![DatumType::F32; 3]].concat());
    let mut lens = [shape[3], shape[2]].into_iter().cycle();
    let boxes = tensor(DatumType::F32, &[count, 4], || {
        let eighths = rng.i32(-24..8 * lens.next().unwrap() as i32 + 24);
        (f64::from(eighths) / 8.0 + 1.0 / 1024.0) / f64::from(binning.spatial_scale)
    });
    let items = tensor(DatumType::I64, &[count], || rng.usize(..shape[0]) as f64);
    (binning, [any_values(rng, datum_type, &shape), boxes, items])
}

pub fn any_shape(rng: &mut Rng) -> [usize; 4] {
    [rng.usize(1..3), pick(rng, &[1, 3, 8, 19]), rng.usize(1..12), rng.usize(1..14)]
}

fn check(rng: &mut Rng, shape: [usize; 4], count: usize) -> TractResult<()> {
    let (binning, inputs) = any_boxes(rng, shape, count);
    let expected = oracle(&binning, &inputs);
    let model = single(RoiAlign::new(binning)?, &inputs)?;
    same_on_any_threads(&model, &inputs)?;
    round_trip(&model, &inputs)?;
    on_every_backend(&model, &inputs, |outputs| close(&outputs[0], &expected))
        .with_context(|| format!("{binning} on {shape:?}"))
}

#[test]
fn small_images_match_the_oracle() {
    for_seeds(120, |rng| {
        let shape = any_shape(rng);
        let count = rng.usize(..6);
        check(rng, shape, count)
    });
}

#[test]
fn many_boxes_and_wide_images_match_the_oracle() {
    for_seeds(12, |rng| {
        let shape = pick(rng, &[[2, 37, 14, 20], [1, 2, 9, 70]]);
        check(rng, shape, 4000 / shape[1] / 2)
    });
}

fn net(boxes: &[[f32; 4]], items: &[i64], attributes: &[(&str, Attribute)]) -> Net {
    Net::default()
        .input("x", tensor4(&[[[[1f32, 2., 4., 8.]]]]))
        .input("boxes", Tensor::from_shape(&[boxes.len(), 4], boxes.as_flattened()).unwrap())
        .symbolic(&[Some("K")])
        .input("items", tensor1(items))
        .symbolic(&[Some("L")])
        .with("y = RoiAlign x boxes items", attributes)
        .outputs("y")
}

#[test]
fn the_opset_decides_the_shift() {
    let net = net(&[[1., 0., 2., 1.]], &[0], &[("sampling_ratio", Int(-1))]);
    net.gives(&[&[2.0]]);
    Net { opset: Some(10), ..net }.gives(&[&[3.0]]);
}

#[test]
fn one_plan_takes_any_number_of_boxes() -> TractResult<()> {
    let whole = [0., 0., 4., 1.];
    let plan = net(&[whole], &[0], &[]).load()?.into_optimized()?.into_runnable()?;
    for count in [3, 0, 1] {
        let outputs = run_plan(&plan, &net(&vec![whole; count], &vec![0; count], &[]).inputs)?;
        assert_eq!(outputs[0].shape(), [count, 1, 1, 1]);
        close(&outputs[0], &vec![3.75; count])?;
    }
    Ok(())
}

#[test]
fn a_nan_pixel_reaches_only_the_bins_that_read_it() {
    for mode in ["avg", "max"] {
        let attributes =
            [("output_width", Int(2)), ("sampling_ratio", Int(1)), ("mode", Text(mode))];
        let mut net = net(&[[-1., 0., 5., 1.]], &[0], &attributes);
        net.inputs[0] = tensor4(&[[[[1f32, 2., f32::NAN, f32::NAN]]]]);
        net.gives(&[&[1.0, f64::NAN]]);
    }
}

#[test]
fn bad_boxes_and_attributes_are_refused() {
    let unit = [[0., 0., 1., 1.]];
    assert_refused(net(&unit, &[1], &[]).run(), &["batch index is 1"]);
    assert_refused(net(&unit, &[-1], &[]).run(), &["batch index is -1"]);
    assert_refused(net(&unit, &[0, 0], &[]).run(), &["batch_indices", "1 boxes"]);
    assert_refused(net(&[[0., f32::NAN, 1., 1.]], &[0], &[]).run(), &["NaN", "finite"]);
    assert_refused(net(&[[-3e38, 0., 3e38, 1.]], &[0], &[]).run(), &["finite"]);
    assert_refused(net(&[[0., 0., 1e9, 1e9]], &[0], &[]).run(), &["limit"]);
    assert_refused(net(&[[0., 0., 1e9, 0.]], &[0], &[]).run(), &["limit"]);
    assert_refused(net(&unit, &[0], &[("output_width", Int(0))]).run(), &["width", "expected"]);
    assert_refused(net(&unit, &[0], &[("spatial_scale", Float(f32::NAN))]).run(), &["finite"]);
    assert_refused(net(&unit, &[0], &[("mode", Text("sum"))]).run(), &["avg or max"]);
}
