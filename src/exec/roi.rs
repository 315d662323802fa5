//! Shares out the channels and the boxes of a RoiAlign.

use crate::cpu::scratch::Scratch;
use crate::cpu::separable::roi::Aligner;
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::{RowsMut, SimdLevel, Storable};
use crate::spec::roi::Boxes;
use tract_core::internal::*;
use tract_core::ndarray::{ArrayViewMut2, Axis};

/// A rough cost of one element of the output.
const CYCLES_PER_OUTPUT: u64 = 3;

pub fn align(buffers: &Buffers, boxes: &Boxes, image: &Tensor) -> TractResult<Tensor> {
    let mut output = buffers.output(image.datum_type(), &boxes.output_shape())?;
    match output.len() {
        0 => {}
        _ if boxes.element.fits_f32() => fill::<f32>(buffers, boxes, image, &mut output)?,
        _ => fill::<f64>(buffers, boxes, image, &mut output)?,
    }
    Ok(output)
}

fn fill<R: Storable>(
    buffers: &Buffers,
    boxes: &Boxes,
    image: &Tensor,
    output: &mut Tensor,
) -> TractResult<()> {
    let aligner = Aligner::<R>::new(SimdLevel::current()?.level, boxes, image.as_bytes())?;
    let budget = ThreadBudget::for_work(output.len() as u64 * CYCLES_PER_OUTPUT);
    let [count, channels, height, width] = boxes.output_shape();
    let channel_bytes = height * width * boxes.element.size();
    // Channels are cut first, since tasks that share planes each bring them into their cache.
    let channels_each = channels.div_ceil(budget.tasks()).next_multiple_of(aligner.lanes);
    let boxes_each = count.div_ceil(budget.tasks().div_ceil(channels.div_ceil(channels_each)));

    let shape = (count, channels * channel_bytes);
    let mut output = ArrayViewMut2::from_shape(shape, output.as_bytes_mut())?;
    let task_bytes = channels_each.min(channels) * channel_bytes;
    let mut slabs: Vec<_> = output.axis_chunks_iter_mut(Axis(1), task_bytes).collect();
    let tasks = (0..).step_by(channels_each).zip(&mut slabs).flat_map(|(channel, slab)| {
        let parts = (0..).step_by(boxes_each).zip(slab.axis_chunks_iter_mut(Axis(0), boxes_each));
        parts.map(move |(first_box, part)| (first_box, channel, part))
    });
    budget.run(tasks, |tasks| {
        let mut scratch = buffers.scratch(aligner.scratch_size())?;
        for (first_box, channel, part) in tasks {
            let channels = channel..channels.min(channel + channels_each);
            aligner.run(first_box, channels, RowsMut::of(part), Scratch(&mut scratch));
        }
        Ok(())
    })
}
