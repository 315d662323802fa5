//! Shares out the gradients of GridSample: the image's by planes, and the grid's by points.

use super::cost::Cost;
use super::pack::{copies, group_size, pack};
use crate::cpu::sample::gradient::Gradient;
use crate::cpu::sample::{Part, Pixels, Sampler};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::Team;
use crate::simd::quad::QUAD;
use crate::simd::{SimdLevel, Storable};
use crate::spec::element::{Element, Elements, typed, typed_mut};
use crate::spec::sampling::{Delivery, Interpolation, Layout, Lookup};
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// Fills the gradients that are given. All tensors have the image's type.
pub fn differentiate(
    buffers: &Buffers,
    lookup: &Lookup,
    upstream: Elements,
    [image, grid]: [Option<&mut Tensor>; 2],
) -> TractResult<()> {
    let (mut image, mut grid) = (image.map(Tensor::as_bytes_mut), grid.map(Tensor::as_bytes_mut));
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
    lookup: &Lookup,
    upstream: Elements,
    image: Option<&mut [u8]>,
    grid: Option<&mut [u8]>,
) -> TractResult<()> {
    let delivery = Delivery {
        element: R::ELEMENT,
        layout: Layout::Planar,
        requantization: None,
        weighted: true,
    };
    let gradient = Gradient {
        sampler: Sampler::<R>::new(SimdLevel::current()?.level, lookup, delivery)?,
        upstream: typed(upstream.bytes),
    };
    let cost = Cost::of(lookup, size_of::<R>(), false, R::ELEMENT == Element::F32);
    let run = Run { buffers, lookup, gradient, team: Team::for_work(2 * cost.cycles), cost };
    image.map_or(Ok(()), |image| run.of_image(image))?;
    grid.map_or(Ok(()), |grid| run.of_grid(typed_mut(grid)))
}

struct Run<'a, 'b, R: Storable> {
    buffers: &'a Buffers,
    lookup: &'a Lookup<'b>,
    gradient: Gradient<'a, R>,
    team: Team,
    cost: Cost,
}

impl<R: Storable> Run<'_, '_, R> {
    fn of_image(&self, output: &mut [u8]) -> TractResult<()> {
        let (image, items, packs) = (&self.lookup.image, self.lookup.batch(), self.cost.quads > 0);
        let team = if packs {
            Team { threads: self.team.threads.min(self.cost.quads) }
        } else {
            self.team
        };
        let output = ArrayViewMut3::from_shape(
            (items, image.channels, image.pixels() * size_of::<R>()),
            output,
        )?;
        // Each task computes all the taps of its items, so channels are only split for want of items.
        let quads = if packs { group_size(self.lookup, team, self.cost.quads, false) } else { 0 };
        let channels_each = if packs {
            quads * QUAD
        } else {
            image.channels.div_ceil(team.threads.div_ceil(items))
        };
        let parts = Part { origin: [0; 3], output }
            .cut(0, (items / team.tasks()).max(1), 1)
            .flat_map(|part| part.cut(1, channels_each, 1));
        team.run(parts, |parts| {
            let mut scratch = self.buffers.scratch(self.gradient.scratch_size())?;
            let mut packed =
                packs.then(|| self.buffers.scratch(quads * image.quad_bytes())).transpose()?;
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
        let (image, points) = (&self.lookup.image, self.lookup.points);
        let quads = image.channels.div_ceil(QUAD);
        // The upstream gradient is an input too.
        let room =
            (self.cost.quads + size_of_val(self.gradient.upstream) / image.quad_bytes()) / quads;
        let separate = copies(self.team, self.lookup.batch(), room) == Some(1);
        if self.cost.quads == 0 || room == 0 || !(separate || self.cost.pays_shared) {
            return self.of_points(self.team, 0, output, Pixels::Image);
        }
        let (across, within) =
            if separate { (self.team, Team::SOLO) } else { (Team::SOLO, self.team) };
        across.run(output.chunks_mut(points * image.sizes.len()).enumerate(), |items| {
            let mut packed = self.buffers.scratch(quads * image.quad_bytes())?;
            for (item, output) in items {
                pack(within, &self.gradient.sampler, item, 0..image.channels, &mut packed)?;
                self.of_points(within, item * points, output, Pixels::Packed(&packed))?;
            }
            Ok(())
        })
    }

    fn of_points(
        &self,
        team: Team,
        first: usize,
        output: &mut [R],
        pixels: Pixels,
    ) -> TractResult<()> {
        let axes = self.lookup.image.sizes.len();
        let each = (output.len() / axes).div_ceil(team.tasks()).next_multiple_of(TILE);
        team.run((first..).step_by(each).zip(output.chunks_mut(each * axes)), |tasks| {
            let mut scratch = self.buffers.scratch(self.gradient.scratch_size())?;
            tasks.for_each(|(first, output)| {
                self.gradient.of_grid(first, output, pixels, Scratch(&mut scratch))
            });
            Ok(())
        })
    }
}
