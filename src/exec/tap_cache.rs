//! Keeps the taps of a constant grid from run to run.

use crate::cpu::sample::{SamplePrecision, Sampler, TapTable};
use crate::cpu::scratch::Scratch;
use crate::host::buffers::Buffers;
use crate::simd::MAX_LANES;
use crate::spec::PerAxis;
use crate::spec::element::Element;
use std::sync::OnceLock;
use tract_core::internal::*;

/// Taps are several times the size of a grid. Read from main memory, they cost more than they save.
const MAX_BYTES: usize = 16 << 20;

/// Filled by the first run.
#[derive(Debug, Default)]
pub struct TapCache(OnceLock<Option<(Key, Tensor)>>);

/// What taps depend on, beside the grid. With symbolic sizes, it may differ from call to call.
#[derive(Debug, PartialEq, Eq)]
struct Key {
    table: TapTable,
    precision: Element,
    /// The offsets of a tile end in a spare vector.
    lanes: usize,
    image_sizes: PerAxis<usize>,
    pixel_stride: usize,
}

/// Ops are equal whatever they have cached.
impl PartialEq for TapCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for TapCache {}

/// A copy of an op may be given another grid.
impl Clone for TapCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl TapCache {
    /// `None` if a table would not pay, or if the first call had other sizes than this one.
    pub(super) fn table<R: SamplePrecision>(
        &self,
        buffers: &Buffers,
        sampler: &Sampler<R>,
    ) -> TractResult<Option<(TapTable, &[u8])>> {
        rule_if_some!(table = sampler.whole_table().filter(|table| table.size::<R>() <= MAX_BYTES));
        let image = sampler.image;
        let key = || Key {
            table,
            precision: R::ELEMENT,
            lanes: crate::simd::lane_count::<R>(sampler.method.level),
            image_sizes: image.sizes.clone(),
            pixel_stride: sampler.method.pixel_stride(image),
        };
        if self.0.get().is_none() {
            let mut scratch = buffers.scratch(sampler.scratch_size())?;
            let mut bytes =
                Tensor::zero_aligned::<u8>(&[table.size::<R>()], size_of::<[f32; MAX_LANES]>())?;
            let is_filled = sampler.fill_table(table, bytes.as_bytes_mut(), Scratch(&mut scratch));
            self.0.get_or_init(|| is_filled.then(|| (key(), bytes)));
        }
        let cached = self.0.get().and_then(Option::as_ref).filter(|(cached, _)| *cached == key());
        Ok(cached.map(|(_, bytes)| (table, bytes.as_bytes())))
    }
}
