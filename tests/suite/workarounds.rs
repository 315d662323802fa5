//! Each fix to one of tract's own operators is still needed. Each test expects the very error or
//! wrong result that its fix is for. When stock tract gets one right, delete the fix from
//! src/onnx/workarounds.

use crate::support::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Loads a case with the plugin, but with tract's own builders for `operators`.
fn load_without_fixes(operators: &[&str], case: &Case) -> TractResult<TypedModel> {
    let stock = onnx();
    let mut loader = onnx().with_spatial();
    for &operator in operators {
        loader.op_register.0.insert(operator.into(), stock.op_register.0[operator]);
    }
    loader.model_for_path(case.folder.join("model.onnx"))?.into_typed()
}

fn run_without_fix(operator: &str, pattern: &str) -> TractResult<Vec<Tensor>> {
    let case = Case::pattern(pattern);
    run(load_without_fixes(&[operator], &case)?.into_optimized()?, &case.sets[0][0])
}

#[test]
fn constant_of_shape_defaults_to_f64() {
    let outputs = run_without_fix("ConstantOfShape", "unpool-dynamo").unwrap();
    assert_eq!(outputs[0].datum_type(), DatumType::F64);
}

#[test]
fn equal_fails_on_bool() {
    assert_refused(run_without_fix("Equal", "peaks-dynamo"), &["Eq", "Bool is not a number"]);
}

#[test]
fn mul_fails_on_a_symbolic_size() {
    assert_refused(
        run_without_fix("Mul", "unpool_symbolic-dynamo"),
        &["declutter", "Mul", "Undetermined symbol"],
    );
}

#[test]
fn sizes_that_only_agree_at_run_time_are_refused() {
    for (operator, reason) in [("Reshape", "Can't divide"), ("Concat", "Impossible to unify")] {
        assert_refused(run_without_fix(operator, "raft_symbolic-legacy"), &[operator, reason]);
    }
}

/// These two only show as a load that never ends, so the test looks for their cause.
#[test]
fn symbolic_sizes_breed_expressions() {
    let case = Case::pattern("raft_symbolic-legacy");
    let has = |operators: &[&str], cause: fn(&TypedFact) -> bool| {
        let model = load_without_fixes(operators, &case).unwrap().into_decluttered().unwrap();
        model.nodes().iter().any(|node| cause(&node.outputs[0].fact))
    };
    let broadcasts: fn(&TypedFact) -> bool =
        |fact| fact.shape.iter().any(|dim| matches!(dim, TDim::Broadcast(_)));
    let is_masked: fn(&TypedFact) -> bool = |fact| fact.region_of_interest.is_some();
    assert!(has(&["Add", "Sub", "Mul"], broadcasts) && !has(&[], broadcasts));
    assert!(has(&["Cast"], is_masked) && !has(&[], is_masked));
}

#[test]
fn sizes_that_turn_out_to_differ_are_an_error() {
    let model = Case::pattern("raft_symbolic-legacy").load().unwrap().into_optimized().unwrap();
    assert_refused(
        run(model, &[tensor(DatumType::F32, &[1, 2, 9, 12], || 0.0)]),
        &["the grid has batch 6"],
    );
}

#[test]
fn declared_shapes_get_in_the_way() {
    let path = "models/edge/maxpool_ceil_stale_value_info_opset17/model.onnx";
    let model = onnx().with_spatial().with_ignore_value_info(false).model_for_path(path).unwrap();
    assert_refused(model.into_typed(), &["pooled", "Unifying shapes"]);
}

#[test]
fn resize_takes_blank_inputs_in_opset_11() {
    let net = Net::default().input("x", tensor4(&[[[[1f32, 2.]]]])).ints("sizes", &[1, 1, 1, 4]);
    let net = Net { opset: Some(11), ..net.node("y = Resize x _ _ sizes").outputs("y") };
    net.gives(&[&[1.0, 1.0, 2.0, 2.0]]);
    let panic = catch_unwind(AssertUnwindSafe(|| net.load_stock())).expect_err("a panic");
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(message.contains("index out of bounds"), "{message}");
}

#[test]
fn quantization_needs_a_zero_point() {
    let net = Net::default().input("x", tensor1(&[1f32])).constant("scale", tensor0(1f32));
    let net = net.node("y = QuantizeLinear x scale _").outputs("y");
    assert_eq!(net.run().unwrap(), [tensor1(&[1u8])]);
    assert_refused(net.load_stock(), &["QuantizeLinear", "Wrong input number"]);
}

#[test]
fn quantization_needs_f32() {
    let scale = tensor0(f16::from_f32(0.5));
    let net = Net::default().input("x", tensor1(&[3u8])).constant("scale", scale);
    let net = net.node("y = DequantizeLinear x scale").outputs("y");
    assert_eq!(net.run().unwrap(), [tensor1(&[f16::from_f32(1.5)])]);
    assert_refused(net.load_stock(), &["DequantizeLinear", "Impossible to unify F16 with F32"]);
}

#[test]
fn is_inf_takes_f64() {
    let x = tensor1(&[1.0, f64::INFINITY, f64::NAN, f64::NEG_INFINITY, f64::MAX]);
    for (positive, negative) in [(1, 1), (1, 0), (0, 1), (0, 0)] {
        let signs = [("detect_positive", Int(positive)), ("detect_negative", Int(negative))];
        let net = Net::default().input("x", x.clone()).with("y = IsInf x", &signs);
        let net = net.node("z = Or y y").outputs("z");
        assert_eq!(
            net.run().unwrap(),
            [tensor1(&[false, positive == 1, false, negative == 1, false])]
        );
        assert_refused(
            net.load_stock().and_then(|model| run(model, &net.inputs)),
            &["IsInf", "in-place not defined"],
        );
    }
}

#[test]
fn cum_sum_takes_its_axis_as_a_list() {
    let net = Net::default().input("x", tensor1(&[1f32, 2., 3.])).ints("axis", &[0]);
    let net = net.node("y = CumSum x axis").outputs("y");
    net.gives(&[&[1.0, 3.0, 6.0]]);
    assert_refused(net.load_stock(), &["CumSum", "inputs[1].rank == 0"]);
}
