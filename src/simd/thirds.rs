//! Takes every third element of three vectors.
//!
//! No count of lanes is a multiple of 3, so each lane is wanted from exactly one of the vectors.

use super::real::{Real, lanes};
use fearless_simd::prelude::*;

/// Elements `phase`, `phase + 3` and so on, each in the lane where it was. `phase` is a constant.
#[inline(always)]
pub fn blend<R: Real, S: Simd>([a, b, c]: [R::Vector<S>; 3], phase: usize) -> R::Vector<S> {
    let phases = R::Indices::<S>::from_fn(
        a.token(),
        #[inline(always)]
        |lane| R::index((lane % 3) as i64),
    );
    let phase_in = |vector: usize| R::index(((phase + 2 * vector * lanes::<R, S>()) % 3) as i64);
    phases.simd_eq(phase_in(0)).select(a, phases.simd_eq(phase_in(1)).select(b, c))
}

/// As `blend`, with the elements in order.
#[inline(always)]
pub fn in_order<R: Real, S: Simd>(vectors: [R::Vector<S>; 3], phase: usize) -> R::Vector<S> {
    let size = size_of::<R>();
    let source = |byte: usize| (3 * (byte / size) + phase) % lanes::<R, S>() * size + byte % size;
    let sources = S::u8s::from_fn(vectors[0].token(), |byte| source(byte) as u8);
    blend::<R, S>(vectors, phase).swizzle_dyn(sources)
}
