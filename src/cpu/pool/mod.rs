//! Max pooling, one axis at a time from the innermost, on chunks that stay in cache.
//!
//! That order keeps "the first maximum in row-major order wins", and makes the cost of a window
//! the sum of its sides rather than their product.

mod best;
mod columns;
mod rows;

use super::scratch::Scratch;
use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Rounding, Storable};
use crate::spec::element::{Elements, typed};
use crate::spec::pooling::Pooling;
use best::Maxima;
use columns::Columns;
use rows::{MARGIN, Rows};
use std::ops::Range;
use tract_core::prelude::TractResult;

/// Input elements in a chunk, where the window allows: with its maxima it fits the L1 cache.
const CHUNK: usize = 3072;

/// Whole planes, or a band of one plane along its outermost axis.
struct Chunk {
    planes: Range<usize>,
    band: Range<usize>,
}

pub struct Pooler<'a, R> {
    level: Level,
    pooling: &'a Pooling,
    input: Elements<'a>,
    codec: Codec<R>,
    /// In one chunk.
    planes: usize,
    band: usize,
    /// In one plane.
    bands: usize,
}

impl<'a, R: Storable> Pooler<'a, R> {
    /// The output is not empty.
    pub fn new(level: Level, pooling: &'a Pooling, input: Elements<'a>) -> TractResult<Self> {
        let (axis, plane) = (pooling.axes[0], pooling.input_plane().max(pooling.output_plane()));
        let inner = pooling.axes[1..]
            .iter()
            .fold(1usize, |len, axis| len.saturating_mul(axis.input.max(axis.output)));
        // Neighbouring bands both pool the rows that they share, so bands are several times that.
        let overlap = (axis.coordinate(0, axis.kernel - 1) + axis.before) as usize / axis.stride;
        let least =
            if pooling.axes.len() == 1 { MAX_LANES } else { overlap.saturating_mul(4).max(1) };
        let band = (CHUNK / inner / axis.stride).max(least).min(axis.output);
        let band = if pooling.axes.len() == 1 {
            band.next_multiple_of(MAX_LANES).min(axis.output)
        } else {
            band
        };
        // Lanes are only filled if there are enough outputs.
        let planes = (CHUNK / plane).max(MAX_LANES / pooling.output_plane()).min((1 << 30) / plane);
        let planes = if band < axis.output { 1 } else { planes.clamp(1, pooling.planes) };
        let codec = Codec::new(Format::Number(input.element))?;
        Ok(Self { level, pooling, input, codec, planes, band, bands: axis.output.div_ceil(band) })
    }

    pub fn chunks(&self) -> usize {
        self.pooling.planes.div_ceil(self.planes) * self.bands
    }

    fn chunk(&self, index: usize) -> Chunk {
        let (plane, start) = (index / self.bands * self.planes, index % self.bands * self.band);
        Chunk {
            planes: plane.min(self.pooling.planes)..(plane + self.planes).min(self.pooling.planes),
            band: start..(start + self.band).min(self.pooling.axes[0].output),
        }
    }

    /// The output elements before chunk `index`.
    pub fn output_start(&self, index: usize) -> usize {
        let (Chunk { planes, band }, axes) = (self.chunk(index), &self.pooling.axes);
        (planes.start * axes[0].output + band.start)
            * axes[1..].iter().map(|axis| axis.output).product::<usize>()
    }

    /// The lengths of the buffers for a chunk's input, and for the maxima of the first two passes.
    fn buffers(&self) -> [usize; 3] {
        let axes = &self.pooling.axes;
        let reach = axes[0].coordinate(self.band - 1, axes[0].kernel - 1) + axes[0].before + 1;
        let rows = if self.bands == 1 {
            axes[0].input
        } else {
            axes[0].input.min(reach.try_into().unwrap_or(usize::MAX))
        };
        let after = |passes: usize| {
            let len = |(index, axis): (usize, &crate::spec::pooling::Axis)| match (
                index,
                index + passes >= axes.len(),
            ) {
                (0, true) => self.band,
                (0, false) => rows,
                (_, true) => axis.output,
                (_, false) => axis.input,
            };
            axes.iter().enumerate().map(len).fold(self.planes, usize::saturating_mul)
        };
        let largest = |first: usize| (first..=axes.len()).step_by(2).map(after).max().unwrap_or(0);
        [
            after(0) + 2 * MARGIN + MAX_LANES,
            largest(1).saturating_add(MAX_LANES),
            largest(2).saturating_add(MAX_LANES),
        ]
    }

    pub fn scratch_size(&self) -> usize {
        let [input, odd, even] = self.buffers().map(Scratch::size::<R>);
        [odd, odd, even, even].into_iter().fold(input, usize::saturating_add)
    }

    /// Fills the output of some chunks. `indices` is empty if there are none.
    pub fn run(
        &self,
        chunks: Range<usize>,
        mut values: &mut [u8],
        mut indices: &mut [i64],
        mut scratch: Scratch,
    ) {
        let [input, odd, even] = self.buffers();
        let staging = scratch.take::<R>(input);
        let mut buffers = [odd, even]
            .map(|len| Maxima::<R> { values: scratch.take(len), positions: scratch.take(len) });
        for index in chunks {
            let chunk = self.chunk(index);
            let len = self.output_start(index + 1) - self.output_start(index);
            let maxima = match self.pooling.numbering {
                Some(_) => self.pool::<true>(&chunk, staging, &mut buffers),
                None => self.pool::<false>(&chunk, staging, &mut buffers),
            };
            let head = values.split_off_mut(..len * self.input.element.size()).unwrap_or_default();
            self.codec.encode(self.level, Rounding::EXACT, maxima.values, head);
            let head = indices.split_off_mut(..len).unwrap_or_default();
            let base = (chunk.planes.start * self.pooling.plane_step()) as i64;
            dispatch!(self.level, _ => widen::<R>(maxima.positions, base, head));
        }
    }

    fn pool<'b, 's, const INDICES: bool>(
        &self,
        chunk: &Chunk,
        staging: &mut [R],
        buffers: &'b mut [Maxima<'s, R>; 2],
    ) -> &'b Maxima<'s, R> {
        let (pooling, axes) = (self.pooling, &self.pooling.axes);
        let last = axes.len() - 1;
        let inputs = |axis: usize| {
            if axis == 0 && self.bands > 1 {
                axes[0].inputs(&chunk.band)
            } else {
                0..axes[axis].input
            }
        };
        let outputs =
            |axis: usize| if axis == 0 { chunk.band.clone() } else { 0..axes[axis].output };
        let outer = |axis: usize| {
            chunk.planes.len() * (0..axis).map(|axis| inputs(axis).len()).product::<usize>()
        };
        let outer_step = |axis: usize| if axis == 0 { pooling.plane_step() } else { 0 };

        let slice: usize = axes[1..].iter().map(|axis| axis.input).product();
        let start = chunk.planes.start * pooling.input_plane() + inputs(0).start * slice;
        let [mut from, mut to] = buffers.each_mut();
        let rows = Rows {
            axis: axes[last],
            data: self.with_margins(start..start + outer(last + 1), staging),
            first_column: inputs(last).start,
            count: outer(last),
            outputs: outputs(last),
            column_step: pooling.index_step(last),
            row_step: outer_step(last),
        };
        rows.pool::<INDICES>(self.level, from);
        let mut inner = outputs(last).len();
        for axis in (0..last).rev() {
            let (inputs, outputs, step) = (inputs(axis), outputs(axis), pooling.index_step(axis));
            let columns = Columns {
                axis: axes[axis],
                outer: outer(axis),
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
            self.input.from(elements.start),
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
