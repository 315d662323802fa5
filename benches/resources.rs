//! Memory and scaling: `cargo bench --bench resources --features vulkan`. Linux only.

mod common;
#[path = "common/heap.rs"]
mod heap;

use DatumType::F32;
use common::{noise, plan, pool, warp};
use std::time::Instant;
use tract_core::internal::*;
use tract_spatial::{GridSample, MaxUnpool, Sampling, Window};

/// A field of /proc/self/stat, counted from 1.
fn status(field: usize) -> usize {
    let line = std::fs::read_to_string("/proc/self/stat").unwrap();
    line.rsplit(") ").next().unwrap().split(' ').nth(field - 3).unwrap().parse().unwrap()
}

const PAGE_FAULTS: usize = 10;
const RESIDENT_PAGES: usize = 24;

fn best_seconds(plan: &Arc<TypedRunnableModel>, inputs: &[TValue]) -> f64 {
    let once = |_| {
        let start = Instant::now();
        plan.run(inputs.into()).unwrap();
        start.elapsed().as_secs_f64()
    };
    (0..20).map(once).fold(f64::MAX, f64::min)
}

/// `inputs` makes the inputs for a multiple of the work. No op is kept, as it would keep the pool.
fn report<O: TypedOp>(name: &str, op: impl Fn() -> O, inputs: impl Fn(usize) -> TVec<TValue>) {
    let bytes =
        |tensors: &[TValue]| tensors.iter().map(|tensor| tensor.as_bytes().len()).sum::<usize>();
    let small = inputs(1);
    let large = inputs(10);
    let before = heap::live();
    let model = plan(op(), &small);
    let outputs = bytes(&model.run(small.clone()).unwrap());
    let scratch = heap::live() - before - outputs;
    let faults = status(PAGE_FAULTS);
    let allocated = heap::total();
    let seconds = best_seconds(&model, &small);
    let allocated = (heap::total() - allocated) / 20;
    let faults = (status(PAGE_FAULTS) - faults) / 20;
    drop(model);
    let kept = heap::live().saturating_sub(before);
    let growth = best_seconds(&plan(op(), &large), &large) / seconds;
    println!(
        "| {name} | {} | {} | {allocated} | {faults} | {kept} | {growth:.1} |",
        bytes(&small) >> 10,
        scratch >> 10
    );
}

/// Sample, pool and unpool, for any size.
fn symbolic_chain() -> TractResult<TypedModel> {
    let mut model = TypedModel::default();
    let [height, width] = ["h", "w"].map(|name| model.symbols.sym(name).to_dim());
    let image = model.add_source("image", f32::fact([1, 3, 40, 40]))?;
    let grid = model.add_source("grid", f32::fact([1.to_dim(), height, width, 2.to_dim()]))?;
    let warped = model.wire_node("warp", GridSample::new(Sampling::default()), &[image, grid])?;
    let pooled = model.wire_node("pool", pool(2, 2, 0), &warped)?;
    let output = model.wire_node(
        "unpool",
        MaxUnpool::new(Window::new(&[2, 2])?.with_strides(&[2, 2])?),
        &pooled,
    )?;
    model.select_output_outlets(&output)?;
    Ok(model)
}

/// Outputs of a few MiB whose size changes in every run, beside outputs of one size.
fn varying_sizes() -> TractResult<()> {
    const RUNS: usize = 200;
    let mut model = TypedModel::default();
    let height = model.symbols.sym("h").to_dim();
    let image = model.add_source("image", f32::fact([1, 3, 240, 320]))?;
    let grid = model.add_source("grid", f32::fact(dims![1, height, 640, 2]))?;
    let output = model.wire_node("warp", GridSample::new(Sampling::default()), &[image, grid])?;
    model.select_output_outlets(&output)?;
    let plan = model.into_runnable()?;

    let image = noise(F32, &[1, 3, 240, 320]);
    let grids: Vec<_> = (0..RUNS).map(|run| warp(1, 300 + run * 73 % RUNS, 640)).collect();
    for (name, repeats) in [("each size twice, the second run", true), ("a new size", false)] {
        let mut faults = 0;
        let mut seconds = 0.0;
        for grid in &grids {
            let run = || plan.run(tvec![image.clone(), grid.clone()]).map(drop);
            if repeats {
                run()?;
            }
            let faults_before = status(PAGE_FAULTS);
            let start = Instant::now();
            run()?;
            seconds += start.elapsed().as_secs_f64();
            faults += status(PAGE_FAULTS) - faults_before;
        }
        let milliseconds = 1e3 * seconds / RUNS as f64;
        println!("{name}: {milliseconds:.3} ms and {} page faults a run", faults / RUNS);
    }
    Ok(())
}

/// 100,000 runs of changing shapes, from four threads.
fn soak(runtime: &dyn Runtime) {
    let plan = runtime.prepare(symbolic_chain().unwrap()).unwrap();
    let image = noise(F32, &[1, 3, 40, 40]);
    let resident = (0..5).map(|round| {
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let plan = &plan;
                let image = &image;
                let mut rng = fastrand::Rng::with_seed(4 * round + thread);
                scope.spawn(move || {
                    (0..5000).for_each(|_| {
                        drop(
                            plan.run(tvec![
                                image.clone(),
                                warp(1, 2 * rng.usize(1..30), 2 * rng.usize(1..30))
                            ])
                            .unwrap(),
                        )
                    })
                });
            }
        });
        status(RESIDENT_PAGES) * 4 / 1024
    });
    println!(
        "{}: resident MiB after each 20,000 runs: {:?}",
        runtime.name(),
        resident.collect::<Vec<_>>()
    );
}

fn main() {
    println!(
        "| op | inputs, KiB | scratch, KiB | bytes allocated per warm run | page faults | bytes left by the model | time for 10x |"
    );
    let sampler = || GridSample::new(Sampling::default());
    report("sample, 3 channels", sampler, |times| {
        tvec![noise(F32, &[times, 3, 720, 1280]), warp(times, 720, 1280)]
    });
    report("sample, 64 channels", sampler, |times| {
        tvec![noise(F32, &[4 * times, 64, 128, 224]), warp(4 * times, 128, 224)]
    });
    report("pool, 2x2", || pool(2, 2, 0), |times| tvec![noise(F32, &[times, 64, 360, 480])]);
    report("pool, 9x9", || pool(9, 1, 4), |times| tvec![noise(F32, &[1, 1, 480 * times, 640])]);
    varying_sizes().unwrap();
    soak(&DefaultRuntime);
    #[cfg(feature = "vulkan")]
    soak(&tract_spatial::Vulkan::new(tract_spatial::VulkanOptions::default()).unwrap());
}
