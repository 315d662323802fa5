//! A pass along an outer axis, whose time does not depend on the length of the window (van Herk,
//! Gil and Werman).
//!
//! ```text
//! for window in windows:
//!     if window.start >= split:
//!         split = window.end
//!         for tap in window, backwards: tails[tap] = max(input[tap], tails[tap + 1])
//!     head = max(input[split..window.end]), continued from the last window
//!     output = max(tails[window.start], head)
//! ```
//!
//! A lane is a column, as in `columns.rs`. Each element enters one tail and one head, and the
//! earlier side of each comparison wins a tie.

use super::best::{Best, Maxima, level_for};
use super::columns::OuterPass;
use crate::simd::prelude::*;

/// `tails` has room for a vector for each tap of a window.
pub fn slide<R: Real, const INDICES: bool>(
    level: Level,
    pass: OuterPass,
    from: &mut Maxima<R>,
    tails: &mut Maxima<R>,
    to: &mut Maxima<R>,
) {
    dispatch!(level_for::<R, INDICES>(level), simd => slide_at::<R, _, INDICES>(simd, pass, from, tails, to));
}

#[inline(always)]
fn slide_at<R: Real, S: Simd, const INDICES: bool>(
    simd: S,
    pass: OuterPass,
    from: &mut Maxima<R>,
    tails: &mut Maxima<R>,
    to: &mut Maxima<R>,
) {
    let OuterPass { axis, inner, .. } = pass;
    let from = &from.reborrow();
    let tails = &mut tails.reborrow();
    let to = &mut to.reborrow();
    let lanes = lanes::<R, S>();
    let empty = Best::<R, S, INDICES>::empty(simd);
    let pitch = axis.dilation.wrapping_mul(inner);
    for outer in 0..pass.outer {
        for column in (0..inner).step_by(lanes) {
            // Only windows that are a multiple of the dilation apart are sure to share their taps.
            for first_output in 0..axis.dilation.min(axis.output) {
                // Taps are numbered from the first of this window, which may be in the padding.
                let real = axis.lattice(first_output);
                let origin =
                    ((outer * axis.input) as i64 + axis.coordinate(first_output, 0)) as usize;
                let origin = origin.wrapping_mul(inner).wrapping_add(column);
                let place = |tap: u64| origin.wrapping_add((tap as usize).wrapping_mul(pitch));
                let mut split = 0;
                let mut head = empty;
                let mut head_end = 0;
                let mut first_tap = 0;
                for output in (first_output..axis.output).step_by(axis.dilation) {
                    let start = first_tap.max(real.start);
                    let end = (first_tap + axis.kernel as u64).min(real.end);
                    first_tap += axis.stride as u64;
                    let tail_at = |split: u64, tap: u64| (split - 1 - tap) as usize * lanes;
                    if start >= split {
                        split = end;
                        head = empty;
                        head_end = end;
                        let mut tail = empty;
                        for tap in (start..end).rev() {
                            let [element] = from.read(simd, place(tap));
                            tail = element.or(tail);
                            tails.write([tail], tail_at(split, tap));
                        }
                    }
                    while head_end < end {
                        let [element] = from.read(simd, place(head_end));
                        head = head.or(element);
                        head_end += 1;
                    }
                    let [tail] =
                        if start < end { tails.read(simd, tail_at(split, start)) } else { [empty] };
                    let target = (outer * axis.output + output) * inner + column;
                    to.write_some(tail.or(head), inner - column, target);
                }
            }
        }
    }
}
