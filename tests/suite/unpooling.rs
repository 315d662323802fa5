//! MaxUnpool against the oracle.

use crate::oracle;
use crate::support::*;

/// Indices stay in their window, in their plane, or go anywhere and repeat.
fn check(rng: &mut Rng, shape: [usize; 4]) -> TractResult<()> {
    let datum_type = pick(rng, &[floats(), vec![DatumType::F32, DatumType::U8]].concat());
    let ([_, _, height, width], len) = (shape, 4 * shape.iter().product::<usize>());
    let (plane, freedom, mut at) = (4 * height * width, rng.u8(..3), 0);
    let indices = tensor(DatumType::I64, &shape, || {
        at += 1;
        (match freedom {
            0 => {
                (2 * ((at - 1) / width) + rng.usize(..2)) * 2 * width
                    + 2 * ((at - 1) % width)
                    + rng.usize(..2)
            }
            1 => (at - 1) * 4 / plane * plane + rng.usize(..plane),
            _ => rng.usize(..len),
        }) as f64
    });
    let inputs = [any_values(rng, datum_type, &shape), indices];
    let model = single(MaxUnpool::new(Window::new(&[2, 2])?.with_strides(&[2, 2])?), &inputs)?;
    let expected = oracle::max_unpool(&inputs[0], &inputs[1], len);
    same_on_any_threads(&model, &inputs)?;
    on_every_backend(&model, &inputs, |outputs| identical(&outputs[0], &expected))
}

#[test]
fn small_inputs_match_the_oracle() {
    for_seeds(100, |rng| {
        let shape = [rng.usize(1..3), rng.usize(1..6), rng.usize(1..12), rng.usize(1..40)];
        check(rng, shape)
    });
}

#[test]
fn the_last_write_wins_on_any_threads() {
    for_seeds(6, |rng| {
        let channels = pick(rng, &[1, 9]);
        check(rng, [1, channels, 1350 / channels, 101])
    });
}
