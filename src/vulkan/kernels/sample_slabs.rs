//! Cuts a call of GridSample into slabs.

use super::slabs;
use crate::spec::sampling::{Layout, SampleCall};
use crate::vulkan::job::Job;
use crate::vulkan::supported;
use std::ops::Range;
use tract_core::internal::*;

/// A part of the output, whose elements are contiguous. So a slab with only some channels has one
/// item, and a planar one with only some points also has one channel.
pub struct Slab {
    pub items: Range<usize>,
    pub channels: Range<usize>,
    pub points: Range<usize>,
}

impl Slab {
    pub fn whole(SampleCall { inputs, .. }: &SampleCall) -> Self {
        Self {
            items: 0..inputs.batch(),
            channels: 0..inputs.image.channels,
            points: 0..inputs.points,
        }
    }
}

/// Cuts between items if they are small, else between channels, else between points. `overlaps`
/// is as for [`Job::units_per_slab`].
pub fn cut(job: &Job, call: &SampleCall, overlaps: bool) -> TractResult<Vec<Slab>> {
    let SampleCall { inputs, output_format, .. } = call;
    let image = &inputs.image;
    let items = inputs.batch();
    let channels = image.channels;
    let points = inputs.points;
    let is_planar = image.layout == Layout::Planar;
    let point_bytes =
        inputs.grid.stored_grid().map_or(0, |grid| image.sizes.len() * grid.element.size());
    let grid_bytes = points * point_bytes;
    let input_plane_bytes = image.pixels() * image.data.element.size();
    let output_plane_bytes = points * output_format.element.size();

    let item_bytes = [channels * input_plane_bytes, channels * output_plane_bytes, grid_bytes];
    let items_each = job.units_per_slab(items, &item_bytes, overlaps);
    let channels_each = if is_planar && job.fits(grid_bytes) {
        job.units_per_slab(channels, &[input_plane_bytes, output_plane_bytes], overlaps)
    } else {
        0
    };
    if items_each > 1 || (items_each == 1 && channels_each == 0) {
        return Ok(slabs(items, items_each)?
            .map(|items| Slab { items, ..Slab::whole(call) })
            .collect());
    }

    let (channels_each, points_each) = if channels_each > 0 {
        (channels_each, points)
    } else {
        supported!(
            output_format.layout == image.layout,
            "a channel-last image is larger than a binding"
        );
        let channels_each = if is_planar { 1 } else { channels };
        let bytes = [channels_each * output_format.element.size(), point_bytes];
        (channels_each, job.units_per_slab(points, &bytes, overlaps))
    };
    let mut all = vec![];
    for item in 0..items {
        for channels in slabs(channels, channels_each)? {
            for points in slabs(points, points_each)? {
                all.push(Slab { items: item..item + 1, channels: channels.clone(), points });
            }
        }
    }
    Ok(all)
}
