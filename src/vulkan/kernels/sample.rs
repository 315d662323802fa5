//! GridSample.

use super::geometry::Strides;
use super::grid_expr::{
    corners, point_work, taps_parameters, with_formulas, with_stored_grid, with_taps,
};
use super::image::{Image, Pack4Use};
use super::sample_slabs::{Slab, cut};
use super::{Destination, even_share, scaled};
use crate::spec::sampling::{Layout, SampleCall, SampleInputs};
use crate::vulkan::job::{Job, Threads};
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::tensor::Pack4;
use crate::vulkan::uniforms::Uniforms;
use tract_core::internal::*;

/// A thread computes its point's taps once, and uses them for up to this many packs.
const MAX_PACKS_PER_THREAD: usize = 8;

/// Taps for each pixel, from which an image repays its conversion to pack4. Under a warp, neighbouring
/// threads read neighbouring pixels of a plane anyway, so that takes far more than for scattered points.
const MIN_SCATTERED_TAPS: usize = 4;
const MIN_WARPED_TAPS: usize = 96;

/// A grid this many times as long as it is wide is taken for a list of scattered points.
const MIN_LIST_ASPECT: usize = 16;

/// Converting costs a launch and a pass over the image, and then each load serves four channels.
fn packing_pays(inputs: &SampleInputs) -> bool {
    let sides = [inputs.width, inputs.points / inputs.width.max(1)];
    let is_list = sides[0].max(sides[1]) / MIN_LIST_ASPECT >= sides[0].min(sides[1]);
    let least = if is_list { MIN_SCATTERED_TAPS } else { MIN_WARPED_TAPS };
    inputs.image.channels >= 3 && inputs.points * corners(inputs) / least >= inputs.image.pixels()
}

pub fn sample(mut job: Job, call: &SampleCall, to: Destination) -> TractResult<TVec<TValue>> {
    let SampleCall { inputs, output_format, .. } = call;
    let image = &inputs.image;
    let points = inputs.points;
    let items = inputs.batch();
    let channels = image.channels;
    let pixels = image.pixels();
    let axes = image.sizes.len();
    let input_size = image.data.element.size();
    let output_size = output_format.element.size();
    let shader = Shader::new(source!("taps", "blend", "grid_sample"), channels)
        // The threads of a workgroup share a cache, and scattered points only hit it if they are many.
        .workgroup(job.large_workgroup());
    let shader = with_taps(shader, inputs, output_format.propagates_nan(inputs))?
        .constant("IMAGE", type_name(image.data.element)?)
        .constant("OUTPUT", type_name(output_format.element)?)
        .constant("VERBATIM", output_format.is_verbatim(inputs))
        .constant("QUANTIZED", output_format.requantization.is_some());

    let stored_grid = inputs.grid.stored_grid();
    let image_shape = Pack4 { items, channels, pixels };
    let output_shape = Pack4 { items, channels, pixels: points };
    let can_pack = image.layout == Layout::Planar
        && job.fits(4 * output_shape.packs() * output_size)
        && stored_grid.is_none_or(|grid| job.fits(grid.len() * grid.element.size()));
    let input =
        Image::new(&mut job, image.data.tensor, Pack4Use::new(can_pack, packing_pays(inputs)))?;
    // Row-major elements narrower than a word take atomic writes. It is quicker to write packs and
    // convert them afterwards.
    let is_output_pack4 = input.is_pack4() && (to.keep[0] || output_size < 4);
    let output = job.output(
        to.buffers,
        call.datum_type,
        &call.shape,
        to.keep[0],
        is_output_pack4.then_some(output_shape),
    )?;
    let shader = shader.buffer("image", input.access(input_size)).buffer(
        "output",
        if is_output_pack4 { Access::WritePacks(output_size) } else { Access::Write(output_size) },
    );
    let (shader, operands) = match stored_grid {
        Some(grid) => (with_stored_grid(shader, grid)?, vec![]),
        None => with_formulas(shader, &mut job, &inputs.grid, Uniforms::default())?,
    };
    let grid = stored_grid.map(|grid| job.row_major(grid.tensor)).transpose()?;

    let slabs =
        if input.is_pack4() { vec![Slab::whole(call)] } else { cut(&job, call, !to.keep[0])? };
    for slab in slabs {
        let first_point = slab.items.start * points + slab.points.start;
        let count = slab.items.len() * slab.points.len();
        let grid = grid
            .as_ref()
            .map(|grid| job.read(grid, scaled(&(first_point..first_point + count), axes)))
            .transpose()?;
        let planes = slab.items.start * channels + slab.channels.start
            ..(slab.items.end - 1) * channels + slab.channels.end;
        let (pixel_slab, image_strides) =
            input.read(&mut job, image.layout, image_shape, scaled(&planes, pixels))?;
        let start = planes.start * points
            + slab.points.start * if output_format.layout == Layout::Planar { 1 } else { channels };
        let written = start..start + count * slab.channels.len();
        let samples = job.write(&output, written.clone())?;
        let output_strides = if is_output_pack4 {
            Strides::pack4(output_shape)
        } else {
            Strides::row_major(output_format.layout, samples.base, output_shape)
        };

        let packs = slab.channels.len().div_ceil(4);
        let most = (count * packs / job.limits().busy_threads()).clamp(1, MAX_PACKS_PER_THREAD);
        let packs_each = even_share(packs, most);
        let shader = shader
            .clone()
            .constant("ONE_ITEM", slab.items.len() == 1)
            .constant("ONE_PACK", packs == 1);
        let requantization = output_format.requantization;
        let parameters = taps_parameters(inputs)
            .record("image", image_strides.members())
            .record("output", output_strides.members())
            .uint("channels", slab.channels.len())
            .uint("points_per_item", slab.points.len())
            .uint("all_points", count)
            // A stored grid is bound from the slab's first point, while formulas count from 0.
            .uint("first_point", if grid.is_some() { 0 } else { first_point })
            .uint("grid_base", grid.as_ref().map_or(0, |grid| grid.base))
            .uint("packs_per_thread", packs_each)
            .float("input_zero", requantization.map_or(0.0, |q| q.input_zero as f32))
            .float("scale", requantization.map_or(0.0, |q| q.scale))
            .float("output_zero", requantization.map_or(0.0, |q| q.output_zero as f32));
        let bindings: Vec<_> =
            [&pixel_slab, &samples].into_iter().chain(&grid).chain(&operands).collect();
        let threads = Threads {
            count: count * packs.div_ceil(packs_each),
            work_each: point_work(inputs, channels.min(4 * packs_each)),
        };
        job.run(&shader, &bindings, &parameters, threads)?;
        job.download_slab(&output, written, &samples)?;
    }
    job.finish([output])
}
