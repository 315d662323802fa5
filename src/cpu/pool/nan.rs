//! With indices, the last NaN of a window is its maximum. NaN is rare, so no kernel knows the rule.
//!
//! A chunk that has one is pooled a second time, with each NaN replaced by a number that grows with
//! its offset, and all else by 0. The windows whose maximum is not 0 are then overwritten.

use super::best::Maxima;
use super::keys::{Halves, Keys};
use super::sink::PoolOutput;
use crate::simd::prelude::*;
use crate::spec::element::{Element, typed};
use bytemuck::cast;

pub fn occurs(level: Level, element: Element, bytes: &[u8]) -> bool {
    match element {
        Element::F32 => dispatch!(level, simd => in_floats::<f32, _>(simd, typed(bytes))),
        Element::F64 => dispatch!(level, simd => in_floats::<f64, _>(simd, typed(bytes))),
        Element::F16 | Element::Bf16 => {
            let magnitudes = typed::<u16>(bytes).iter().map(|bits| (bits & !Halves::SIGN) as i16);
            dispatch!(level, _ => magnitudes.fold(0, i16::max)) as u16
                > Halves::of(element).infinity
        }
        _ => false,
    }
}

#[inline(always)]
fn in_floats<R: Real, S: Simd>(simd: S, values: &[R]) -> bool {
    const VECTORS: usize = 8;
    let lanes = lanes::<R, S>();
    let blocks = values.chunks_exact(VECTORS * lanes);
    let has_nan = |values: &[R]| values.iter().any(|&value| value.into().is_nan());
    let rest = blocks.remainder();
    let mut sums = [R::splat(simd, 0.0); VECTORS];
    for block in blocks {
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum += R::read(simd, block, vector * lanes);
        }
    }
    let mut total = sums[0];
    for &sum in &sums[1..] {
        total += sum;
    }
    // Infinities of both signs add up to NaN too.
    has_nan(if total.is_nan().any_true() { values } else { rest })
}

/// The bits of the rank of offset 0: the least normal float. Greater bits are greater floats.
fn first_rank<R: Real>() -> u64 {
    if size_of::<R>() == 4 {
        f32::MIN_POSITIVE.to_bits().into()
    } else {
        f64::MIN_POSITIVE.to_bits()
    }
}

/// Replaces each NaN by its rank, and all else by 0.
pub fn rank<R: Real>(values: &mut [R]) {
    for (bits, value) in (first_rank::<R>()..).zip(values) {
        *value = cast(R::index(if (*value).into().is_nan() { bits as i64 } else { 0 }));
    }
}

/// Overwrites the windows that hold a NaN, given the maxima of the ranks of `input`. Its elements
/// have `size` bytes.
pub fn restore<R: Real>(
    ranks: &Maxima<R>,
    input: &[u8],
    size: usize,
    first_index: i64,
    output: PoolOutput,
) {
    let maxima = ranks.values.iter().zip(&*ranks.positions);
    let targets = output.values.chunks_exact_mut(size).zip(output.indices);
    for ((&rank, &position), (value, index)) in maxima.zip(targets) {
        if rank > R::of(0.0) {
            let offset = (cast::<R, R::Index>(rank).into() - first_rank::<R>()) as usize;
            value.copy_from_slice(&input[offset * size..][..size]);
            *index = first_index + position.into() as i64;
        }
    }
}
