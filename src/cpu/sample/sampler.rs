//! All that is set up once for a call, and shared by its tasks.

use super::blend::relayout::Planes;
use super::blend::{BlendArgs, PixelKernels, SamplePrecision};
use super::kernel::{Kernel, Method};
use super::output_slice::Origin;
use super::taps::{Batch, TapBuilder, Taps};
use crate::cpu::scratch::Scratch;
use crate::simd::interleave::SPILL;
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, lane_count};
use crate::spec::element::{Element, typed_mut};
use crate::spec::sampling::{Image, OutputFormat, SampleInputs};
use bytemuck::{must_cast_slice, must_cast_slice_mut};
use std::ops::Range;
use tract_core::internal::*;

pub struct Sampler<'a, R: Real> {
    pub method: Method,
    pub image: &'a Image<'a>,
    /// Per batch item.
    pub points: usize,
    /// Points in a row of the grid.
    pub(super) width: usize,
    pub output_format: OutputFormat,
    pub(super) lanes: usize,
    /// Of one pack, if there are any.
    pack_bytes: usize,
    /// Read in place of the image, unless it is empty.
    padded: Vec<u64>,
    pub(super) taps: TapBuilder<'a, R>,
    /// For the pixels that are blended: those of the packs, if there are any.
    pub(super) kernels: PixelKernels<R>,
    image_kernels: PixelKernels<R>,
    pub(super) output_kernels: PixelKernels<R>,
    pub(super) codec: Codec<R>,
    pub(super) rounding: Rounding,
    pub(super) zero_point: R,
}

/// The bytes of a pack, in whole cache lines.
pub fn pack_bytes(image: &Image, pack_channels: usize) -> usize {
    Scratch::size::<f32>(
        image.pixels().saturating_mul(pack_channels).saturating_add(SPILL / size_of::<f32>()),
    )
}

/// Whether an image that is sampled in f32 can be packed.
pub fn can_pack(image: &Image) -> bool {
    image.pixel_stride() == 1 && image.channels > 1 && image.pixels() >= MAX_LANES
}

/// At the last pixel of a channel-last image, a vector that is wider than the channels passes the end
/// of the tensor, and the whole tile is left to the general kernel. On a small image that would be most
/// tiles, so it is copied with a spare vector. Empty if that would not pay.
fn padded_copy(method: Method, inputs: &SampleInputs, lanes: usize) -> Vec<u64> {
    const MAX_PIXELS: usize = 4096;
    let image = &inputs.image;
    let pays = method.kernel == Kernel::Channels
        && image.pixel_stride() > 1
        && !image.channels.is_multiple_of(lanes)
        && image.pixels() <= MAX_PIXELS
        && image.data.len() <= inputs.points.saturating_mul(image.channels);
    if !pays {
        return vec![];
    }
    let bytes = image.data.bytes;
    let mut copy = vec![0; bytes.len().div_ceil(size_of::<u64>()) + lanes];
    must_cast_slice_mut(&mut copy)[..bytes.len()].copy_from_slice(bytes);
    copy
}

impl<'a, R: SamplePrecision> Sampler<'a, R> {
    pub fn new(
        method: Method,
        inputs: &'a SampleInputs,
        output_format: OutputFormat,
    ) -> TractResult<Self> {
        let format = |element: Element| match output_format.is_verbatim(inputs) {
            true => Format::Raw(element.size()),
            false => Format::Number(element),
        };
        let kernels_of = |element: Element| {
            R::kernels(format(element))
                .with_context(|| format!("no {:?} kernel takes {element:?}", R::ELEMENT))
        };
        let image_kernels = kernels_of(inputs.image.data.element)?;
        let codec = Codec::new(format(output_format.element))?;
        // Sums are staged by the lanes of a vector, so all stages share a level.
        let level = (codec.level)((image_kernels.level)(method.level));
        let lanes = lane_count::<R>(level);
        let pixel_stride = method.pixel_stride(&inputs.image);
        let mut taps =
            TapBuilder::new(level, inputs, pixel_stride, output_format.propagates_nan(inputs))?;
        taps.batch = (method.kernel == Kernel::Batch).then(|| Batch::new(inputs));
        Ok(Self {
            method: Method { level, ..method },
            image: &inputs.image,
            points: inputs.points,
            width: inputs.width,
            output_format,
            lanes,
            pack_bytes: pack_bytes(&inputs.image, pixel_stride),
            padded: padded_copy(method, inputs, lanes),
            taps,
            kernels: if method.pack_channels.is_some() {
                kernels_of(R::ELEMENT)?
            } else {
                image_kernels
            },
            image_kernels,
            output_kernels: kernels_of(output_format.element)?,
            codec,
            rounding: Rounding::new(
                R::EPSILON * (4 + inputs.taps()) as f64,
                output_format.requantization.map(|q| (q.scale, q.output_zero)),
            ),
            zero_point: R::of(output_format.requantization.map_or(0, |q| q.input_zero).into()),
        })
    }

    /// Bytes of one point in a row of a slice.
    pub fn point_size(&self) -> usize {
        self.output_format.layout.values_per_point(self.image.channels)
            * self.output_format.element.size()
    }

    /// Fills the start of `packs` with some channels of an item.
    pub fn pack(&self, item: usize, channels: Range<usize>, packs: &mut [u8]) {
        let image = self.image;
        let (Some(pack_channels), Some(pack)) =
            (self.method.pack_channels, self.image_kernels.pack)
        else {
            unreachable!("the method has no packs")
        };
        for (channel, pixels) in
            channels.step_by(pack_channels).zip(packs.chunks_mut(self.pack_bytes))
        {
            let planes = Planes::of(image, item, channel, pack_channels);
            pack(self.method.level, planes, self.zero_point, pack_channels, typed_mut(pixels));
        }
    }

    /// The arguments of a kernel, from `channel` channels after the segment's first.
    #[inline(always)]
    pub(super) fn args<'p>(&'p self, segment: &Segment<'p, R>, channel: usize) -> BlendArgs<'p, R> {
        let image = self.image;
        let (bytes, channel_stride) = match self.method.pack_channels {
            Some(pack_channels) => (&segment.packs[channel / pack_channels * self.pack_bytes..], 1),
            None => {
                let start = image.start(segment.origin.item, segment.origin.channel + channel);
                let bytes = if self.padded.is_empty() {
                    image.data.bytes
                } else {
                    must_cast_slice(&self.padded)
                };
                (&bytes[start * image.data.element.size()..], image.channel_stride())
            }
        };
        BlendArgs {
            taps: segment.taps,
            points: segment.points.clone(),
            image: bytes,
            channel_stride,
            pixel_stride: self.method.pixel_stride(image),
            zero_point: self.zero_point,
        }
    }
}

/// The points of a tile that belong to one item.
#[derive(Clone)]
pub(super) struct Segment<'a, R: Real> {
    pub taps: &'a Taps<'a, R>,
    /// Within the tile.
    pub points: Range<usize>,
    /// The item, and the first channel that is written.
    pub origin: Origin,
    /// From that channel on. Empty if the method has no packs.
    pub packs: &'a [u8],
}
