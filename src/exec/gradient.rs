//! Shares out the gradients of GridSample: the image's by planes, and the grid's by points.

use super::cost::Cost;
use super::pack_plan::MAX_PACK_BYTES;
use crate::cpu::sample::gradient::{GROUP, Gradient};
use crate::cpu::sample::{Kernel, Method, OutputSlice, SamplePrecision, can_pack, pack_bytes};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::blocks::BLOCK;
use crate::simd::{MAX_LANES, SimdLevel, lane_count};
use crate::spec::element::{Element, Elements, typed, typed_mut};
use crate::spec::sampling::{Interpolation, SampleInputs};
use fearless_simd::Level;
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// The gradients that are wanted.
pub struct GradientTensors<'a> {
    pub image: Option<&'a mut Tensor>,
    pub grid: Option<&'a mut Tensor>,
}

/// Fills the gradients that are given. All tensors have the image's type.
pub fn differentiate(
    buffers: &Buffers,
    inputs: &SampleInputs,
    upstream: Elements,
    GradientTensors { image, grid }: GradientTensors,
) -> TractResult<()> {
    let mut image = image.map(Tensor::as_bytes_mut);
    let mut grid = grid.map(Tensor::as_bytes_mut);
    let is_empty = upstream.len() == 0;
    if is_empty || inputs.sampling.mode == Interpolation::Nearest {
        grid.take().unwrap_or_default().fill(0);
    }
    if is_empty {
        image.take().unwrap_or_default().fill(0);
        return Ok(());
    }
    if upstream.element == Element::F64 {
        return fill::<f64>(buffers, inputs, upstream, image, grid);
    }
    ensure!(
        inputs.addressable_in_32_bits(),
        "the image has spatial shape {:?}, too large for an f32 gradient",
        inputs.image.sizes
    );
    fill::<f32>(buffers, inputs, upstream, image, grid)
}

fn fill<R: SamplePrecision>(
    buffers: &Buffers,
    inputs: &SampleInputs,
    upstream: Elements,
    image: Option<&mut [u8]>,
    grid: Option<&mut [u8]>,
) -> TractResult<()> {
    let level = SimdLevel::current()?.level;
    let lanes = lane_count::<R>(level);
    let channels = inputs.image.channels;
    let tasks = |pack_channels: usize, adds: bool| {
        let (packing, cost) = choose::<R>(level, inputs, pack_channels, adds);
        let gradient = Gradient::<R>::new(level, inputs, typed(upstream.bytes), packing)?;
        let budget = ThreadBudget::for_work(Cost::cycles(cost));
        TractResult::Ok(GradientTasks { buffers, inputs, gradient, budget })
    };
    if let Some(image) = image {
        tasks(if channels <= BLOCK { BLOCK } else { lanes }, true)?.of_image(image)?;
    }
    if let Some(grid) = grid {
        tasks(lanes, false)?.of_grid(typed_mut(grid))?;
    }
    Ok(())
}

/// `pack_channels` if such packs pay, and the cost of one gradient. The image's `adds` to its pixels.
fn choose<R: SamplePrecision>(
    level: Level,
    inputs: &SampleInputs,
    pack_channels: usize,
    adds: bool,
) -> (Option<usize>, u64) {
    let image = &inputs.image;
    let cost = |kernel, pack_channels| {
        Cost::of(inputs, Method { level, kernel, pack_channels }).total(inputs)
    };
    // A gradient costs about twice as much as sampling. Adding to planes costs twice that again,
    // because it stores as often as it loads.
    let planar = if adds { 4 } else { 2 } * cost(Kernel::Points, None);
    let packed = 2 * cost(Kernel::Channels, Some(pack_channels));
    let group_bytes = pack_bytes(image, pack_channels)
        .saturating_mul(image.channels.min(GROUP).div_ceil(pack_channels));
    let fits = R::ELEMENT == Element::F32
        && can_pack(image)
        && inputs.points >= MAX_LANES
        && group_bytes <= MAX_PACK_BYTES;
    // Threads share out the image's gradient by planes or by packs. The grid's is summed in another
    // order from packs, so threads have no say in its choice.
    let threads = if adds { ThreadBudget::for_work(Cost::cycles(packed)).threads } else { 1 };
    let time = |cost: u64, pack_channels: usize| {
        cost / threads.min(inputs.batch() * image.channels.div_ceil(pack_channels)) as u64
    };
    if fits && time(packed, pack_channels) < time(planar, 1) {
        (Some(pack_channels), packed)
    } else {
        (None, planar)
    }
}

struct GradientTasks<'a, 'b, R: SamplePrecision> {
    buffers: &'a Buffers,
    inputs: &'a SampleInputs<'b>,
    gradient: Gradient<'a, R>,
    budget: ThreadBudget,
}

impl<R: SamplePrecision> GradientTasks<'_, '_, R> {
    fn of_image(&self, output: &mut [u8]) -> TractResult<()> {
        let image = &self.inputs.image;
        let items = self.inputs.batch();
        let budget = self.budget;
        let shape = (items, image.channels, image.pixels() * size_of::<R>());
        // Each task makes all the taps of its items, so channels are only split for want of items.
        let channels_each = image.channels.div_ceil(budget.threads.div_ceil(items));
        let channels_each = channels_each.next_multiple_of(self.gradient.pack_channels);
        let slices = OutputSlice::whole(ArrayViewMut3::from_shape(shape, output)?)
            .split_items((items / budget.tasks()).max(1))
            .flat_map(|slice| slice.split_channels(channels_each));
        budget.run(slices, |slices| {
            let mut scratch = self.buffers.scratch(self.gradient.scratch_size())?;
            slices.for_each(|slice| self.gradient.of_image(slice, Scratch(&mut scratch)));
            Ok(())
        })
    }

    fn of_grid(&self, output: &mut [R]) -> TractResult<()> {
        let axes = self.inputs.image.sizes.len();
        // Each task packs all channels of its items.
        let tasks =
            if self.gradient.pack_channels > 1 { self.budget.threads } else { self.budget.tasks() };
        let each = (output.len() / axes).div_ceil(tasks).next_multiple_of(TILE);
        self.budget.run((0..).step_by(each).zip(output.chunks_mut(each * axes)), |tasks| {
            let mut scratch = self.buffers.scratch(self.gradient.scratch_size())?;
            tasks.for_each(|(first, output)| {
                self.gradient.of_grid(first, output, Scratch(&mut scratch))
            });
            Ok(())
        })
    }
}
