//! The taps of a constant grid, made once.

use super::builder::{TapBuilder, Weighting};
use super::tile::{KernelKind, Taps};
use crate::cpu::scratch::{Row, Scratch, TILE};
use crate::simd::Storable;
use crate::simd::prelude::*;
use crate::spec::PerAxis;
use crate::spec::element::{Element, typed, typed_mut};
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;
use tract_core::internal::*;

/// Taps are several times the size of a grid. Read from main memory, they cost more than they save.
const MAX_BYTES: usize = 16 << 20;

/// What taps depend on, beside the grid. With symbolic sizes, it may differ from call to call.
#[derive(Debug, PartialEq, Eq)]
pub struct TableKey {
    pub kind: KernelKind,
    /// The type of the weights.
    pub precision: Element,
    pub image_sizes: PerAxis<usize>,
    pub items: usize,
    /// Per item.
    pub points: usize,
}

#[derive(Debug)]
pub struct TapTable {
    pub key: TableKey,
    /// For each tile: offsets, nan_bias, the weights and any zeroed weights.
    rows: Tensor,
    masked: Vec<bool>,
}

impl TapTable {
    /// `None` where a table would not pay.
    pub fn new<R: Storable>(
        builder: &TapBuilder<R>,
        key: TableKey,
        mut scratch: Scratch,
    ) -> TractResult<Option<Self>> {
        let rows_each = builder.rows(key.kind);
        let tiles_each = key.points.div_ceil(TILE);
        let size = Scratch::size::<Row<R>>((key.items * tiles_each).saturating_mul(rows_each));
        rule_if!(key.points >= TILE && size <= MAX_BYTES);
        let mut rows = Tensor::zero_aligned::<u8>(&[size], size_of::<[f32; MAX_LANES]>())?;
        let mut masked = vec![];
        let mut tile = builder.tile(key.kind, &mut scratch);
        for (index, rows) in
            typed_mut::<Row<R>>(rows.as_bytes_mut()).chunks_exact_mut(rows_each).enumerate()
        {
            let item = index / tiles_each * key.points;
            let start = index % tiles_each * TILE;
            let taps = builder.make(
                item + start..item + key.points.min(start + TILE),
                Weighting::Plain,
                &mut tile,
            );
            let offsets = cast_slice_mut::<R, R::Index>(&mut rows[0]);
            offsets[..taps.offsets.values().len()].copy_from_slice(taps.offsets.values());
            let made = [taps.nan_bias].into_iter().chain(taps.weights).chain(taps.zeroed);
            rows[1..].iter_mut().zip(made).for_each(|(row, made)| *row = *made);
            masked.push(taps.masked);
        }
        Ok(Some(Self { key, rows, masked }))
    }

    /// `points` counts across items. `None` unless they are one of an item's tiles.
    pub fn get<'t, R: Storable>(
        &'t self,
        builder: &'t TapBuilder<R>,
        points: &Range<usize>,
    ) -> Option<Taps<'t, R>> {
        let item = points.start / self.key.points;
        let start = points.start % self.key.points;
        let count = builder.count();
        if !start.is_multiple_of(TILE) || start + points.len() > self.key.points {
            return None;
        }
        let index = item * self.key.points.div_ceil(TILE) + start / TILE;
        let rows = &typed::<Row<R>>(self.rows.as_bytes())[index * builder.rows(self.key.kind)..]
            [..builder.rows(self.key.kind)];
        let weights = rows[2..].split_at(count).into();
        Some(builder.taps(
            self.key.kind,
            cast_slice(&rows[0]),
            weights,
            &rows[1],
            self.masked[index],
        ))
    }
}
