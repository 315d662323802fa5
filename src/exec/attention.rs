//! Shares out the queries of a deformable attention.

use crate::cpu::sample::attention::{Attention, QUERIES};
use crate::cpu::sample::{Kernel, Method, SamplePrecision, Sampler};
use crate::cpu::scratch::Scratch;
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::SimdLevel;
use crate::spec::attention::BoundLevel;
use crate::spec::element::{Element, typed_mut};
use crate::spec::sampling::{Layout, OutputFormat, SampleInputs};
use smallvec::SmallVec;
use tract_core::internal::*;

/// Fills `output`, an f32 tensor `[batch, queries, heads, channels]`. There is at least one level.
pub fn attend(buffers: &Buffers, levels: &[BoundLevel], output: &mut Tensor) -> TractResult<()> {
    let is_narrow =
        |level: &SampleInputs| level.has_32_bit_offsets() && level.image.data.element.fits_f32();
    match output.len() {
        0 => Ok(()),
        _ if levels.iter().all(|level| is_narrow(&level.inputs)) => {
            fill::<f32>(buffers, levels, output)
        }
        _ => fill::<f64>(buffers, levels, output),
    }
}

fn fill<R: SamplePrecision>(
    buffers: &Buffers,
    levels: &[BoundLevel],
    output: &mut Tensor,
) -> TractResult<()> {
    let method = Method {
        level: SimdLevel::current()?.level,
        kernel: Kernel::Channels,
        pack_channels: None,
    };
    let output_format = OutputFormat {
        element: Element::F32,
        layout: Layout::Planar,
        requantization: None,
        weighted: true,
    };
    let samplers: SmallVec<[_; 4]> = levels
        .iter()
        .map(|level| {
            Ok((Sampler::<R>::new(method, &level.inputs, output_format)?, level.quantizers))
        })
        .collect::<TractResult<_>>()?;
    let &[_, queries, heads, channels] = output.shape() else {
        bail!("the output has shape {:?}, expected rank 4", output.shape())
    };
    let attention = Attention { levels: &samplers, queries, heads };
    let items =
        typed_mut::<f32>(output.as_bytes_mut()).chunks_mut(queries * heads * channels).enumerate();
    let parts = items.flat_map(|(item, output)| {
        (0..)
            .step_by(QUERIES)
            .zip(output.chunks_mut(QUERIES * heads * channels))
            .map(move |slice| (item, slice))
    });
    ThreadBudget::for_work(levels.iter().map(|level| level.inputs.work()).sum::<u64>() / 8).run(
        parts,
        |parts| {
            let mut scratch = buffers.scratch(attention.scratch_size())?;
            parts.for_each(|(item, (query, output))| {
                attention.run(item, query, output, Scratch(&mut scratch))
            });
            Ok(())
        },
    )
}
