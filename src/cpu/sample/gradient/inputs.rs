//! What both gradients read.

use crate::cpu::sample::blend::relayout::Planes;
use crate::cpu::sample::blend::{FillPack, SamplePrecision};
use crate::cpu::sample::sampler::pack_bytes;
use crate::cpu::sample::taps::TapBuilder;
use crate::cpu::scratch::{Row, Scratch};
use crate::simd::prelude::*;
use crate::simd::{Format, lane_count};
use crate::spec::sampling::{Image, SampleInputs};
use bytemuck::must_cast_slice;
use std::ops::Range;
use tract_core::prelude::TractResult;

/// Channels that are packed at a time, and so share the making of taps.
pub const GROUP: usize = 32;

pub struct Gradient<'a, R> {
    pub(super) level: Level,
    pub(super) lanes: usize,
    /// Channels in a pack, or 1.
    pub pack_channels: usize,
    /// Planar, and of the working type.
    pub(super) image: &'a Image<'a>,
    /// Per batch item.
    pub(super) points: usize,
    pub(super) taps: TapBuilder<'a, R>,
    /// The gradient of the samples, `[items, channels, points]`.
    upstream: &'a [R],
    /// Set if channels are packed.
    pub(super) pack: Option<FillPack<R>>,
}

impl<'a, R: SamplePrecision> Gradient<'a, R> {
    /// A pack is a vector wide or, for the gradient of the image, a block. To be packed, the image
    /// and the points of an item each fill a vector.
    pub fn new(
        level: Level,
        inputs: &'a SampleInputs,
        upstream: &'a [R],
        packing: Option<usize>,
    ) -> TractResult<Self> {
        let lanes = lane_count::<R>(level);
        let pack = R::kernels(Format::Number(R::ELEMENT))
            .and_then(|kernels| kernels.pack)
            .filter(|_| packing.is_some());
        let pack_channels = pack.and(packing).unwrap_or(1);
        let taps = TapBuilder::new(level, inputs, pack_channels, true)?;
        Ok(Self {
            level,
            lanes,
            pack_channels,
            image: &inputs.image,
            points: inputs.points,
            taps,
            upstream,
            pack,
        })
    }

    /// For either gradient.
    pub fn scratch_size(&self) -> usize {
        let rows = self.taps.count() + 2 * self.taps.axes.len();
        let packs = match self.pack {
            Some(_) => {
                Scratch::size::<Row<R>>(GROUP)
                    + Scratch::size::<R>(self.packs_in_group() * self.pack_len())
            }
            None => 0,
        };
        self.taps.scratch_size() + Scratch::size::<Row<R>>(rows) + packs
    }

    pub(super) fn packs_in_group(&self) -> usize {
        self.image.channels.min(GROUP).div_ceil(self.pack_channels)
    }

    pub(super) fn pack_len(&self) -> usize {
        pack_bytes(self.image, self.pack_channels) / size_of::<R>()
    }

    /// From a point of a channel to the end of the tensor.
    pub(super) fn upstream(&self, item: usize, channel: usize, point: usize) -> &[R] {
        let plane = item * self.image.channels + channel;
        &self.upstream[plane * self.points + point..]
    }

    /// Makes a pack of upstream channels, for at most a tile of an item's points. Channels past the
    /// last are 0.
    pub(super) fn pack_upstream(
        &self,
        pack: FillPack<R>,
        item: usize,
        channel: usize,
        points: Range<usize>,
        pixels: &mut [R],
    ) {
        // A short tile is packed with its neighbours.
        let len = points.len().max(self.lanes);
        let first = points.start.min(self.points - len);
        let count = self.pack_channels.min(self.image.channels - channel);
        let bytes = must_cast_slice(self.upstream(item, channel, first));
        pack(
            self.level,
            Planes { bytes, stride: self.points, count, len },
            R::of(0.0),
            self.pack_channels,
            pixels,
        );
        if first < points.start {
            pixels.copy_within(
                (points.start - first) * self.pack_channels..len * self.pack_channels,
                0,
            );
        }
    }
}

/// The first vector of `values`, with 0 past their end.
#[inline(always)]
pub fn read_padded<R: Real, S: Simd>(simd: S, values: &[R]) -> R::Vector<S> {
    #[cold]
    fn pad<R: Real>(values: &[R]) -> [R; MAX_LANES] {
        std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(R::of(0.0)))
    }
    match values.len() >= lanes::<R, S>() {
        true => R::read(simd, values, 0),
        false => R::read(simd, &pad(values), 0),
    }
}
