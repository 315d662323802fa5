//! MaxUnpool against the oracle.

use crate::oracle;
use crate::support::*;

/// A model, its inputs and the length of its output, whose sizes may be odd. Indices stay in their
/// window, in their plane, or go anywhere and repeat.
pub fn any_unpooling(
    rng: &mut Rng,
    shape: [usize; 4],
) -> TractResult<(TypedModel, [Tensor; 3], usize)> {
    let datum_type = pick(rng, &[floats(), vec![DatumType::F32, DatumType::U8]].concat());
    let [batch, channels, height, width] = shape;
    let output = [batch, channels, 2 * height + rng.usize(..2), 2 * width + rng.usize(..2)];
    let plane = output[2] * output[3];
    let len = output.iter().product();
    let freedom = pick(rng, &[0, 0, 1, 2]);
    let mut positions = 0..;
    let indices = tensor(DatumType::I64, &shape, || {
        let at = positions.next().unwrap();
        let start = at / width / height * plane;
        let row = at / width % height;
        let column = at % width;
        (match freedom {
            0 => start + (2 * row + rng.usize(..2)) * output[3] + 2 * column + rng.usize(..2),
            1 => start + rng.usize(..plane),
            _ => rng.usize(..len),
        }) as f64
    });
    let inputs =
        [any_values(rng, datum_type, &shape), indices, tensor1(&output.map(|len| len as i64))];
    let op = MaxUnpool::new(Window::new(&[2, 2])?.with_strides(&[2, 2])?);
    let symbols = SymbolScope::default();
    let model = single(op.with_dynamic_shape(&symbols), &inputs)?;
    Ok((TypedModel { symbols, ..model }, inputs, len))
}

fn check(rng: &mut Rng, shape: [usize; 4]) -> TractResult<()> {
    let (model, inputs, len) = any_unpooling(rng, shape)?;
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

/// Doubles every spatial axis, and moves one index by `shift` from its window.
fn doubling(rng: &mut Rng, shift: i64) -> TractResult<(TypedModel, [Tensor; 2], usize)> {
    let rank = rng.usize(1..=3);
    let mut shape = vec![1, rng.usize(2..4)];
    shape.extend((1..rank).map(|_| rng.usize(1..4)));
    shape.push(rng.usize(1..20));
    let len = shape.iter().product::<usize>();
    let mut indices = vec![0i64; len];
    for (mut rest, index) in indices.iter_mut().enumerate() {
        let mut step = 1;
        for &size in shape[2..].iter().rev() {
            *index += ((rest % size * 2 + rng.usize(..2)) * step) as i64;
            rest /= size;
            step *= 2 * size;
        }
        *index += (rest * step) as i64;
    }
    indices[rng.usize(..len / 2)] += shift;
    let datum_type = pick(rng, &[DatumType::F32, DatumType::F16, DatumType::U8]);
    let inputs = [any_values(rng, datum_type, &shape), Tensor::from_shape(&shape, &indices)?];
    let window = Window::new(&vec![2; rank])?.with_strides(&vec![2; rank])?;
    Ok((single(MaxUnpool::new(window), &inputs)?, inputs, len << rank))
}

#[test]
fn one_index_outside_its_window_is_obeyed_at_any_rank() {
    for_seeds(100, |rng| {
        let shift = rng.i64(0..=2);
        let (model, inputs, len) = doubling(rng, shift)?;
        let expected = oracle::max_unpool(&inputs[0], &inputs[1], len);
        on_every_backend(&model, &inputs, |outputs| identical(&outputs[0], &expected))
    });
}

#[test]
fn an_index_that_is_wrong_only_in_its_upper_half_is_refused() {
    for_seeds(40, |rng| {
        let shift = pick(rng, &[1 << 32, -1 << 32, i64::MIN]);
        let (model, inputs, _) = doubling(rng, shift)?;
        for level in simd_levels() {
            ensure!(level.scope(|| run(model.clone(), &inputs)).is_err(), "on {level}");
        }
        Ok(())
    });
}
