//! Each rewrite fires where it should and nowhere else, and changes nothing beyond rounding.

mod perspective;

use crate::support::*;
use DatumType::{F16, F32, U8};

/// The operators that are left, once every back end has agreed with the unfused graph.
#[track_caller]
pub fn rewritten(net: &Net, tolerance: f64) -> Vec<String> {
    let mut unfused = net.load().unwrap();
    disable_rewrites(&mut unfused);
    let expected = run(unfused.into_optimized().unwrap(), &net.inputs).unwrap();
    let fused = with_rewrites(net.load().unwrap()).unwrap();
    let check = |outputs: &[Tensor]| agree(outputs, &expected, |_| tolerance);
    on_every_backend(&fused, &net.inputs, check).unwrap();
    // Some rewrites wait for codegen, and a constant grid's taps are only reused by a second run.
    let plan = fused.clone().into_optimized().unwrap().into_runnable().unwrap();
    for _ in 0..2 {
        let outputs = plan.run(net.inputs.iter().cloned().map(TValue::from).collect()).unwrap();
        check(&outputs.into_iter().map(TValue::into_tensor).collect::<Vec<_>>()).unwrap();
    }
    operators(&fused)
}

#[track_caller]
fn keeps(net: &Net, operator: &str) {
    let left = rewritten(net, 1e-5);
    assert!(left.iter().any(|name| name == operator), "{operator} is not among {left:?}");
}

fn random(shape: &[usize]) -> Tensor {
    noise(&mut Rng::with_seed(shape.iter().sum::<usize>() as u64), shape, 1.0)
}

#[test]
fn exports_lose_their_glue() {
    let pool = "MaxPoolWithIndices";
    let unpool = "MaxUnpool";
    for case in cases("patterns") {
        let model = with_rewrites(case.load().unwrap()).unwrap();
        let left = operators(&model);
        let pattern = case.name.split(['-', '_']).next().unwrap();
        let expected: &[&str] = match pattern {
            "affine" | "flow" | "voxels" | "channel" | "undistort" => &["GridSample"],
            "attention" => &["DeformableAttention"],
            "pool" => &[pool],
            "scatter" => &[pool, unpool],
            "unpool" => &["Add", pool, pool, unpool, unpool, "Sub"],
            "raft" | "perspective" => {
                // RAFT's first lookup starts from a constant, and kornia inverts its matrix first.
                let last = model
                    .eval_order()
                    .unwrap()
                    .into_iter()
                    .rfind(|&id| model.node(id).op_is::<GridSample>())
                    .unwrap();
                assert!(
                    model
                        .node(last)
                        .op
                        .info()
                        .unwrap()
                        .concat()
                        .contains("computation of the grid"),
                    "{}",
                    case.name
                );
                let grid_sized =
                    |fact: &&TypedFact| fact.konst.is_none() && fact.shape.contains(&20.into());
                let inputs = model.node_input_facts(last).unwrap();
                assert!(pattern == "raft" || !inputs.iter().skip(1).any(grid_sized), "{inputs:?}");
                continue;
            }
            "quantized" => {
                assert_eq!(
                    left.iter().filter(|name| name.contains("uantize")).count(),
                    2,
                    "{left:?}"
                );
                continue;
            }
            _ => {
                assert!(
                    left.contains(&if pattern == "peaks" { "PeakPool" } else { unpool }.into()),
                    "{left:?}"
                );
                continue;
            }
        };
        assert_eq!(left, expected, "{}", case.name);
    }
}

#[test]
fn the_switch_turns_every_rewrite_off() {
    for case in cases("patterns") {
        let mut model = case.load().unwrap();
        disable_rewrites(&mut model);
        for node in model
            .into_optimized()
            .unwrap()
            .nodes()
            .iter()
            .filter(|node| tract_spatial::is_spatial(node))
        {
            assert!(
                !node.op.info().unwrap().concat().contains("fused") && node.op.name() != "PeakPool",
                "{}: {node}",
                case.name
            );
        }
    }
}

const WINDOW: [(&str, Attribute); 2] =
    [("kernel_shape", Ints(&[2, 2])), ("strides", Ints(&[2, 2]))];

fn plane_indices(starts: &[i64]) -> Net {
    let net = Net::default().input("x", random(&[2, 3, 6, 8])).with("y index = MaxPool x", &WINDOW);
    let net = net.with("same every = MaxPool x", &[("kernel_shape", Ints(&[1, 1]))]);
    let net = net
        .ints("starts", starts)
        .ints("ends", &[starts[0] + 1, starts[1] + 1])
        .ints("axes", &[2, 3]);
    net.node("first = Slice every starts ends axes").node("local = Sub index first")
}

#[test]
fn plane_indices_need_the_first_element_and_no_other_reader() {
    assert_eq!(rewritten(&plane_indices(&[0, 0]).outputs("y local"), 0.0), ["MaxPoolWithIndices"]);
    keeps(&plane_indices(&[0, 1]).outputs("y local"), "Sub");
    keeps(&plane_indices(&[0, 0]).outputs("local index"), "Sub");
}

fn scatter(op: &str, data: Tensor, indices: Tensor, attributes: &[(&str, Attribute)]) -> Net {
    let values = random(if op == "ScatterND" { &indices.shape()[..1] } else { indices.shape() });
    let net = Net::default().constant("data", data).input("index", indices).input("values", values);
    net.with(&format!("y = {op} data index values"), attributes).outputs("y")
}

#[test]
fn only_a_plain_scatter_into_zeros_is_an_unpooling() {
    let zeros = |shape: &[usize]| tensor(F32, shape, || 0.0);
    let last = ("axis", Int(1));
    let rows = tensor2(&[[3i64, -1, 3], [0, -5, 2]]);
    let flat = tensor2(&[[4i64], [0], [4]]);
    assert_eq!(
        rewritten(&scatter("ScatterElements", zeros(&[2, 5]), rows.clone(), &[last]), 0.0),
        ["MaxUnpool"]
    );
    assert_eq!(
        rewritten(&scatter("ScatterND", zeros(&[6]), flat.clone(), &[]), 0.0),
        ["MaxUnpool"]
    );
    keeps(&scatter("ScatterElements", random(&[2, 5]), rows.clone(), &[last]), "ScatterElements");
    keeps(
        &scatter("ScatterElements", zeros(&[2, 5]), rows, &[last, ("reduction", Text("add"))]),
        "ScatterElements",
    );
    keeps(
        &scatter("ScatterElements", zeros(&[4, 2]), tensor2(&[[3i64, 1]]), &[("axis", Int(0))]),
        "ScatterElements",
    );
    keeps(&scatter("ScatterND", tensor(F32, &[6], || -0.0), flat.clone(), &[]), "ScatterNd");
    keeps(&scatter("ScatterND", zeros(&[6]), flat, &[("reduction", Text("max"))]), "ScatterNd");
    assert_refused(
        scatter("ScatterElements", zeros(&[2, 5]), tensor2(&[[5i64], [0]]), &[last]).run(),
        &["\"y\"", "index 5"],
    );
}

#[test]
fn offsets_go_only_if_they_are_those_of_the_planes() {
    let net = |offsets: [i64; 6]| {
        let net = plane_indices(&[0, 0])
            .constant("offsets", Tensor::from_shape(&[2, 3, 1, 1], &offsets).unwrap());
        let net = net
            .constant("zeros", tensor(F32, &[288], || 0.0))
            .ints("flat", &[-1])
            .ints("column", &[-1, 1])
            .ints("shape", &[2, 3, 6, 8]);
        let net = net
            .node("global = Add local offsets")
            .node("listed = Reshape global column")
            .node("values = Reshape y flat");
        net.node("scattered = ScatterND zeros listed values")
            .node("back = Reshape scattered shape")
            .outputs("back")
    };
    assert_eq!(
        rewritten(&net([0, 48, 96, 144, 192, 240]), 0.0),
        ["MaxPoolWithIndices", "MaxUnpool"]
    );
    keeps(&net([0, 96, 48, 144, 192, 240]), "Add");
}

fn attention(weights: &[usize], axis: i64) -> Net {
    let net = Net::default()
        .input("x", random(&[2, 19, 5, 6]))
        .input("grid", random(&[2, 150, 3, 2]))
        .input("weights", random(weights));
    net.node("samples = GridSample x grid")
        .node("product = Mul samples weights")
        .ints("axis", &[axis])
        .node("y = ReduceSum product axis")
}

#[test]
fn attention_needs_one_weight_for_all_channels_and_a_sum_over_samples() {
    let usual = [2, 1, 150, 3];
    assert!(!rewritten(&attention(&usual, 3).outputs("y"), 1e-5).contains(&"GridSample".into()));
    for axis in 0..3 {
        keeps(&attention(&usual, axis).outputs("y"), "GridSample");
    }
    keeps(&attention(&[2, 19, 150, 3], 3).outputs("y"), "GridSample");
    keeps(&attention(&usual, 3).outputs("y samples"), "GridSample");
    keeps(&attention(&usual, 3).node("other = Neg product").outputs("y other"), "GridSample");
}

#[test]
fn attention_carries_a_nan_weight_or_coordinate_to_its_own_query() {
    let mut net = attention(&[2, 1, 150, 3], 3).outputs("y");
    for (input, at) in [(0, 17), (1, 40), (2, 700)] {
        net.inputs[input].try_as_plain_ram_mut().unwrap().as_slice_mut().unwrap()[at] = f32::NAN;
    }
    assert!(rewritten(&net, 1e-5).contains(&"DeformableAttention".into()));
}

fn flow(mode: &str) -> Net {
    // With 30 columns the halves are inexact, and the order of operations picks the pixel.
    let mut rng = Rng::with_seed(0);
    let mut at = 0;
    let base = tensor(F32, &[1, 2, 8, 29], || {
        at += 1;
        f64::from((at - 1) % 29)
    });
    let net = Net::default()
        .input("x", random(&[1, 2, 30, 30]))
        .input("flow", tensor(F32, &[1, 2, 8, 29], || f64::from(rng.i8(-3..3)) / 2.0));
    let net = net
        .constant("base", base)
        .constant("half", tensor0(0.5f32))
        .constant("size", tensor0(15f32))
        .constant("one", tensor0(1f32));
    let net = net
        .node("pixels = Add base flow")
        .node("centres = Add pixels half")
        .node("scaled = Div centres size")
        .node("planes = Sub scaled one");
    net.with("grid = Transpose planes", &[("perm", Ints(&[0, 2, 3, 1]))])
        .with("y = GridSample x grid", &[("mode", Text(mode))])
}

#[test]
fn a_computed_grid_picks_the_same_pixels_at_ties() {
    assert_eq!(rewritten(&flow("nearest").outputs("y"), 0.0), ["GridSample"]);
}

#[test]
fn a_grid_is_stored_as_far_as_others_read_it() {
    assert_eq!(rewritten(&flow("linear").outputs("y pixels"), 1e-5), ["Add", "GridSample"]);
    keeps(&flow("linear").outputs("y grid"), "MoveAxis");
    let affine = Net::default()
        .input("x", random(&[2, 3, 5, 6]))
        .input("theta", random(&[2, 2, 3]))
        .ints("size", &[2, 3, 7, 18]);
    let affine = affine.node("grid = AffineGrid theta size").node("y = GridSample x grid");
    assert_eq!(rewritten(&affine.clone().outputs("y"), 1e-5), ["GridSample"]);
    keeps(&affine.outputs("y grid"), "AffineGrid");
}

#[test]
fn channel_last_images_need_no_transpose() {
    for_seeds(60, |rng| {
        let (image, grid) = crate::sampling::any_shapes(rng);
        let last = image.len() as i64 - 1;
        let points: usize = grid[1..grid.len() - 1].iter().product();
        let is_dense = image[0] * image[1] * points / 256 > image.iter().product();
        let datum_type = pick(rng, &[F32, F32, F16, U8]);
        let image = any_values(rng, datum_type, &image).move_axis(1, last as usize)?;
        let [to_planar, back]: [Vec<i64>; 2] = [
            [0, last].into_iter().chain(1..last).collect(),
            [0].into_iter().chain(2..=last).chain([1]).collect(),
        ];
        let mode =
            if datum_type == U8 { "nearest" } else { pick(rng, &["linear", "nearest", "cubic"]) };
        let net = Net::default()
            .input("x", image)
            .input("grid", noise(rng, &grid, 1.2))
            .with("planar = Transpose x", &[("perm", Ints(&to_planar))]);
        let net = net
            .with("y = GridSample planar grid", &[("mode", Text(mode))])
            .with("last = Transpose y", &[("perm", Ints(&back))]);
        let output = pick(rng, &["y", "last"]);
        let left = rewritten(&net.outputs(output), tolerance(datum_type));
        let expected: &[&str] =
            if is_dense && output == "y" { &["GridSample", "MoveAxis"] } else { &["GridSample"] };
        ensure!(left == expected, "{left:?}");
        Ok(())
    });
}

#[test]
fn a_constant_grid_keeps_its_taps_and_every_bit() {
    for_seeds(30, |rng| {
        let batch = rng.usize(1..=2);
        let channels = pick(rng, &[1, 3, 9, 20]);
        let side = pick(rng, &[23, 40, 150]);
        let mut model = TypedModel::default();
        let shape = [batch.to_dim(), channels.to_dim(), 20.to_dim(), model.sym("width").into()];
        let datum_type = pick(rng, &[F32, F32, U8, DatumType::F64]);
        let inputs = [
            model.add_source("image", datum_type.fact(shape))?,
            model.add_const("grid", noise(rng, &[batch, side, side, 2], 1.1))?,
        ];
        let outputs = model.wire_node("node", GridSample::new(any_sampling(rng)), &inputs)?;
        model.select_output_outlets(&outputs)?;
        let optimized = model.clone().into_optimized()?;
        let notes = optimized.node(optimized.outputs[0].node).op.info()?.concat();
        ensure!(notes.contains("a constant grid"), notes);

        // The second run reads the table, and the third has an image that it does not fit.
        let plan = optimized.clone().into_runnable()?;
        for width in [30, 30, 41] {
            let image = [any_values(rng, datum_type, &[batch, channels, 20, width])];
            let expected = run(model.clone(), &image)?;
            ensure!(*plan.run(tvec![image[0].clone().into()])?[0] == expected[0], "at {width}");
            ensure!(same_on_any_threads(&optimized, &image)? == expected);
        }
        Ok(())
    });
}

#[test]
fn a_symbolic_slice_of_a_constant_is_no_constant_grid() -> TractResult<()> {
    let mut model = TypedModel::default();
    let start: TDim = model.sym("channels").into();
    let image =
        model.add_source("image", f32::fact([1.into(), start.clone(), 8.into(), 8.into()]))?;
    let other = model.add_source("other", f32::fact([1, 12, 8, 8]))?;
    let grids = model.add_const("grids", random(&[1, 64, 32, 2]))?;
    let slice = tract_core::ops::array::Slice::new(1, start.clone(), start + 32);
    let grid = model.wire_node("grid", slice, &[grids])?[0];
    let samples = model.wire_node("node", GridSample::new(Sampling::default()), &[other, grid])?;
    model.select_output_outlets(&[samples[0], image])?;

    let plan = model.clone().into_optimized()?.into_runnable()?;
    for channels in [12, 16] {
        let inputs = [random(&[1, channels, 8, 8]), random(&[1, 12, 8, 8])];
        let outputs = plan.run(inputs.iter().cloned().map(TValue::from).collect())?;
        ensure!(*outputs[0] == run(model.clone(), &inputs)?[0], "from row {channels}");
    }
    Ok(())
}

#[test]
fn peaks_are_those_of_tracts_own_pool() {
    for_seeds(40, |rng| {
        let kernel = pick(rng, &[3, 3, 5, 9]);
        let shape = [1, rng.usize(1..4), rng.usize(30..40), rng.usize(33..99)];
        let input = tensor(F32, &shape, || {
            if rng.u8(..30) == 0 { pick(rng, &[f64::NAN, f64::NEG_INFINITY]) } else { rng.f64() }
        });
        let attributes = [
            ("kernel_shape", Ints(&[kernel; 2])),
            ("pads", Ints(&[pick(rng, &[0, kernel / 2]); 4])),
        ];
        let left = rewritten(
            &Net::default().input("x", input).with("y = MaxPool x", &attributes).outputs("y"),
            0.0,
        );
        ensure!(left == ["PeakPool"], "{left:?}");
        Ok(())
    });
}

#[test]
fn strided_pools_are_those_of_tracts_own_in_any_type() {
    for_seeds(60, |rng| {
        let (kernel, stride) = pick(rng, &[(2, 2), (2, 2), (3, 2), (3, 3), (1, 2), (5, 4)]);
        let shape = pick(rng, &[&[2, 4, 301][..], &[1, 6, 41, 47], &[1, 30, 13, 12, 15]]);
        let datum_type = pick(rng, &[floats(), vec![F32, DatumType::U8, DatumType::I8]].concat());
        let axes = shape.len() - 2;
        let attributes = [
            ("kernel_shape", Ints(&vec![kernel; axes])),
            ("strides", Ints(&vec![stride; axes])),
            ("pads", Ints(&vec![pick(rng, &[0, kernel / 2]); 2 * axes])),
            ("ceil_mode", Int(rng.i64(0..=1))),
        ];
        // Half of the floats are no numbers or -inf, so some windows hold nothing else.
        let input = tensor(datum_type, shape, || match datum_type.is_float() && rng.bool() {
            true => pick(rng, &[f64::NAN, f64::NEG_INFINITY]),
            false => rng.i8(..).into(),
        });
        let net = Net::default().input("x", input);
        let left = rewritten(&net.with("y = MaxPool x", &attributes).outputs("y"), 0.0);
        // Only the largest shape has outputs enough for a window of one tap.
        let expected = if kernel == 1 && axes < 3 { "MaxPool" } else { "PeakPool" };
        ensure!(left == [expected], "{left:?}");
        Ok(())
    });
}

#[test]
fn the_transform_takes_over_a_model_that_stock_tract_has_typed() {
    let pool = "MaxPoolWithIndices";
    for (folder, expected) in [
        ("patterns/flow-legacy", "GridSample"),
        ("patterns/scatter_unpool-legacy", "MaxUnpool"),
        ("patterns/pool_indices-legacy", pool),
        ("edge/maxpool_2x2_indices_span_batch_and_channels", pool),
    ] {
        let case = Case::at(std::path::Path::new("models").join(folder));
        let stock = onnx()
            .model_for_path(case.folder.join("model.onnx"))
            .unwrap()
            .into_typed()
            .unwrap()
            .into_decluttered()
            .unwrap();
        let model = tract_core::transform::get_transform("spatial")
            .unwrap()
            .unwrap()
            .transform_into(stock)
            .unwrap();
        assert!(operators(&model).contains(&expected.into()), "{folder}");
        agree(&run(model, &case.sets[0][0]).unwrap(), &case.sets[0][1], |_| 1e-3).unwrap();
    }
}

#[test]
fn a_model_without_our_operators_is_planned_as_stock_tract_plans_it() {
    let net = Net::default()
        .input("x", random(&[1, 4, 16, 16]))
        .constant("w", random(&[4, 4, 3, 3]))
        .ints("flat", &[1, -1]);
    let net = net
        .with("c = Conv x w", &[("pads", Ints(&[1; 4]))])
        .node("s = Add c x")
        .with("p = MaxPool s", &WINDOW)
        .node("y = Reshape p flat")
        .outputs("y");
    let stock = onnx().model_for_proto_model(&net.proto()).unwrap().into_optimized().unwrap();
    assert_eq!(operators(&net.load().unwrap().into_optimized().unwrap()), operators(&stock));
    assert_eq!(net.run().unwrap(), run(stock, &net.inputs).unwrap());
}

#[test]
fn an_infinite_weight_gives_an_infinite_sum() {
    let net = Net::default()
        .input("x", tensor(F32, &[1, 4, 1, 2], || 1.0))
        .input("grid", tensor4(&[[[[0f32, 0.], [0.5, 0.]]]]))
        .input("weights", tensor4(&[[[[f32::INFINITY, 1.]]]]));
    let net = net.node("samples = GridSample x grid").node("product = Mul samples weights");
    let net = net.ints("axis", &[3]).node("y = ReduceSum product axis").outputs("y");
    assert!(rewritten(&net, 0.0).contains(&"DeformableAttention".into()));
    net.gives(&[&[f64::INFINITY; 4]]);
}

#[test]
fn a_grid_computed_from_its_own_image_follows_the_image() -> TractResult<()> {
    let net = Net::default().input("x", random(&[1, 2, 40, 40])).constant("half", tensor0(0.5f32));
    let net = net.with("last = Transpose x", &[("perm", Ints(&[0, 2, 3, 1]))]);
    let net = net.node("grid = Mul last half").node("y = GridSample x grid").outputs("y");
    ensure!(rewritten(&net, 1e-5) == ["GridSample"]);
    let plan = net.load()?.into_optimized()?.into_runnable()?;
    for seed in 0..2 {
        let image = [noise(&mut Rng::with_seed(seed), &[1, 2, 40, 40], 1.0)];
        agree(&run_plan(&plan, &image)?, &run(net.load()?, &image)?, tolerance)?;
    }
    Ok(())
}

#[test]
fn attention_without_samples_sums_to_zero() -> TractResult<()> {
    for (channels, is_fused) in [(32, true), (4, false)] {
        let net = Net::default().input("x", random(&[1, 3, 3, channels]));
        let net = net.input("grid", random(&[1, 2, 0, 2])).symbolic(&[None, None, Some("P")]);
        let net =
            net.input("weights", random(&[1, 1, 2, 0])).symbolic(&[None, None, None, Some("P")]);
        let net = net.with("image = Transpose x", &[("perm", Ints(&[0, 3, 1, 2]))]);
        let net = net.node("samples = GridSample image grid").node("product = Mul samples weights");
        let net = net.ints("axis", &[3]).node("y = ReduceSum product axis").outputs("y");
        let model = with_rewrites(net.load()?)?;
        ensure!(operators(&model).contains(&"DeformableAttention".into()) == is_fused);
        let zeros = vec![0.0; 2 * channels];
        on_every_backend(&model, &net.inputs, |outputs| close(&outputs[0], &zeros))?;
    }
    Ok(())
}

#[test]
fn attention_and_computed_grids_fuse_in_f16() -> TractResult<()> {
    for (name, expected) in
        [("attention-dynamo", "DeformableAttention"), ("flow-dynamo", "GridSample")]
    {
        let case = Case::pattern(name);
        let narrow = tract_core::transform::get_transform("f32_to_f16")?.context("no transform")?;
        let model = with_rewrites(narrow.transform_into(case.load()?)?)?;
        ensure!(operators(&model) == [expected], "{name}: {:?}", operators(&model));
        let [inputs, outputs] = &case.sets[0];
        let inputs: Vec<_> =
            inputs.iter().map(|it| it.cast_to_dt(F16).unwrap().into_owned()).collect();
        on_every_backend(&model, &inputs, |got| within(&got[0], &values(&outputs[0]), 0.03))?;
    }
    Ok(())
}

#[test]
fn a_near_miss_says_why() {
    let why = |net: Net| near_misses(&net.load().unwrap().into_decluttered().unwrap()).concat();
    assert!(
        why(attention(&[2, 19, 150, 3], 3).outputs("y"))
            .contains("weights differ between channels")
    );
    assert!(why(attention(&[2, 1, 150, 3], 2).outputs("y")).contains("not over the last axis"));
    assert!(why(flow("linear").outputs("y grid")).contains("something else reads the grid"));
    assert!(why(plane_indices(&[0, 0]).outputs("local index")).contains("reads the indices"));
    assert_eq!(why(flow("linear").outputs("y")), "");
}

#[test]
fn transposes_around_a_pool_move_every_bit() {
    for_seeds(40, |rng| {
        let shape = [rng.usize(1..3), rng.usize(2..20), rng.usize(2..20), rng.usize(2..40)];
        let datum_type = pick(rng, &[F32, F32, DatumType::F64, U8]);
        let net = Net::default().input("x", any_values(rng, datum_type, &shape));
        let to_last = [("perm", Ints(&[0, 2, 3, 1]))];
        let net = net.with("planar = Transpose x", &[("perm", Ints(&[0, 3, 1, 2]))]);
        let net = net.with("y index = MaxPool planar", &WINDOW);
        let net = net
            .with("a = Transpose y", &to_last)
            .with("b = Transpose index", &to_last)
            .outputs("a b");
        let optimized = net.load()?.into_optimized()?;
        ensure!(operators(&optimized).contains(&"Transpose".into()));
        let expected = run(net.load()?, &net.inputs)?;
        SimdLevel::available().into_iter().try_for_each(|level| {
            level.scope(|| agree(&run(optimized.clone(), &net.inputs)?, &expected, |_| 0.0))
        })
    });
}
