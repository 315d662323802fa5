//! DequantizeLinear, an operator of ours, then QuantizeLinear.

use crate::rewrites::rewritten;
use crate::sampling::any_shapes;
use crate::support::*;
use DatumType::{I8, U8};

/// Makes `floats` of `x`, and the constants with which `quantized` ends the graph.
fn dequantized(rng: &mut Rng, x: Tensor) -> Net {
    let input = x.datum_type();
    let output = pick(rng, &[U8, I8]);
    let net = Net::default()
        .input("x", x)
        .constant("zero", any_values(rng, input, &[]))
        .constant("new_zero", any_values(rng, output, &[]));
    let net = net
        .constant("scale", tensor0(0.02 + rng.f32() / 10.0))
        .constant("new_scale", tensor0(0.02 + rng.f32() / 10.0));
    net.node("floats = DequantizeLinear x scale zero")
}

fn quantized(net: Net) -> Net {
    net.node("bytes = QuantizeLinear y new_scale new_zero")
}

fn any_bytes(rng: &mut Rng, shape: &[usize]) -> Tensor {
    let datum_type = pick(rng, &[U8, I8]);
    any_values(rng, datum_type, shape)
}

fn sampled(net: Net, rng: &mut Rng, grid: &[usize], paddings: &[&str]) -> Net {
    let attributes = [
        ("mode", Text(pick(rng, &["linear", "nearest", "cubic"]))),
        ("padding_mode", Text(pick(rng, paddings))),
    ];
    net.input("grid", noise(rng, grid, 1.3)).with("y = GridSample floats grid", &attributes)
}

#[test]
fn sampling_is_within_one_step_and_makes_no_floats() {
    for_seeds(80, |rng| {
        let (image, grid) = any_shapes(rng);
        let image = any_bytes(rng, &image);
        let net = quantized(sampled(
            dequantized(rng, image),
            rng,
            &grid,
            &["zeros", "zeros", "border", "reflection"],
        ))
        .outputs("bytes");
        let fused = net.load()?.into_decluttered()?;
        let mut unfused = net.load()?;
        disable_rewrites(&mut unfused);
        ensure!(operators(&fused) == ["GridSample"]);
        let expected = values(&run(unfused, &net.inputs)?[0]);
        on_every_backend(&fused, &net.inputs, |outputs| {
            compare(&outputs[0], &expected, |got, expected| (got - expected).abs() <= 1.0)
        })
    });
}

#[test]
fn a_flat_area_stays_flat_even_between_two_steps() {
    for_seeds(40, |rng| {
        let (image, grid) = any_shapes(rng);
        let level = rng.u8(..);
        let net = Net::default()
            .input("x", tensor(U8, &image, || level.into()))
            .constant("zero", tensor0(0u8))
            .constant("new_zero", tensor0(3u8));
        let net = net
            .constant("scale", tensor0(0.25f32))
            .constant("new_scale", tensor0(0.5f32))
            .node("floats = DequantizeLinear x scale zero");
        let net = quantized(sampled(net, rng, &grid, &["border", "reflection"])).outputs("bytes");
        let expected = (f64::from(level) / 2.0).round_ties_even() + 3.0;
        on_every_backend(&net.load()?.into_decluttered()?, &net.inputs, |outputs| {
            identical(&outputs[0], &vec![expected; outputs[0].len()])
        })
    });
}

#[test]
fn pooling_and_unpooling_are_exact() {
    for_seeds(30, |rng| {
        let window = [("kernel_shape", Ints(&[2, 2])), ("strides", Ints(&[2, 2]))];
        let shape = [1, 3, 2 * rng.usize(1..6), 2 * rng.usize(1..35)];
        let input = any_bytes(rng, &shape);
        let pool = quantized(dequantized(rng, input).with("y index = MaxPool floats", &window))
            .outputs("bytes index");
        let [values, indices]: [Tensor; 2] = pool.run()?.try_into().unwrap();
        let unpool = quantized(
            dequantized(rng, values)
                .input("index", indices)
                .with("y = MaxUnpool floats index", &window),
        )
        .outputs("bytes");
        for net in [pool, unpool] {
            ensure!(!rewritten(&net, 0.0).concat().contains("uantize"));
            crate::nnef::round_trip(&net.load()?.into_decluttered()?, &net.inputs)?;
        }
        Ok(())
    });
}

#[test]
fn a_cast_from_bytes_folds_into_the_sampler() {
    for_seeds(30, |rng| {
        let (image, grid) = any_shapes(rng);
        let net = Net::default()
            .input("x", any_bytes(rng, &image))
            .with("floats = Cast x", &[("to", Int(1))]);
        ensure!(
            rewritten(&sampled(net, rng, &grid, &["zeros", "border"]).outputs("y"), 255.0 * 1e-5)
                == ["GridSample"]
        );
        Ok(())
    });
}

#[test]
fn other_forms_stay_unfused() {
    let rng = &mut Rng::with_seed(0);
    let image = any_bytes(rng, &[1, 2, 5, 6]);
    let net = quantized(sampled(dequantized(rng, image.clone()), rng, &[1, 4, 4, 2], &["zeros"]));
    assert!(rewritten(&net.outputs("y"), 1e-5).contains(&"DequantizeLinearF32".into()));

    let mut reversed = quantized(
        dequantized(rng, image)
            .with("y index = MaxPool floats", &[("kernel_shape", Ints(&[2, 2]))]),
    )
    .outputs("bytes index");
    *reversed.graph.initializer.iter_mut().find(|it| it.name == "scale").unwrap() =
        tensor_proto("scale", &tensor0(-0.1f32));
    assert!(rewritten(&reversed, 0.0).contains(&"DequantizeLinearF32".into()));
}

#[test]
fn output_dtype_decides_the_type_where_there_is_no_zero_point() {
    let signed = ("output_dtype", Int(element_type(DatumType::I8).into()));
    for float_type in [DatumType::F32, DatumType::F16] {
        let cast = |tensor: Tensor| tensor.cast_to_dt(float_type).unwrap().into_owned();
        let net = Net::default().input("x", cast(tensor1(&[-1.25f32, 0.5, 100.])));
        let net = net.constant("scale", cast(tensor0(0.5f32)));
        for zero_point in ["", "_"] {
            let net =
                net.clone().with(&format!("q = QuantizeLinear x scale {zero_point}"), &[signed]);
            let net =
                net.node(&format!("y = DequantizeLinear q scale {zero_point}")).outputs("q y");
            let expected = [tensor1(&[-2i8, 1, 127]), cast(tensor1(&[-1f32, 0.5, 63.5]))];
            assert_eq!(net.run().unwrap(), expected);
        }
        let net =
            net.constant("zero", tensor0(0u8)).with("q = QuantizeLinear x scale zero", &[signed]);
        assert_refused(net.outputs("q").load(), &["output_dtype", "zero point"]);
    }
}

/// Attention as onnxruntime's quantizer leaves it, with steps so coarse that each of them shows.
pub fn quantized_attention() -> Net {
    let rng = &mut Rng::with_seed(0);
    let mut net = Net::default().constant("zero", tensor0(3i8)).constant("two", tensor0(2f32));
    net =
        net.input("x", noise(rng, &[2, 5, 6, 19], 1.0)).input("at", noise(rng, &[2, 7, 3, 2], 0.5));
    net = net.input("weights", noise(rng, &[2, 1, 7, 3], 1.0)).ints("axis", &[3]);
    let round_trip = |net: Net, value: &str, scale: f32| {
        net.constant(&format!("{value}_scale"), tensor0(scale))
            .node(&format!("{value}_bytes = QuantizeLinear {value} {value}_scale zero"))
            .node(&format!("{value}_q = DequantizeLinear {value}_bytes {value}_scale zero"))
    };
    net = round_trip(net, "x", 0.1).with("image = Transpose x_q", &[("perm", Ints(&[0, 3, 1, 2]))]);
    net = round_trip(net, "image", 0.1).node("grid = Mul at two");
    net = round_trip(net, "grid", 0.113).node("samples = GridSample image_q grid_q");
    net = round_trip(net, "samples", 0.2371).node("product = Mul samples_q weights");
    // This one saturates.
    round_trip(net, "product", 0.00313).node("y = ReduceSum product_q axis").outputs("y")
}

#[test]
fn attention_and_its_grid_keep_every_rounding_of_a_qdq_graph() {
    let left = crate::rewrites::rewritten(&quantized_attention(), 1e-5);
    assert!(left.contains(&"DeformableAttention".into()), "{left:?}");
    assert_eq!(left.iter().filter(|name| name.contains("uantize")).count(), 2, "{left:?}");
}
