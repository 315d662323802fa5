//! Graphs in and near the patterns around GridSample.

use super::draft::{Draft, STEP, Size};
use crate::support::*;

const TO_LAST: [i64; 4] = [0, 2, 3, 1];
const TO_PLANAR: [i64; 4] = [0, 3, 1, 2];

fn sample(draft: &mut Draft, image: &str, grid: &str) -> String {
    let mode = draft.pick(&["linear", "linear", "linear", "nearest", "cubic"]);
    let padding = draft.pick(&["zeros", "zeros", "border", "reflection"]);
    draft.differs_from_stock |= mode == "cubic" || padding == "reflection";
    let align_corners = Int(draft.pick(&[0, 1]));
    let attributes =
        [("mode", Text(mode)), ("padding_mode", Text(padding)), ("align_corners", align_corners)];
    draft.with("GridSample", &[image, grid], &attributes)
}

/// Up to three steps on a value of `shape`, which may read any of `shared` too.
fn arithmetic(draft: &mut Draft, mut value: String, shape: &[Size], shared: &[String]) -> String {
    for _ in 0..draft.rng.usize(..4) {
        let op = draft.pick(&["Add", "Sub", "Mul", "Div"]);
        let operand = match draft.rng.u8(..4) {
            _ if op == "Div" => draft.constant(tensor0(1.5f32)),
            0 => draft.constant(tensor0(0.7f32)),
            1 if !shared.is_empty() => draft.pick(shared),
            _ => {
                let some = |size: &Size| if draft.one_in(3) { 1.into() } else { size.clone() };
                let shape: Vec<_> = shape.iter().map(some).collect();
                draft.floats(&shape)
            }
        };
        value = draft.node(op, &[&value, &operand]);
        if draft.one_in(12) {
            value = draft.round_trip(&value);
        }
    }
    value
}

fn grid(draft: &mut Draft, batch: &Size) -> String {
    let rows = draft.size(2, 7);
    let columns = draft.size(2, 9);
    let shape = [batch.clone(), rows.clone(), columns.clone(), 2.into()];
    let grid = match (draft.rng.u8(..7), batch.fixed()) {
        (0, Some(len)) => {
            let theta = draft.floats(&[batch.clone(), 2.into(), 3.into()]);
            return draft.by("AffineGrid", &theta, &[&[len as i64, 1, 5, 6]]);
        }
        (1, _) => {
            let shape = [batch.clone(), 2.into(), rows, columns];
            let flow = draft.floats(&shape);
            let moved = arithmetic(draft, flow.clone(), &shape, &[flow]);
            draft.transpose(&moved, &TO_LAST)
        }
        (2, _) => {
            let shape = [batch.clone(), rows, columns, 1.into()];
            let shared = [draft.floats(&shape)];
            let halves = [(); 2].map(|()| arithmetic(draft, shared[0].clone(), &shape, &shared));
            draft.concat(&halves, -1)
        }
        (3, _) => {
            let swapped = draft.floats(&shape);
            let order = draft.ints(&[1, 0]);
            draft.with("Gather", &[&swapped, &order], &[("axis", Int(3))])
        }
        (4, _) => {
            let terms: Size = draft.pick(&[2, 3, 3, 5]).into();
            let points = draft.floats(&[batch.clone(), rows, columns, terms.clone()]);
            let matrix = draft.floats(&[batch.clone(), 1.into(), terms, 2.into()]);
            draft.node("MatMul", &[&points, &matrix])
        }
        _ => draft.floats(&shape),
    };
    let mut grid = arithmetic(draft, grid, &shape, &[]);
    if draft.one_in(3) {
        let starts = [(); 2].map(|()| draft.pick(&[0, 0, 1, -2]));
        let ends = [(); 2].map(|()| draft.pick(&[2, 4, -1, i64::MAX]));
        grid = draft.by("Slice", &grid, &[&starts, &ends, &[1, 2]]);
        grid = arithmetic(draft, grid, &[], &[]);
    }
    grid
}

pub fn warp(draft: &mut Draft) {
    let batch = draft.size(1, 2);
    let mut shape = vec![batch.clone(), draft.size(1, 9), draft.size(2, 8), draft.size(2, 8)];
    let is_last = draft.one_in(3);
    if is_last {
        shape[1..].rotate_left(1);
    }
    let kind = draft.pick(&["floats", "floats", "bytes", "quantized"]);
    let mut image = match kind {
        "floats" => draft.floats(&shape),
        _ => draft.input_of(&shape, |rng, shape| any_values(rng, DatumType::U8, shape)),
    };
    if is_last {
        image = draft.transpose(&image, &TO_PLANAR);
    }
    let steps = [draft.constant(tensor0(STEP)), draft.constant(tensor0(128u8))];
    if kind == "bytes" {
        image = draft.cast(&image, DatumType::F32);
        draft.tolerance = draft.tolerance.max(255.0 * 1e-5);
    } else if kind == "quantized" {
        image = draft.node("DequantizeLinear", &[&image, &steps[0], &steps[1]]);
    }
    let grid = grid(draft, &batch);
    let mut samples = sample(draft, &image, &grid);
    if kind == "quantized" {
        let bytes = draft.node("QuantizeLinear", &[&samples, &steps[0], &steps[1]]);
        samples = draft.node("DequantizeLinear", &[&bytes, &steps[0], &steps[1]]);
        draft.is_quantized = true;
    }
    if draft.one_in(3) {
        samples = draft.transpose(&samples, &TO_LAST);
    }
    draft.output(&samples);
}

/// The offsets into a cropped flow are sums and products of its sizes.
pub fn cropped_flow(draft: &mut Draft) {
    let shape = [1.into(), draft.size(7, 10), draft.size(7, 10), 2.into()];
    let flow = draft.input(&shape);
    // tract only puts brackets around terms with an odd common factor, as in 3*(1+2*W).
    let starts = [draft.pick(&[1, 3, 3, 3]), draft.pick(&[0, 1, 1, 1])];
    let ends = [(); 2].map(|()| draft.pick(&[-3, -1, i64::MAX]));
    let cropped = draft.by("Slice", &flow, &[&starts, &ends, &[1, 2]]);
    let half = draft.constant(tensor0(0.5f32));
    let scaled = draft.node("Mul", &[&cropped, &half]);
    let grid = arithmetic(draft, scaled, &[], &[]);
    let image = draft.input(&[1, 2, 4, 4].map(Size::from));
    let samples = sample(draft, &image, &grid);
    draft.output(&samples);
}

/// VoxelMorph's scaling and squaring: a flow is sampled at points that it gives itself.
pub fn self_warp(draft: &mut Draft) {
    let shape = [draft.size(1, 2), 2.into(), draft.size(8, 40), draft.size(8, 40)];
    let mut flow = if draft.one_in(3) {
        let last = draft.input(&TO_LAST.map(|axis| shape[axis as usize].clone()));
        draft.transpose(&last, &TO_PLANAR)
    } else {
        draft.input(&shape)
    };
    for _ in 0..draft.rng.usize(1..=2) {
        // Rough grids on noise would amplify rounding from one step to the next.
        let half = draft.constant(tensor0(0.05f32));
        let scaled = draft.node("Mul", &[&flow, &half]);
        let grid = draft.transpose(&scaled, &TO_LAST);
        let samples = draft.node("GridSample", &[&flow, &grid]);
        flow = if draft.rng.bool() { draft.node("Add", &[&flow, &samples]) } else { samples };
    }
    draft.output(&flow);
}

fn weights(rng: &mut Rng, shape: &[usize]) -> Tensor {
    let odd = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 0.0];
    let is_tame = rng.u8(..3) > 0;
    tensor(DatumType::F32, shape, || match rng.u8(..20) {
        0 if !is_tame => pick(rng, &odd),
        _ => rng.f64(),
    })
}

pub fn attention(draft: &mut Draft) {
    let batch = draft.size(1, 3);
    let channels = draft.pick(&[1, 4, 19, 32, 35]).into();
    let channels = if draft.one_in(8) { draft.size(1, 9) } else { channels };
    let queries = draft.size(1, 12);
    let counts: Vec<_> =
        (0..draft.rng.usize(1..=3)).map(|_| draft.pick(&[1, 2, 3, 4, 20])).collect();
    let is_flat = draft.one_in(6);
    draft.is_quantized = draft.one_in(5);
    if draft.is_quantized {
        // A step in a sample may move its product by another.
        draft.tolerance += 2.0 * STEP as f64;
    }
    let requantized = |draft: &mut Draft, value: String| {
        if draft.is_quantized && !draft.one_in(4) { draft.round_trip(&value) } else { value }
    };
    let mut total = 0;
    let mut level = |&count: &usize| {
        let shape = [batch.clone(), channels.clone(), draft.size(1, 5), draft.size(1, 5)];
        let image = if draft.one_in(3) {
            draft.floats(&shape)
        } else {
            let last = draft.floats(&TO_LAST.map(|axis| shape[axis as usize].clone()));
            let last = requantized(draft, last);
            let planar = draft.transpose(&last, &TO_PLANAR);
            requantized(draft, planar)
        };
        // Flattened, levels need not agree on how many queries there are.
        let rows = if is_flat { draft.rng.usize(1..=2).into() } else { queries.clone() };
        total += count * if is_flat { rows.lens[0] } else { 1 };
        let shape = [batch.clone(), rows, count.into(), 2.into()];
        let grid = draft.floats(&shape);
        let grid = arithmetic(draft, grid, &shape, &[]);
        let samples = sample(draft, &image, &grid);
        let samples = requantized(draft, samples);
        if is_flat { draft.by("Reshape", &samples, &[&[0, 0, 1, -1]]) } else { samples }
    };
    let levels: Vec<_> = counts.iter().map(&mut level).collect();
    let samples = draft.concat(&levels, 3);
    let samples = requantized(draft, samples);
    let per_channel = if draft.one_in(10) { channels } else { 1.into() };
    let rows = if is_flat { 1.into() } else { queries };
    let weights = draft.input_of(&[batch, per_channel, rows, total.into()], weights);
    let product = draft.node("Mul", &[&samples, &weights]);
    let product = requantized(draft, product);
    let axis = draft.pick(&[3, 3, 3, 3, -1, 2, 1]);
    let sums = draft.by("ReduceSum", &product, &[&[axis]]);
    let sums = if draft.rng.bool() { draft.transpose(&sums, &[0, 2, 1, 3]) } else { sums };
    draft.output(&sums);
}
