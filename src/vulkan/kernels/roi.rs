//! RoiAlign. The host makes the taps, so that a sample falls on the same pixels as on the CPU.

use super::tap_lists::{TapLists, check_taps};
use super::{Destination, scaled, slabs};
use crate::spec::axis_taps::{AxisTaps, Tap};
use crate::spec::limits;
use crate::spec::roi::{Boxes, Reduction};
use crate::vulkan::job::{Job, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::supported;
use std::ops::Range;
use tract_core::internal::*;

pub fn align(
    mut job: Job,
    boxes: &Boxes,
    image: &Tensor,
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let shape @ [count, channels, height, width] = boxes.output_shape();
    let size = boxes.element.size();
    supported!(count > 0, "there are no boxes");
    supported!(job.fits(image.len() * size), "the image is larger than a binding");
    let bin_taps = limits::work([boxes.rows.longest(), boxes.columns.longest()]);
    check_taps(bin_taps)?;
    let shader = Shader::new(source!("tap_lists", "roi_align"), channels)
        .constant("INPUT", type_name(boxes.element)?)
        .constant("MAX", boxes.reduction == Reduction::Max)
        .buffer("output", Access::Write(size))
        .buffer("input", Access::Read(size))
        .buffer("table", Access::Read(size_of::<u32>()));

    let box_len = channels * height * width;
    let list_bytes = |bins, lists: &AxisTaps| bins * TapLists::list_bytes(lists.longest());
    let table_bytes = TapLists::list_bytes(1)
        + list_bytes(height, &boxes.rows)
        + list_bytes(width, &boxes.columns);
    let boxes_each = job.units_per_slab(count, &[box_len * size, table_bytes], false);

    let input = job.row_major(image)?;
    let output = job.output(to.buffers, image.datum_type(), &shape, to.keep[0], None)?;
    for slab in slabs(count, boxes_each)? {
        let written = scaled(&slab, box_len);
        let bins = job.write(&output, written.clone())?;
        let pixels = job.read(&input, 0..image.len())?;
        let taps = table(boxes, slab.clone())?.bind(&mut job)?;
        let parameters = Parameters::new()
            .record("input", [("base", pixels.base), ("plane", boxes.plane())])
            .record("output", [("base", bins.base), ("height", height), ("width", width)])
            .uint("pitch", boxes.image[3])
            .uint("channels", channels)
            .uint("boxes", slab.len());
        let threads = Threads {
            count: slab.len() * channels.div_ceil(4) * height * width,
            work_each: 6 * (bin_taps as usize + 2),
        };
        job.run(&shader, &[&bins, &pixels, &taps], &parameters, threads)?;
        job.download_slab(&output, written, &bins)?;
    }
    job.finish([output])
}

fn table(boxes: &Boxes, slab: Range<usize>) -> TractResult<TapLists> {
    // The item of a box is a list of one tap.
    let items: Vec<_> =
        slab.clone().map(|at| Tap { index: boxes.items[at], weight: 1.0 }).collect();
    let rows = scaled(&slab, boxes.bins[0]).map(|bin| boxes.rows.list(bin));
    let columns = scaled(&slab, boxes.bins[1]).map(|bin| boxes.columns.list(bin));
    TapLists::new(&items.chunks(1).chain(rows).chain(columns).collect::<Vec<_>>())
}
