//! Vectors at the end of a slice, which may be too short for them.

use super::real::{MAX_LANES, Real, lanes};
use fearless_simd::prelude::*;

/// The vector at `start`, with zeros past the end of `values`.
#[inline(always)]
pub fn read_padded<R: Real, S: Simd>(simd: S, values: &[R], start: usize) -> R::Vector<S> {
    match values.get(start..start + lanes::<R, S>()) {
        Some(whole) => R::read(simd, whole, 0),
        None => R::read(simd, &padded(&values[start..]), 0),
    }
}

/// Stores as many lanes as `values` has room for from `start` on.
#[inline(always)]
pub fn write_clipped<R: Real, S: Simd>(vector: R::Vector<S>, values: &mut [R], start: usize) {
    match values.get_mut(start..start + lanes::<R, S>()) {
        Some(whole) => R::write::<S>(vector, whole, 0),
        None => {
            let mut whole = [R::zeroed(); MAX_LANES];
            R::write::<S>(vector, &mut whole, 0);
            clip(&whole, &mut values[start..]);
        }
    }
}

#[cold]
#[inline(never)]
fn padded<R: Real>(values: &[R]) -> [R; MAX_LANES] {
    let mut whole = [R::zeroed(); MAX_LANES];
    whole[..values.len()].copy_from_slice(values);
    whole
}

#[cold]
#[inline(never)]
fn clip<R: Real>(whole: &[R; MAX_LANES], values: &mut [R]) {
    values.copy_from_slice(&whole[..values.len()]);
}
