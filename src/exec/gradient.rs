//! Shares out the gradients of GridSample: the image's by planes, and the grid's by points.

use super::cost::Cost;
use super::pack::pack;
use super::pack_plan::{PackPlan, Room};
use crate::cpu::sample::gradient::Gradient;
use crate::cpu::sample::{OutputSlice, Pixels, Sampler, Traversal};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::pack4::PACK;
use crate::simd::{SimdLevel, Storable};
use crate::spec::element::{Element, Elements, typed, typed_mut};
use crate::spec::sampling::{Interpolation, Layout, OutputFormat, SampleInputs};
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// Fills the gradients that are given. All tensors have the image's type.
pub fn differentiate(
    buffers: &Buffers,
    inputs: &SampleInputs,
    upstream: Elements,
    [image, grid]: [Option<&mut Tensor>; 2],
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

fn fill<R: Storable>(
    buffers: &Buffers,
    inputs: &SampleInputs,
    upstream: Elements,
    image: Option<&mut [u8]>,
    grid: Option<&mut [u8]>,
) -> TractResult<()> {
    let output_format = OutputFormat {
        element: R::ELEMENT,
        layout: Layout::Planar,
        requantization: None,
        weighted: true,
    };
    let gradient = Gradient {
        sampler: Sampler::<R>::new(
            SimdLevel::current()?.level,
            inputs,
            output_format,
            Traversal::Tiles,
        )?,
        upstream: typed(upstream.bytes),
    };
    let cost = Cost::of(inputs, false);
    let room = Room::of(inputs, R::ELEMENT, R::ELEMENT, &cost);
    // A gradient is about twice the work of sampling.
    let budget = ThreadBudget::for_work(2 * cost.cycles(inputs, room.is_some()));
    let run = GradientTasks { buffers, inputs, gradient, budget, room };
    image.map_or(Ok(()), |image| run.of_image(image))?;
    grid.map_or(Ok(()), |grid| run.of_grid(typed_mut(grid)))
}

struct GradientTasks<'a, 'b, R: Storable> {
    buffers: &'a Buffers,
    inputs: &'a SampleInputs<'b>,
    gradient: Gradient<'a, R>,
    budget: ThreadBudget,
    room: Option<Room>,
}

impl<R: Storable> GradientTasks<'_, '_, R> {
    fn of_image(&self, output: &mut [u8]) -> TractResult<()> {
        let image = &self.inputs.image;
        let items = self.inputs.batch();
        let budget = self.room.map_or(self.budget, |room| ThreadBudget {
            threads: self.budget.threads.min(room.packs),
        });
        let output = ArrayViewMut3::from_shape(
            (items, image.channels, image.pixels() * size_of::<R>()),
            output,
        )?;
        // Each task computes all the taps of its items, so channels are split only into groups of
        // packs, or for want of items.
        let group = self.room.map(|room| room.for_image_gradient(self.inputs, budget));
        let channels_each = match group {
            Some(group) => group * PACK,
            None => image.channels.div_ceil(budget.threads.div_ceil(items)),
        };
        let slices = OutputSlice::whole(output)
            .split_items((items / budget.tasks()).max(1))
            .flat_map(|slice| slice.split_channels(channels_each));
        budget.run(slices, |slices| {
            let mut scratch = self.buffers.scratch(self.gradient.scratch_size())?;
            let mut packed =
                group.map(|group| self.buffers.scratch(group * image.pack_bytes())).transpose()?;
            for slice in slices {
                self.gradient.of_image(
                    slice,
                    packed.as_deref_mut().map(typed_mut),
                    Scratch(&mut scratch),
                );
            }
            Ok(())
        })
    }

    fn of_grid(&self, output: &mut [R]) -> TractResult<()> {
        let image = &self.inputs.image;
        let points = self.inputs.points;
        let upstream_bytes = size_of_val(self.gradient.upstream);
        let packing = self
            .room
            .and_then(|room| room.for_grid_gradient(self.inputs, self.budget, upstream_bytes));
        let Some(PackPlan { group, sharing }) = packing else {
            return self.of_points(self.budget, 0, output, Pixels::Image);
        };
        let within = sharing.within_group(self.budget);
        sharing.across_groups(self.budget).run(
            output.chunks_mut(points * image.sizes.len()).enumerate(),
            |items| {
                let mut packed = self.buffers.scratch(group * image.pack_bytes())?;
                for (item, output) in items {
                    pack(within, &self.gradient.sampler, item, 0..image.channels, &mut packed)?;
                    self.of_points(within, item * points, output, Pixels::Packed(&packed))?;
                }
                Ok(())
            },
        )
    }

    fn of_points(
        &self,
        budget: ThreadBudget,
        first: usize,
        output: &mut [R],
        pixels: Pixels,
    ) -> TractResult<()> {
        let axes = self.inputs.image.sizes.len();
        let each = (output.len() / axes).div_ceil(budget.tasks()).next_multiple_of(TILE);
        budget.run((first..).step_by(each).zip(output.chunks_mut(each * axes)), |tasks| {
            let mut scratch = self.buffers.scratch(self.gradient.scratch_size())?;
            tasks.for_each(|(first, output)| {
                self.gradient.of_grid(first, output, pixels, Scratch(&mut scratch))
            });
            Ok(())
        })
    }
}
