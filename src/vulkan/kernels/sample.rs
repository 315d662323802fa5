//! GridSample.

use super::grid_expr::{with_formulas, with_stored_grid, with_taps};
use super::{Destination, pack4_input, pack4_strides, planar_strides, scaled, slabs};
use crate::spec::sampling::{Layout, SampleCall, SampleInputs};
use crate::vulkan::job::Job;
use crate::vulkan::shader::{Access, Program, Shader, type_name};
use crate::vulkan::tensor::Pack4;
use std::ops::Range;
use tract_core::internal::*;

/// With fewer threads than this, each takes fewer channels.
const BUSY_THREADS: usize = 1 << 18;

/// Packs that share one computation of the taps, at most.
const MAX_PACKS_PER_THREAD: usize = 8;

/// Items, channels and points. A slab that cuts one axis has one position of those before it.
type Slab = [Range<usize>; 3];

pub fn sample(mut job: Job, call: &SampleCall, to: Destination) -> TractResult<TVec<TValue>> {
    let SampleCall { lookup, output_format, .. } = call;
    let image = &lookup.image;
    let points = lookup.points;
    let items = lookup.batch();
    let channels = image.channels;
    let pixels = image.pixels();
    let axes = image.sizes.len();
    let input_size = image.data.element.size();
    let output_size = output_format.element.size();
    let (shader, sizes) = with_taps(
        Shader::new(Program::GridSample, channels),
        lookup,
        output_format.propagates_nan(lookup),
    )?;
    let shader = shader
        .constant("IMAGE", type_name(image.data.element)?)
        .constant("OUTPUT", type_name(output_format.element)?);
    let shader = shader
        .constant("VERBATIM", output_format.is_verbatim(lookup))
        .constant("QUANTIZED", output_format.requantization.is_some());

    // Packing costs a launch and a pass over the image, and then each load serves four channels.
    let stored_grid = lookup.grid.stored_grid();
    let output_pack4 = Pack4 { items, channels, pixels: points };
    let pays = channels >= 8 && points >= 4 * pixels;
    let can_pack = image.layout == Layout::Planar
        && stored_grid.is_none_or(|grid| job.fits(grid.len() * grid.element.size()));
    let pack4 = if can_pack {
        pack4_input(&mut job, image.data.tensor, pays, output_pack4, 4 * output_size)?
    } else {
        None
    };
    // Narrow elements are written as whole packs, and unpacked a word at a time.
    let is_output_pack4 = pack4.is_some() && (to.keep[0] || output_size < 4);
    let output = job.output(
        to.buffers,
        call.datum_type,
        &call.shape,
        to.keep[0],
        is_output_pack4.then_some(output_pack4),
    )?;
    let shader = shader.buffer(
        "image",
        if pack4.is_some() { Access::ReadPacks(input_size) } else { Access::Read(input_size) },
    );
    let shader = shader.buffer(
        "output",
        if is_output_pack4 { Access::WritePacks(output_size) } else { Access::Write(output_size) },
    );
    let (shader, operands) = match stored_grid {
        Some(grid) => (with_stored_grid(shader, grid)?, vec![]),
        None => with_formulas(shader, &mut job, &lookup.grid)?,
    };
    let grid = stored_grid.map(|grid| job.row_major(grid.tensor)).transpose()?;
    let input = pack4.is_none().then(|| job.row_major(image.data.tensor)).transpose()?;

    let grid_size = stored_grid.map_or(0, |grid| axes * grid.element.size());
    let all = if pack4.is_some() {
        vec![[0..items, 0..channels, 0..points]]
    } else {
        cut(&job, call, grid_size, !to.keep[0])?
    };
    for [items, planes, some] in all {
        let first_point = items.start * points + some.start;
        let count = items.len() * some.len();
        let grid = grid
            .as_ref()
            .map(|grid| job.read(grid, scaled(&(first_point..first_point + count), axes)))
            .transpose()?;
        let all_planes =
            items.start * channels + planes.start..(items.end - 1) * channels + planes.end;
        let (pixel_slab, image_strides) = match (&pack4, &input) {
            (Some(stored), _) => (stored.whole(), pack4_strides(Pack4 { pixels, ..output_pack4 })),
            (None, input) => {
                let slab = job.read(
                    input.as_ref().context("the image is nowhere")?,
                    scaled(&all_planes, pixels),
                )?;
                let strides = strides(image.layout, slab.base, channels, pixels);
                (slab, strides)
            }
        };
        let start = all_planes.start * points
            + some.start * if output_format.layout == Layout::Planar { 1 } else { channels };
        let written = start..start + count * planes.len();
        let samples = job.write(&output, written.clone())?;
        let output_strides = if is_output_pack4 {
            pack4_strides(output_pack4)
        } else {
            strides(output_format.layout, samples.base, channels, points)
        };

        let packs = planes.len().div_ceil(4);
        let packs_each = (count * packs / BUSY_THREADS).clamp(1, MAX_PACKS_PER_THREAD);
        let (first_point, grid_base) =
            grid.as_ref().map_or((first_point, 0), |grid| (0, grid.base));
        let quantization = output_format
            .requantization
            .map_or([0.0; 3], |q| [q.input_zero as f32, q.scale, q.output_zero as f32]);
        let counts = [planes.len(), some.len(), count, first_point, packs_each, grid_base];
        let parameters = [
            &image_strides[..],
            &output_strides,
            &sizes,
            &counts,
            &quantization.map(|value| value.to_bits() as usize),
        ]
        .concat();
        let bindings: Vec<_> =
            [&pixel_slab, &samples].into_iter().chain(&grid).chain(&operands).collect();
        job.run(&shader, &bindings, &parameters, count * packs.div_ceil(packs_each))?;
        job.download_slab(&output, written, &samples)?;
    }
    job.finish([output])
}

fn strides(layout: Layout, base: usize, channels: usize, pixels: usize) -> [usize; 5] {
    if layout == Layout::Planar {
        planar_strides(base, channels, pixels)
    } else {
        [base, channels * pixels, 4, channels, 1]
    }
}

/// Cuts between items if they are small, else between channels, else between points.
fn cut(
    job: &Job,
    SampleCall { lookup, output_format, .. }: &SampleCall,
    grid_size: usize,
    overlaps: bool,
) -> TractResult<Vec<Slab>> {
    let SampleInputs { image, points, .. } = lookup;
    let items = lookup.batch();
    let plane = image.pixels() * image.data.element.size();
    let samples = points * output_format.element.size();
    let channels = image.channels;
    let is_planar = image.layout == Layout::Planar;
    let items_each = job.units_per_slab(
        items,
        &[channels * plane, channels * samples, points * grid_size],
        overlaps,
    );
    let channels_each = if is_planar && job.fits(points * grid_size) {
        job.units_per_slab(channels, &[plane, samples], overlaps)
    } else {
        0
    };
    let each_item = |slabs: Vec<[Range<usize>; 2]>| {
        (0..items)
            .flat_map(|item| {
                slabs.iter().cloned().map(move |[planes, some]| [item..item + 1, planes, some])
            })
            .collect()
    };
    if items_each > 1 || (items_each == 1 && channels_each == 0) {
        return Ok(slabs(items, items_each)?
            .map(|items| [items, 0..channels, 0..*points])
            .collect());
    }
    if channels_each > 0 {
        return Ok(each_item(
            slabs(channels, channels_each)?.map(|planes| [planes, 0..*points]).collect(),
        ));
    }
    crate::vulkan::supported!(
        output_format.layout == image.layout,
        "a channel-last image is larger than a binding"
    );
    let width = if is_planar { 1 } else { channels };
    let some: Vec<_> = slabs(
        *points,
        job.units_per_slab(*points, &[width * output_format.element.size(), grid_size], overlaps),
    )?
    .collect();
    Ok(each_item(
        slabs(channels, width)?
            .flat_map(|planes| some.iter().map(move |some| [planes.clone(), some.clone()]))
            .collect(),
    ))
}
