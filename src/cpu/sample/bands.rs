//! Walks a 2-D grid in bands of four rows for the permute kernel, and hands what that cannot take
//! to the tiles.

use super::blend::SamplePrecision;
use super::blend::panel::{Panel, PermuteKernel, SQUARE_SIDE, SquareTaps};
use super::output_slice::OutputSlice;
use super::sampler::Sampler;
use super::taps::axis::AxisConstants;
use super::tiles::{Prepared, Workspace};
use crate::cpu::scratch::{ROW, Row, Scratch, TILE};
use crate::simd::RowsMut;
use crate::spec::element::Element;
use crate::spec::sampling::{Interpolation, SampleInputs};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;

/// With more, the streams of reads and writes no longer fit the L1 cache.
const MAX_CHANNELS: usize = 8;

/// Columns that are left to the tiles where a square does not fit its patch.
const FALLBACK_COLUMNS: usize = 64;

/// Once most of a band has not fitted its patches, the grid is taken to be rough, and this many
/// bands are gathered before the patch is tried again.
const FALLBACK_BANDS: usize = 16;

pub struct Bands {
    kernel: PermuteKernel,
    constants: [AxisConstants<f32>; 2],
    width: usize,
}

/// Stands in for a grid or an output that is not a tensor of f32.
struct PanelBuffers<'a, R> {
    square_taps: &'a mut SquareTaps,
    formulas: &'a mut [Row<R>],
    grid: &'a mut [[R; 2 * TILE]],
    outputs: &'a mut [[Row<R>; SQUARE_SIDE]],
}

impl Bands {
    /// Whether there is a permute kernel for these inputs, computed in f32.
    pub fn takes(level: Level, inputs: &SampleInputs) -> bool {
        let image = &inputs.image;
        let mode = inputs.sampling.mode;
        image.pixel_stride() == 1
            && image.channels <= MAX_CHANNELS
            && image.sizes.len() == 2
            && image.sizes.iter().all(|size| (mode.taps()..1 << 16).contains(size))
            && inputs.width >= 4 * SQUARE_SIDE
            && inputs.points >= Self::points(inputs.width)
            && Self::kernel(level, mode, image.data.element).is_some()
    }

    pub fn new<R: SamplePrecision>(sampler: &Sampler<R>) -> Self {
        let axes = &sampler.taps.axes;
        Self {
            kernel: Self::kernel(
                sampler.method.level,
                axes[0].sampling.mode,
                sampler.image.data.element,
            )
            .expect("the kernel takes the call"),
            constants: [axes[0].constants(), axes[1].constants()],
            width: sampler.width,
        }
    }

    fn kernel(level: Level, mode: Interpolation, element: Element) -> Option<PermuteKernel> {
        #[cfg(target_arch = "x86_64")]
        return super::blend::permute::kernel(level, mode, element);
        #[cfg(not(target_arch = "x86_64"))]
        (None, level, mode, element).0
    }

    /// Points in a band.
    pub fn points(width: usize) -> usize {
        SQUARE_SIDE * width
    }

    pub fn scratch_size<R: SamplePrecision>(sampler: &Sampler<R>) -> usize {
        size_of::<SquareTaps>()
            + Scratch::size::<Row<R>>(
                sampler.taps.grid.interleaving_rows() + SQUARE_SIDE * (2 + sampler.image.channels),
            )
    }

    pub(super) fn run<R: SamplePrecision>(
        &self,
        sampler: &Sampler<R>,
        slice: &mut OutputSlice,
        workspace: &mut Workspace<R>,
        mut scratch: Scratch,
    ) {
        let mut buffers = PanelBuffers {
            square_taps: &mut scratch.take(1)[0],
            formulas: scratch.take(sampler.taps.grid.interleaving_rows()),
            grid: scratch.take(SQUARE_SIDE),
            outputs: scratch.take(sampler.image.channels),
        };
        let stored = sampler.taps.grid.stored;
        let is_unstaged = stored.is_some() && sampler.output_format.element == Element::F32;
        let (items, _, bytes) = slice.output.dim();
        let points = bytes / sampler.point_size();
        // Panels are of equal width, so that none is narrower than a square.
        let panels = if is_unstaged { 1 } else { self.width.div_ceil(TILE) };
        let band = Self::points(self.width);
        let mut next = 0;
        while next < items * points {
            let item = next / points;
            let left = points - next % points;
            let mut fallbacks = self.width;
            if points >= band {
                // The last band of an item overlaps the one before it.
                let start = item * points + (next % points).min(points - band);
                let edges = |panel: usize| panel * self.width / panels;
                let each = (0..panels)
                    .map(|panel| (start + edges(panel), edges(panel + 1) - edges(panel)));
                fallbacks = each
                    .map(|(start, columns)| {
                        self.panel(sampler, slice, stored, start, columns, workspace, &mut buffers)
                    })
                    .sum();
                next += band.min(left);
            }
            if 2 * fallbacks > self.width {
                let end = (items * points).min(next + FALLBACK_BANDS * band);
                sampler.run_tiles(slice, next..end, Prepared::default(), workspace);
                next = end;
            }
        }
    }

    /// Writes the panel whose first point is `start` of the slice. Returns how many columns had to
    /// be gathered.
    #[expect(clippy::too_many_arguments)]
    fn panel<R: SamplePrecision>(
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
        let in_place = sampler.output_format.element == Element::F32;
        let panel = Panel {
            axes: &sampler.taps.axes,
            constants: self.constants,
            columns,
            grid: cast_slice(grid),
            grid_pitch,
            image: image.data.bytes_from(image.start(slice.origin.item + item, 0)),
            plane_stride: image.stride,
            output_pitch: if in_place { self.width } else { ROW },
            zero_point: sampler.zero_point.into() as f32,
            undefined: if sampler.taps.propagates_nan { f32::NAN } else { 0.0 },
        };
        let mut column = 0;
        let mut fallbacks = 0;
        while column < columns {
            let mut planes = slice.rows(item);
            let mut planes = planes.part(0..image.channels, point * size..planes.len());
            let pitch = SQUARE_SIDE * panel.output_pitch;
            let staged = cast_slice_mut(buffers.outputs.as_flattened_mut().as_flattened_mut());
            let outputs = if in_place {
                planes.reborrow().cast()
            } else {
                RowsMut::within(staged, image.channels, pitch, pitch)
            };
            let reached =
                (self.kernel)(sampler.method.level, &panel, column, outputs, buffers.square_taps);
            for (channel, staged) in buffers.outputs.iter().enumerate().filter(|_| !in_place) {
                for (line, staged) in planes.row(channel).chunks_mut(self.width * size).zip(staged)
                {
                    sampler.codec.encode(
                        sampler.method.level,
                        sampler.rounding,
                        &staged[column..],
                        &mut line[column * size..reached * size],
                    );
                }
            }
            column = columns.min(reached + FALLBACK_COLUMNS);
            fallbacks += column - reached;
            for line in
                (start..).step_by(self.width).take(if reached < columns { SQUARE_SIDE } else { 0 })
            {
                sampler.run_tiles(
                    slice,
                    line + reached..line + column,
                    Prepared::default(),
                    workspace,
                );
            }
        }
        fallbacks
    }
}
