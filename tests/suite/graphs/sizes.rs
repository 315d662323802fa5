//! Graphs in and near what the loader works around.

use super::draft::Draft;
use crate::support::*;

/// Half a length rounded down meets half of it rounded up.
pub fn halves(draft: &mut Draft) {
    let shape = [1.into(), 2.into(), draft.size(2, 8)];
    let signal = draft.input(&shape);
    let mut pool = |side, pad| {
        let attributes =
            [("kernel_shape", Ints(&[side])), ("strides", Ints(&[2])), ("pads", Ints(&[pad; 2]))];
        draft.with("MaxPool", &[&signal], &attributes)
    };
    let mut halves = [pool(2, 0), pool(3, 1)];
    draft.rng.shuffle(&mut halves);
    let arithmetic = draft.pick(&["Add", "Sub", "Mul"]);
    let met = match draft.rng.u8(..4) {
        0 => draft.concat(&halves, 2),
        1 => draft.concat(&halves, -2),
        2 => {
            let joined = draft.concat(&halves, 1);
            let summed = draft.by("ReduceSum", &joined, &[&[1]]);
            draft.node(arithmetic, &[&halves[1], &summed])
        }
        _ => draft.node(arithmetic, &[&halves[0], &halves[1]]),
    };
    draft.output(&met);
}

pub fn arithmetic_on_shapes(draft: &mut Draft) {
    let shape = [1.into(), 2.into(), draft.size(2, 5), draft.size(2, 5)];
    let image = draft.input(&shape);
    let shape = draft.node("Shape", &[&image]);
    let result = match draft.rng.u8(..3) {
        0 => {
            let sizes = draft.by("Mul", &shape, &[&[1, 1, 2, 3]]);
            let none = draft.constant(tensor1::<f32>(&[]));
            draft.net.opset = draft.pick(&[Some(11), Some(13), None]);
            draft.with("Resize", &[&image, &none, &none, &sizes], &[("mode", Text("linear"))])
        }
        1 => {
            let width = draft.by("Gather", &shape, &[&[3]]);
            let width = draft.cast(&width, DatumType::F32);
            draft.node("Div", &[&image, &width])
        }
        _ => {
            let height = draft.by("Gather", &shape, &[&[2]]);
            let integers = draft.cast(&image, DatumType::I64);
            let integers = draft.by("Add", &integers, &[&[3]]);
            draft.node("Mul", &[&integers, &height])
        }
    };
    draft.output(&result);
}

/// Only the shape that the file declares tells how far the Expand goes.
pub fn declared_expand(draft: &mut Draft) {
    let rows = draft.rng.usize(1..4);
    let row = draft.input(&[1.into(), 4.into()]);
    let shape = draft.input_of(&[2.into()], |_, _| tensor1(&[rows as i64, 4]));
    let expanded = draft.node("Expand", &[&row, &shape]);
    let positive = draft.node("Relu", &[&expanded]);
    let declared = draft.pick(&[&expanded, &positive]);
    draft.net.graph.value_info.push(value_info(declared, DatumType::F32, &[rows, 4]));
    draft.output(&positive);
}
