//! Taps that are made once and read many times: in every run if the grid is a constant, or for every
//! pack of an image.

use super::builder::{Form, TapBuilder, Weighting};
use super::tile::{Taps, Tile};
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::Storable;
use crate::spec::element::{typed, typed_mut};
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;

/// The same points of some items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TapTable {
    /// Counted across items.
    pub first: usize,
    pub items: usize,
    /// For each item. With several items, these are all their points.
    pub points: usize,
    /// For each point.
    pub taps: usize,
}

impl TapTable {
    /// A tile has a row of offsets, and one of weights for each tap.
    fn tile_rows(&self) -> usize {
        1 + self.taps
    }

    pub fn size<R>(&self) -> usize {
        let tiles = self.items * self.points.div_ceil(TILE);
        Scratch::size::<Row<R>>(tiles.saturating_mul(self.tile_rows()))
    }

    /// Returns false if a tile's taps cannot be zeroed, which a table needs.
    pub fn fill<R: Storable>(
        &self,
        builder: &TapBuilder<R>,
        spare: &mut Tile<R>,
        bytes: &mut [u8],
    ) -> bool {
        let tiles_each = self.points.div_ceil(TILE);
        let rows = typed_mut::<Row<R>>(&mut bytes[..self.size::<R>()]);
        rows.chunks_exact_mut(self.tile_rows()).enumerate().all(|(index, rows)| {
            let (offsets, weights) = rows.split_at_mut(1);
            let mut tile = Tile {
                coordinates: &mut *spare.coordinates,
                nan_bias: &mut *spare.nan_bias,
                offsets: &mut cast_slice_mut(offsets)[0],
                weights,
            };
            let item = self.first + index / tiles_each * self.points;
            let start = index % tiles_each * TILE;
            let points = item + start..item + self.points.min(start + TILE);
            !builder.make(points, Form::Zeroed, Weighting::Plain, &mut tile).are_masked()
        })
    }

    /// `points` counts across items. `None` unless they are one of the table's tiles.
    pub fn get<'t, R: Storable>(
        &self,
        builder: &'t TapBuilder<R>,
        bytes: &'t [u8],
        points: &Range<usize>,
    ) -> Option<Taps<'t, R>> {
        let item = (points.start - self.first) / self.points;
        let start = (points.start - self.first) % self.points;
        if !start.is_multiple_of(TILE) || points.len() != TILE.min(self.points - start) {
            return None;
        }
        let index = item * self.points.div_ceil(TILE) + start / TILE;
        let rows = &typed::<Row<R>>(&bytes[..self.size::<R>()])[index * self.tile_rows()..];
        let (offsets, weights) = rows[..self.tile_rows()].split_at(1);
        Some(builder.zeroed(points.len(), &cast_slice(offsets)[0], weights))
    }
}
