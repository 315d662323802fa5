//! Graphs in and near the patterns around pools and scatters.

use super::draft::Draft;
use crate::support::*;
use DatumType::{F32, I32, I64};
use std::sync::LazyLock;

pub fn peaks(draft: &mut Draft) {
    let shape = [draft.size(1, 2), 3.into(), draft.size(5, 24), draft.size(5, 44)];
    let image = draft.input(&shape);
    let side = draft.pick(&[2, 3, 3, 5]);
    let [kernel, strides] = [[side; 2], [draft.pick(&[1, 1, 1, 2]); 2]];
    let same = [(side - 1) / 2, (side - 1) / 2, side / 2, side / 2];
    let mut attributes = vec![("kernel_shape", Ints(&kernel)), ("strides", Ints(&strides))];
    match draft.rng.u8(..5) {
        0 => attributes.push(("auto_pad", Text(draft.pick(&["SAME_UPPER", "SAME_LOWER"])))),
        1 if strides == [1, 1] => {
            attributes.extend([("auto_pad", Text("SAME_UPPER")), ("pads", Ints(&same))]);
        }
        2 => {}
        _ => attributes.push(("pads", Ints(&same))),
    }
    let pooled = draft.with("MaxPool", &[&image], &attributes);
    draft.output(&pooled);
}

/// PyTorch's `max_pool2d` with indices, and its `max_unpool2d`.
pub fn pool_and_unpool(draft: &mut Draft) {
    let planes = [draft.rng.usize(1..=2), draft.rng.usize(1..=3)];
    let sides = [draft.size(2, 9), draft.size(2, 9)];
    let image = draft.input(&[&planes.map(Into::into), &sides[..]].concat());
    let window = [("kernel_shape", Ints(&[2, 2])), ("strides", Ints(&[2, 2]))];
    let [values, indices] = draft.nodes("MaxPool", &[&image], &window);
    let [_, every] = draft.nodes("MaxPool", &[&image], &[("kernel_shape", Ints(&[1, 1]))]);
    let column = i64::from(draft.one_in(8));
    let first = draft.by("Slice", &every, &[&[0, column], &[1, column + 1], &[2, 3]]);
    let local = draft.node("Sub", &[&indices, &first]);
    let plane = sides[0].fixed().zip(sides[1].fixed()).map(|(rows, columns)| rows * columns);
    let Some(plane) = plane.filter(|_| column == 0 && !draft.one_in(4)) else {
        draft.output(&values);
        return draft.output(&local);
    };

    let count = planes[0] * planes[1];
    let mut order: Vec<_> = (0..count).collect();
    if draft.one_in(5) {
        draft.rng.shuffle(&mut order);
    }
    let mut starts = order.iter().map(|at| (at * plane) as f64);
    let index_type = draft.pick(&[I64, I64, I32, F32]);
    let fraction = if index_type == F32 { draft.pick(&[0.0, 0.6]) } else { 0.0 };
    let offset = || starts.next().unwrap() + fraction;
    let offsets = draft.constant(tensor(index_type, &[planes[0], planes[1], 1, 1], offset));
    let mut local = draft.cast(&local, index_type);
    if fraction > 0.0 {
        let shift = draft.constant(tensor0(-0.4f32));
        local = draft.node("Add", &[&local, &shift]);
    }
    let global = draft.node("Add", &[&local, &offsets]);
    let global = draft.cast(&global, I64);
    let background = draft.pick(&[0.0, 0.0, 0.0, 1.0]);
    let zeros = draft.constant(tensor(F32, &[count * plane], || background));
    let (op, shape) = draft.pick(&[("ScatterND", &[-1, 1][..]), ("ScatterElements", &[-1])]);
    let listed = draft.by("Reshape", &global, &[shape]);
    let values = draft.by("Reshape", &values, &[&[-1]]);
    let flat = draft.node(op, &[&zeros, &listed, &values]);
    let shape = draft.node("Shape", &[&image]);
    let unpooled = draft.node("Reshape", &[&flat, &shape]);
    draft.output(&unpooled);
}

/// ONNX allows them, but tract 0.23.10 does not, and would then give no reference.
static TRACT_SCATTERS_TO_NEGATIVE_INDICES: LazyLock<bool> = LazyLock::new(|| {
    let net = Net::default().input("data", tensor1(&[0f32])).input("index", tensor2(&[[-1i64]]));
    let net = net.node("y = ScatterND data index data").outputs("y");
    run(net.load_stock().unwrap(), &net.inputs).is_ok()
});

pub fn scatter(draft: &mut Draft) {
    let count = draft.size(1, 6);
    let indices = draft.input_of(std::slice::from_ref(&count), |rng, shape| {
        let least = if *TRACT_SCATTERS_TO_NEGATIVE_INDICES { -8 } else { 0 };
        tensor(I64, shape, || rng.i8(least..8).into())
    });
    let values = if draft.rng.bool() {
        let size = draft.size(1, 1);
        let one = draft.input(&[size]);
        let shape = draft.node("Shape", &[&indices]);
        draft.node("Expand", &[&one, &shape])
    } else {
        draft.input(&[count])
    };
    let zeros = draft.constant(tensor(F32, &[8], || 0.0));
    let scattered = if draft.rng.bool() {
        let column = draft.by("Unsqueeze", &indices, &[&[1]]);
        draft.node("ScatterND", &[&zeros, &column, &values])
    } else {
        draft.node("ScatterElements", &[&zeros, &indices, &values])
    };
    draft.output(&scattered);
}
