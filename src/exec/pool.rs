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
