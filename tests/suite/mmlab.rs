//! The nodes of mmdeploy and mmcv give what their counterparts in ONNX do.

use crate::support::*;

fn theirs(net: &Net, line: &str, attributes: &[(&str, Attribute)], domain: &str) -> Net {
    let mut net = net.clone().with(line, attributes).outputs("y");
    net.graph.node.last_mut().unwrap().domain = domain.into();
    net
}

fn same(net: &Net, foreign: (&str, &[(&str, Attribute)]), standard: (&str, &[(&str, Attribute)])) {
    let expected = net.clone().with(standard.0, standard.1).outputs("y").run().unwrap();
    for domain in ["mmdeploy", "mmcv"] {
        theirs(net, foreign.0, foreign.1, domain).gives(&[&values(&expected[0])]);
    }
    assert!(theirs(net, foreign.0, foreign.1, "other").run().is_err());
}

fn with_noise(inputs: &[(&str, &[usize])]) -> Net {
    let rng = &mut Rng::with_seed(0);
    inputs.iter().fold(Net::default(), |net, (name, shape)| net.input(name, noise(rng, shape, 1.2)))
}

#[test]
fn grid_sampler_has_pytorchs_codes() {
    let net = with_noise(&[("x", &[1, 2, 4, 5]), ("grid", &[1, 5, 5, 2])]);
    for (code, mode, padding) in
        [(0, "linear", "border"), (1, "nearest", "reflection"), (2, "cubic", "zeros")]
    {
        let align = ("align_corners", Int(code % 2));
        same(
            &net,
            (
                "y = grid_sampler x grid",
                &[("interpolation_mode", Int(code)), ("padding_mode", Int((code + 1) % 3)), align],
            ),
            (
                "y = GridSample x grid",
                &[("mode", Text(mode)), ("padding_mode", Text(padding)), align],
            ),
        );
    }
}

#[test]
fn deformable_convolutions_have_their_own_order() {
    let net = with_noise(&[
        ("x", &[1, 4, 5, 6]),
        ("w", &[2, 2, 3, 3]),
        ("offset", &[1, 72, 3, 4]),
        ("b", &[2]),
        ("mask", &[1, 36, 3, 4]),
    ]);
    let foreign = [
        ("stride", Ints(&[2, 1])),
        ("dilation", Int(1)),
        ("groups", Int(2)),
        ("deform_groups", Int(4)),
    ];
    let standard = [
        ("strides", Ints(&[2, 1])),
        ("pads", Ints(&[1, 0, 1, 0])),
        ("group", Int(2)),
        ("offset_group", Int(4)),
    ];
    for (theirs, ours) in [
        ("y = MMCVModulatedDeformConv2d x offset mask w b", "y = DeformConv x w offset b mask"),
        ("y = MMCVModulatedDeformConv2d x offset mask w", "y = DeformConv x w offset _ mask"),
        ("y = MMCVDeformConv2d x offset w", "y = DeformConv x w offset"),
    ] {
        for padding in [&[1, 0][..], &[1, 1, 0, 0]] {
            same(
                &net,
                (theirs, &[&foreign[..], &[("padding", Ints(padding))]].concat()),
                (ours, &standard),
            );
        }
    }
}

#[test]
fn a_box_starts_with_its_item() {
    let net =
        with_noise(&[("x", &[2, 3, 6, 7])]).input("rois", tensor2(&[[1f32, 0.5, 1., 5., 4.]]));
    let net = net.constant("boxes", tensor2(&[[0.5f32, 1., 5., 4.]])).ints("items", &[1]);
    for (aligned, mode) in [(1, "half_pixel"), (0, "output_half_pixel")] {
        let width = ("output_width", Int(3));
        same(
            &net,
            ("y = MMCVRoiAlign x rois", &[width, ("aligned", Int(aligned))]),
            (
                "y = RoiAlign x boxes items",
                &[width, ("coordinate_transformation_mode", Text(mode))],
            ),
        );
    }
    let max = theirs(&net, "y = MMCVRoiAlign x rois", &[("mode", Text("max"))], "mmdeploy");
    assert_refused(max.run(), &["expected avg"]);
}

#[test]
fn attention_sums_weighted_samples_and_is_fused() -> TractResult<()> {
    let [batch, queries, heads, channels, points] = [2, 5, 3, 8, 4];
    // The start, the height and the width of each level.
    let levels = [[0, 4, 6], [24, 2, 3]];
    let net = with_noise(&[
        ("values", &[batch, 30, heads, channels]),
        ("at", &[batch, queries, heads, 2, points, 2]),
        ("weights", &[batch, queries, heads, 2, points]),
    ]);
    let [pixels, at, weights] = [0, 1, 2].map(|input| values(&net.inputs[input]));
    let mut expected = vec![0.0; batch * queries * heads * channels];
    for (term, weight) in weights.iter().enumerate() {
        let [start, height, width] = levels[term / points % 2];
        let sum = term / points / 2;
        for pixel in 0..height * width {
            let share = |at: f64, len: usize, pixel: usize| {
                (1.0 - (at * len as f64 - 0.5 - pixel as f64).abs()).max(0.0)
            };
            let share = share(at[2 * term], width, pixel % width)
                * share(at[2 * term + 1], height, pixel / width);
            let source = (sum / heads / queries * 30 + start + pixel) * heads + sum % heads;
            for channel in 0..channels {
                expected[sum * channels + channel] +=
                    weight * share * pixels[source * channels + channel];
            }
        }
    }
    let line = "y = MMCVMultiScaleDeformableAttention values sizes starts at weights";
    let sized = |sizes: &[[i64; 2]]| {
        theirs(
            &net.clone().constant("sizes", tensor2(sizes)).ints("starts", &[0, 24]),
            line,
            &[],
            "mmdeploy",
        )
    };
    let net = sized(&[[4, 6], [2, 3]]);
    net.gives(&[&expected]);
    assert!(operators(&net.load()?.into_optimized()?).contains(&"DeformableAttention".into()));
    let mut fed = net.clone().input("fed", tensor2(&[[4i64, 6], [2, 3]]));
    fed.graph.node[0].input[1] = "fed".into();
    close(&run_runner(&fed.runner(RunnerOptions::default())?, &fed.inputs)?[0], &expected)?;
    assert_refused(sized(&[[4, 6], [2, 2]]).run(), &["30 pixels"]);
    Ok(())
}
