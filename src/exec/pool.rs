//! Shares out the chunks of a max pooling.

use crate::cpu::pool::{PoolOutput, PoolPrecision, Pooler};
use crate::cpu::scratch::Scratch;
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::SimdLevel;
use crate::spec::element::{Elements, typed_mut};
use crate::spec::pooling::Pooling;
use tract_core::internal::*;

/// The maxima, and their indices if `pooling` numbers them.
pub fn pool(buffers: &Buffers, pooling: &Pooling, input: &Tensor) -> TractResult<TVec<TValue>> {
    let shape = pooling.output_shape(input.shape());
    let mut values = buffers.output(input.datum_type(), &shape)?;
    let mut indices =
        pooling.numbering.map(|_| buffers.output(DatumType::I64, &shape)).transpose()?;
    let input = Elements::of(input, "the input")?;
    if values.len() > 0 {
        let pooling = &pooling.joined();
        let output = PoolOutput {
            values: values.as_bytes_mut(),
            indices: indices.as_mut().map(|it| typed_mut(it.as_bytes_mut())).unwrap_or_default(),
        };
        if input.element.fits_f32() && pooling.addressable_in_32_bits() {
            fill::<f32>(buffers, pooling, input, output)?;
        } else {
            fill::<f64>(buffers, pooling, input, output)?;
        }
    }
    Ok([values].into_iter().chain(indices).map(TValue::from).collect())
}

fn fill<R: PoolPrecision>(
    buffers: &Buffers,
    pooling: &Pooling,
    input: Elements,
    mut output: PoolOutput,
) -> TractResult<()> {
    let pooler = Pooler::<R>::new(SimdLevel::current()?.level, pooling, input)?;
    let budget = ThreadBudget::for_work(pooler.cycles());
    let chunks_each = pooler.chunks.len().div_ceil(budget.tasks());
    let tasks = (0..pooler.chunks.len()).step_by(chunks_each).map(|first| {
        let chunks = first..pooler.chunks.len().min(first + chunks_each);
        let len = pooler.chunks.output_start(chunks.end) - pooler.chunks.output_start(first);
        (chunks, output.split_off(len, input.element.size()))
    });
    budget.run(tasks, |tasks| {
        let mut scratch = buffers.scratch(pooler.scratch_size())?;
        tasks.for_each(|(chunks, output)| pooler.run(chunks, output, Scratch(&mut scratch)));
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::pooling::{Numbering, Pads, Window};
    use fastrand::Rng;

    fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
        choices[rng.usize(..choices.len())]
    }

    /// A window, and the shape of an input that it fits.
    fn any_geometry(rng: &mut Rng) -> TractResult<(Window, Vec<usize>)> {
        let longest = pick(rng, &[&[2000][..], &[9, 9], &[20, 100], &[6, 6, 40]]);
        let rank = longest.len();
        let kernel =
            pick(rng, if rank == 1 { &[2, 3, 4, 60, 300] } else { &[1, 2, 2, 3, 3, 4, 5] });
        let stride = pick(rng, &[1, 2, 2, 3, 4, 5, kernel]);
        let dilation = pick(rng, &[1, 1, 1, 2]);
        let pad = pick(rng, &[0, 0, kernel / 2, kernel + 1]);
        let window = Window::new(&vec![kernel; rank])?
            .with_strides(&vec![stride; rank])?
            .with_dilations(&vec![dilation; rank])?
            .with_pads(Pads::Explicit { pads: vec![pad; 2 * rank], ceil_mode: rng.bool() })?;
        let mut shape = vec![1, rng.usize(1..6)];
        shape.extend(longest.iter().map(|&len| rng.usize(..len) + kernel * dilation));
        Ok((window, shape))
    }

    /// The same values, with `lowest` for NaN and for all that is less.
    fn raised(tensor: &Tensor, lowest: f64) -> TractResult<Tensor> {
        let mut wide = tensor.cast_to::<f64>()?.into_owned();
        typed_mut::<f64>(wide.as_bytes_mut()).iter_mut().for_each(|it| *it = it.max(lowest));
        Ok(wide.cast_to_dt(tensor.datum_type())?.into_owned())
    }

    /// The op without indices is not public. The suite compares the one with them to an oracle.
    #[test]
    fn without_indices_nan_and_minus_infinity_count_as_the_lowest_value() -> TractResult<()> {
        let types = [
            ("f32", f32::MIN.into()),
            ("f64", f64::MIN),
            ("f16", half::f16::MIN.into()),
            ("bf16", half::bf16::MIN.into()),
            ("u8", 0.0),
            ("i8", -128.0),
        ];
        let palettes = [&[-0.0, 0.0, -1.0, f64::NAN][..], &[f64::NAN, f64::NEG_INFINITY]];
        let buffers = Buffers::default();
        for seed in 0..600 {
            let rng = &mut Rng::with_seed(seed);
            let (name, lowest) = pick(rng, &types);
            // The oldest supported tract has no bf16.
            let Ok(datum_type) = name.parse() else { continue };
            let (window, shape) = any_geometry(rng)?;
            let palette = pick(rng, &palettes);
            let share_of_noise = pick(rng, &[0.002, 0.1, 0.9]);
            let values: Vec<_> = (0..shape.iter().product())
                .map(|_| match rng.f64() < share_of_noise {
                    true => 300.0 * rng.f64() - 100.0,
                    false => pick(rng, palette),
                })
                .collect();
            let input = Tensor::from_shape(&shape, &values)?.cast_to_dt(datum_type)?.into_owned();
            let indexed = Pooling::new(&window, Some(Numbering::default()), &shape)?;
            let plain = Pooling::new(&window, None, &shape)?;
            let expected = raised(&pool(&buffers, &indexed, &raised(&input, lowest)?)?[0], lowest)?;
            for level in SimdLevel::available() {
                let got = level.scope(|| pool(&buffers, &plain, &input))?;
                ensure!(
                    got[0].as_bytes() == expected.as_bytes(),
                    "seed {seed} on {level}: {window}, {name} {shape:?}"
                );
            }
        }
        Ok(())
    }
}
