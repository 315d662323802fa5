//! Shares out the gradients of GridSample: the image's by planes, and the grid's by points.

use crate::cpu::sample::gradient::Gradient;
use crate::cpu::sample::{Part, Sampler};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::Team;
use crate::simd::{SimdLevel, Storable};
use crate::spec::element::{Element, Elements, typed};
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
    let (team, scratch_size) = (Team::for_work(lookup.work()), gradient.sampler.scratch_size());
    if let Some(image) = image {
        let (items, channels) = (lookup.batch(), lookup.image.channels);
        let output = ArrayViewMut3::from_shape(
            (items, channels, lookup.image.pixels() * size_of::<R>()),
            image,
        )?;
        // Each task computes all the taps of its items, so channels are only split for want of items.
        let channels_each = channels.div_ceil(team.threads.div_ceil(items));
        let parts = Part { origin: [0; 3], output }
            .cut(0, (items / team.tasks()).max(1), 1)
            .flat_map(|part| part.cut(1, channels_each, 1));
        team.run(parts, |parts| {
            let mut scratch = buffers.scratch(scratch_size)?;
            parts.for_each(|part| gradient.of_image(part, Scratch(&mut scratch)));
            Ok(())
        })?;
    }
    let Some(grid) = grid else { return Ok(()) };
    let points_each =
        (lookup.batch() * lookup.points).div_ceil(team.tasks()).next_multiple_of(TILE);
    team.run(
        grid.chunks_mut(points_each * lookup.image.sizes.len() * size_of::<R>()).enumerate(),
        |tasks| {
            let mut scratch = buffers.scratch(scratch_size)?;
            tasks.for_each(|(task, bytes)| {
                gradient.of_grid(task * points_each, bytes, Scratch(&mut scratch))
            });
            Ok(())
        },
    )
}
