//! The gradient of the image: each point adds its share to each of its taps.

use super::gradient::Gradient;
use super::maker::Weighting;
use super::taps::{Reader, Taps};
use super::{Part, pack};
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::prelude::*;
use crate::simd::quad::QUAD;
use crate::simd::{Storable, prefetch};

impl<R: Storable> Gradient<'_, R> {
    /// Fills whole planes. Each is summed in one order, whatever the part. With `packed`, which
    /// has room for the part's channels, they are summed there.
    pub fn of_image(&self, mut part: Part, mut packed: Option<&mut [R]>, mut scratch: Scratch) {
        let (sampler, [first_item, first_channel, _]) = (&self.sampler, part.origin);
        let reader = if packed.is_some() { Reader::Quads } else { Reader::Planar };
        let (mut tile, shares) =
            (sampler.taps.tile(reader, &mut scratch), scratch.take::<Row<R>>(QUAD));
        let (level, quad_len) = (sampler.level, sampler.image.quad_bytes() / size_of::<R>());
        for (index, item) in (first_item..first_item + part.output.dim().0).enumerate() {
            let mut planes = part.lines(index).cast::<R>();
            let (count, channels) = (planes.count(), first_channel..first_channel + planes.count());
            match &mut packed {
                Some(packed) => packed[..count.div_ceil(QUAD) * quad_len].fill(R::of(0.0)),
                None => (0..count).for_each(|channel| planes.line(channel).fill(R::of(0.0))),
            }
            for start in (0..sampler.points).step_by(TILE) {
                let (len, first) =
                    (TILE.min(sampler.points - start), item * sampler.points + start);
                let taps = &sampler.taps.make(first..first + len, Weighting::Plain, &mut tile);
                let upstream =
                    |channel: usize| self.upstream(item, channel.min(channels.end - 1), start, len);
                let Some(packed) = &mut packed else {
                    for (plane, channel) in channels.clone().enumerate() {
                        dispatch!(level, _ => onto_plane(taps, upstream(channel), &mut shares[0], planes.line(plane)));
                    }
                    continue;
                };
                for (channel, quad) in
                    channels.clone().step_by(QUAD).zip(packed.chunks_exact_mut(quad_len))
                {
                    let points = &mut shares.as_flattened_mut().as_chunks_mut().0[..len];
                    let rows = std::array::from_fn(|row| {
                        bytemuck::must_cast_slice(upstream(channel + row))
                    });
                    pack::pack::<R, R>(level, rows, R::of(0.0), points);
                    match (taps.deltas.len(), taps.masked) {
                        (4, false) => {
                            dispatch!(level, simd => onto_quads::<R, _, false>(simd, taps, 4, points, quad))
                        }
                        (4, true) => {
                            dispatch!(level, simd => onto_quads::<R, _, true>(simd, taps, 4, points, quad))
                        }
                        (count, _) => {
                            dispatch!(level, simd => onto_quads::<R, _, true>(simd, taps, count, points, quad))
                        }
                    }
                }
            }
            for (first, quad) in (0..count)
                .step_by(QUAD)
                .zip(packed.iter().flat_map(|packed| packed.chunks_exact(quad_len)))
            {
                pack::unpack(
                    level,
                    quad,
                    planes.part(first..count.min(first + QUAD), 0..planes.len()),
                );
            }
        }
    }
}

/// Tap by tap, successive additions seldom meet.
#[inline(always)]
fn onto_plane<R: Real>(taps: &Taps<R>, upstream: &[R], shares: &mut Row<R>, plane: &mut [R]) {
    let offsets = taps.offsets.slice(0, upstream.len());
    for line in (0..upstream.len()).step_by(MAX_LANES) {
        prefetch(upstream, line + TILE);
        prefetch(plane, offsets.get(line) + taps.furthest() + TILE);
    }
    for (&delta, weights) in taps.deltas.iter().zip(taps.weights) {
        for ((share, &weight), &upstream) in shares.iter_mut().zip(weights).zip(upstream) {
            *share =
                if weight.partial_cmp(&weight).is_some() { weight * upstream } else { R::of(0.0) };
        }
        let mut runs = offsets.writer(&mut plane[delta..], &[0], 1);
        for (point, &share) in shares[..upstream.len()].iter().enumerate() {
            runs.update(point, |_, pixel| pixel[0] += share);
        }
    }
}

#[inline(always)]
fn onto_quads<R: Real, S: Simd, const MASKED: bool>(
    simd: S,
    taps: &Taps<R>,
    count: usize,
    upstream: &[[R; QUAD]],
    pixels: &mut [R],
) {
    type Quad<R, S> = <Vector<R, S> as SimdBase<S>>::Block;
    if const { size_of::<R>() != 4 } {
        unreachable!("quads are f32");
    }
    let (offsets, weights) =
        (taps.offsets.slice(0, upstream.len().min(TILE)), &taps.weights[..count]);
    let mut runs = offsets.writer(pixels, &taps.deltas[..count], QUAD);
    for (point, upstream) in upstream.iter().enumerate().take(TILE) {
        let upstream = Quad::<R, S>::from_slice(simd, upstream);
        runs.update(
            point,
            #[inline(always)]
            |tap, pixel| {
                let weight = Quad::<R, S>::splat(simd, weights[tap][point]);
                let share = if MASKED {
                    weight
                        .simd_eq(weight)
                        .select(weight * upstream, Quad::<R, S>::splat(simd, R::of(0.0)))
                } else {
                    weight * upstream
                };
                let mut sum = share;
                sum.as_mut_slice().copy_from_slice(pixel);
                pixel.copy_from_slice((sum + share).as_slice());
            },
        );
    }
}
