//! What `Runner` costs beside the plans of `.with_spatial()`: `cargo bench --bench runner`.
//! Fails if a figure is past its target.

#[allow(dead_code)]
mod common;
#[allow(dead_code)]
#[path = "../tests/suite/support/graph.rs"]
mod graph;
#[path = "common/heap.rs"]
mod heap;

use DatumType::{F16, F32};
use common::side_by_side;
use graph::{Int, Ints, Net};
use std::time::Instant;
use tract_core::internal::*;
use tract_onnx::prelude::*;
use tract_spatial::RunnerOptions;

/// A small optical-flow network that warps its own input, of any size.
fn warper(datum_type: DatumType, channels: usize) -> Net {
    let weights = |shape: &[usize]| {
        let values = common::noise(F32, shape).into_tensor().into_plain_array::<f32>().unwrap();
        (values * 0.01).into_tensor().cast_to_dt(datum_type).unwrap().into_owned()
    };
    let pads = [("pads", Ints(&[1; 4]))];
    Net::default()
        .input("x", common::noise(datum_type, &[1, 3, 8, 8]).into_tensor())
        .symbolic(&[None, None, Some("H"), Some("W")])
        .constant("first", weights(&[channels, 3, 3, 3]))
        .constant("second", weights(&[channels, channels, 3, 3]))
        .constant("third", weights(&[2, channels, 3, 3]))
        .with("a = Conv x first", &pads)
        .node("b = Relu a")
        .with("c = Conv b second", &pads)
        .node("d = Relu c")
        .with("flow = Conv d third", &pads)
        .with("grid = Transpose flow", &[("perm", Ints(&[0, 2, 3, 1]))])
        .node("y = GridSample x grid")
        .outputs("y")
}

fn image(datum_type: DatumType, height: usize, width: usize) -> TVec<TValue> {
    tvec![common::noise(datum_type, &[1, 3, height, width])]
}

/// The best times of the runner and of the model pinned to `inputs`.
fn beside_pinned(net: &Net, inputs: &TVec<TValue>) -> TractResult<[f64; 2]> {
    let runner = net.runner(RunnerOptions::default())?;
    let pinned = net.parse()?.with_input_fact(0, f32::fact(inputs[0].shape()).into())?;
    let pinned = pinned.into_optimized()?.into_runnable()?;
    side_by_side([&|| runner.run(inputs.clone()), &|| pinned.run(inputs.clone())])
}

fn f16_over_f32() -> TractResult<f64> {
    let narrow = warper(F16, 32).runner(RunnerOptions::default())?;
    let wide = warper(F32, 32).runner(RunnerOptions::default())?;
    let [halves, singles] = [F16, F32].map(|datum_type| image(datum_type, 96, 128));
    let [narrow, wide] =
        side_by_side([&|| narrow.run(halves.clone()), &|| wide.run(singles.clone())])?;
    Ok(narrow / wide)
}

/// The runner's time over the symbolic plan's, and the KiB that the heap gains after run 100.
fn ever_new_shapes() -> TractResult<[f64; 2]> {
    let net = warper(F32, 16);
    let runner = net.runner(RunnerOptions::default())?;
    let symbolic = net.load()?.into_optimized()?.into_runnable()?;
    let mut sizes: Vec<_> = (0..1000).map(|run| (32 + run / 32, 32 + run % 32)).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut sizes);
    let mut seconds = [0.0; 2];
    let mut heap = vec![];
    for (run, (height, width)) in sizes.into_iter().enumerate() {
        let inputs = image(F32, height, width);
        // Whichever goes first pays for a cold cache.
        for side in [run % 2, 1 - run % 2] {
            let start = Instant::now();
            drop(if side == 0 {
                runner.run(inputs.clone())
            } else {
                symbolic.run(inputs.clone())
            }?);
            seconds[side] += start.elapsed().as_secs_f64();
        }
        heap.push(heap::live());
    }
    let peak = |runs: &[usize]| runs.iter().copied().max().unwrap_or(0) as f64;
    Ok([seconds[0] / seconds[1], (peak(&heap[900..]) - peak(&heap[100..200])) / 1024.0])
}

/// `Tensor.unfold` twice, as the TorchScript exporter writes it.
fn seconds_to_load_unfold(slices: i64) -> TractResult<f64> {
    let side = 2 * slices as usize;
    let mut net = Net::default().input("x2", common::noise(F32, &[1, 1, side, side]).into_tensor());
    for (axis, order) in [(2, &[0, 1, 3, 2][..]), (3, &[0, 1, 2, 4, 3])] {
        net = net.ints(&format!("axis{axis}"), &[axis]);
        let parts: Vec<_> = (0..slices).map(|at| format!("part{axis}_{at}")).collect();
        for (at, part) in (0..).zip(&parts) {
            net = net
                .ints(&format!("{part}start"), &[2 * at])
                .ints(&format!("{part}end"), &[2 * at + 2])
                .node(&format!("{part}cut = Slice x{axis} {part}start {part}end axis{axis}"))
                .with(&format!("{part}moved = Transpose {part}cut"), &[("perm", Ints(order))])
                .node(&format!("{part} = Unsqueeze {part}moved axis{axis}"));
        }
        net = net
            .with(&format!("x{} = Concat {}", axis + 1, parts.join(" ")), &[("axis", Int(axis))]);
    }
    let start = Instant::now();
    net.outputs("x4").runner(RunnerOptions::default())?.prepare(&[&[1, 1, side, side]])?;
    Ok(start.elapsed().as_secs_f64())
}

fn main() -> TractResult<()> {
    let [runner, pinned] = beside_pinned(&warper(F32, 16), &image(F32, 48, 64))?;
    let tiny = Net::default().input("x", tensor1(&[0f32])).symbolic(&[Some("N")]).node("y = Neg x");
    let [outer, inner] = beside_pinned(&tiny.outputs("y"), &tvec![tensor1(&[1f32; 4]).into()])?;
    let [new_shapes, growth] = ever_new_shapes()?;
    let rows = [
        ("A repeated shape, over the model pinned", runner / pinned, 1.05),
        ("Added to a run, in µs", (outer - inner) * 1e6, 5.0),
        ("An f16 model, over its f32 twin", f16_over_f32()?, 1.2),
        ("1,000 new shapes, over the symbolic plan", new_shapes, 1.3),
        ("Growth of the heap in those runs, in KiB", growth, 1024.0),
        ("Loading two unfolds of 80 slices, in s", seconds_to_load_unfold(80)?, 3.0),
    ];
    println!("| Work | Figure | Target |\n| --- | --- | --- |");
    for (work, figure, target) in rows {
        println!("| {work} | {figure:.2} | {target} |");
    }
    ensure!(rows.iter().all(|(_, figure, target)| figure <= target), "a figure is past its target");
    Ok(())
}
