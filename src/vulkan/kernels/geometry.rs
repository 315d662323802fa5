//! Strides and sizes, as the records that shaders take.

use crate::spec::sampling::Layout;
use crate::vulkan::tensor::Pack4;

/// Where a tensor's elements are in a binding, whatever its layout. Channel `4 * p + c` of pixel
/// `x` of item `n` is element `base + n * item + p * pack + c * channel + x * pixel`.
#[derive(Clone, Copy)]
pub struct Strides {
    base: usize,
    item: usize,
    pack: usize,
    channel: usize,
    pixel: usize,
}

impl Strides {
    /// For a row-major tensor of this shape, which starts at element `base` of its binding.
    pub fn row_major(layout: Layout, base: usize, shape: Pack4) -> Self {
        let Pack4 { channels, pixels, .. } = shape;
        let item = channels * pixels;
        match layout {
            Layout::Planar => Self { base, item, pack: 4 * pixels, channel: pixels, pixel: 1 },
            Layout::ChannelLast => Self { base, item, pack: 4, channel: 1, pixel: channels },
        }
    }

    /// For a tensor in pack4, which is always bound whole.
    pub fn pack4(Pack4 { channels, pixels, .. }: Pack4) -> Self {
        let item = channels.next_multiple_of(4) * pixels;
        Self { base: 0, item, pack: 4 * pixels, channel: 1, pixel: 4 }
    }

    pub fn members(self) -> [(&'static str, usize); 5] {
        let Self { base, item, pack, channel, pixel } = self;
        [("base", base), ("item", item), ("pack", pack), ("channel", channel), ("pixel", pixel)]
    }
}

/// A value for each of three spatial axes. `x` is the innermost.
#[derive(Clone, Copy)]
pub struct Xyz<T> {
    pub x: T,
    pub y: T,
    pub z: T,
}

impl<T: Copy> Xyz<T> {
    /// From values listed outermost first, as in a shape. Outer axes that it lacks get `missing`.
    pub fn new(values: impl DoubleEndedIterator<Item = T>, missing: T) -> Self {
        let mut innermost_first = values.rev();
        let mut next = || innermost_first.next().unwrap_or(missing);
        Self { x: next(), y: next(), z: next() }
    }

    pub fn members(self) -> [(&'static str, T); 3] {
        [("x", self.x), ("y", self.y), ("z", self.z)]
    }
}

impl Xyz<usize> {
    /// As a WGSL constant.
    pub fn vec3(self) -> String {
        format!("vec3({}u, {}u, {}u)", self.x, self.y, self.z)
    }
}
