//! GridSampleGrad.

use super::grid_expr::{corners, point_work, taps_parameters, with_stored_grid, with_taps};
use super::{Destination, scaled, slabs};
use crate::spec::sampling::{Interpolation, SampleInputs};
use crate::vulkan::job::{Job, Threads};
use crate::vulkan::shader::{Access, Shader, source};
use crate::vulkan::supported;
use tract_core::internal::*;

/// For the grid's gradient, a thread loops over all taps of all channels. Software drivers such as
/// lavapipe end a long loop early, so longer ones are left to the CPU.
const MAX_LOOP: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
enum Gradient {
    OfImage,
    OfGrid,
}

/// `inputs` are dY, the image and the grid. The outputs are the wanted gradients of the last two.
pub fn differentiate(
    mut job: Job,
    inputs: &SampleInputs,
    tensors: &[TValue],
    [wants_image, wants_grid]: [bool; 2],
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let items = inputs.batch();
    let channels = inputs.image.channels;
    let points = inputs.points;
    let grid = inputs.grid.stored_grid().context("the grid is not stored")?;
    supported!(
        !wants_grid || channels * corners(inputs) <= MAX_LOOP,
        "the grid's gradient sums {channels} channels"
    );
    // The elements of one item.
    let upstream_len = channels * points;
    let image_len = channels * inputs.image.pixels();
    let grid_len = points * inputs.image.sizes.len();
    let item_bytes = [upstream_len, image_len, grid_len].map(|len| len * size_of::<f32>());
    let upstream = job.row_major(&tensors[0])?;
    let image = job.row_major(&tensors[1])?;
    let coordinates = job.row_major(&tensors[2])?;
    let passes = [wants_image.then_some(Gradient::OfImage), wants_grid.then_some(Gradient::OfGrid)];
    let mut outputs = vec![];
    for (pass, &keep) in passes.into_iter().flatten().zip(to.keep) {
        let of_grid = pass == Gradient::OfGrid;
        let like = if of_grid { &tensors[2] } else { &tensors[1] };
        let len = if of_grid { grid_len } else { image_len };
        let propagates_nan = inputs.sampling.mode != Interpolation::Nearest;
        let shader =
            with_taps(Shader::new(source!("taps", "gradient"), 1), inputs, propagates_nan)?
                .constant("OF_GRID", of_grid)
                .buffer("output", Access::Array("atomic<u32>"))
                .buffer("upstream", Access::Read(4));
        let shader = with_stored_grid(shader, grid)?.buffer_if(of_grid, "image", Access::Read(4));
        let output = job.output(to.buffers, DatumType::F32, like.shape(), keep, None)?;
        for items in slabs(items, job.units_per_slab(items, &item_bytes, false))? {
            let upstream = job.read(&upstream, scaled(&items, upstream_len))?;
            let coordinates = job.read(&coordinates, scaled(&items, grid_len))?;
            let pixels =
                of_grid.then(|| job.read(&image, scaled(&items, image_len))).transpose()?;
            let gradient = job.write(&output, scaled(&items, len))?;
            if !of_grid {
                job.fill(&gradient, size_of::<f32>(), items.len() * len, 0)?;
            }
            let count = items.len() * points;
            let channels_each = if of_grid { channels } else { 4 };
            let parameters = taps_parameters(inputs)
                .uint("channels", channels)
                .uint("points_per_item", points)
                .uint("all_points", count)
                .uint("channels_per_thread", channels_each)
                .uint("grid_base", coordinates.base)
                .uint("image_base", pixels.as_ref().map_or(0, |pixels| pixels.base))
                .uint("upstream_base", upstream.base)
                .uint("output_base", gradient.base);
            let bindings: Vec<_> =
                [&gradient, &upstream, &coordinates].into_iter().chain(&pixels).collect();
            let threads = Threads {
                count: count * channels.div_ceil(channels_each),
                work_each: 2 * point_work(inputs, channels_each),
            };
            job.run(&shader, &bindings, &parameters, threads)?;
            job.download_slab(&output, scaled(&items, len), &gradient)?;
        }
        outputs.push(output);
    }
    job.finish(outputs)
}
