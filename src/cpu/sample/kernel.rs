//! The ways in which a call can be sampled.

use fearless_simd::Level;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// A lane is a point, gathered from planes or from a few interleaved channels.
    Points,
    /// The same across many small images of one channel, as if they were one image.
    Batch,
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
    pub pack_width: Option<usize>,
}
