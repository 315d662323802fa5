//! Estimates what sampling costs, in hundredths of a cycle.
//!
//! The constants are rounded from a fit to the times of every method on the sampling and camera
//! workloads of `benches/workloads.py`, at AVX2 and SSE4.2 on one Zen 3 core. They know nothing of the
//! grid, so an estimate is typically 30% off. Their ratios pick the method, and their size the number
//! of threads.

use crate::cpu::sample::{Kernel, Method, pack_bytes};
use crate::simd::lane_count;
use crate::spec::sampling::SampleInputs;

/// Making taps, for a vector of points: each coordinate, and each tap's weight.
const COORDINATE: u64 = 670;
const WEIGHT: u64 = 180;

/// With a point in each lane: the load of one or two taps from a plane, that of up to 16 interleaved bytes, and
/// adding one tap of a vector.
const PLANAR_LOAD: u64 = 100;
const INTERLEAVED_LOAD: u64 = 90;
const POINT_TAP: u64 = 110;

/// Bringing a pixel of a plane into the cache, by its share of a line.
const FETCH: u64 = 25;
const PIXELS_PER_LINE: u64 = 16;

/// With a channel in each lane: adding one tap of a vector, moving one lane to the output, and
/// gathering one value from a plane.
const CHANNEL_TAP: u64 = 175;
const CHANNEL_MOVE: u64 = 43;
const CHANNEL_GATHER: u64 = 215;

/// Packing one value, for a pack of up to `CACHED_BYTES`, and for a larger one.
const PACK: u64 = 48;
const PACK_UNCACHED: u64 = 92;
const CACHED_BYTES: usize = 16 << 20;

/// The permute kernel loads a quarter of what gathering does, if a square of points fits its patch.
/// It needs AVX-512, so this is a count of loads and no part of the fit.
const PERMUTE_GAIN: u64 = 4;
const MAX_PIXELS_PER_POINT_IN_PATCH: u64 = 3;

/// The costs of one batch item.
pub struct Cost {
    pub taps: u64,
    pub packing: u64,
    pub blending: u64,
}

impl Cost {
    pub fn of(inputs: &SampleInputs, method: Method) -> Self {
        let image = &inputs.image;
        let lanes = lane_count::<f32>(method.level) as u64;
        let per_vector = COORDINATE * image.sizes.len() as u64 + WEIGHT * inputs.taps() as u64;
        let packing = method.pack_channels.map_or(0, |pack_channels| {
            let each =
                if pack_bytes(image, pack_channels) <= CACHED_BYTES { PACK } else { PACK_UNCACHED };
            image.pixels() as u64 * image.channels.next_multiple_of(pack_channels) as u64 * each
        });
        let mut taps = inputs.points as u64 * per_vector / lanes;
        if method.kernel == Kernel::Nearest {
            // Half of that time hides behind its loads.
            taps /= 2;
        }
        Self { taps, packing, blending: blending(inputs, method, lanes) }
    }

    /// For all items.
    pub fn total(&self, inputs: &SampleInputs) -> u64 {
        (self.taps + self.packing + self.blending).saturating_mul(inputs.batch() as u64)
    }

    pub fn cycles(cost: u64) -> u64 {
        cost / 100
    }
}

fn blending(inputs: &SampleInputs, method: Method, lanes: u64) -> u64 {
    let image = &inputs.image;
    let points = inputs.points as u64;
    let pixels = image.pixels() as u64;
    let channels = image.channels as u64;
    let taps = inputs.taps() as u64;
    let run = inputs.sampling.mode.taps() as u64;
    let lines = taps.div_ceil(run);
    let is_planar = method.pack_channels.is_none() && image.pixel_stride() == 1;
    let fetching = FETCH * channels * pixels.min(PIXELS_PER_LINE * points * lines);
    // Other kernels than the batch's fill a vector with the points of one item.
    let padded = if method.kernel == Kernel::Batch { points } else { points.max(lanes) };
    let adding = POINT_TAP * padded * channels * taps / lanes;
    let loading = PLANAR_LOAD * padded * channels * lines * run.div_ceil(2);
    match method.kernel {
        Kernel::Channels if is_planar => {
            fetching + CHANNEL_GATHER * points * channels.max(lanes) * taps
        }
        Kernel::Channels => {
            padded * channels.div_ceil(lanes) * (CHANNEL_TAP * taps + CHANNEL_MOVE * lanes)
        }
        Kernel::Permute if pixels <= MAX_PIXELS_PER_POINT_IN_PATCH * points => {
            fetching + adding + loading / PERMUTE_GAIN
        }
        _ if is_planar => fetching + adding + loading,
        _ => {
            let size = if method.pack_channels.is_some() {
                size_of::<f32>()
            } else {
                image.data.element.size()
            };
            adding + INTERLEAVED_LOAD * padded * lines * (run * channels * size as u64).div_ceil(16)
        }
    }
}
