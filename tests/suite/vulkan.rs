//! What is particular to the offload. Its results are checked by every other test.

use crate::support::device::{LOW, open};
use crate::support::*;
use tract_core::transform::ModelTransform;

/// Sample, reshape, pool and unpool, with a constant grid.
fn chain(datum_type: DatumType) -> Net {
    let rng = &mut Rng::with_seed(0);
    let window = [("kernel_shape", Ints(&[2, 2])), ("strides", Ints(&[2, 2]))];
    let net = Net::default()
        .input("x", any_values(rng, datum_type, &[2, 15, 6, 7]))
        .constant("grid", noise(rng, &[2, 12, 20, 2], 1.1));
    let net = net
        .with("warped = GridSample x grid", &[("mode", Text("nearest"))])
        .ints("shape", &[3, 5, 24, 20])
        .node("reshaped = Reshape warped shape");
    net.with("pooled index = MaxPool reshaped", &window)
        .with("y = MaxUnpool pooled index", &window)
        .outputs("y")
}

#[test]
fn tensors_stay_on_the_device_and_everything_is_reused() {
    for (packing, datum_type) in [
        (Packing::Never, DatumType::F32),
        (Packing::Always, DatumType::F32),
        (Packing::Always, DatumType::U8),
    ] {
        let Some(vulkan) = open(VulkanOptions { packing, ..VulkanOptions::default() }) else {
            return;
        };
        let net = chain(datum_type);
        let plan = vulkan.prepare(net.load().unwrap()).unwrap();
        let expected = net.run().unwrap();
        let once = || {
            assert_eq!(*plan.run(tvec![net.inputs[0].clone().into()]).unwrap()[0], expected[0]);
            vulkan.statistics()
        };
        let first = once();
        assert_eq!((first.uploads, first.downloads, first.fallbacks), (2, 1, 0));
        assert_eq!(first.relayouts > 0, packing == Packing::Always);
        for _ in 0..20 {
            once();
        }
        let warm = vulkan.statistics();
        let last = once();
        assert_eq!(
            (last.uploads - warm.uploads, last.downloads - warm.downloads, last.creations),
            (1, 1, warm.creations)
        );
    }
}

#[test]
fn low_limits_split_the_work() {
    let Some(vulkan) = open(VulkanOptions { limits: LOW, ..VulkanOptions::default() }) else {
        return;
    };
    let rng = &mut Rng::with_seed(0);
    // Too many items, too many channels, and too many points for one binding.
    for (image, points) in
        [([90, 2, 9, 9], [5, 5]), ([1, 21, 40, 40], [30, 30]), ([2, 2, 20, 20], [130, 90])]
    {
        let inputs =
            [noise(rng, &image, 1.0), noise(rng, &[image[0], points[0], points[1], 2], 1.1)];
        let model = single(GridSample::new(Sampling::default()), &inputs).unwrap();
        let before = vulkan.statistics();
        let outputs = run(vulkan.transform_into(model.clone()).unwrap(), &inputs).unwrap();
        agree(&outputs, &run(model, &inputs).unwrap(), tolerance).unwrap();
        let after = vulkan.statistics();
        assert!(after.downloads - before.downloads > 2 && after.fallbacks == 0, "{after:?}");
    }
}

#[test]
fn large_outputs_arrive_whole_through_imported_pages() {
    let Some(vulkan) = open(VulkanOptions {
        limits: Limits { maps_device_memory: false, ..Limits::default() },
        ..VulkanOptions::default()
    }) else {
        return;
    };
    let op = MaxPoolWithIndices::new(Window::new(&[2, 2]).unwrap());
    let inputs = [noise(&mut Rng::with_seed(0), &[1, 5, 331, 333], 1.0)];
    let model = single(op, &inputs).unwrap();
    let plan = vulkan.prepare(model.clone()).unwrap();
    let expected = run(model, &inputs).unwrap();
    for _ in 0..2 {
        assert!(
            plan.run(tvec![inputs[0].clone().into()])
                .unwrap()
                .iter()
                .map(|output| &**output)
                .eq(&expected)
        );
    }
}

#[test]
fn what_the_device_cannot_take_runs_on_the_cpu() {
    let Some(vulkan) = open(VulkanOptions::default()) else { return };
    let net = chain(DatumType::F64);
    assert_eq!(
        run(vulkan.transform_into(net.load().unwrap()).unwrap(), &net.inputs).unwrap(),
        net.run().unwrap()
    );
    assert_eq!(vulkan.statistics().nodes, 0);

    // This one only finds out during the run, when its input is on the device already.
    let net = chain(DatumType::F32)
        .with("wide at = MaxPool y", &[("kernel_shape", Ints(&[70, 70])), ("pads", Ints(&[30; 4]))])
        .outputs("wide at");
    assert_eq!(
        run(vulkan.transform_into(net.load().unwrap()).unwrap(), &net.inputs).unwrap(),
        net.run().unwrap()
    );
    assert_eq!(vulkan.statistics().fallbacks, 1);
}

#[test]
fn bad_input_gets_the_cpus_message() {
    let Some(vulkan) = open(VulkanOptions::default()) else { return };
    for case in cases("edge").iter().filter(|case| case.name.starts_with("refuse_")) {
        let Ok(model) = case.load() else { continue };
        let cause = |model: TractResult<TypedModel>| {
            model
                .and_then(|model| run(model, &case.sets[0][0]))
                .unwrap_err()
                .root_cause()
                .to_string()
        };
        assert_eq!(
            cause(vulkan.transform_into(model.clone())),
            cause(model.into_decluttered()),
            "{}",
            case.name
        );
    }
}

#[test]
fn one_plan_runs_on_several_threads() {
    let Some(vulkan) = open(VulkanOptions::default()) else { return };
    let net = chain(DatumType::F32);
    let model = net.load().unwrap();
    let plan = vulkan.prepare(net.load().unwrap()).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let model = &model;
            let plan = &plan;
            scope.spawn(move || {
                let inputs = [noise(&mut Rng::with_seed(seed), &[2, 15, 6, 7], 1.0)];
                let expected = run(model.clone(), &inputs).unwrap();
                (0..20).for_each(|_| {
                    assert_eq!(*plan.run(tvec![inputs[0].clone().into()]).unwrap()[0], expected[0])
                });
            });
        }
    });
}

#[test]
fn the_runtime_and_the_transform_are_found_by_name() {
    let Some(_) = open(VulkanOptions::default()) else { return };
    let model = chain(DatumType::F32).load().unwrap();
    let prepared = runtime_for_name("vulkan").unwrap().unwrap().prepare(model.clone()).unwrap();
    let transformed = tract_core::transform::get_transform("vulkan")
        .unwrap()
        .unwrap()
        .transform_into(model)
        .unwrap();
    for model in [prepared.typed_model().unwrap(), &transformed] {
        assert!(operators(model).contains(&"VulkanGridSample".into()));
    }
}

#[test]
fn auto_never_takes_a_software_or_a_missing_device() {
    let software =
        Vulkan::devices().unwrap_or_default().iter().position(|device| device.is_software);
    for device in
        software.map(|number| number.to_string()).into_iter().chain(["no such device".into()])
    {
        let auto = Vulkan::auto(VulkanOptions { device: Some(device), ..VulkanOptions::default() });
        let net = chain(DatumType::F32);
        assert_eq!(auto.device(), None);
        assert_eq!(
            run(auto.transform_into(net.load().unwrap()).unwrap(), &net.inputs).unwrap(),
            net.run().unwrap()
        );
    }
    assert_refused(
        Vulkan::new(VulkanOptions {
            device: Some("no such device".into()),
            ..VulkanOptions::default()
        }),
        &["there is no Vulkan"],
    );
}

/// A thread that waits for its copy to be shared out takes up the next run in the meantime.
#[cfg(feature = "threads")]
#[test]
fn a_plan_runs_from_rayon_with_a_threaded_executor() -> TractResult<()> {
    use rayon::prelude::*;
    use tract_core::internal::multithread::{Executor, multithread_tract_scope};

    let Some(vulkan) = open(VulkanOptions::default()) else { return Ok(()) };
    let rng = &mut Rng::with_seed(0);
    let inputs = [noise(rng, &[1, 8, 256, 256], 1.0), noise(rng, &[1, 4, 4, 2], 1.0)];
    let model = single(GridSample::new(Sampling::default()), &inputs)?;
    let expected = run(model.clone(), &inputs)?;
    let plan = vulkan.transform_into(model)?.into_runnable()?;
    let executor = Executor::multithread(2);
    let callers = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
    let once = |_| multithread_tract_scope(executor.clone(), || run_plan(&plan, &inputs));
    let outputs: Vec<_> =
        callers.install(|| (0..32).into_par_iter().with_max_len(1).map(once).collect());
    outputs.into_iter().try_for_each(|got| agree(&got?, &expected, tolerance))
}
