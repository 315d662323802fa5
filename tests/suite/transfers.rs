//! What moves between the host and a Vulkan device, and what is compiled for it.

use crate::support::device::open;
use crate::support::*;
use tract_core::transform::ModelTransform;

/// Memory that the host and the device share, and memory across a bus.
fn both_memories() -> impl Iterator<Item = Vulkan> {
    [true, false].into_iter().filter_map(|maps_device_memory| {
        let limits = Limits { maps_device_memory, ..Limits::default() };
        open(VulkanOptions { limits, ..VulkanOptions::default() })
    })
}

fn in_place(vulkan: &Vulkan, values: &Tensor) -> TractResult<TValue> {
    let fill = |elements: &mut [f32]| {
        elements.copy_from_slice(values.try_as_plain_ram()?.as_slice()?);
        Ok(())
    };
    Ok(vulkan.input(values.shape(), fill)?.into())
}

/// Runs `net` on the device, and expects one upload of its one input and one download.
fn goes_up_and_down_once(vulkan: &Vulkan, net: &Net) -> TractResult<()> {
    let plan = vulkan.transform_into(net.load()?)?.into_optimized()?.into_runnable()?;
    // The first run also uploads the constants.
    run_plan(&plan, &net.inputs)?;
    let before = vulkan.statistics();
    agree(&run_plan(&plan, &net.inputs)?, &net.run()?, tolerance)?;
    let after = vulkan.statistics();
    let transfers = (after.uploads - before.uploads, after.downloads - before.downloads);
    ensure!(transfers == (1, 1) && after.fallbacks == 0, "{transfers:?} in {after:?}");
    Ok(())
}

/// UVDoc predicts a coarse grid, enlarges it, and samples the page with it.
#[test]
fn a_resized_grid_stays_on_the_device() -> TractResult<()> {
    let rng = &mut Rng::with_seed(0);
    let net = Net::default()
        .input("coarse", noise(rng, &[1, 2, 9, 7], 1.0))
        .constant("page", noise(rng, &[1, 3, 12, 10], 1.0))
        .ints("sizes", &[1, 2, 60, 44])
        .with("fine = Resize coarse _ _ sizes", &[("mode", Text("linear"))])
        .with("grid = Transpose fine", &[("perm", Ints(&[0, 2, 3, 1]))])
        .node("y = GridSample page grid")
        .outputs("y");
    both_memories().try_for_each(|vulkan| goes_up_and_down_once(&vulkan, &net))
}

#[test]
fn any_transpose_between_two_operators_stays_on_the_device() {
    let Some(vulkan) = open(VulkanOptions::default()) else { return };
    for_seeds(24, |rng| {
        let shape = [2, 2, 4, 4].map(|factor| factor * rng.usize(1..4));
        let datum_type = pick(rng, &[DatumType::F32, DatumType::F16, DatumType::U8]);
        let mut order = [0, 1, 2, 3];
        rng.shuffle(&mut order);
        let halving = [("kernel_shape", Ints(&[2, 2])), ("strides", Ints(&[2, 2]))];
        let pooled = Net::default()
            .input("x", any_values(rng, datum_type, &shape))
            .with("pooled at = MaxPool x", &halving);

        let values = (pooled.clone())
            .with("moved = Transpose pooled", &[("perm", Ints(&order))])
            .with("again again_at = MaxPool moved", &halving)
            .with("y = MaxUnpool again again_at", &halving);
        goes_up_and_down_once(&vulkan, &values.outputs("y"))
            .with_context(|| format!("{shape:?} by {order:?}"))?;

        let swap = [("perm", Ints(&[0, 1, 3, 2]))];
        let indices = pooled
            .with("moved = Transpose pooled", &swap)
            .with("moved_at = Transpose at", &swap)
            .ints("shape", &shape.map(|len| len as i64))
            .with("spread = MaxUnpool moved moved_at shape", &halving)
            .with("y y_at = MaxPool spread", &halving);
        goes_up_and_down_once(&vulkan, &indices.outputs("y"))
    });
}

#[test]
fn a_camera_loop_copies_no_input_and_allocates_nothing() -> TractResult<()> {
    let rng = &mut Rng::with_seed(0);
    let shape = [1, 3, 90, 120];
    let net = Net::default()
        .input("frame", noise(rng, &shape, 1.0))
        .constant("grid", noise(rng, &[1, 8, 8, 2], 1.0))
        .node("y = GridSample frame grid")
        .outputs("y");
    for vulkan in both_memories() {
        let plan = vulkan.prepare(net.load()?)?;
        let mut frame = || {
            let pixels = noise(rng, &shape, 1.0);
            let got = plain(plan.run(tvec![in_place(&vulkan, &pixels)?])?)?;
            agree(&got, &run(net.load()?, &[pixels])?, tolerance).map(|()| vulkan.statistics())
        };
        (0..8).try_for_each(|_| frame().map(drop))?;
        let before = frame()?;
        let after = frame()?;
        let output_bytes = 3 * 8 * 8 * size_of::<f32>() as u64;
        assert_eq!(after.copied_bytes - before.copied_bytes, output_bytes);
        assert_eq!((after.creations, after.nodes), (before.creations, before.nodes + 1));
    }
    Ok(())
}

#[test]
fn an_input_in_place_keeps_its_values_while_it_is_held() -> TractResult<()> {
    for vulkan in both_memories() {
        let held = [1f32, 2., 3.].map(|value| in_place(&vulkan, &tensor1(&[value; 5])));
        for (input, value) in held.into_iter().zip([1f32, 2., 3.]) {
            assert_eq!(input?.try_as_plain_ram()?.as_slice::<f32>()?, [value; 5]);
        }
    }
    Ok(())
}

/// tract's element-wise operators overwrite their input, which the device must then not read.
#[test]
fn tracts_own_operators_take_an_input_in_place() -> TractResult<()> {
    let net = Net::default()
        .input("x", noise(&mut Rng::with_seed(0), &[1, 2, 6, 6], 1.0))
        .node("negated = Neg x")
        .with("y at = MaxPool negated", &[("kernel_shape", Ints(&[2, 2]))])
        .outputs("y at");
    for vulkan in both_memories() {
        let outputs =
            vulkan.prepare(net.load()?)?.run(tvec![in_place(&vulkan, &net.inputs[0])?])?;
        assert_eq!(plain(outputs)?, net.run()?);
    }
    Ok(())
}

#[test]
fn exported_patterns_take_their_inputs_in_place() -> TractResult<()> {
    for vulkan in both_memories() {
        let place = |input: &Tensor| match input.datum_type() {
            DatumType::F32 => in_place(&vulkan, input),
            _ => Ok(input.clone().into()),
        };
        for case in cases("patterns") {
            let plan = vulkan.prepare(case.load()?)?;
            let inputs = &case.sets[0][0];
            let got = plan.run(inputs.iter().map(place).collect::<TractResult<_>>()?)?;
            let copied = plan.run(inputs.iter().cloned().map(TValue::from).collect())?;
            agree(&plain(got)?, &plain(copied)?, |_| 0.0).context(case.name)?;
        }
    }
    Ok(())
}

#[test]
fn an_input_is_an_ordinary_tensor_without_a_device_and_passes_errors_on() -> TractResult<()> {
    let none = Vulkan::auto(VulkanOptions { device: Some("none".into()), ..Default::default() });
    assert!(in_place(&none, &tensor1(&[1f32, 2.]))?.is_plain_ram());
    for vulkan in both_memories().chain([none]) {
        assert_eq!(in_place(&vulkan, &tensor1::<f32>(&[]))?.shape(), [0]);
        assert_refused(vulkan.input(&[4], |_: &mut [u8]| bail!("no frame")), &["no frame"]);
        assert_refused(vulkan.input(&[1 << 20, 1 << 20], |_: &mut [u8]| Ok(())), &["limit"]);
    }
    Ok(())
}

#[test]
fn an_input_of_another_device_is_sampled_on_this_one() -> TractResult<()> {
    let [Some(own), Some(other)] = [(); 2].map(|()| open(VulkanOptions::default())) else {
        return Ok(());
    };
    let net = Net::default()
        .input("x", noise(&mut Rng::with_seed(0), &[1, 2, 6, 6], 1.0))
        .with("y at = MaxPool x", &[("kernel_shape", Ints(&[2, 2]))])
        .outputs("y at");
    let outputs = own.prepare(net.load()?)?.run(tvec![in_place(&other, &net.inputs[0])?])?;
    assert_eq!(plain(outputs)?, net.run()?);
    assert_eq!(own.statistics().nodes, 1);
    Ok(())
}

#[test]
fn runner_keeps_its_plan_for_scales_that_arrive_in_place() -> TractResult<()> {
    let Some(vulkan) = open(VulkanOptions::default()) else { return Ok(()) };
    let net = Net::default()
        .input("x", noise(&mut Rng::with_seed(0), &[1, 2, 6, 6], 1.0))
        .input("scales", tensor1(&[1f32, 1., 2., 3.]))
        .node("y = Resize x _ scales")
        .outputs("y");
    let runner =
        net.runner(RunnerOptions { vulkan: Some(vulkan.clone()), ..Default::default() })?;
    let mut plans = vec![];
    for _ in 0..2 {
        let inputs = net.inputs.iter().map(|input| in_place(&vulkan, input));
        let outputs = runner.run_with(inputs.collect::<TractResult<_>>()?, |plan, inputs| {
            plans.push(plan.clone());
            plan.run(inputs)
        })?;
        assert_eq!(outputs[0].shape(), [1, 2, 12, 18]);
    }
    assert!(plans.len() == 2 && Arc::ptr_eq(&plans[0], &plans[1]));
    Ok(())
}

#[test]
fn a_computed_grid_compiles_one_shader_for_all_sizes() -> TractResult<()> {
    let Some(vulkan) = open(VulkanOptions::default()) else { return Ok(()) };
    let rng = &mut Rng::with_seed(0);
    for number in 0..40 {
        let height = 20 + number;
        let width = 70 - number;
        let image = Net::default().input("x", noise(rng, &[2, 3, height, width], 1.0));
        let affine = (image.clone())
            .input("theta", noise(rng, &[2, 2, 3], 1.0))
            .ints("size", &[2, 3, height as i64, width as i64])
            .node("grid = AffineGrid theta size");
        let flow = image
            .input("flow", noise(rng, &[2, 2, height, width], 10.0))
            .constant("per_pixel", tensor0(2.0 / width as f32))
            .with("pixels = Transpose flow", &[("perm", Ints(&[0, 2, 3, 1]))])
            .node("grid = Mul pixels per_pixel");
        for net in [affine, flow].map(|net| net.node("y = GridSample x grid").outputs("y")) {
            let model = vulkan.transform_into(net.load()?)?;
            assert_eq!(operators(&model), ["VulkanGridSample"]);
            agree(&run(model, &net.inputs)?, &net.run()?, tolerance)?;
        }
    }
    assert_eq!(vulkan.statistics().compilations, 2);
    Ok(())
}
