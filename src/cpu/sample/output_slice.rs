//! The share of an output that one task writes.

use crate::simd::RowsMut;
use tract_core::ndarray::{ArrayViewMut3, Axis};

/// A position in a tensor of `[items, channels, points]`.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub item: usize,
    pub channel: usize,
    pub point: usize,
}

/// A box of the output, as `[items, channels, bytes]`. A channel-last output has one "channel".
pub struct OutputSlice<'a> {
    pub origin: Origin,
    pub output: ArrayViewMut3<'a, u8>,
}

impl<'a> OutputSlice<'a> {
    pub fn whole(output: ArrayViewMut3<'a, u8>) -> Self {
        Self { origin: Origin::default(), output }
    }

    /// One row per channel of an item.
    #[inline(always)]
    pub fn rows(&mut self, item: usize) -> RowsMut<'_, u8> {
        RowsMut::of(self.output.index_axis_mut(Axis(0), item))
    }

    pub fn split_items(self, items: usize) -> impl Iterator<Item = Self> {
        self.split(Axis(0), items, move |origin| origin.item += items)
    }

    pub fn split_channels(self, channels: usize) -> impl Iterator<Item = Self> {
        self.split(Axis(1), channels, move |origin| origin.channel += channels)
    }

    /// A point takes `point_size` bytes of a row.
    pub fn split_points(self, points: usize, point_size: usize) -> impl Iterator<Item = Self> {
        self.split(Axis(2), points * point_size, move |origin| origin.point += points)
    }

    fn split(
        self,
        axis: Axis,
        len: usize,
        advance: impl Fn(&mut Origin),
    ) -> impl Iterator<Item = Self> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let Self { origin, output } = rest.take()?;
            if output.len_of(axis) <= len {
                return Some(Self { origin, output });
            }
            let (head, tail) = output.split_at(axis, len);
            let mut next = origin;
            advance(&mut next);
            rest = Some(Self { origin: next, output: tail });
            Some(Self { origin, output: head })
        })
    }
}
