//! Decides whether an image is read as it is, or packed or transposed first.
//!
//! Gathering pays for every tap of every channel. Packing pays for every pixel, and then a tap costs
//! as much for a quad of channels. Costs are in tenths of a cycle.

use crate::simd::MAX_LANES;
use crate::simd::pack4::PACK;
use crate::spec::sampling::{Layout, SampleInputs};

/// What the L2 cache holds beside the streams that pass through it.
pub const CACHED_BYTES: usize = 512 << 10;

/// A larger quad would be packed into main memory, and read back from there.
const MAX_PACK_BYTES: usize = 32 << 20;

/// A block of sparser points does not fit a window.
const MAX_PIXELS_PER_POINT_IN_WINDOW: u64 = 3;

pub struct Cost {
    /// The most quads to have packed at a time, or 0 to gather.
    pub quads: usize,
    /// Whether packing still pays if threads read what others have packed.
    pub pays_shared: bool,
    /// Of the whole batch.
    pub cycles: u64,
}

impl Cost {
    /// `has_window` is whether smooth grids need no gathering, and `can_pack` whether a kernel for
    /// quads exists.
    pub fn of(lookup: &SampleInputs, output_size: usize, has_window: bool, can_pack: bool) -> Self {
        let image = &lookup.image;
        let [points, pixels, channels, taps] =
            [lookup.points, image.pixels(), image.channels, lookup.taps()]
                .map(|count| count as u64);
        let quads = channels.div_ceil(PACK as u64);
        let per_read = 5 * (taps + 1);
        let gathered = points
            * match image.layout {
                Layout::ChannelLast => quads * per_read,
                Layout::Planar
                    if has_window && pixels <= MAX_PIXELS_PER_POINT_IN_WINDOW * points =>
                {
                    5 + channels * (10 + taps / 2)
                }
                Layout::Planar => channels * per_read,
            };
        let per_pixel = match image.pack_bytes() {
            ..=CACHED_BYTES => 5,
            bytes if bytes <= 4 * CACHED_BYTES => 8,
            _ => 20,
        };
        let packed = quads * (points * per_read + pixels * per_pixel);
        // Between the caches of two cores. Larger quads go through the shared cache anyway.
        let moving = if image.pack_bytes() <= 4 * CACHED_BYTES { 100 } else { 0 };
        let packs = can_pack
            && image.layout == Layout::Planar
            && image.pack_bytes() <= MAX_PACK_BYTES
            && image.pixels() >= MAX_LANES
            && packed < gathered;

        // Scratch memory stays below the size of the inputs, as they are with no rewrite.
        let coordinates = lookup.batch() * lookup.points * image.sizes.len();
        let image_bytes =
            image.data.len().saturating_mul(output_size.max(image.data.element.size()));
        let room = image_bytes.saturating_add(coordinates.saturating_mul(size_of::<f32>()))
            / image.pack_bytes();
        let per_item =
            5 * points * image.sizes.len() as u64 + if packs { packed } else { gathered };
        Self {
            quads: if packs { room } else { 0 },
            pays_shared: packed + quads * pixels * moving < gathered,
            cycles: per_item.saturating_mul(lookup.batch() as u64) / 10,
        }
    }
}

/// Whether a channel-last image is sampled so densely that it pays to make planes of it.
pub fn pays_to_transpose(lookup: &SampleInputs, output: Layout, lanes: usize) -> bool {
    let image = &lookup.image;
    // Transposing a channel-last output as well only pays if a fifth of the lanes would be idle.
    let idles = 4 * image.channels.next_multiple_of(lanes) > 5 * image.channels;
    let per_pixel = if image.pixels() * image.channels > CACHED_BYTES / 4 { 2 } else { 1 };
    let transposing = image.pixels() as u64 * image.channels.min(8) as u64 * per_pixel;
    image.layout == Layout::ChannelLast
        && (output == Layout::Planar || idles)
        && transposing <= 4 * lookup.points as u64
}
