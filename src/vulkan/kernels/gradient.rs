//! GridSampleGrad.

use super::grid_expr::{with_stored_grid, with_taps};
use super::{Destination, scaled, slabs};
use crate::spec::sampling::{Interpolation, SampleInputs};
use crate::vulkan::job::Job;
use crate::vulkan::shader::{Access, Program, Shader};
use crate::vulkan::supported;
use tract_core::internal::*;

/// For the grid, a thread loops over all taps of all channels, and software devices cut long
/// loops short.
const MAX_LOOP: usize = 1 << 14;

/// `inputs` are dY, the image and the grid; `wanted` are the gradients of the last two.
pub fn differentiate(
    mut job: Job,
    lookup: &SampleInputs,
    inputs: &[TValue],
    wanted: [bool; 2],
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let items = lookup.batch();
    let channels = lookup.image.channels;
    let points = lookup.points;
    let grid = lookup.grid.stored_grid().context("the grid is not stored")?;
    let corners = lookup.sampling.mode.taps().pow(lookup.image.sizes.len() as u32);
    supported!(
        !wanted[1] || channels * corners <= MAX_LOOP,
        "the grid's gradient sums {channels} channels"
    );
    let lens =
        [channels * points, channels * lookup.image.pixels(), points * lookup.image.sizes.len()];
    let [upstream, image, coordinates] =
        [job.row_major(&inputs[0])?, job.row_major(&inputs[1])?, job.row_major(&inputs[2])?];
    let mut outputs = vec![];
    for (of_grid, &keep) in
        [false, true].into_iter().filter(|of_grid| wanted[usize::from(*of_grid)]).zip(to.keep)
    {
        let like = &inputs[1 + usize::from(of_grid)];
        let len = lens[1 + usize::from(of_grid)];
        let (shader, sizes) = with_taps(
            Shader::new(Program::Gradient, 1),
            lookup,
            lookup.sampling.mode != Interpolation::Nearest,
        )?;
        let shader = shader
            .constant("OF_GRID", of_grid)
            .buffer("output", Access::Array("atomic<u32>"))
            .buffer("upstream", Access::Read(4));
        let shader = with_stored_grid(shader, grid)?.buffer_if(of_grid, "image", Access::Read(4));
        let output = job.output(to.buffers, DatumType::F32, like.shape(), keep, None)?;
        for items in
            slabs(items, job.units_per_slab(items, &lens.map(|len| len * size_of::<f32>()), false))?
        {
            let upstream = job.read(&upstream, scaled(&items, lens[0]))?;
            let coordinates = job.read(&coordinates, scaled(&items, lens[2]))?;
            let pixels = of_grid.then(|| job.read(&image, scaled(&items, lens[1]))).transpose()?;
            let gradient = job.write(&output, scaled(&items, len))?;
            if !of_grid {
                job.fill(&gradient, size_of::<f32>(), items.len() * len, 0)?;
            }
            let count = items.len() * points;
            let channels_each = if of_grid { channels } else { 4 };
            let bases = [
                coordinates.base,
                pixels.as_ref().map_or(0, |pixels| pixels.base),
                upstream.base,
                gradient.base,
            ];
            let bindings: Vec<_> =
                [&gradient, &upstream, &coordinates].into_iter().chain(&pixels).collect();
            job.run(
                &shader,
                &bindings,
                &[&sizes[..], &[channels, points, count, channels_each], &bases].concat(),
                count * channels.div_ceil(channels_each),
            )?;
            job.download_slab(&output, scaled(&items, len), &gradient)?;
        }
        outputs.push(output);
    }
    job.finish(outputs)
}
