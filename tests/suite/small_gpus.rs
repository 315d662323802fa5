//! What the drivers of phones and boards need of the offload.

use crate::support::device::{open, shared};
use crate::support::*;
use std::time::Duration;
use tract_core::transform::ModelTransform;

fn same_as_the_cpu(vulkan: &Vulkan, net: &Net) -> TractResult<()> {
    let before = vulkan.statistics();
    let outputs = run(vulkan.transform_into(net.load()?)?, &net.inputs)?;
    ensure!(vulkan.statistics().nodes > before.nodes, "nothing ran on the device");
    outputs.iter().zip(net.run()?).try_for_each(|(got, cpu)| identical(got, &values(&cpu)))
}

/// Every point of the smaller grid lies between two pixels.
#[test]
fn halving_by_nearest_picks_the_pixels_of_the_cpu() -> TractResult<()> {
    let Some(vulkan) = shared() else { return Ok(()) };
    for (padding, zoom) in [("zeros", 1f32), ("border", 1.), ("reflection", 1.), ("reflection", 3.)]
    {
        let net = Net::default()
            .input("x", noise(&mut Rng::with_seed(0), &[1, 1, 240, 320], 1.0))
            .input("theta", tensor3(&[[[zoom, 0., 0.], [0., zoom, 0.]]]))
            .ints("size", &[1, 1, 120, 160])
            .node("grid = AffineGrid theta size")
            .with(
                "y = GridSample x grid",
                &[("mode", Text("nearest")), ("padding_mode", Text(padding))],
            );
        same_as_the_cpu(vulkan, &net.outputs("y")).context(padding)?;
    }
    Ok(())
}

/// Under the identity, a grid is made of the quotients `(2 * column + 1 - width) / width`.
#[test]
fn shaders_divide_as_the_cpu_does() {
    let Some(vulkan) = shared() else { return };
    for_seeds(12, |rng| {
        let net = Net::default()
            .input("theta", tensor3(&[[[1f32, 0., 0.], [0., 1., 0.]]]))
            .ints("size", &[1, 1, 3, rng.i64(2..100_000)])
            .with("grid = AffineGrid theta size", &[("align_corners", Int(rng.i64(0..2)))]);
        same_as_the_cpu(vulkan, &net.outputs("grid"))
    });
}

fn wide_pool(side: usize) -> Net {
    Net::default()
        .input("x", noise(&mut Rng::with_seed(0), &[1, 4, side, side], 1.0))
        .with("y at = MaxPool x", &[("kernel_shape", Ints(&[31, 31])), ("pads", Ints(&[15; 4]))])
        .outputs("y at")
}

#[test]
fn no_submission_has_more_work_than_the_limit() -> TractResult<()> {
    let limits = Limits { work: 1 << 20, ..Limits::default() };
    let Some(vulkan) = open(VulkanOptions { limits, ..VulkanOptions::default() }) else {
        return Ok(());
    };
    same_as_the_cpu(&vulkan, &wide_pool(64))?;
    // Four windows, one below the other, share the loads of 34 lines.
    let loads = 4 * 16 * 64 * 34 * 31;
    assert!(vulkan.statistics().submissions > loads >> 20);
    Ok(())
}

#[test]
fn a_wait_that_times_out_is_an_error_and_ends_the_use_of_the_device() -> TractResult<()> {
    let limits = Limits { timeout: Duration::ZERO, ..Limits::default() };
    let Some(vulkan) = open(VulkanOptions { limits, ..VulkanOptions::default() }) else {
        return Ok(());
    };
    let net = wide_pool(128);
    let plan = vulkan.transform_into(net.load()?)?.into_runnable()?;
    // A fast device may be done before the host asks.
    let failure = (0..100).map(|_| run_plan(&plan, &net.inputs)).find(Result::is_err);
    assert_refused(failure.context("no run has timed out")?, &["has not finished its work"]);
    assert_refused(run_plan(&plan, &net.inputs), &["has not finished earlier work"]);
    Ok(())
}

/// Under `auto`, the CPU may be what runs the offloaded model.
#[test]
fn an_offloaded_model_keeps_the_rewrites_of_the_cpu() -> TractResult<()> {
    let Some(vulkan) = shared() else { return Ok(()) };
    let net = Net::default()
        .input("x", noise(&mut Rng::with_seed(0), &[1, 20, 20, 8], 1.0))
        .with("planes = Transpose x", &[("perm", Ints(&[0, 3, 1, 2]))])
        .with("y at = MaxPool planes", &[("kernel_shape", Ints(&[2, 2]))])
        .outputs("y at");
    let model = vulkan.transform_into(net.load()?)?.into_optimized()?;
    assert_eq!(operators(&model), ["Transpose", "VulkanMaxPoolWithIndices"]);
    Ok(())
}
