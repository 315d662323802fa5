//! The answers that ONNX leaves open, as docs/operators.md settles them, and the refusals.

use crate::support::*;

const NAN: f64 = f64::NAN;

fn row<T: Datum + Copy>(values: &[T]) -> Tensor {
    Tensor::from_shape(&[1, 1, values.len()], values).unwrap()
}

fn sample(image: Tensor, coordinates: &[f32], mode: &str, padding: &str) -> Net {
    let grid = Tensor::from_shape(&[1, coordinates.len(), 1], coordinates).unwrap();
    let attributes = [("mode", Text(mode)), ("padding_mode", Text(padding))];
    Net::default()
        .input("x", image)
        .input("grid", grid)
        .with("y = GridSample x grid", &attributes)
        .outputs("y")
}

fn pool(input: Tensor, attributes: &[(&str, Attribute)]) -> Net {
    Net::default().input("x", input).with("y index = MaxPool x", attributes).outputs("y index")
}

#[test]
fn a_nan_coordinate_gives_nan_unless_pixels_are_copied_or_whole() {
    let floats = row(&[5f32, 5., 5., 5.]);
    let bytes = row(&[3u8, 5, 5, 5]);
    for (padding, first) in [("zeros", 0.0), ("border", 3.0), ("reflection", 3.0)] {
        for mode in ["linear", "cubic"] {
            sample(floats.clone(), &[f32::NAN, 0.0], mode, padding).gives(&[&[NAN, 5.0]]);
            sample(bytes.clone(), &[f32::NAN, 0.25], mode, padding).gives(&[&[first, 5.0]]);
        }
        sample(row(&[3f32, 5., 5., 5.]), &[f32::NAN, 0.0], "nearest", padding)
            .gives(&[&[first, 5.0]]);
    }
}

#[test]
fn an_infinite_coordinate_reflects_as_nan_does() {
    for (mode, expected) in [("linear", NAN), ("cubic", NAN), ("nearest", 3.0)] {
        sample(row(&[3f32, 5., 7.]), &[f32::INFINITY, f32::NEG_INFINITY], mode, "reflection")
            .gives(&[&[expected; 2]]);
    }
}

#[test]
fn nearest_reflects_before_it_rounds() {
    // -2 is pixel -2.5. Reflected it is 1.5, which rounds to 2; rounded first it would read 1.
    sample(row(&[10f32, 11., 12., 13.]), &[-2.0], "nearest", "reflection").gives(&[&[12.0]]);
}

#[test]
fn integers_are_truncated_and_saturated() {
    sample(row(&[0u8, 3]), &[0.0, 0.25], "linear", "border").gives(&[&[1.0, 2.0]]);
    sample(row(&[0i8, -3]), &[0.0], "linear", "border").gives(&[&[-1.0]]);
    sample(row(&[0u8, 255, 255, 0, 0, 255, 255, 255]), &[-0.5, 0.0], "cubic", "border")
        .gives(&[&[255.0, 0.0]]);
}

#[test]
fn strings_and_complex_numbers_are_refused() {
    let inputs = [tensor3(&[[[String::from("a")]]]), tensor3(&[[[0f32]]])];
    assert_refused(
        single(GridSample::new(Sampling::default()), &inputs),
        &["node", "String", "expected"],
    );
    let mut net = sample(row(&[1f32]), &[0.0], "linear", "zeros");
    net.graph.input.remove(0);
    let complex = tract_onnx::pb::tensor_proto::DataType::Complex64 as i32;
    net.graph.initializer.push(tract_onnx::pb::TensorProto {
        data_type: complex,
        ..tensor_proto("x", &row(&[1f64]))
    });
    assert_refused(net.load(), &["Complex64"]);
}

#[test]
fn both_spellings_of_a_mode_are_accepted() {
    for (old, new) in [("bilinear", "linear"), ("bicubic", "cubic")] {
        let run = |mode| sample(row(&[1f32, 4., 2.]), &[0.3], mode, "zeros").run().unwrap();
        assert_eq!(run(old), run(new));
    }
    assert_refused(
        sample(row(&[1f32]), &[0.0], "lanczos", "zeros").load(),
        &["node y", "\"lanczos\"", "expected linear"],
    );
}

#[test]
fn the_last_nan_of_a_window_wins() {
    let input = row(&[1f32, f32::NAN, 9., f32::NAN, 2., f32::NAN]);
    pool(input, &[("kernel_shape", Ints(&[3])), ("strides", Ints(&[3]))])
        .gives(&[&[NAN, NAN], &[1.0, 5.0]]);
}

#[test]
fn a_window_of_padding_has_no_index_and_cannot_be_unpooled() {
    let attributes = [("kernel_shape", Ints(&[1])), ("pads", Ints(&[1, 0]))];
    pool(row(&[4f32]), &attributes).gives(&[&[f64::NEG_INFINITY, 4.0], &[-1.0, 0.0]]);
    pool(row(&[4i8]), &attributes).gives(&[&[-128.0, 4.0], &[-1.0, 0.0]]);
    let unpooled = pool(row(&[4f32]), &attributes)
        .with("back = MaxUnpool y index", &attributes)
        .outputs("back");
    assert_refused(unpooled.run(), &["back", "index -1", "expected 0..1"]);
}

#[test]
fn same_padding_is_never_negative() {
    for auto_pad in ["SAME_UPPER", "SAME_LOWER"] {
        let attributes =
            [("kernel_shape", Ints(&[1])), ("strides", Ints(&[5])), ("auto_pad", Text(auto_pad))];
        pool(row(&[1f32, 2., 3., 4., 5.]), &attributes).gives(&[&[1.0], &[0.0]]);
    }
}

#[test]
fn valid_padding_ignores_ceil_mode() {
    let attributes = [
        ("kernel_shape", Ints(&[2])),
        ("strides", Ints(&[2])),
        ("auto_pad", Text("VALID")),
        ("ceil_mode", Int(1)),
    ];
    pool(row(&[1f32, 2., 3.]), &attributes).gives(&[&[2.0], &[1.0]]);
}

#[test]
fn pads_beside_auto_pad_are_zeros_or_what_it_gives() {
    for outputs in ["y", "y index"] {
        let net = |pads| {
            let auto_pad = ("auto_pad", Text("SAME_UPPER"));
            let attributes = [("kernel_shape", Ints(&[2])), auto_pad, ("pads", Ints(pads))];
            let net = Net::default().input("x", row(&[1f32, 2.]));
            net.with(&format!("{outputs} = MaxPool x"), &attributes).outputs("y")
        };
        net(&[0, 0]).gives(&[&[2.0, 2.0]]);
        net(&[0, 1]).gives(&[&[2.0, 2.0]]);
        assert_refused(net(&[1, 0]).load(), &["\"y\"", "[1, 0]", "auto_pad"]);
    }
}

#[test]
fn a_kernel_of_another_rank_is_refused() {
    for outputs in ["y", "y index"] {
        let attributes = [("kernel_shape", Ints(&[3, 3])), ("pads", Ints(&[1; 4]))];
        let net = Net::default().input("x", row(&[1f32, 2., 3.]));
        let net = net.with(&format!("{outputs} = MaxPool x"), &attributes).outputs("y");
        assert_refused(net.load(), &["kernel_shape", "rank 3"]);
    }
}

#[test]
fn unpooling_keeps_the_batch_and_the_channels() {
    let net = Net::default().input("x", row(&[1f32])).input("index", row(&[0i64]));
    for net in [net.clone().ints("shape", &[1, 2, 2]), net.input("shape", tensor1(&[2i64, 1, 2]))] {
        let net = net
            .with("back = MaxUnpool x index shape", &[("kernel_shape", Ints(&[2]))])
            .outputs("back");
        assert_refused(net.run(), &["back", "output_shape", "batch and channels"]);
    }
}

#[test]
fn an_aligned_axis_of_one_pixel_is_at_zero() {
    let net = Net::default()
        .input("theta", tensor3(&[[[1f32, 0., 0.], [0., 1., 0.]]]))
        .ints("size", &[1, 1, 1, 2]);
    net.with("grid = AffineGrid theta size", &[("align_corners", Int(1))])
        .outputs("grid")
        .gives(&[&[-1.0, 0.0, 1.0, 0.0]]);
}

#[test]
fn an_operator_of_another_domain_is_not_taken() {
    let mut net = sample(row(&[1f32]), &[0.0], "linear", "zeros");
    net.graph.node[0].domain = "org.example".into();
    assert!(!net.load().unwrap().nodes().iter().any(tract_spatial::is_spatial));
    net.graph.node[0].op_type = "MaxUnpool".into();
    assert_refused(net.run(), &["org.example"]);
}

#[test]
fn a_pool_without_indices_stays_tracts_own() {
    let net = Net::default()
        .input("x", row(&[1f32, 2.]))
        .with("y = MaxPool x", &[("kernel_shape", Ints(&[2])), ("strides", Ints(&[2]))]);
    let model = net.outputs("y").load().unwrap();
    assert!(model.node_by_name("y").unwrap().op_is::<tract_core::ops::cnn::MaxPool>());
}

#[test]
fn hours_of_pooling_are_refused() {
    let attributes =
        [("kernel_shape", Ints(&[4_000_000])), ("pads", Ints(&[4_000_000, 4_000_000]))];
    assert_refused(
        pool(row(&vec![1f32; 1 << 20]), &attributes).run(),
        &["\"y\"", "operations", "limit"],
    );
}
