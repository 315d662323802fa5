//! Unpools without scattering, where each value belongs to its own window of 2 on every axis.
//!
//! ```text
//! for at in outputs:
//!     window = the one that holds `at`
//!     output[at] = if indices[window] == at { values[window] } else { background }
//! ```
//!
//! Each output is written once and in order, so it needs no clearing and the loop vectorizes.

use super::Unpooler;
use crate::simd::prelude::*;
use crate::simd::{prefetch, vector_starts};
use crate::spec::element::typed;
use crate::spec::unpooling::Doubling;
use std::ops::Range;

/// Values from the one in use to the one that is prefetched.
const LOOKAHEAD: usize = 256;

/// Returns false, with `output` unfinished, as soon as a value is elsewhere.
///
/// A row that is shorter than a vector spills into those after it, which are written later. Then
/// another plane must follow `planes`, in `output` too.
#[inline(always)]
pub fn expand<T: Pixel<f32>, S: Simd>(
    simd: S,
    unpooler: &Unpooler,
    doubling: Doubling,
    planes: Range<usize>,
    output: &mut [T],
) -> bool {
    let [_, height, width] = doubling.output;
    let rows = [0, width, height * width, (height + 1) * width];
    // Spelling out the usual count unrolls the loop over rows.
    match doubling.axes {
        2 => expand_into::<T, S>(simd, unpooler, doubling, planes, output, &rows[..2]),
        axes => {
            expand_into::<T, S>(simd, unpooler, doubling, planes, output, &rows[..1 << (axes - 1)])
        }
    }
}

/// `rows` are the offsets of a window's rows.
#[inline(always)]
fn expand_into<T: Pixel<f32>, S: Simd>(
    simd: S,
    unpooler: &Unpooler,
    doubling: Doubling,
    planes: Range<usize>,
    output: &mut [T],
    rows: &[usize],
) -> bool {
    let unpooling = unpooler.unpooling;
    let lanes = lanes::<f32, S>();
    let [depth, height, width] = doubling.input;
    let [_, output_height, output_width] = doubling.output;
    let values = typed::<T>(unpooler.values.bytes);
    let mut first = planes.start * unpooling.input_plane;
    let lane_numbers = f32::lane_numbers(simd);
    let zero = S::u32s::splat(simd, unpooling.background.into()).bitcast::<S::f32s>();
    for (plane, start) in planes.zip((0..).step_by(unpooling.output_plane)) {
        let output = &mut output[start..];
        if unpooling.output_plane > 2 * rows.len() * unpooling.input_plane {
            unpooler.clear(&mut output[..unpooling.output_plane]);
        }
        let first_index = (plane * unpooling.output_plane) as i64 - unpooling.base(plane);
        let mut placed = S::mask32s::splat(simd, true);
        for z in 0..depth {
            for y in 0..height {
                let row = first..first + width.max(lanes);
                let values = &values[row.clone()];
                let indices = &unpooler.indices[row];
                first += width;
                let start = 2 * (z * output_height + y) * output_width;
                let output = &mut output[start..];
                let base = S::i64s::splat(simd, first_index + start as i64);
                for at in vector_starts(width, lanes) {
                    prefetch(values, at + LOOKAHEAD);
                    prefetch(indices, at + LOOKAHEAD);
                    prefetch(indices, at + LOOKAHEAD + lanes / 2);
                    let (low, high) = indices[at..at + lanes].split_at(lanes / 2);
                    let low = S::i64s::from_slice(simd, low) - base;
                    let high = S::i64s::from_slice(simd, high) - base;
                    let (index, excess) =
                        low.bitcast::<S::u32s>().deinterleave(high.bitcast::<S::u32s>());
                    let within = index - (lane_numbers << 1) - 2 * at as u32;
                    let value = T::load(simd, &values[at..at + lanes]);
                    let values = value.interleave(value);
                    let withins = within.interleave(within - 1);
                    let window = &mut output[2 * at..][..rows[rows.len() - 1] + 2 * lanes];
                    let mut found = S::mask32s::splat(simd, false);
                    for &row in rows {
                        found |= (within - row as u32).simd_lt(2);
                        prefetch(window, row + 4 * LOOKAHEAD);
                        prefetch(window, row + 4 * LOOKAHEAD + lanes);
                        let pixels = &mut window[row..row + 2 * lanes];
                        T::store(
                            simd,
                            withins.0.simd_eq(row as u32).select(values.0, zero),
                            pixels,
                        );
                        T::store(
                            simd,
                            withins.1.simd_eq(row as u32).select(values.1, zero),
                            &mut pixels[lanes..],
                        );
                    }
                    placed &= found & excess.simd_eq(0);
                }
            }
        }
        if (placed | lane_numbers.simd_ge(width.min(lanes) as u32)).any_false() {
            return false;
        }
    }
    true
}
