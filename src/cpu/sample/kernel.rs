//! The ways in which a call can be sampled.

use crate::spec::sampling::Image;
use fearless_simd::Level;

/// `takes`, in `run.rs`, says which calls each is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// A lane is a point, gathered from planes or from a few interleaved channels.
    Points,
    /// The same across many small images of one channel, as if they were one image.
    Batch,
    /// A lane is a point, whose nearest pixel is copied without a tile of taps.
    Nearest,
    /// A lane is a point of a 4x4 square, picked from pixels in registers.
    Permute,
    /// A lane is a channel.
    Channels,
}

#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub level: Level,
    pub kernel: Kernel,
    /// Set if the kernel reads packs: f32 copies of this many planes, as channel-last images.
    pub pack_channels: Option<usize>,
}

impl Method {
    /// Elements from one pixel to the next in what the kernel reads: a pack, or else the image.
    pub fn pixel_stride(&self, image: &Image) -> usize {
        self.pack_channels.unwrap_or(image.pixel_stride())
    }
}
