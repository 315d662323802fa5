//! Cuts a pooling into chunks whose work stays in cache.

use super::layout::MARGIN;
use crate::simd::MAX_LANES;
use crate::spec::pooling::{PoolAxis, Pooling};
use std::ops::{Range, RangeInclusive};

/// Input elements in a chunk, where the window allows: with its maxima it fits the L1 cache.
const CHUNK: usize = 4096;

/// The same for a single pass, which reads nothing twice. A chunk costs it only its setup, so
/// chunks grow within this range while there are enough of them.
const SINGLE_PASS_CHUNK: RangeInclusive<usize> = 12288..=36864;

/// Enough chunks of whole planes, for which each call makes one table.
const MIN_CHUNKS: usize = 12;

/// Enough bands, of which the first and the last are copied.
const MIN_BANDS: usize = 64;

/// Fewer elements are copied in the time that it takes to start another chunk.
const MIN_CUT: usize = 2048;

/// With more, the tables of a chunk would take longer to make than a small input to pool.
const MAX_PLANES: usize = 128;

/// The axes after the outermost, and their elements at one place on it.
#[derive(Clone, Copy)]
struct Inner<'a> {
    axes: &'a [PoolAxis],
    inputs: usize,
    outputs: usize,
}

/// Whole planes, or a band of one plane along its outermost axis. To a kernel, it is a small
/// pooling of its own, whose positions count from 0.
pub struct Chunk<'a> {
    pub planes: usize,
    outermost: PoolAxis,
    inner: Inner<'a>,
    /// Its first element in the input, and the index of that element.
    pub start: usize,
    pub first_index: i64,
}

impl Chunk<'_> {
    pub fn rank(&self) -> usize {
        1 + self.inner.axes.len()
    }

    pub fn axis(&self, index: usize) -> PoolAxis {
        if index == 0 { self.outermost } else { self.inner.axes[index - 1] }
    }

    /// The input's positions on the planes and on the axes before `index`.
    pub fn inputs_before(&self, index: usize) -> usize {
        (0..index).fold(self.planes, |len, axis| len.saturating_mul(self.axis(axis).input))
    }

    /// The output's positions on the axes from `index` on.
    pub fn outputs_from(&self, index: usize) -> usize {
        (index..self.rank()).map(|axis| self.axis(axis).output).product()
    }

    pub fn inputs(&self) -> Range<usize> {
        self.start..self.start + self.planes * self.outermost.input * self.inner.inputs
    }

    pub fn output_len(&self) -> usize {
        self.planes * self.outermost.output * self.inner.outputs
    }
}

pub struct Chunks<'a> {
    pooling: &'a Pooling,
    inner: Inner<'a>,
    /// What a plane, and a step on the outermost axis, add to an index.
    plane_step: usize,
    outermost_step: usize,
    /// In one chunk.
    planes: usize,
    band: usize,
    /// In one plane.
    bands: usize,
}

impl<'a> Chunks<'a> {
    pub fn new(pooling: &'a Pooling, single_pass: bool) -> Self {
        let axis = pooling.axes[0];
        let plane = pooling.input_plane().max(pooling.output_plane());
        let slice = pooling.axes[1..]
            .iter()
            .fold(1usize, |len, axis| len.saturating_mul(axis.input.max(axis.output)));
        let len = |chunks: usize| match single_pass {
            true => (plane.saturating_mul(pooling.planes) / chunks)
                .clamp(*SINGLE_PASS_CHUNK.start(), *SINGLE_PASS_CHUNK.end()),
            false => CHUNK,
        };
        let band = if single_pass {
            (len(MIN_BANDS) / slice).div_ceil(axis.stride)
        } else {
            // Neighbouring bands both pool the rows that they share, so those must be few.
            let shared = (axis.extent() - 1) / axis.stride;
            (CHUNK / slice / axis.stride).max(shared.saturating_mul(4))
        };
        let band = band.clamp(1, axis.output);
        let band = if pooling.axes.len() == 1 { band.next_multiple_of(MAX_LANES) } else { band };
        // A plane that is nearly one band is not worth cutting.
        let band = if axis.output / 2 <= band { axis.output } else { band };
        // Lanes are only filled if there are enough outputs.
        let planes = (len(MIN_CHUNKS) / plane)
            .min(MAX_PLANES)
            .max(MAX_LANES / pooling.output_plane())
            .min((1 << 30) / plane);
        let planes = if band < axis.output { 1 } else { planes.clamp(1, pooling.planes) };
        let axes = &pooling.axes[1..];
        Self {
            pooling,
            inner: Inner {
                axes,
                inputs: axes.iter().map(|axis| axis.input).product(),
                outputs: axes.iter().map(|axis| axis.output).product(),
            },
            plane_step: pooling.plane_step(),
            outermost_step: pooling.index_step(0),
            planes,
            band,
            bands: axis.output.div_ceil(band),
        }
    }

    pub fn are_bands(&self) -> bool {
        self.bands > 1
    }

    pub fn len(&self) -> usize {
        self.pooling.planes.div_ceil(self.planes) * self.bands
    }

    /// The first plane of chunk `index`, and its first output on the outermost axis.
    fn origin(&self, index: usize) -> (usize, usize) {
        let plane = (index / self.bands * self.planes).min(self.pooling.planes);
        (plane, index % self.bands * self.band)
    }

    /// Calls `visit` with the chunks of one task. The start of the input has no margin, and the end
    /// of a task has no room for a spare vector, so the planes there are copied. They become chunks
    /// of their own.
    pub fn visit(&self, task: Range<usize>, mut visit: impl FnMut(&Chunk<'a>)) {
        let input_plane = self.pooling.input_plane();
        let output_plane = self.pooling.output_plane();
        let short = MARGIN.div_ceil(input_plane.max(1)).max(MAX_LANES.div_ceil(output_plane));
        for index in task.clone() {
            let mut chunk = self.get(index);
            let mut left = chunk.planes;
            let is_long = left.saturating_sub(short) * input_plane >= MIN_CUT;
            let head = if is_long && index == 0 { short } else { 0 };
            let tail = if is_long && index + 1 == task.end { short } else { 0 };
            for planes in [head, left.saturating_sub(head + tail), tail] {
                chunk.planes = planes.min(left);
                if chunk.planes > 0 {
                    visit(&chunk);
                }
                left -= chunk.planes;
                chunk.start += chunk.planes * input_plane;
                chunk.first_index += (chunk.planes * self.plane_step) as i64;
            }
        }
    }

    fn get(&self, index: usize) -> Chunk<'a> {
        let pooling = self.pooling;
        let (plane, first_output) = self.origin(index);
        let mut chunk = Chunk {
            planes: self.planes.min(pooling.planes - plane),
            outermost: pooling.axes[0],
            inner: self.inner,
            start: plane * pooling.axes[0].input * self.inner.inputs,
            first_index: (plane * self.plane_step) as i64,
        };
        if self.are_bands() {
            let axis = pooling.axes[0];
            let outputs = first_output..axis.output.min(first_output + self.band);
            let skipped = axis.inputs(&outputs).start;
            chunk.outermost = axis.band(&outputs);
            chunk.start += skipped * self.inner.inputs;
            chunk.first_index += (skipped * self.outermost_step) as i64;
        }
        chunk
    }

    /// No chunk has more planes, or more inputs or outputs on any axis.
    pub fn largest(&self) -> Chunk<'a> {
        let mut axis = self.pooling.axes[0];
        if self.are_bands() {
            let reach = (self.band - 1).saturating_mul(axis.stride).saturating_add(axis.extent());
            axis.input = axis.input.min(reach);
            axis.output = self.band;
        }
        Chunk { planes: self.planes, outermost: axis, inner: self.inner, start: 0, first_index: 0 }
    }

    /// The output elements before chunk `index`.
    pub fn output_start(&self, index: usize) -> usize {
        let (plane, first_output) = self.origin(index);
        (plane * self.pooling.axes[0].output + first_output) * self.inner.outputs
    }
}
