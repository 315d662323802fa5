//! Each fix to one of tract's own operators is still needed. When stock tract passes one of these,
//! delete the fix from src/onnx/workarounds.

use crate::support::*;

/// Runs a pattern with the plugin, but with tract's own builder for `operator`.
#[track_caller]
fn still_needs(operator: &str, pattern: &str) {
    let case = Case::pattern(pattern);
    let mut loader = onnx().with_spatial();
    loader.op_register.0.insert(operator.into(), onnx().op_register.0[operator]);
    let outputs = loader
        .model_for_path(case.folder.join("model.onnx"))
        .and_then(|model| run(model.into_optimized()?, &case.sets[0][0]));
    assert!(
        outputs.and_then(|outputs| agree(&outputs, &case.sets[0][1], |_| 1e-3)).is_err(),
        "stock {operator} runs {pattern}"
    );
}

#[test]
fn constant_of_shape_defaults_to_f64() {
    still_needs("ConstantOfShape", "unpool-dynamo");
}

#[test]
fn equal_fails_on_bool() {
    still_needs("Equal", "peaks-dynamo");
}

#[test]
fn mul_fails_on_a_symbolic_size() {
    still_needs("Mul", "unpool_symbolic-dynamo");
}

#[test]
fn sizes_that_only_agree_at_run_time_are_refused() {
    for operator in ["Reshape", "Concat", "Resize"] {
        still_needs(operator, "raft_symbolic-legacy");
    }
}

/// These two only show as a load that never ends, so the test looks for their cause.
#[test]
fn symbolic_sizes_breed_expressions() {
    let case = Case::pattern("raft_symbolic-legacy");
    let has = |operators: &[&str], cause: fn(&TypedFact) -> bool| {
        let mut loader = onnx().with_spatial();
        loader.op_register.0.extend(
            operators.iter().map(|&operator| (operator.into(), onnx().op_register.0[operator])),
        );
        let model = loader
            .model_for_path(case.folder.join("model.onnx"))
            .and_then(|model| model.into_typed()?.into_decluttered());
        model.map_or(true, |model| model.nodes().iter().any(|node| cause(&node.outputs[0].fact)))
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
    assert!(run(model, &[tensor(DatumType::F32, &[1, 2, 9, 12], || 0.0)]).is_err());
}

#[test]
fn declared_shapes_get_in_the_way() {
    let path = "models/edge/maxpool_ceil_stale_value_info_opset17/model.onnx";
    assert!(
        onnx()
            .with_spatial()
            .with_ignore_value_info(false)
            .model_for_path(path)
            .unwrap()
            .into_typed()
            .is_err()
    );
}

#[test]
fn resize_takes_blank_inputs_in_opset_11() {
    let net = Net::default().input("x", tensor4(&[[[[1f32, 2.]]]])).ints("sizes", &[1, 1, 1, 4]);
    let net = Net { opset: Some(11), ..net.node("y = Resize x _ _ sizes").outputs("y") };
    net.gives(&[&[1.0, 1.0, 2.0, 2.0]]);
}

#[test]
fn quantization_needs_a_zero_point_and_f32() {
    let net = Net::default().input("x", tensor1(&[1f32])).constant("scale", tensor0(1f32));
    assert!(net.node("y = QuantizeLinear x scale _").outputs("y").load_stock().is_err());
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
        assert!(net.load_stock().and_then(|model| run(model, &net.inputs)).is_err());
    }
}

#[test]
fn cum_sum_takes_its_axis_as_a_list() {
    let net = Net::default().input("x", tensor1(&[1f32, 2., 3.])).ints("axis", &[0]);
    let net = net.node("y = CumSum x axis").outputs("y");
    net.gives(&[&[1.0, 3.0, 6.0]]);
    assert!(net.load_stock().is_err());
}
