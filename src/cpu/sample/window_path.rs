//! Walks a 2-D grid in bands of four rows for the window kernel, and hands what that cannot take
//! to the tiles.

use super::blend::panel::{BLOCK, BlockTaps, Panel, WindowKernel};
use super::taps::axis::{AxisConstants, SampleAxis};
use super::{OutputSlice, Pixels, Sampler, Workspace};
use crate::cpu::scratch::{ROW, Row, Scratch, TILE};
use crate::simd::{RowsMut, Storable};
use crate::spec::element::Element;
use crate::spec::sampling::{Layout, SampleInputs};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;

/// With more, the streams of reads and writes no longer fit the L1 cache.
const MAX_CHANNELS: usize = 8;

/// Columns that are left to the tiles where a block does not fit its window.
const FALLBACK_COLUMNS: usize = 64;

/// Once most of a band has not fitted its windows, the grid is taken to be rough, and this many
/// bands are gathered before the window is tried again.
const FALLBACK_BANDS: usize = 16;

pub struct WindowPath {
    kernel: WindowKernel,
    constants: [AxisConstants<f32>; 2],
    width: usize,
}

/// Stands in for a grid or an output that is not a tensor of f32.
struct PanelBuffers<'a, R> {
    plans: &'a mut BlockTaps,
    formulas: &'a mut [Row<R>],
    grid: &'a mut [[R; 2 * TILE]],
    outputs: &'a mut [[Row<R>; BLOCK]],
}

impl WindowPath {
    /// Whether there is a window kernel for these inputs, computed in f32.
    pub fn takes(level: Level, inputs: &SampleInputs) -> bool {
        Self::kernel(level, inputs).is_some()
    }

    pub fn new(level: Level, inputs: &SampleInputs, axes: &[SampleAxis]) -> Option<Self> {
        Some(Self {
            kernel: Self::kernel(level, inputs)?,
            constants: [axes[0].constants(), axes[1].constants()],
            width: inputs.width,
        })
    }

    fn kernel(level: Level, inputs: &SampleInputs) -> Option<WindowKernel> {
        let image = &inputs.image;
        let width = inputs.width;
        let suits = image.layout == Layout::Planar
            && image.channels <= MAX_CHANNELS
            && image.sizes.len() == 2
            && image.sizes.iter().all(|size| (inputs.sampling.mode.taps()..1 << 16).contains(size))
            && width >= 4 * BLOCK
            && inputs.points >= BLOCK * width;
        #[cfg(target_arch = "x86_64")]
        let kernel = super::blend::window::kernel(level, inputs.sampling.mode, image.data.element);
        #[cfg(not(target_arch = "x86_64"))]
        let kernel = (level, None).1;
        kernel.filter(|_| suits)
    }

    /// Points in a band.
    pub fn band(&self) -> usize {
        BLOCK * self.width
    }

    pub fn scratch_size<R: Storable>(sampler: &Sampler<R>) -> usize {
        size_of::<BlockTaps>()
            + Scratch::size::<Row<R>>(
                sampler.taps.grid.interleaving_rows() + BLOCK * (2 + sampler.image.channels),
            )
    }

    pub(super) fn run<R: Storable>(
        &self,
        sampler: &Sampler<R>,
        slice: &mut OutputSlice,
        workspace: &mut Workspace<R>,
        mut scratch: Scratch,
    ) {
        let mut buffers = PanelBuffers {
            plans: &mut scratch.take(1)[0],
            formulas: scratch.take(sampler.taps.grid.interleaving_rows()),
            grid: scratch.take(BLOCK),
            outputs: scratch.take(sampler.image.channels),
        };
        let stored = sampler.taps.grid.stored;
        let in_place = stored.is_some() && sampler.output_format.element == Element::F32;
        let (items, _, bytes) = slice.output.dim();
        let points = bytes / sampler.point_size();
        // Panels are of equal width, so that none is narrower than a block.
        let panels = if in_place { 1 } else { self.width.div_ceil(TILE) };
        let mut next = 0;
        while next < items * points {
            let item = next / points;
            let left = points - next % points;
            let mut fallbacks = self.width;
            if points >= self.band() {
                // The last band of an item overlaps the one before it.
                let start = item * points + (next % points).min(points - self.band());
                let edges = |panel: usize| panel * self.width / panels;
                let each = (0..panels)
                    .map(|panel| (start + edges(panel), edges(panel + 1) - edges(panel)));
                fallbacks = each
                    .map(|(start, columns)| {
                        self.panel(sampler, slice, stored, start, columns, workspace, &mut buffers)
                    })
                    .sum();
                next += self.band().min(left);
            }
            if 2 * fallbacks > self.width {
                let end = (items * points).min(next + FALLBACK_BANDS * self.band());
                sampler.run_tiles(slice, next..end, Pixels::Image, workspace);
                next = end;
            }
        }
    }

    /// Writes the panel whose first point is `start` of the slice. Returns how many columns had to
    /// be gathered.
    #[expect(clippy::too_many_arguments)]
    fn panel<R: Storable>(
        &self,
        sampler: &Sampler<R>,
        slice: &mut OutputSlice,
        stored: Option<&[R]>,
        start: usize,
        columns: usize,
        workspace: &mut Workspace<R>,
        buffers: &mut PanelBuffers<R>,
    ) -> usize {
        let image = sampler.image;
        let size = sampler.point_size();
        let points = slice.output.dim().2 / size;
        let item = start / points;
        let point = start % points;
        let first = slice.origin.item * sampler.points + slice.origin.point + start;
        let (grid, grid_pitch) = match stored {
            Some(grid) => (&grid[2 * first..], 2 * self.width),
            None => {
                for (row, interleaved) in buffers.grid.iter_mut().enumerate() {
                    let first = first + row * self.width;
                    sampler.taps.grid.interleaved(
                        first..first + columns,
                        buffers.formulas,
                        interleaved,
                    );
                }
                (buffers.grid.as_flattened(), 2 * TILE)
            }
        };
        let direct = sampler.output_format.element == Element::F32;
        let panel = Panel {
            axes: &sampler.taps.axes,
            constants: self.constants,
            columns,
            grid: cast_slice(grid),
            grid_pitch,
            image: image.data.bytes_from(image.start(slice.origin.item + item, 0)),
            plane_stride: image.stride,
            output_pitch: if direct { self.width } else { ROW },
            zero_point: sampler.zero_point.into() as f32,
            undefined: if sampler.taps.propagates_nan { f32::NAN } else { 0.0 },
        };
        let mut column = 0;
        let mut fallbacks = 0;
        while column < columns {
            let mut planes = slice.rows(item);
            let mut planes = planes.part(0..image.channels, point * size..planes.len());
            let pitch = BLOCK * panel.output_pitch;
            let staged = cast_slice_mut(buffers.outputs.as_flattened_mut().as_flattened_mut());
            let outputs = if direct {
                planes.reborrow().cast()
            } else {
                RowsMut::within(staged, image.channels, pitch, pitch)
            };
            let reached = (self.kernel)(sampler.level, &panel, column, outputs, buffers.plans);
            for (channel, staged) in buffers.outputs.iter().enumerate().filter(|_| !direct) {
                for (line, staged) in planes.row(channel).chunks_mut(self.width * size).zip(staged)
                {
                    sampler.codec.encode(
                        sampler.level,
                        sampler.rounding,
                        &staged[column..],
                        &mut line[column * size..reached * size],
                    );
                }
            }
            column = columns.min(reached + FALLBACK_COLUMNS);
            fallbacks += column - reached;
            for line in
                (start..).step_by(self.width).take(if reached < columns { BLOCK } else { 0 })
            {
                sampler.run_tiles(slice, line + reached..line + column, Pixels::Image, workspace);
            }
        }
        fallbacks
    }
}
