//! Shares out the gradients of GridSample: the image's by planes, and the grid's by points.

use super::cost::Cost;
use super::pack::{copies, group_size, pack};
use crate::cpu::sample::gradient::Gradient;
use crate::cpu::sample::{OutputSlice, Pixels, Sampler};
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
    lookup: &SampleInputs,
    upstream: Elements,
    [image, grid]: [Option<&mut Tensor>; 2],
) -> TractResult<()> {
    let mut image = image.map(Tensor::as_bytes_mut);
    let mut grid = grid.map(Tensor::as_bytes_mut);
    let is_empty = upstream.len() == 0;
    if is_empty || lookup.sampling.mode == Interpolation::Nearest {
        grid.take().unwrap_or_default().fill(0);
    }
    if is_empty {
        image.take().unwrap_or_default().fill(0);
        return Ok(());
    }
    if upstream.element == Element::F64 {
        return fill::<f64>(buffers, lookup, upstream, image, grid);
    }
    ensure!(
        lookup.addressable_in_32_bits(),
        "the image has spatial shape {:?}, too large for an f32 gradient",
        lookup.image.sizes
    );
    fill::<f32>(buffers, lookup, upstream, image, grid)
}

fn fill<R: Storable>(
    buffers: &Buffers,
    lookup: &SampleInputs,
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
        sampler: Sampler::<R>::new(SimdLevel::current()?.level, lookup, output_format)?,
        upstream: typed(upstream.bytes),
    };
    let cost = Cost::of(lookup, size_of::<R>(), false, R::ELEMENT == Element::F32);
    let run = GradientTasks {
        buffers,
        lookup,
        gradient,
        budget: ThreadBudget::for_work(2 * cost.cycles),
        cost,
    };
    image.map_or(Ok(()), |image| run.of_image(image))?;
    grid.map_or(Ok(()), |grid| run.of_grid(typed_mut(grid)))
}

struct GradientTasks<'a, 'b, R: Storable> {
    buffers: &'a Buffers,
    lookup: &'a SampleInputs<'b>,
    gradient: Gradient<'a, R>,
    budget: ThreadBudget,
    cost: Cost,
}

impl<R: Storable> GradientTasks<'_, '_, R> {
    fn of_image(&self, output: &mut [u8]) -> TractResult<()> {
        let image = &self.lookup.image;
        let items = self.lookup.batch();
        let packs = self.cost.quads > 0;
        let budget = if packs {
            ThreadBudget { threads: self.budget.threads.min(self.cost.quads) }
        } else {
            self.budget
        };
        let output = ArrayViewMut3::from_shape(
            (items, image.channels, image.pixels() * size_of::<R>()),
            output,
        )?;
        // Each task computes all the taps of its items, so channels are only split for want of items.
        let quads = if packs { group_size(self.lookup, budget, self.cost.quads, false) } else { 0 };
        let channels_each = if packs {
            quads * PACK
        } else {
            image.channels.div_ceil(budget.threads.div_ceil(items))
        };
        let parts = OutputSlice { origin: [0; 3], output }
            .cut(0, (items / budget.tasks()).max(1), 1)
            .flat_map(|part| part.cut(1, channels_each, 1));
        budget.run(parts, |parts| {
            let mut scratch = self.buffers.scratch(self.gradient.scratch_size())?;
            let mut packed =
                packs.then(|| self.buffers.scratch(quads * image.pack_bytes())).transpose()?;
            for part in parts {
                self.gradient.of_image(
                    part,
                    packed.as_deref_mut().map(typed_mut),
                    Scratch(&mut scratch),
                );
            }
            Ok(())
        })
    }

    fn of_grid(&self, output: &mut [R]) -> TractResult<()> {
        let image = &self.lookup.image;
        let points = self.lookup.points;
        let quads = image.channels.div_ceil(PACK);
        // The upstream gradient is an input too.
        let room =
            (self.cost.quads + size_of_val(self.gradient.upstream) / image.pack_bytes()) / quads;
        let separate = copies(self.budget, self.lookup.batch(), room) == Some(1);
        if self.cost.quads == 0 || room == 0 || !(separate || self.cost.pays_shared) {
            return self.of_points(self.budget, 0, output, Pixels::Image);
        }
        let (across, within) = if separate {
            (self.budget, ThreadBudget::SOLO)
        } else {
            (ThreadBudget::SOLO, self.budget)
        };
        across.run(output.chunks_mut(points * image.sizes.len()).enumerate(), |items| {
            let mut packed = self.buffers.scratch(quads * image.pack_bytes())?;
            for (item, output) in items {
                pack(within, &self.gradient.sampler, item, 0..image.channels, &mut packed)?;
                self.of_points(within, item * points, output, Pixels::Packed(&packed))?;
            }
            Ok(())
        })
    }

    fn of_points(
        &self,
        budget: ThreadBudget,
        first: usize,
        output: &mut [R],
        pixels: Pixels,
    ) -> TractResult<()> {
        let axes = self.lookup.image.sizes.len();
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
