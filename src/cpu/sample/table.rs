//! The taps of a constant grid, made once.

use super::maker::{TapBuilder, Weighting};
use super::taps::{KernelKind, Taps};
use super::{Pixels, Sampler};
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::Storable;
use crate::simd::prelude::*;
use crate::spec::PerAxis;
use crate::spec::element::{typed, typed_mut};
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;
use tract_core::internal::*;

/// Taps are several times the size of a grid. Read from main memory, they cost more than they save.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct TapTable {
    /// What the taps are for: the kernel, the size of a weight and the image.
    key: (KernelKind, usize, PerAxis<usize>),
    /// Per item.
    points: usize,
    /// For each tile: offsets, nan_bias, the weights and any zeroed weights.
    rows: Tensor,
    masked: Vec<bool>,
}

impl<R: Storable> Sampler<'_, R> {
    fn key(&self, pixels: Pixels) -> (KernelKind, usize, PerAxis<usize>) {
        (self.kind(pixels), size_of::<R>(), self.image.sizes.clone())
    }

    /// `None` where a table would not be read, or would not pay.
    pub fn tabulate(&self, pixels: Pixels, mut scratch: Scratch) -> TractResult<Option<TapTable>> {
        let rows_each = self.taps.rows(self.kind(pixels));
        let tiles_each = self.points.div_ceil(TILE);
        let tiles = self.image.items.len() * tiles_each;
        let size = Scratch::size::<Row<R>>(tiles.saturating_mul(rows_each));
        rule_if!(
            self.points >= TILE
                && size <= MAX_BYTES
                && (self.panels.is_none() || matches!(pixels, Pixels::Packed(_)))
        );
        let mut rows = Tensor::zero_aligned::<u8>(&[size], size_of::<[f32; MAX_LANES]>())?;
        let mut masked = vec![];
        let mut tile = self.taps.tile(self.kind(pixels), &mut scratch);
        for (index, rows) in
            typed_mut::<Row<R>>(rows.as_bytes_mut()).chunks_exact_mut(rows_each).enumerate()
        {
            let item = index / tiles_each * self.points;
            let start = index % tiles_each * TILE;
            let taps = self.taps.make(
                item + start..item + self.points.min(start + TILE),
                Weighting::Plain,
                &mut tile,
            );
            let offsets = cast_slice_mut::<R, R::Index>(&mut rows[0]);
            offsets[..taps.offsets.values().len()].copy_from_slice(taps.offsets.values());
            let made = [taps.nan_bias].into_iter().chain(taps.weights).chain(taps.zeroed);
            rows[1..].iter_mut().zip(made).for_each(|(row, made)| *row = *made);
            masked.push(taps.masked);
        }
        Ok(Some(TapTable { key: self.key(pixels), points: self.points, rows, masked }))
    }
}

impl TapTable {
    /// With symbolic sizes, a later image may differ from the first.
    pub fn serves<R: Storable>(&self, sampler: &Sampler<R>, pixels: Pixels) -> bool {
        self.key == sampler.key(pixels)
    }

    /// `points` counts across items. `None` unless they are one of an item's tiles.
    pub(super) fn get<'t, R: Storable>(
        &'t self,
        maker: &'t TapBuilder<R>,
        points: &Range<usize>,
    ) -> Option<Taps<'t, R>> {
        let item = points.start / self.points;
        let start = points.start % self.points;
        let count = maker.count();
        if !start.is_multiple_of(TILE) || start + points.len() > self.points {
            return None;
        }
        let index = item * self.points.div_ceil(TILE) + start / TILE;
        let rows = &typed::<Row<R>>(self.rows.as_bytes())[index * maker.rows(self.key.0)..]
            [..maker.rows(self.key.0)];
        let weights = rows[2..].split_at(count).into();
        Some(maker.taps(self.key.0, cast_slice(&rows[0]), weights, &rows[1], self.masked[index]))
    }
}
