//! Estimates what sampling costs, in tenths of a cycle.
//!
//! Gathering pays for every tap of every channel. Packing pays once for every pixel, and then a tap
//! costs as much for four channels as it did for one. The constants are round estimates, not
//! measurements of any one machine: their ratios pick the kernel, and their size the number of
//! threads. Time the shapes of `benches/workloads.py` after any change.

use crate::simd::pack4::PACK;
use crate::spec::sampling::{Layout, SampleInputs};

/// What the L2 cache holds beside the streams that pass through it.
pub const CACHED_BYTES: usize = 512 << 10;

/// A larger pack goes through the cache that cores share.
const NEARLY_CACHED_BYTES: usize = 4 * CACHED_BYTES;

/// One load or store, on a core that does two in a cycle.
const ACCESS: u64 = 5;

/// Turning one coordinate into taps.
const COORDINATE: u64 = 5;

/// Packing one pixel, for a pack of up to `CACHED_BYTES`, up to `NEARLY_CACHED_BYTES`, and larger.
const PACK_CACHED: u64 = 5;
const PACK_NEARLY_CACHED: u64 = 8;
const PACK_UNCACHED: u64 = 20;

/// Moving a packed pixel from the cache of one core to that of another.
const MOVE_BETWEEN_CORES: u64 = 100;

/// A point's share of placing a window, and of loading it for one channel.
const WINDOW_PLACE: u64 = 5;
const WINDOW_LOAD: u64 = 10;

/// A block of sparser points does not fit a window.
const MAX_PIXELS_PER_POINT_IN_WINDOW: u64 = 3;

/// The costs of one batch item.
pub struct Cost {
    /// Of making the taps, which every kernel pays.
    pub taps: u64,
    /// Of blending from the image as it is.
    pub direct: u64,
    /// Of packing the image, and blending from that.
    pub packed: u64,
    /// What is added to `packed` if threads read what others have packed.
    pub sharing: u64,
}

impl Cost {
    /// `has_window` is whether a smooth grid is read without gathering.
    pub fn of(inputs: &SampleInputs, has_window: bool) -> Self {
        let image = &inputs.image;
        let points = inputs.points as u64;
        let pixels = image.pixels() as u64;
        let channels = image.channels as u64;
        let taps = inputs.taps() as u64;
        let packs = channels.div_ceil(PACK as u64);

        // A load for each tap, and a store.
        let per_sample = ACCESS * (taps + 1);
        let per_point = match image.layout {
            Layout::ChannelLast => packs * per_sample,
            Layout::Planar if has_window && pixels <= MAX_PIXELS_PER_POINT_IN_WINDOW * points => {
                WINDOW_PLACE + channels * (WINDOW_LOAD + taps / 2)
            }
            Layout::Planar => channels * per_sample,
        };
        let (packing, moving) = match image.pack_bytes() {
            ..=CACHED_BYTES => (PACK_CACHED, MOVE_BETWEEN_CORES),
            bytes if bytes <= NEARLY_CACHED_BYTES => (PACK_NEARLY_CACHED, MOVE_BETWEEN_CORES),
            _ => (PACK_UNCACHED, 0),
        };
        Self {
            taps: COORDINATE * points * image.sizes.len() as u64,
            direct: points * per_point,
            packed: packs * (points * per_sample + pixels * packing),
            sharing: packs * pixels * moving,
        }
    }

    /// Whole cycles, for all items.
    pub fn cycles(&self, inputs: &SampleInputs, is_packed: bool) -> u64 {
        let per_item = self.taps + if is_packed { self.packed } else { self.direct };
        per_item.saturating_mul(inputs.batch() as u64) / 10
    }
}

/// Channels past this many add nothing to the price of transposing: sampling them gains as much.
const CHANNELS_PER_MOVE: usize = 8;

/// What planes save on each point, in the moves of one value.
const MOVES_SAVED_PER_POINT: u64 = 4;

/// Whether a channel-last image is sampled so densely that it pays to make planes of it.
pub fn pays_to_transpose(inputs: &SampleInputs, output: Layout, lanes: usize) -> bool {
    let image = &inputs.image;
    // Transposing a channel-last output as well only pays if a fifth of the lanes would be idle.
    let idles = 4 * image.channels.next_multiple_of(lanes) > 5 * image.channels;
    let is_cached = image.pixels() * image.channels <= CACHED_BYTES / size_of::<f32>();
    let moves_per_pixel =
        image.channels.min(CHANNELS_PER_MOVE) as u64 * if is_cached { 1 } else { 2 };
    (output == Layout::Planar || idles)
        && image.pixels() as u64 * moves_per_pixel <= MOVES_SAVED_PER_POINT * inputs.points as u64
}
