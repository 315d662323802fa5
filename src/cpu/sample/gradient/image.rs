//! The gradient of the image: each point adds its share to each of its taps.
//!
//! ```text
//! for channel in channels:
//!     for point in points:
//!         for tap in taps:
//!             plane[offsets[point] + deltas[tap]] += weights[tap][point] * upstream[channel][point]
//! ```

use super::inputs::{GROUP, Gradient};
use super::splat;
use crate::cpu::sample::blend::{FillPack, SamplePrecision, relayout};
use crate::cpu::sample::output_slice::{Origin, OutputSlice};
use crate::cpu::sample::taps::{Form, Taps, Tile, Weighting};
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::RowsMut;
use std::ops::Range;

impl<R: SamplePrecision> Gradient<'_, R> {
    /// Fills whole planes. Each is summed in one order, whatever the slice.
    pub fn of_image(&self, mut slice: OutputSlice, mut scratch: Scratch) {
        let mut tile = self.taps.tile(&mut scratch);
        for index in 0..slice.output.dim().0 {
            let origin = Origin { item: slice.origin.item + index, ..slice.origin };
            let mut planes = slice.rows(index).cast::<R>();
            let Some(pack) = self.pack else {
                self.fill_planes(origin, planes, &mut tile, Scratch(&mut *scratch.0));
                continue;
            };
            for first in (0..planes.count()).step_by(GROUP) {
                let group = planes.part(first..planes.count().min(first + GROUP), 0..planes.len());
                let origin = Origin { channel: origin.channel + first, ..origin };
                self.fill_through_packs(pack, origin, group, &mut tile, Scratch(&mut *scratch.0));
            }
        }
    }

    /// Calls `add` with the points and taps of each tile of an item, and with the elements that no
    /// earlier tile has reached. Cleared only then, they are still in the cache when they are added to.
    fn for_each_tile(
        &self,
        item: usize,
        elements: usize,
        tile: &mut Tile<R>,
        mut add: impl FnMut(Range<usize>, &Taps<R>, Range<usize>),
    ) {
        let pixel_stride = self.taps.axes[0].stride;
        let mut cleared = 0;
        for start in (0..self.points).step_by(TILE) {
            let end = self.points.min(start + TILE);
            let first = item * self.points;
            let taps =
                &self.taps.make(first + start..first + end, Form::Masked, Weighting::Plain, tile);
            let reach = match end == self.points {
                true => elements,
                false => cleared.max(taps.offsets.max() + taps.furthest() + pixel_stride),
            };
            add(start..end, taps, cleared..reach);
            cleared = reach;
        }
    }

    fn fill_planes(
        &self,
        origin: Origin,
        mut planes: RowsMut<R>,
        tile: &mut Tile<R>,
        mut scratch: Scratch,
    ) {
        let shares = scratch.take::<Row<R>>(2).as_flattened_mut();
        self.for_each_tile(origin.item, planes.len(), tile, |points, taps, fresh| {
            for channel in 0..planes.count() {
                let plane = planes.row(channel);
                plane[fresh.clone()].fill(R::of(0.0));
                let upstream = self.upstream(origin.item, origin.channel + channel, points.start);
                splat::onto_plane(self.level, taps, points.len(), upstream, shares, plane);
            }
        });
    }

    fn fill_through_packs(
        &self,
        pack: FillPack<R>,
        origin: Origin,
        mut planes: RowsMut<R>,
        tile: &mut Tile<R>,
        mut scratch: Scratch,
    ) {
        let upstream = scratch.take::<Row<R>>(self.pack_channels).as_flattened_mut();
        let packs = scratch.take::<R>(self.packs_in_group() * self.pack_len());
        let channels = (0..planes.count()).step_by(self.pack_channels);
        self.for_each_tile(
            origin.item,
            planes.len() * self.pack_channels,
            tile,
            |points, taps, fresh| {
                for (channel, pixels) in
                    channels.clone().zip(packs.chunks_exact_mut(self.pack_len()))
                {
                    pixels[fresh.clone()].fill(R::of(0.0));
                    self.pack_upstream(
                        pack,
                        origin.item,
                        origin.channel + channel,
                        points.clone(),
                        upstream,
                    );
                    splat::onto_pack(
                        self.level,
                        taps,
                        self.pack_channels,
                        &upstream[..points.len() * self.pack_channels],
                        pixels,
                    );
                }
            },
        );
        for (channel, pixels) in channels.zip(packs.chunks_exact(self.pack_len())) {
            let rows = planes
                .part(channel..planes.count().min(channel + self.pack_channels), 0..planes.len());
            relayout::to_rows(self.level, self.pack_channels, pixels, rows);
        }
    }
}
