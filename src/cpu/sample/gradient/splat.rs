//! Adds the shares of a tile's points to their taps.
//!
//! Points may share pixels, so a vector of points cannot be added at once. Points are also taken
//! several apart: a load has to wait for a neighbouring point's store to the same pixel.

use super::inputs::read_padded;
use crate::cpu::sample::taps::Taps;
use crate::cpu::scratch::{ROW, TILE};
use crate::simd::prefetch;
use crate::simd::prelude::*;
use std::ops::Range;

/// From one point to the next that is taken.
const APART: usize = 4;

/// Points that go through all their taps together, so that their packed pixels stay in the L1 cache.
const STRETCH: usize = 96;

/// Shares are computed in vectors, and two neighbouring taps are added with one load and one store.
/// `shares` has room for two rows.
pub fn onto_plane<R: Real>(
    level: Level,
    taps: &Taps<R>,
    len: usize,
    upstream: &[R],
    shares: &mut [R],
    plane: &mut [R],
) {
    match taps.run % 2 {
        0 => {
            dispatch!(level, simd => add_runs::<R, _, 2>(simd, taps, len, upstream, shares, plane))
        }
        _ => {
            dispatch!(level, simd => add_runs::<R, _, 1>(simd, taps, len, upstream, shares, plane))
        }
    }
}

/// A lane is a channel. `upstream` and the pack have `pack_channels` of them: a vector or a block.
pub fn onto_pack<R: Real>(
    level: Level,
    taps: &Taps<R>,
    pack_channels: usize,
    upstream: &[R],
    pack: &mut [R],
) {
    #[inline(always)]
    fn add<R: Real, S: Simd, const STEP: usize>(
        simd: S,
        taps: &Taps<R>,
        pack_channels: usize,
        upstream: &[R],
        pack: &mut [R],
    ) {
        match pack_channels == lanes::<R, S>() {
            true => add_vectors::<R, S, R::Vector<S>, STEP>(simd, taps, upstream, pack),
            false => add_vectors::<R, S, <R::Vector<S> as SimdBase<S>>::Block, STEP>(
                simd, taps, upstream, pack,
            ),
        }
    }
    match taps.run % 2 {
        0 => dispatch!(level, simd => add::<R, _, 2>(simd, taps, pack_channels, upstream, pack)),
        _ => dispatch!(level, simd => add::<R, _, 1>(simd, taps, pack_channels, upstream, pack)),
    }
}

/// 0 under a masked tap, even if `upstream` is not finite.
#[inline(always)]
fn share<R: Real, S: Simd, V: SimdBase<S, Element = R>>(weight: V, upstream: V) -> V {
    weight.simd_eq(weight).select(weight * upstream, V::splat(weight.token(), R::of(0.0)))
}

#[inline(always)]
fn for_each_apart(points: Range<usize>, mut visit: impl FnMut(usize)) {
    for mut point in points.start..points.start + APART {
        while point < points.end {
            visit(point);
            point += APART;
        }
    }
}

#[inline(always)]
fn add_runs<R: Real, S: Simd, const STEP: usize>(
    simd: S,
    taps: &Taps<R>,
    len: usize,
    upstream: &[R],
    shares: &mut [R],
    plane: &mut [R],
) {
    let lanes = lanes::<R, S>();
    let len = len.min(TILE);
    let offsets = taps.offsets.slice(0, len);
    let shares = &mut shares[..2 * ROW];
    for (deltas, weights) in
        taps.deltas.as_chunks::<STEP>().0.iter().zip(taps.weights.as_chunks::<STEP>().0)
    {
        for start in (0..len).step_by(lanes) {
            prefetch(upstream, start + TILE);
            let factors = read_padded::<R, S>(simd, &upstream[start..]);
            let mut products = [factors; 2];
            for (product, weights) in products.iter_mut().zip(weights) {
                *product = share(R::read(simd, weights, start), factors);
            }
            if STEP == 2 {
                products = products[0].interleave(products[1]).into();
            }
            for (vector, values) in products[..STEP].iter().enumerate() {
                R::write::<S>(*values, shares, STEP * start + vector * lanes);
            }
        }
        let shares = &shares.as_chunks::<STEP>().0[..len];
        let mut writer = offsets.writer(&mut plane[deltas[0]..], STEP);
        for_each_apart(
            0..len,
            #[inline(always)]
            |point| {
                let pixels = writer.at(point);
                // Both are read before either is written, so that they compile to one vector.
                let first = pixels[0] + shares[point][0];
                let last = pixels[STEP - 1] + shares[point][STEP - 1];
                pixels[0] = first;
                pixels[STEP - 1] = last;
            },
        );
    }
}

#[inline(always)]
fn add_vectors<R: Real, S: Simd, V: SimdBase<S, Element = R>, const STEP: usize>(
    simd: S,
    taps: &Taps<R>,
    upstream: &[R],
    pack: &mut [R],
) {
    let lanes = V::LEN;
    let len = (upstream.len() / lanes).min(TILE);
    let offsets = taps.offsets.slice(0, len);
    for first in (0..len).step_by(STRETCH) {
        for (deltas, weights) in
            taps.deltas.as_chunks::<STEP>().0.iter().zip(taps.weights.as_chunks::<STEP>().0)
        {
            let mut writer = offsets.writer(&mut pack[deltas[0]..], STEP * lanes);
            for_each_apart(
                first..len.min(first + STRETCH),
                #[inline(always)]
                |point| {
                    let factors = V::from_slice(simd, &upstream[point * lanes..][..lanes]);
                    let pixels = writer.at(point);
                    for (weights, pixel) in weights.iter().zip(pixels.chunks_exact_mut(lanes)) {
                        let share = share(V::splat(simd, weights[point]), factors);
                        (V::from_slice(simd, pixel) + share).store_slice(pixel);
                    }
                },
            );
        }
    }
}
