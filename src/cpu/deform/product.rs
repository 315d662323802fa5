//! The matrix product of a DeformConv, on tract's kernels.
//!
//! Points are the rows of the product and filters its columns. tract's kernels are tall, so a vector
//! of points then lies within one panel.

use crate::simd::prelude::*;
use crate::spec::element::{typed, typed_mut};
use tract_core::internal::*;
use tract_linalg::mmm::{
    AsInputValue, EagerPackedInput, FusedSpec, MMMInputValue, MatMatMul, Query, ScratchSpace,
    Suitable, pick_by_shape, retain_best,
};
use tract_linalg::multithread::{Executor, multithread_tract_scope};
use tract_linalg::pack::PackedFormat;
use tract_linalg::{BinOp, MmmDispatch};

/// The kernel is picked for this many points, so that it suits an image of any size.
const TYPICAL_POINTS: usize = 3840;

/// A tile has up to this many points, and fewer where its panels would pass `TILE_BYTES`.
const TILE_POINTS: usize = 96;
const TILE_BYTES: usize = 128 << 10;

/// Weights and biases, as a kernel takes them.
#[derive(Debug)]
pub struct Filters {
    pub datum_type: DatumType,
    /// Points that are multiplied at once, in whole panels.
    pub tile: usize,
    kernel: Box<dyn MatMatMul>,
    packing: usize,
    panel_format: PackedFormat,
    /// For each group.
    weights: Vec<Box<dyn MMMInputValue>>,
    biases: Vec<Tensor>,
}

/// The best kernel whose panels hold plain values of the query's type.
fn pick_kernel(query: &Query) -> Option<(Box<dyn MatMatMul>, usize, PackedFormat)> {
    let panel_format = |(kernel, packing, _): &Suitable| {
        let format = kernel.packings()[*packing].0.downcast_ref::<PackedFormat>()?;
        (format.dt == query.activation).then(|| format.clone())
    };
    let mut suitable = MmmDispatch::native().suitable(query);
    suitable.retain(|kernel| panel_format(kernel).is_some());
    let picked = MmmDispatch::native().preferred(query, &suitable).or_else(|| {
        retain_best(&mut suitable);
        suitable.get(pick_by_shape(query, &suitable).unwrap_or(0)).cloned()
    })?;
    let format = panel_format(&picked)?;
    Some((picked.0, picked.1, format))
}

impl Filters {
    /// `weights` is `[filters, channels, kernel...]`, and not empty. `datum_type` is f32 or f64.
    pub fn new(
        datum_type: DatumType,
        weights: &Tensor,
        bias: Option<&Tensor>,
        groups: usize,
    ) -> TractResult<Self> {
        let count = weights.shape()[0] / groups;
        let channels = weights.shape()[1];
        let depth = weights.len() / (groups * count);
        let query = Query::plain(datum_type, Some(TYPICAL_POINTS), Some(depth), Some(count));
        let (kernel, packing, panel_format) =
            pick_kernel(&Query { allow_extractor: false, ..query })
                .with_context(|| format!("tract has no matmul kernel for {datum_type:?}"))?;
        let most_points = TILE_POINTS.min(TILE_BYTES / datum_type.size_of() / depth);
        let tile = (most_points / kernel.mr()).max(1) * kernel.mr();

        // The samples of a tap are made together, so its channels are neighbours.
        let weights = weights.cast_to_dt(datum_type)?.into_owned();
        let weights = weights.into_shape(&[groups, count, channels, depth / channels])?;
        let weights = weights.move_axis(3, 2)?.into_shape(&[groups * count, depth])?;
        let part = |all: &Tensor, group| all.slice(0, group * count, (group + 1) * count);
        let pack = |group| kernel.packings()[packing].1.prepare_one(&part(&weights, group)?, 1, 0);
        let weights = (0..groups).map(pack).collect::<TractResult<_>>()?;
        let bias = match bias {
            Some(bias) => bias.cast_to_dt(datum_type)?.into_owned(),
            None => Tensor::zero_dt(datum_type, &[groups * count])?,
        };
        let biases = (0..groups).map(|group| part(&bias, group)).collect::<TractResult<_>>()?;
        Ok(Self { datum_type, tile, kernel, packing, panel_format, weights, biases })
    }
}

/// The samples of a tile. A panel is `[sample, point]`, for a few of its points.
pub struct Panels<'a, R> {
    pub values: &'a mut [R],
    /// In one panel.
    pub points: usize,
    pitch: usize,
}

impl<R: Real> Panels<'_, R> {
    #[inline(always)]
    pub fn place(&self, row: usize, point: usize) -> usize {
        point / self.points * self.pitch + row * self.points + point % self.points
    }

    /// Stores a vector in each of as many rows as it has lanes, starting `row` rows after `place`. The
    /// vectors lie within one panel.
    #[inline(always)]
    pub fn put_square<S: Simd>(&mut self, place: usize, row: usize, square: &[R::Vector<S>]) {
        let rows = &mut self.values[place + row * self.points..];
        for (row, vector) in square[..lanes::<R, S>()].iter().enumerate() {
            R::write::<S>(*vector, rows, row * self.points);
        }
    }

    /// Stores `values` for the points from `first` on, as far as they are below `end`.
    #[inline(always)]
    pub fn put(&mut self, row: usize, first: usize, values: &[R], end: usize) {
        if self.points.is_multiple_of(values.len()) {
            let place = self.place(row, first);
            return self.values[place..][..values.len()].copy_from_slice(values);
        }
        for (point, &value) in (first..end).zip(values) {
            self.values[self.place(row, point)] = value;
        }
    }
}

/// What one thread multiplies in.
pub struct Product<'a> {
    filters: &'a Filters,
    panels: EagerPackedInput,
    /// `[filter, point]`.
    sums: Tensor,
    scratch: Box<dyn ScratchSpace>,
}

impl<'a> Product<'a> {
    pub fn new(filters: &'a Filters) -> TractResult<Self> {
        let weights = &filters.weights[0];
        Ok(Self {
            filters,
            panels: filters.panel_format.new_packed_buffer(weights.k(), filters.tile)?,
            sums: Tensor::zero_dt(filters.datum_type, &[weights.mn(), filters.tile])?,
            // SAFETY: it only allocates.
            scratch: unsafe { filters.kernel.allocate_scratch_space() },
        })
    }

    pub fn panels<R: Real>(&mut self) -> TractResult<Panels<'_, R>> {
        let bytes = Arc::get_mut(&mut self.panels.packed).context("the panels are shared")?;
        Ok(Panels {
            values: typed_mut(bytes.as_bytes_mut()),
            points: self.filters.panel_format.r,
            pitch: self.panels.panel_bytes / size_of::<R>(),
        })
    }

    /// The sums `[filter, point]` of the panels, under the filters of a group.
    pub fn multiply<R: Real>(&mut self, group: usize) -> TractResult<&[R]> {
        let Filters { kernel, packing, weights, biases, tile, .. } = self.filters;
        let weights = &*weights[group];
        // SAFETY: `sums` has a row of `tile` values of the kernel's type for each filter, and nothing
        // else touches it until the kernel has run.
        let store = unsafe { kernel.c_view(Some(1), Some(0)).wrap(&mut self.sums.view_mut()) };
        let steps = [
            FusedSpec::AddMatMul {
                a: AsInputValue::Borrowed(&self.panels),
                b: AsInputValue::Borrowed(weights),
                packing: *packing,
            },
            FusedSpec::BinPerCol(biases[group].view(), BinOp::Add),
            FusedSpec::Store(store),
        ];
        // The tiles are shared out already.
        multithread_tract_scope(Executor::SingleThread, || {
            // SAFETY: both operands were packed in this packing's formats, with these dimensions and
            // one depth. There is a bias for each filter, and the scratch is this kernel's.
            unsafe {
                kernel.run_with_scratch_space(*tile, weights.mn(), &mut *self.scratch, &steps)
            }
        })?;
        Ok(typed(self.sums.as_bytes()))
    }
}
