//! `Runner`: cuts, control flow, its plans and its errors.

use crate::support::*;
use DatumType::{F16, F32, I64};
use prost::Message;
use std::sync::Weak;

fn floats(values: &[f32]) -> Tensor {
    tensor1(values)
}

fn random(shape: &[usize]) -> Tensor {
    noise(&mut Rng::with_seed(shape.iter().sum::<usize>() as u64), shape, 1.0)
}

/// With one input `x` of any length.
fn signal() -> Net {
    Net::default().input("x", floats(&[0.0])).symbolic(&[Some("N")])
}

fn runner(net: &Net) -> Runner {
    net.runner(RunnerOptions::default()).unwrap()
}

#[track_caller]
fn gives(runner: &Runner, inputs: &[Tensor], expected: &[Tensor]) {
    agree(&run_runner(runner, inputs).unwrap(), expected, tolerance).unwrap();
}

/// Those that a run goes through.
fn plans(runner: &Runner, input: Tensor) -> Vec<Arc<TypedRunnableModel>> {
    let mut plans = vec![];
    let execute = |plan: &Arc<TypedRunnableModel>, inputs| {
        plans.push(plan.clone());
        plan.run(inputs)
    };
    runner.run_with(tvec![input.into()], execute).unwrap();
    plans
}

fn is_symbolic(plan: &TypedRunnableModel) -> bool {
    !plan.model().input_fact(0).unwrap().shape.is_concrete()
}

#[test]
fn every_stored_case_passes() {
    let all = ["edge", "gradient", "patterns", "nnef"].into_iter().flat_map(cases);
    for case in all.filter(|case| !case.name.contains("2pow24")) {
        let nnef = case.folder.join("model.nnef.tgz");
        let runner =
            Runner::open(if nnef.exists() { nnef } else { case.folder.join("model.onnx") });
        let outcome = runner.and_then(|runner| {
            case.sets
                .iter()
                .map(|[inputs, _]| run_runner(&runner, inputs))
                .collect::<TractResult<Vec<_>>>()
        });
        assert_eq!(
            outcome.is_err(),
            case.name.starts_with("refuse_"),
            "{}: {outcome:?}",
            case.name
        );
        for (got, [_, expected]) in outcome.iter().flatten().zip(&case.sets) {
            agree(got, expected, |it| tolerance(it).max(1e-3)).context(case.name.clone()).unwrap();
        }
    }
}

#[test]
fn keypoints_are_selected_and_sorted_however_many_there_are() {
    let net = signal().constant("zero", tensor0(0f32)).constant("row", tensor0(0i64));
    let net = net.node("high = Greater x zero").node("found = NonZero high");
    let net =
        net.node("at = Gather found row").node("scores = Gather x at").node("count = Shape scores");
    let net = net.node("best order = TopK scores count").node("total = ReduceSum scores");
    let runner = runner(&net.outputs("best order total"));
    for_seeds(60, |rng| {
        let values: Vec<f32> = (0..rng.usize(1..12)).map(|_| rng.f32() - 0.6).collect();
        let mut best: Vec<_> = values.iter().copied().filter(|it| *it > 0.0).zip(0i64..).collect();
        best.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (best, order): (Vec<_>, Vec<_>) = best.into_iter().unzip();
        let expected = [floats(&best), tensor1(&order), floats(&[best.iter().sum()])];
        agree(&run_runner(&runner, &[floats(&values)])?, &expected, tolerance)
    });
}

#[test]
fn boxes_are_suppressed() {
    let boxes = tensor3(&[[[0f32, 0., 1., 1.], [0., 0., 1., 0.9], [2., 2., 3., 3.]]]);
    let net = Net::default().constant("boxes", boxes).input("scores", random(&[1, 1, 3]));
    let net = net.constant("most", tensor0(9i64)).constant("overlap", tensor0(0.5f32));
    let net = net.node("kept = NonMaxSuppression boxes scores most overlap").outputs("kept");
    let expected = tensor2(&[[0i64, 0, 1], [0, 0, 2]]);
    gives(&runner(&net), &[tensor3(&[[[0.5f32, 0.9, 0.7]]])], &[expected]);
}

#[test]
fn a_size_may_be_an_input_and_what_follows_is_still_fused() {
    let net =
        Net::default().input("flow", random(&[1, 2, 1, 1])).input("size", tensor1(&[0i64; 4]));
    let net = net.constant("image", tensor4(&[[[[7f32]]]])).node("wide = Resize flow _ _ size");
    let net = net.with("grid = Transpose wide", &[("perm", Ints(&[0, 2, 3, 1]))]);
    let net =
        net.with("y = GridSample image grid", &[("padding_mode", Text("border"))]).outputs("y");
    let runner = runner(&net);
    for side in [3, 5, 3] {
        let inputs = [random(&[1, 2, 1, 1]), tensor1(&[1, 2, side as i64, 4])];
        gives(&runner, &inputs, &[tensor(F32, &[1, 1, side, 4], || 7.0)]);
        let mut last = vec![];
        let execute = |plan: &Arc<TypedRunnableModel>, inputs| {
            last = operators(plan.model());
            plan.run(inputs)
        };
        runner.run_with(inputs.into_iter().map(TValue::from).collect(), execute).unwrap();
        assert_eq!(last, ["GridSample"]);
    }
}

#[test]
fn the_branches_of_an_if_may_differ_in_rank_and_be_constant() {
    let yes =
        Net::default().constant("fixed", tensor2(&[[1f32]])).node("a = Neg fixed").outputs("a");
    let no = Net::default().node("b = Add x doubled").outputs("b");
    let net = signal().input("condition", tensor0(true)).node("doubled = Add x x");
    let branches = [("then_branch", Graph(&yes.graph)), ("else_branch", Graph(&no.graph))];
    let runner = runner(&net.with("y = If condition", &branches).node("z = Abs y").outputs("z"));
    gives(&runner, &[floats(&[1.0, -2.0]), tensor0(true)], &[tensor2(&[[1f32]])]);
    gives(&runner, &[floats(&[1.0, -2.0]), tensor0(false)], &[floats(&[3.0, 6.0])]);
}

/// Appends element `i` of `x` to a list while it is positive, and stacks the counter.
fn collecting_loop(header: &str) -> Net {
    let body = Net::default().input("i", tensor0(0i64)).input("go", tensor0(true));
    let body = body.input("list", floats(&[])).ints("axes", &[0]).constant("zero", tensor0(0f32));
    let body = body
        .node("item = Gather x i")
        .node("more = Greater item zero")
        .node("one = Unsqueeze item axes");
    let mut body =
        body.with("longer = Concat list one", &[("axis", Int(0))]).outputs("more longer").graph;
    body.output.push(value_info("i", I64, &[]));
    let net = signal().input("count", tensor0(0i64)).constant("always", tensor0(true));
    net.constant("none", floats(&[]))
        .with(&format!("all steps = Loop {header} none"), &[("body", Graph(&body))])
        .outputs("all steps")
}

#[test]
fn a_loop_ends_by_its_count_or_its_condition() {
    let x = [1.0, 2.0, -3.0, 4.0];
    for (header, count, done) in [
        ("count always", 9, 3),
        ("count always", 2, 2),
        ("count always", 0, 0),
        ("_ always", 0, 3),
        ("count _", 4, 4),
    ] {
        let expected = [floats(&x[..done]), tensor1(&(0..done as i64).collect::<Vec<_>>())];
        gives(&runner(&collecting_loop(header)), &[floats(&x), tensor0::<i64>(count)], &expected);
    }
}

#[test]
fn a_loop_stops_at_a_limit_that_the_user_can_raise() {
    let inputs = [floats(&[1.0; 6]), tensor0(6i64)];
    let limited = |max_loop_iterations| {
        let options = RunnerOptions { max_loop_iterations, ..RunnerOptions::default() };
        run_runner(&collecting_loop("count always").runner(options)?, &inputs)
    };
    assert_refused(limited(5), &["\"all\"", "limit of 5", "max_loop_iterations"]);
    assert!(limited(6).is_ok());
    let endless =
        run_runner(&runner(&collecting_loop("count _")), &[floats(&[]), tensor0(i64::MAX)]);
    assert_refused(endless, &["limit of 100000"]);
}

#[test]
fn new_shapes_share_a_symbolic_plan_until_one_comes_back() {
    let runner = runner(&signal().node("y = Add x x").outputs("y"));
    let plan = |len| plans(&runner, random(&[len])).remove(0);
    let first = plan(10);
    assert!(!is_symbolic(&first) && !is_symbolic(&plan(11)));
    let shared = plan(12);
    assert!(is_symbolic(&shared) && (13..99).all(|len| Arc::ptr_eq(&plan(len), &shared)));
    assert!(Arc::ptr_eq(&plan(10), &first));
    assert_eq!([(); 5].map(|()| is_symbolic(&plan(200))), [true, true, true, false, false]);
    // A size of 1 may broadcast, which tract does not expect of a symbol.
    assert!(!is_symbolic(&plan(1)));
    runner.prepare(&[&[300]]).unwrap();
    assert!(!is_symbolic(&plan(300)));
}

#[test]
fn a_slice_is_clamped_at_every_size() {
    let net = signal().ints("start", &[-9]).ints("end", &[12]).node("y = Slice x start end");
    let runner = runner(&net.outputs("y"));
    for len in (0..30usize).rev() {
        let x = random(&[len]);
        let end = len.min(12);
        let kept = &values(&x)[len.saturating_sub(9).min(end)..end];
        let expected = tensor1(kept).cast_to::<f32>().unwrap().into_owned();
        gives(&runner, &[x], &[expected]);
    }
}

#[test]
fn plans_are_bounded_in_number_and_in_memory() {
    let net = signal().ints("shape", &[1, -1]).node("y = Reshape x shape").outputs("y");
    let default = RunnerOptions::default;
    for (options, most) in [
        (RunnerOptions { max_plans: 3, ..default() }, 3),
        (RunnerOptions { max_plan_bytes: 0, ..default() }, 1),
    ] {
        let runner = net.runner(options).unwrap();
        let made = |len| {
            runner.prepare(&[&[len]]).unwrap();
            Arc::downgrade(&plans(&runner, random(&[len]))[0])
        };
        let all: Vec<_> = (2..12).map(made).collect();
        assert_eq!(all.iter().filter_map(Weak::upgrade).count(), most);
    }
}

#[test]
fn threads_run_it_at_once_on_shapes_of_their_own() {
    let runner = &runner(&signal().node("y = Neg x").outputs("y"));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for len in (0..40).map(|run| 1 + (run * (thread + 1)) % 17) {
                    gives(runner, &[tensor(F32, &[len], || 2.0)], &[tensor(F32, &[len], || -2.0)]);
                }
            });
        }
    });
}

#[test]
fn f16_is_computed_in_f32_and_keeps_its_declared_types() -> TractResult<()> {
    let half = |values: &[f32]| floats(values).cast_to_dt(F16).unwrap().into_owned();
    let net = Net::default().input("x", half(&[1.0, 2.0])).constant("weights", half(&[3.0, 4.0]));
    let net = net.node("product = Mul x weights").node("y = Add product x");
    let net = net.node("same = Identity x").outputs("y same");
    let expected = [half(&[4.0, 10.0]), net.inputs[0].clone()];
    gives(&runner(&net), &net.inputs, &expected);
    let widened = tract_core::transform::get_transform("widen_f16")?.context("no transform")?;
    let model = widened.transform_into(net.load()?)?;
    let wanted = if tract_linalg::has_fp16() { F16 } else { F32 };
    ensure!(model.node_by_name("product")?.outputs[0].fact.datum_type == wanted);
    ensure!(
        model.node(model.inputs[0].node).name == "x"
            && model.outlet_label(model.outputs[0]) == Some("y")
    );
    agree(&run(model.into_optimized()?, &net.inputs)?, &expected, |_| 0.0)
}

#[test]
fn large_integer_tensors_stay_i64() {
    let net = Net::default()
        .input("x", random(&[40]))
        .symbolic(&[Some("N")])
        .constant("zero", tensor0(0f32));
    let net = net.node("high = Greater x zero").with("ones = Cast high", &[("to", Int(7))]);
    let runner = runner(&net.node("len = Shape x").node("y = Mul ones len").outputs("y"));
    for len in 40..44 {
        let plan = plans(&runner, random(&[len])).remove(0);
        let is_slow = |fact: &TypedFact| fact.datum_type == DatumType::TDim && fact.konst.is_none();
        assert!(!plan.model().nodes().iter().any(|node| is_slow(&node.outputs[0].fact)));
        gives(&runner, &[tensor(F32, &[len], || 1.0)], &[tensor(I64, &[len], || len as f64)]);
    }
}

#[test]
fn slices_of_a_concatenation_do_not_multiply() {
    let mut net = Net::default().input("x0", random(&[20, 20]));
    for axis in 0..2 {
        net = net.ints(&format!("axis{axis}"), &[axis]);
        let parts: Vec<_> = (0..20).rev().map(|at| format!("part{axis}_{at}")).collect();
        for (at, part) in (0..20).rev().zip(&parts) {
            net = net.ints(&format!("{part}a"), &[at]).ints(&format!("{part}b"), &[at + 1]);
            net = net.node(&format!("{part} = Slice x{axis} {part}a {part}b axis{axis}"));
        }
        net = net
            .with(&format!("x{} = Concat {}", axis + 1, parts.join(" ")), &[("axis", Int(axis))]);
    }
    let runner = runner(&net.clone().outputs("x2"));
    let reversed: Vec<_> = values(&net.inputs[0]).into_iter().rev().collect();
    identical(&run_runner(&runner, &net.inputs).unwrap()[0], &reversed).unwrap();
    assert!(plans(&runner, random(&[20, 20]))[0].model().nodes().len() < 100);
}

#[test]
fn nodes_may_be_out_of_order_unnamed_or_dead() {
    let mut net =
        signal().node("y = Add a a").node("dead = Unheard x").node("a = Neg x").outputs("y");
    net.graph.node.iter_mut().for_each(|node| node.name = "same".into());
    let runner =
        Runner::from_bytes(&net.proto().encode_to_vec(), RunnerOptions::default()).unwrap();
    gives(&runner, &[floats(&[1.0])], &[floats(&[-2.0])]);
    let circle = signal().node("a = Add x y").node("y = Neg a").outputs("y");
    assert_refused(circle.runner(RunnerOptions::default()), &["reads its own output"]);
}

#[test]
fn unknown_operators_are_all_listed() {
    let branch = Net::default().node("inner = Third x").outputs("inner").graph;
    let net = signal().node("a = First x").node("b = First a").node("c = Second b");
    let net =
        net.with("y = If c", &[("then_branch", Graph(&branch)), ("else_branch", Graph(&branch))]);
    let words = ["First (the node \"a\" and 1 more)", "Second", "Third"];
    assert_refused(net.outputs("y").runner(RunnerOptions::default()), &words);
}

#[test]
fn inputs_go_by_name_and_wrong_ones_are_named() {
    let net = signal().input("bias", floats(&[0.0, 0.0])).node("y = Sub x bias").outputs("y");
    let runner = runner(&net);
    let pair = || TValue::from(floats(&[1.0, 2.0]));
    let outputs = runner.run_named([("bias", pair()), ("x", floats(&[5.0]).into())]).unwrap();
    assert_eq!(*outputs["y"], floats(&[4.0, 3.0]));
    assert_refused(runner.run_named([("x", pair())]), &["\"bias\"", "missing", "F32 [2]"]);
    assert_refused(runner.run_named([("z", pair())]), &["\"z\"", "\"bias\""]);
    assert_refused(runner.run(tvec![pair()]), &["1 inputs", "\"x\", \"bias\""]);
    assert_refused(
        runner.run(tvec![tensor1(&[1i64]).into(), pair()]),
        &["\"x\"", "I64 [1]", "F32 [N]"],
    );
    assert_refused(
        runner.run(tvec![pair(), floats(&[1.0]).into()]),
        &["\"bias\"", "F32 [1]", "F32 [2]"],
    );
    assert_refused(runner.run(tvec![floats(&[1.0; 3]).into(), pair()]), &["\"y\"", "3 against 2"]);
}

#[cfg(feature = "vulkan")]
#[test]
fn it_offloads() -> TractResult<()> {
    let Some(vulkan) = device::open(VulkanOptions::default()) else { return Ok(()) };
    let case = Case::pattern("unpool_symbolic-dynamo");
    let options = RunnerOptions { vulkan: Some(vulkan.clone()), ..RunnerOptions::default() };
    let runner = Runner::open_with(case.folder.join("model.onnx"), options)?;
    for [inputs, expected] in &case.sets {
        agree(&run_runner(&runner, inputs)?, expected, tolerance)?;
    }
    ensure!((vulkan.statistics().nodes, vulkan.statistics().fallbacks) == (8, 0));
    Ok(())
}
