//! Cuts a pooling into chunks whose work stays in cache.

use crate::simd::MAX_LANES;
use crate::spec::pooling::{PoolAxis, Pooling};
use std::ops::Range;

/// Input elements in a chunk, where the window allows: with its maxima it fits the L1 cache.
const CHUNK: usize = 3072;

/// Whole planes, or a band of one plane along its outermost axis.
pub struct Chunk<'a> {
    axes: &'a [PoolAxis],
    pub planes: Range<usize>,
    pub band: Range<usize>,
}

impl Chunk<'_> {
    pub fn inputs(&self, axis: usize) -> Range<usize> {
        let is_band = axis == 0 && self.band.len() < self.axes[0].output;
        if is_band { self.axes[0].inputs(&self.band) } else { 0..self.axes[axis].input }
    }

    pub fn outputs(&self, axis: usize) -> Range<usize> {
        if axis == 0 { self.band.clone() } else { 0..self.axes[axis].output }
    }

    /// The input's positions on the planes and on the axes before `axis`.
    pub fn outer(&self, axis: usize) -> usize {
        self.planes.len() * (0..axis).map(|axis| self.inputs(axis).len()).product::<usize>()
    }
}

pub struct Chunks<'a> {
    pooling: &'a Pooling,
    /// In one chunk.
    planes: usize,
    band: usize,
    /// In one plane.
    bands: usize,
}

impl<'a> Chunks<'a> {
    /// With `separable`, neighbouring bands both pool the rows that they share.
    pub fn new(pooling: &'a Pooling, separable: bool) -> Self {
        let axis = pooling.axes[0];
        let plane = pooling.input_plane().max(pooling.output_plane());
        let inner = pooling.axes[1..]
            .iter()
            .fold(1usize, |len, axis| len.saturating_mul(axis.input.max(axis.output)));
        let band = CHUNK / inner / axis.stride;
        let band = match pooling.axes.len() {
            1 => band.max(1).next_multiple_of(MAX_LANES),
            _ if separable => band.max(((axis.extent() - 1) / axis.stride).saturating_mul(4)),
            _ => band,
        };
        // A plane that is nearly one band is not worth cutting.
        let band = if axis.output / 2 < band { axis.output } else { band.max(1) };
        // Lanes are only filled if there are enough outputs.
        let planes = (CHUNK / plane).max(MAX_LANES / pooling.output_plane()).min((1 << 30) / plane);
        let planes = if band < axis.output { 1 } else { planes.clamp(1, pooling.planes) };
        Self { pooling, planes, band, bands: axis.output.div_ceil(band) }
    }

    pub fn len(&self) -> usize {
        self.pooling.planes.div_ceil(self.planes) * self.bands
    }

    pub fn get(&self, index: usize) -> Chunk<'a> {
        let plane = index / self.bands * self.planes;
        let start = index % self.bands * self.band;
        Chunk {
            axes: &self.pooling.axes,
            planes: plane.min(self.pooling.planes)..(plane + self.planes).min(self.pooling.planes),
            band: start..(start + self.band).min(self.pooling.axes[0].output),
        }
    }

    /// The output elements before chunk `index`.
    pub fn output_start(&self, index: usize) -> usize {
        let Chunk { planes, band, axes } = self.get(index);
        let output = |axis: &PoolAxis| axis.output;
        (planes.start * axes[0].output + band.start)
            * axes[1..].iter().map(output).product::<usize>()
    }

    /// The most outputs that a chunk has on an axis.
    pub fn outputs(&self, axis: usize) -> usize {
        if axis == 0 { self.band } else { self.pooling.axes[axis].output }
    }

    /// The most elements that a chunk has once its last `pooled` axes are pooled.
    pub fn elements(&self, pooled: usize) -> usize {
        let axes = &self.pooling.axes;
        let len = |(index, axis): (usize, &PoolAxis)| match index {
            _ if index + pooled >= axes.len() => self.outputs(index),
            0 if self.bands > 1 => axis
                .input
                .min((self.band - 1).saturating_mul(axis.stride).saturating_add(axis.extent())),
            _ => axis.input,
        };
        axes.iter().enumerate().map(len).fold(self.planes, usize::saturating_mul)
    }
}
