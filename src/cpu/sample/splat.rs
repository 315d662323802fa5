//! The gradient of the image: each point adds its share to each of its taps.
//!
//! ```text
//! for channel in channels:
//!     for point in points:
//!         for tap in taps:
//!             plane[offsets[point] + deltas[tap]] += weights[tap][point] * upstream[channel][point]
//! ```
//!
//! Points may share pixels, so lanes cannot be points. With a packed image they are channels.

use super::blend::pack;
use super::gradient::Gradient;
use super::taps::Taps;
use super::taps::Weighting;
use super::{Origin, OutputSlice};
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::pack4::PACK;
use crate::simd::prelude::*;
use crate::simd::{Storable, prefetch};

impl<R: Storable> Gradient<'_, R> {
    /// Fills whole planes. Each is summed in one order, whatever the slice. With `packed`, which
    /// has room for the slice's channels, they are summed there.
    pub fn of_image(
        &self,
        mut slice: OutputSlice,
        mut packed: Option<&mut [R]>,
        mut scratch: Scratch,
    ) {
        let sampler = &self.sampler;
        let Origin { item: first_item, channel: first_channel, .. } = slice.origin;
        let kind = sampler.kind(packed.is_some());
        let mut tile = sampler.taps.tile(kind, &mut scratch);
        let shares = scratch.take::<Row<R>>(PACK);
        let level = sampler.level;
        let pack_len = sampler.image.pack_bytes() / size_of::<R>();
        for (index, item) in (first_item..first_item + slice.output.dim().0).enumerate() {
            let mut planes = slice.rows(index).cast::<R>();
            let count = planes.count();
            let channels = first_channel..first_channel + planes.count();
            match &mut packed {
                Some(packed) => packed[..count.div_ceil(PACK) * pack_len].fill(R::of(0.0)),
                None => (0..count).for_each(|channel| planes.row(channel).fill(R::of(0.0))),
            }
            for start in (0..sampler.points).step_by(TILE) {
                let len = TILE.min(sampler.points - start);
                let first = item * sampler.points + start;
                let taps = &sampler.taps.make(first..first + len, Weighting::Plain, &mut tile);
                let upstream =
                    |channel: usize| self.upstream(item, channel.min(channels.end - 1), start, len);
                let Some(packed) = &mut packed else {
                    for (plane, channel) in channels.clone().enumerate() {
                        dispatch!(level, _ => onto_plane(taps, upstream(channel), &mut shares[0], planes.row(plane)));
                    }
                    continue;
                };
                for (channel, sums) in
                    channels.clone().step_by(PACK).zip(packed.chunks_exact_mut(pack_len))
                {
                    let points = &mut shares.as_flattened_mut().as_chunks_mut().0[..len];
                    let rows = std::array::from_fn(|row| {
                        bytemuck::must_cast_slice(upstream(channel + row))
                    });
                    pack::pack::<R, R>(level, rows, R::of(0.0), points);
                    match (taps.deltas.len(), taps.masked) {
                        (4, false) => {
                            dispatch!(level, simd => onto_packs::<R, _, false>(simd, taps, 4, points, sums))
                        }
                        (4, true) => {
                            dispatch!(level, simd => onto_packs::<R, _, true>(simd, taps, 4, points, sums))
                        }
                        (count, _) => {
                            dispatch!(level, simd => onto_packs::<R, _, true>(simd, taps, count, points, sums))
                        }
                    }
                }
            }
            for (first, sums) in (0..count)
                .step_by(PACK)
                .zip(packed.iter().flat_map(|packed| packed.chunks_exact(pack_len)))
            {
                pack::unpack(
                    level,
                    sums,
                    planes.part(first..count.min(first + PACK), 0..planes.len()),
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
fn onto_packs<R: Real, S: Simd, const MASKED: bool>(
    simd: S,
    taps: &Taps<R>,
    count: usize,
    upstream: &[[R; PACK]],
    pixels: &mut [R],
) {
    type Pack4<R, S> = <Vector<R, S> as SimdBase<S>>::Block;
    if const { size_of::<R>() != 4 } {
        unreachable!("packs are f32");
    }
    let offsets = taps.offsets.slice(0, upstream.len().min(TILE));
    let weights = &taps.weights[..count];
    let mut runs = offsets.writer(pixels, &taps.deltas[..count], PACK);
    for (point, upstream) in upstream.iter().enumerate().take(TILE) {
        let upstream = Pack4::<R, S>::from_slice(simd, upstream);
        runs.update(
            point,
            #[inline(always)]
            |tap, pixel| {
                let weight = Pack4::<R, S>::splat(simd, weights[tap][point]);
                let share = if MASKED {
                    weight
                        .simd_eq(weight)
                        .select(weight * upstream, Pack4::<R, S>::splat(simd, R::of(0.0)))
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
