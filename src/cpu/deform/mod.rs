//! DeformConv: sampling, and then a matrix product.
//!
//! ```text
//! for tile of points, for group:
//!     for tap in kernel:
//!         corners = around(point * stride + tap * dilation - pad + offset[tap, point])
//!         panel[tap, channel, point] = mask[tap, point] * blend(image[channel], corners)
//!     output[filter, point] = bias[filter] + sum(weights[filter, tap, channel] * panel[tap, channel, point])
//! ```
//!
//! 1. The image is copied to channel-last once, so a corner is one load for a vector of channels.
//! 2. A corner outside the image reads a pixel of zeros that follows it, so nothing is masked.
//! 3. A square of points and channels is transposed in registers, straight into a panel of tract's
//!    matmul kernel.
//! 4. A tile is multiplied while it is in the cache, and the matrix of all samples never exists.

mod corners;
pub mod product;

use super::convert::Converter;
use super::scratch::Scratch;
use super::transpose::transpose;
use crate::simd::prelude::*;
use crate::simd::{Rounding, RowsMut, Storable};
use crate::spec::deform::DeformCall;
use crate::spec::element::{Element, typed, typed_mut};
use corners::{AxisPositions, Blend, Corners, Samples};
use product::{Filters, Panels, Product};
use std::ops::Range;
use tract_core::internal::*;

/// An image that has to be converted is packed this many pixels at a time.
const STAGED_PIXELS: usize = 64;

/// The element type of the channel-last copy, with the `blend` that reads it. Half floats stay as they
/// are, so that the copy is no larger than the image.
#[derive(Clone, Copy)]
pub struct PackElement<R: Real> {
    element: Element,
    blend: Blend<R>,
}

impl<R: Real> PackElement<R> {
    /// `element` names `T`.
    pub fn of<T: Pixel<R>>(element: Element) -> Self {
        Self { element, blend: corners::blend::<R, T> }
    }
}

pub struct Deformer<'a, R: Real> {
    level: Level,
    call: &'a DeformCall<'a>,
    filters: &'a Filters,
    converter: Converter<R>,
    packer: Converter<R>,
    blend: Blend<R>,
}

/// One item's share of the work.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub index: usize,
    /// As `pack` has left it.
    pub image: &'a [u8],
}

struct Workspace<'a, R: Real> {
    /// For each axis, where the window of each point starts.
    origins: &'a mut [R],
    stage: &'a mut [R],
    corners: Corners<'a, R>,
}

impl<'a, R: Storable> Deformer<'a, R> {
    pub fn new(
        level: Level,
        call: &'a DeformCall<'a>,
        filters: &'a Filters,
        PackElement { element, blend }: PackElement<R>,
    ) -> TractResult<Self> {
        let converter = Converter::new(level, call.element, Rounding::EXACT)?;
        let packer = Converter::new(level, element, Rounding::EXACT)?;
        Ok(Self { level, call, filters, converter, packer, blend })
    }

    /// The bytes of the packed image, and the values of each of the two stages that it goes through.
    fn pack_lens(&self) -> (usize, usize) {
        let len = (self.call.pixels() + 1) * self.call.channels + MAX_LANES;
        let staged = STAGED_PIXELS.min(self.call.pixels()) * self.call.channels;
        (len * self.packer.element_size, self.converter.stage_len(staged))
    }

    pub fn pack_size(&self) -> usize {
        let (bytes, stage_len) = self.pack_lens();
        Scratch::size::<u8>(bytes).saturating_add(Scratch::total::<R>(&[stage_len; 2]))
    }

    /// Copies an item to channel-last, with a pixel and a vector of zeros at the end.
    pub fn pack<'s>(&self, index: usize, mut scratch: Scratch<'s>) -> Item<'s> {
        let (bytes, stage_len) = self.pack_lens();
        let image = scratch.take::<u8>(bytes);
        let [decoded, moved] = [stage_len; 2].map(|len| scratch.take::<R>(len));
        let size = self.converter.element_size;
        let plane_bytes = self.call.pixels() * size;
        let item_bytes = self.call.channels * plane_bytes;
        let planes = &self.call.inputs.image.as_bytes()[index * item_bytes..][..item_bytes];
        let pixel_bytes = self.call.channels * self.packer.element_size;
        let (pixels, zeros) = image.split_at_mut(self.call.pixels() * pixel_bytes);
        zeros.fill(0);

        if !self.converter.converts() {
            transpose::<R>(self.level, typed(planes), self.call.pixels(), typed_mut(pixels));
            return Item { index, image };
        }
        let blocks = pixels.chunks_mut(STAGED_PIXELS * pixel_bytes);
        for (first, block) in (0..).step_by(STAGED_PIXELS).zip(blocks) {
            let count = block.len() / pixel_bytes;
            for (channel, plane) in planes.chunks_exact(plane_bytes).enumerate() {
                let row = &plane[first * size..][..count * size];
                self.converter.read(row, &mut decoded[channel * count..]);
            }
            let rows = &decoded[..count * self.call.channels];
            self.packer.write(block, moved, |block| transpose(self.level, rows, count, block));
        }
        Item { index, image }
    }

    /// The points of a tile, in whole vectors.
    fn row_len(&self) -> usize {
        self.filters.tile.next_multiple_of(MAX_LANES)
    }

    /// The origins and the stage.
    fn scratch_lens(&self) -> [usize; 2] {
        let row = self.row_len();
        [self.call.axes.len() * row, self.converter.stage_len(row)]
    }

    pub fn scratch_size(&self) -> usize {
        let corners = Corners::<R>::size(self.call.axes.len(), self.row_len());
        Scratch::total::<R>(&self.scratch_lens()).saturating_add(corners)
    }

    /// `output` has a row for each filter, with the points from `first` on.
    pub fn run(
        &self,
        item: Item,
        first: usize,
        mut output: RowsMut<u8>,
        product: &mut Product,
        mut scratch: Scratch,
    ) -> TractResult<()> {
        let [origins, stage] = self.scratch_lens().map(|len| scratch.take::<R>(len));
        let corners = Corners::new(self.call.axes.len(), self.row_len(), &mut scratch);
        let mut workspace = Workspace { origins, stage, corners };
        let size = self.converter.element_size;
        let end = first + output.len() / size;
        let filters_each = output.count() / self.call.groups;
        for start in (first..end).step_by(self.filters.tile) {
            let points = start..end.min(start + self.filters.tile);
            self.place_windows(points.clone(), workspace.origins);
            for group in 0..self.call.groups {
                self.sample(item, group, points.clone(), &mut workspace, &mut product.panels()?);
                let sums = product.multiply::<R>(group)?.chunks_exact(self.filters.tile);
                for (filter, sums) in (group * filters_each..).zip(sums) {
                    let bytes = &mut output.row(filter)[(start - first) * size..];
                    self.converter.write(
                        &mut bytes[..points.len() * size],
                        workspace.stage,
                        |row| {
                            row.copy_from_slice(&sums[..points.len()]);
                        },
                    );
                }
            }
        }
        Ok(())
    }

    fn place_windows(&self, points: Range<usize>, origins: &mut [R]) {
        for (at, mut point) in points.enumerate() {
            for (index, axis) in self.call.axes.iter().enumerate().rev() {
                let origin = (point % axis.output) as i64 * axis.stride as i64 - axis.before;
                origins[index * self.row_len() + at] = R::of(origin as f64);
                point /= axis.output;
            }
        }
    }

    /// Fills `panels` with the samples of one group.
    fn sample(
        &self,
        item: Item,
        group: usize,
        points: Range<usize>,
        workspace: &mut Workspace<R>,
        panels: &mut Panels<R>,
    ) {
        let DeformCall { channels, groups, offset_groups, .. } = *self.call;
        let group_channels = channels / groups;
        let offset_channels = channels / offset_groups;
        let first = group * group_channels;
        for tap in 0..self.call.taps() {
            for offset_group in
                first / offset_channels..(first + group_channels).div_ceil(offset_channels)
            {
                let start = first.max(offset_group * offset_channels);
                let end = (first + group_channels).min((offset_group + 1) * offset_channels);
                let plane = (item.index * offset_groups + offset_group) * self.call.taps() + tap;
                self.find_corners(plane, tap, points.clone(), workspace);
                let samples = Samples {
                    points: points.len(),
                    image: item.image,
                    channels: start..end,
                    first_row: tap * group_channels + start - first,
                };
                (self.blend)(self.level, &workspace.corners, samples, panels);
            }
        }
    }

    /// `plane` is that of the mask. The offsets have one for each axis in its place.
    fn find_corners(
        &self,
        plane: usize,
        tap: usize,
        points: Range<usize>,
        workspace: &mut Workspace<R>,
    ) {
        let DeformCall { inputs, axes, channels, .. } = self.call;
        let size = self.converter.element_size;
        let row = |tensor: &'a Tensor, plane: usize| {
            let start = plane * self.call.points() + points.start;
            &tensor.as_bytes()[start * size..][..points.len() * size]
        };
        let mask = inputs.mask.map(|mask| self.converter.read(row(mask, plane), workspace.stage));
        workspace.corners.start(mask);
        let zeros = self.call.pixels() * channels;
        let mut stride = *channels;
        let mut tap = tap;
        for (index, axis) in axes.iter().enumerate().rev() {
            let offsets = row(inputs.offsets, plane * axes.len() + index);
            let positions = AxisPositions {
                origins: &workspace.origins[index * self.row_len()..],
                shift: (tap % axis.kernel) as f64 * axis.dilation as f64,
                offsets: self.converter.read(offsets, workspace.stage),
                len: axis.input,
                stride,
            };
            workspace.corners.split(self.level, &positions, zeros);
            stride *= axis.input;
            tap /= axis.kernel;
        }
    }
}
