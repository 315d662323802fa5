//! What works on stock tract works with the plugin.

use crate::support::*;
use DatumType::{F16, F32};
use tract_core::transform::get_transform;
use tract_onnx::tract_hir::ops::identity::Identity;
use tract_pulse::model::{PulsedModel, PulsedModelExt};

fn random(shape: &[usize]) -> Tensor {
    noise(&mut Rng::with_seed(0), shape, 1.0)
}

#[test]
fn a_builder_of_the_users_is_kept() -> TractResult<()> {
    for op in ["GridSample", "MaxUnpool", "Cast", "Relu"] {
        let mut loader = onnx();
        loader.op_register.insert(op, |_, _| Ok((Box::new(Identity), vec![])));
        let net = Net::default().input("x", random(&[4])).node(&format!("y = {op} x")).outputs("y");
        let model = loader.with_spatial().with_spatial().model_for_proto_model(&net.proto())?;
        ensure!(run(model.into_optimized()?, &net.inputs)? == net.inputs, op);
    }
    Ok(())
}

#[test]
fn a_declared_shape_completes_an_input() -> TractResult<()> {
    let net = Net::default().input("x", random(&[2, 3])).symbolic(&[Some("?")]);
    let mut net = net.node("r = Relu x").node("y = Neg r").outputs("y");
    net.graph.value_info.push(value_info("r", F32, &[2, 3]));
    ensure!(net.run()? == run(net.load_stock()?, &net.inputs)?);
    Ok(())
}

#[test]
fn a_declared_shape_does_not_stand_in_the_way_of_pinning() -> TractResult<()> {
    let net = Net::default().input("x", random(&[2, 3])).symbolic(&[Some("N")]);
    let mut net = net.node("r = Relu x").node("y = Neg r").outputs("y");
    net.graph.value_info.push(value_info("r", F32, &[5, 3]));
    let pinned = net.parse()?.with_input_fact(0, f32::fact([2, 3]).into())?;
    ensure!(run(pinned.into_optimized()?, &net.inputs)?[0].shape() == [2, 3]);
    Ok(())
}

/// Runs with the inputs cast to what the model now takes.
fn transformed(model: TypedModel, name: &str, inputs: &[Tensor]) -> TractResult<Vec<Tensor>> {
    let transform = get_transform(name)?.context("no such transform")?;
    let model = transform.transform_into(model.into_decluttered()?)?;
    let cast = |(index, input): (usize, &Tensor)| {
        Ok(input.cast_to_dt(model.input_fact(index)?.datum_type)?.into_owned())
    };
    let inputs = inputs.iter().enumerate().map(cast).collect::<TractResult<Vec<_>>>()?;
    let outputs = run(model.clone().into_optimized()?, &inputs)?;
    #[cfg(feature = "vulkan")]
    if let Some(vulkan) = device::shared() {
        use tract_core::transform::ModelTransform;
        let offloaded = run(vulkan.transform_into(model)?.into_optimized()?, &inputs)?;
        agree(&offloaded, &outputs, |_| 0.05).context("on Vulkan")?;
    }
    Ok(outputs)
}

#[test]
fn tracts_transforms_give_what_they_give_without_rewrites() {
    for name in ["f32_to_f16", "f16_to_f32", "block_quant"] {
        // RAFT's loop amplifies the rounding of f16, and tract's quantization only takes f32.
        let is_fit =
            |case: &Case| !case.name.starts_with("raft") && !case.name.starts_with("quant");
        for case in cases("patterns").into_iter().filter(is_fit) {
            let check = || {
                let mut unfused = case.load()?;
                disable_rewrites(&mut unfused);
                let expected = match transformed(unfused, name, &case.sets[0][0]) {
                    // tract 0.23.10 fails on a product that is shorter than a block.
                    Err(error) if format!("{error:#}").contains("block_len()") => return Ok(()),
                    expected => expected?,
                };
                let tolerance = |datum_type| if datum_type == F16 { 0.05 } else { 1e-4 };
                agree(&transformed(case.load()?, name, &case.sets[0][0])?, &expected, tolerance)
            };
            check().with_context(|| format!("{name} on {}", case.name)).unwrap();
        }
    }
}

#[test]
fn a_pool_of_stride_1_can_be_pulsed() -> TractResult<()> {
    let net = Net::default().input("x", random(&[1, 4, 64, 40])).symbolic(&[None, None, Some("S")]);
    let net = net.with("y = MaxPool x", &[("kernel_shape", Ints(&[3, 3]))]).outputs("y");
    let stream = |model: TypedModel| {
        let model = model.into_decluttered()?;
        let pulsed = PulsedModel::new(&model, model.symbols.sym("S"), &8.into())?;
        let mut state = pulsed.into_typed()?.into_optimized()?.into_runnable()?.spawn()?;
        let mut pulse =
            |at| Ok(state.run(tvec![net.inputs[0].slice(2, at, at + 8)?.into()])?.remove(0));
        // The first pulse starts with a delay, whose values mean nothing.
        pulse(0)?;
        (8..64).step_by(8).map(pulse).collect::<TractResult<Vec<_>>>()
    };
    ensure!(stream(net.load()?)? == stream(net.load_stock()?)?);
    Ok(())
}
