//! Max pooling, on chunks that stay in cache.
//!
//! ```text
//! for output in outputs:
//!     for tap in window, in row-major order:
//!         if input[tap] > best: (best, position) = (input[tap], tap)
//! ```
//!
//! A lane is one output of a row. A small window is pooled in one pass over its rows. A large one is
//! pooled one axis at a time from the innermost, which costs the sum of its sides rather than their
//! product, and keeps "the first maximum in row-major order wins". With indices, the last NaN wins.
//! Without them, NaN is skipped.

mod best;
mod chunks;
mod columns;
mod rows;

use super::scratch::Scratch;
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, Storable};
use crate::spec::element::{Elements, typed};
use crate::spec::pooling::{PoolAxis, Pooling};
use best::Maxima;
use chunks::{Chunk, Chunks};
use columns::ColumnPass;
use rows::{InputRow, MARGIN, RowPass, Upcoming};
use std::ops::Range;
use tract_core::prelude::TractResult;

/// What it costs to store a vector of maxima and load it again, in comparisons.
const PASS_COST: f64 = 3.0;

pub struct Pooler<'a, R> {
    level: Level,
    pooling: &'a Pooling,
    input: Elements<'a>,
    codec: Codec<R>,
    /// The rows under a window, if they are pooled in one pass.
    depth: Option<usize>,
    pub chunks: Chunks<'a>,
}

/// A thread's working memory.
struct PoolWorkspace<'a, R: Real> {
    staging: &'a mut [R],
    sources: &'a mut [InputRow],
    firsts: &'a mut [R::Index],
    /// The bands that `sources` and `firsts` were made for.
    sources_band: Range<usize>,
    firsts_outputs: Range<usize>,
    maxima: [Maxima<'a, R>; 2],
}

/// The rows under a window, if one pass over them all is cheaper than a pass per axis.
fn single_pass_depth<R: Real>(axes: &[PoolAxis]) -> Option<usize> {
    let (last, outer) = axes.split_last()?;
    // Per vector of outputs, an earlier pass runs once for each row that a later one strides over.
    let mut separable = 0.0;
    let mut rows = 1.0;
    let mut direct = 1.0;
    for axis in axes {
        separable += rows * (axis.kernel as f64 + PASS_COST);
        rows *= axis.input as f64 / axis.output as f64;
        direct *= axis.kernel as f64;
    }
    let never_empty = |axis: &PoolAxis| {
        axis.dilation <= axis.input
            && [0, axis.output - 1].iter().all(|&at| !axis.taps(at, at).is_empty())
    };
    (!outer.is_empty()
        && rows::shuffles::<R>(last)
        && direct + PASS_COST <= separable
        && outer.iter().all(never_empty))
    .then(|| outer.iter().map(|axis| axis.kernel).product())
}

impl<'a, R: Storable> Pooler<'a, R> {
    /// The output is not empty.
    pub fn new(level: Level, pooling: &'a Pooling, input: Elements<'a>) -> TractResult<Self> {
        let codec = Codec::new(Format::Number(input.element))?;
        let depth = single_pass_depth::<R>(&pooling.axes);
        Ok(Self {
            level,
            pooling,
            input,
            codec,
            depth,
            chunks: Chunks::new(pooling, depth.is_none()),
        })
    }

    /// The lengths of the buffers of a workspace.
    fn lengths(&self) -> [usize; 5] {
        let chunks = &self.chunks;
        let axes = self.pooling.axes.len();
        let largest = |first: usize| {
            (first..=axes).step_by(2).map(|pooled| chunks.elements(pooled)).max().unwrap_or(0)
        };
        let (sources, odd, even) = match self.depth {
            Some(depth) => (
                (0..axes - 1).map(|axis| chunks.outputs(axis)).fold(depth, usize::saturating_mul),
                chunks.elements(axes),
                0,
            ),
            None => (1, largest(1), largest(2)),
        };
        [chunks.elements(0) + 2 * MARGIN, sources, chunks.outputs(axes - 1), odd, even]
            .map(|len| len.saturating_add(MAX_LANES))
    }

    pub fn scratch_size(&self) -> usize {
        let [staging, sources, firsts, odd, even] = self.lengths();
        [staging, firsts, odd, odd, even, even]
            .map(Scratch::size::<R>)
            .into_iter()
            .fold(Scratch::size::<InputRow>(sources), usize::saturating_add)
    }

    /// Fills the output of some chunks. `indices` is empty if there are none.
    pub fn run(
        &self,
        chunks: Range<usize>,
        mut values: &mut [u8],
        mut indices: &mut [i64],
        mut scratch: Scratch,
    ) {
        let [staging, sources, firsts, odd, even] = self.lengths();
        let mut workspace = PoolWorkspace::<R> {
            staging: scratch.take(staging),
            sources: scratch.take(sources),
            firsts: scratch.take(firsts),
            sources_band: 0..0,
            firsts_outputs: 0..0,
            maxima: [odd, even]
                .map(|len| Maxima { values: scratch.take(len), positions: scratch.take(len) }),
        };
        let value_size = self.input.element.size();
        for index in chunks {
            let chunk = self.chunks.get(index);
            let len = (0..self.pooling.axes.len())
                .fold(chunk.planes.len(), |len, axis| len * chunk.outputs(axis).len());
            let upcoming = Upcoming { values, value_size, indices, input_distance: 0 };
            let maxima = match self.pooling.numbering {
                Some(_) => self.pool::<true>(&chunk, upcoming, &mut workspace),
                None => self.pool::<false>(&chunk, upcoming, &mut workspace),
            };
            let head = values.split_off_mut(..len * value_size).unwrap_or_default();
            self.codec.encode(self.level, Rounding::EXACT, maxima.values, head);
            let head = indices.split_off_mut(..len).unwrap_or_default();
            let base = (chunk.planes.start * self.pooling.plane_step()) as i64;
            dispatch!(self.level, _ => widen::<R>(maxima.positions, base, head));
        }
    }

    fn pool<'b, 's, const INDICES: bool>(
        &self,
        chunk: &Chunk,
        upcoming: Upcoming,
        workspace: &'b mut PoolWorkspace<'s, R>,
    ) -> &'b Maxima<'s, R> {
        let pooling = self.pooling;
        let axes = &self.pooling.axes;
        let last = axes.len() - 1;
        let outer_step = |axis: usize| if axis == 0 { pooling.plane_step() } else { 0 };
        let outputs = chunk.outputs(last);
        let column_step = pooling.index_step(last);
        // In a long signal, only the bands at its ends meet the padding.
        let padded = axes[last].is_padded(&outputs);
        if padded && workspace.firsts_outputs != outputs {
            rows::first_positions::<R>(&axes[last], outputs.clone(), column_step, workspace.firsts);
            workspace.firsts_outputs = outputs.clone();
        }
        let len = chunk.outer(last + 1);
        let slice = axes[1..].iter().map(|axis| axis.input).product::<usize>();
        let start = chunk.planes.start * pooling.input_plane() + chunk.inputs(0).start * slice;
        let mut rows = RowPass {
            axis: axes[last],
            data: self.with_margins(start..start + len, workspace.staging),
            first_column: chunk.inputs(last).start,
            groups: chunk.outer(last),
            group_len: axes[last].input,
            sources: &[InputRow::default()],
            depth: 1,
            outputs,
            firsts: workspace.firsts,
            column_step,
            group_step: outer_step(last),
            upcoming: Upcoming { input_distance: len.min(2048), ..upcoming },
        };
        let [mut from, mut to] = workspace.maxima.each_mut();
        if let Some(depth) = self.depth {
            let sources = &mut workspace.sources
                [..(0..last).fold(depth, |len, axis| len * chunk.outputs(axis).len())];
            if workspace.sources_band != chunk.band {
                self.list_sources(chunk, depth, sources);
                workspace.sources_band = chunk.band.clone();
            }
            rows = RowPass {
                groups: chunk.planes.len(),
                group_len: pooling.input_plane(),
                sources,
                depth,
                group_step: outer_step(0),
                ..rows
            };
            rows.pool::<INDICES>(self.level, padded, from);
            return from;
        }
        rows.pool::<INDICES>(self.level, padded, from);
        let mut inner = rows.outputs.len();
        for axis in (0..last).rev() {
            let inputs = chunk.inputs(axis);
            let outputs = chunk.outputs(axis);
            let step = pooling.index_step(axis);
            let columns = ColumnPass {
                axis: axes[axis],
                outer: chunk.outer(axis),
                inputs,
                outputs,
                inner,
                step,
                outer_step: outer_step(axis),
            };
            columns.pool::<R, INDICES>(self.level, from, to);
            inner *= columns.outputs.len();
            (from, to) = (to, from);
        }
        from
    }

    /// Lists the rows under each row of windows. A tap in the padding repeats a real one, which
    /// changes no maximum.
    fn list_sources(&self, chunk: &Chunk, depth: usize, sources: &mut [InputRow]) {
        let (last, outer) = self.pooling.axes.split_last().expect("a window has an axis");
        sources.fill(InputRow::default());
        // Later axes vary faster, both between windows and within one.
        let mut window_run = depth;
        let mut tap_run = 1;
        let mut stride = last.input;
        for (index, axis) in outer.iter().enumerate().rev() {
            let first_input = chunk.inputs(index).start;
            let step = self.pooling.index_step(index);
            for (windows, output) in
                sources.chunks_exact_mut(window_run).zip(chunk.outputs(index).cycle())
            {
                let real = axis.taps(output, output);
                for (run, tap) in windows.chunks_exact_mut(tap_run).zip((0..axis.kernel).cycle()) {
                    let at =
                        axis.coordinate(output, tap.max(real.start).min(real.end - 1)) as usize;
                    for source in run {
                        source.offset += (at - first_input) * stride;
                        source.position += at * step;
                    }
                }
            }
            (window_run, tap_run, stride) = (
                window_run * chunk.outputs(index).len(),
                tap_run * axis.kernel,
                stride * axis.input,
            );
        }
    }

    /// Some of the input, in place if it has the working type and lies far enough from its ends.
    fn with_margins<'s>(&'s self, elements: Range<usize>, staging: &'s mut [R]) -> &'s [R] {
        if self.input.element == R::ELEMENT
            && elements.start >= MARGIN
            && elements.end + MARGIN <= self.input.len()
        {
            return &typed(self.input.bytes)[elements.start - MARGIN..elements.end + MARGIN];
        }
        self.codec.decode(
            self.level,
            self.input.bytes_from(elements.start),
            1,
            elements.len(),
            &mut staging[MARGIN..],
        );
        &staging[..elements.len() + 2 * MARGIN]
    }
}

#[inline(always)]
fn widen<R: Real>(positions: &[R::Index], base: i64, indices: &mut [i64]) {
    for (index, &position) in indices.iter_mut().zip(positions) {
        let position: u64 = position.into();
        *index =
            if position >> (8 * size_of::<R>() - 1) == 0 { base + position as i64 } else { -1 };
    }
}
