//! Whole runs of one-node plans, for daily work: `cargo bench --bench kernels [FILTER]`.

mod common;

use DatumType::{F16, F32, U8};
use common::{noise, plan, pool, warp};
use divan::Bencher;
use tract_core::internal::*;
use tract_spatial::{GridSample, Sampling};

fn main() {
    divan::main();
}

fn time(bencher: Bencher, op: impl TypedOp, inputs: &[TValue]) {
    let plan = plan(op, inputs);
    bencher.bench_local(|| drop(plan.run(inputs.into()).unwrap()));
}

fn sample(bencher: Bencher, datum_type: DatumType, shape: [usize; 4]) {
    time(
        bencher,
        GridSample::new(Sampling::default()),
        &[noise(datum_type, &shape), warp(shape[0], shape[2], shape[3])],
    );
}

#[divan::bench(args = [F32, F16, U8])]
fn sample_frame(bencher: Bencher, datum_type: DatumType) {
    sample(bencher, datum_type, [1, 3, 720, 1280]);
}

#[divan::bench(args = [F32, F16, U8])]
fn sample_features(bencher: Bencher, datum_type: DatumType) {
    sample(bencher, datum_type, [1, 64, 128, 224]);
}

#[divan::bench(args = [F32, F16, U8])]
fn sample_scattered(bencher: Bencher, datum_type: DatumType) {
    time(
        bencher,
        GridSample::new(Sampling::default()),
        &[noise(datum_type, &[1, 3, 256, 256]), noise(F32, &[1, 300, 300, 2])],
    );
}

#[divan::bench(args = [F32, F16, U8])]
fn pool_segnet(bencher: Bencher, datum_type: DatumType) {
    time(bencher, pool(2, 2, 0), &[noise(datum_type, &[1, 64, 360, 480])]);
}

#[divan::bench(args = [F32, F16, U8])]
fn pool_stem(bencher: Bencher, datum_type: DatumType) {
    time(bencher, pool(3, 2, 1), &[noise(datum_type, &[1, 64, 112, 112])]);
}

#[divan::bench]
fn tiny_sample(bencher: Bencher) {
    sample(bencher, F32, [1, 1, 2, 2]);
}

#[divan::bench]
fn tiny_pool(bencher: Bencher) {
    time(bencher, pool(2, 2, 0), &[noise(F32, &[1, 1, 2, 2])]);
}

/// What any of tract's ops costs.
#[divan::bench]
fn tiny_stock_add(bencher: Bencher) {
    time(
        bencher,
        tract_core::ops::math::add(),
        &[noise(F32, &[1, 1, 2, 2]), noise(F32, &[1, 1, 2, 2])],
    );
}
