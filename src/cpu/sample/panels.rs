//! Walks a 2-D grid in bands of four rows for the window kernel, and hands what that cannot take
//! to the tiles.

use super::axis::{Axis, Marks};
use super::{Bench, Part, Pixels, Sampler};
use crate::cpu::scratch::{ROW, Row, Scratch, TILE};
use crate::simd::{Lines, Storable};
use crate::spec::element::Element;
use crate::spec::sampling::{Layout, Lookup};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;

/// Points on a side of a block.
pub const BLOCK: usize = 4;

/// With more, the streams of reads and writes no longer fit the L1 cache.
const MAX_CHANNELS: usize = 8;

/// Columns that are left to the tiles where a block does not fit its window.
const DETOUR: usize = 64;

/// Bands that are left to the tiles after one that mostly was.
const PATIENCE: usize = 16;

/// `BLOCK` rows of at least a vector of points.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub struct Panel<'a> {
    pub axes: &'a [Axis],
    pub marks: [Marks<f32>; 2],
    pub columns: usize,
    /// Coordinates side by side.
    pub grid: &'a [f32],
    pub grid_pitch: usize,
    pub image: &'a [u8],
    pub plane_stride: usize,
    pub output_pitch: usize,
    pub zero_point: f32,
    /// The sample at a NaN coordinate.
    pub undefined: f32,
}

/// Fills one output per channel from a column on. Returns the column at which it had to stop.
pub type Kernel = fn(Level, &Panel, usize, Lines<f32>, &mut Plans) -> usize;

/// Blocks that are planned together and then blended together. In one loop, each block would
/// wait for its own long chain from coordinates to addresses.
pub const PLANNED: usize = 16;

/// For each block that is planned: two vectors of positions, one of seeds, and the weights.
pub type Plans = [[[f32; 16]; 3 + 16]; PLANNED];

pub struct Panels {
    kernel: Kernel,
    marks: [Marks<f32>; 2],
    width: usize,
}

/// Stands in for a grid or an output that is not a tensor of f32.
struct Buffers<'a, R> {
    plans: &'a mut Plans,
    formulas: &'a mut [Row<R>],
    grid: &'a mut [[R; 2 * TILE]],
    outputs: &'a mut [[Row<R>; BLOCK]],
}

impl Panels {
    pub fn new<R: Storable>(level: Level, lookup: &Lookup, axes: &[Axis]) -> Option<Self> {
        let (image, width) = (&lookup.image, lookup.width);
        let suits = R::ELEMENT == Element::F32
            && image.layout == Layout::Planar
            && image.channels <= MAX_CHANNELS
            && image.sizes.len() == 2
            && image.sizes.iter().all(|size| (lookup.sampling.mode.taps()..1 << 16).contains(size))
            && width >= 4 * BLOCK
            && lookup.points >= BLOCK * width;
        #[cfg(target_arch = "x86_64")]
        let kernel = super::window::kernel(level, lookup.sampling.mode, image.data.element);
        #[cfg(not(target_arch = "x86_64"))]
        let kernel = (level, None).1;
        kernel.filter(|_| suits).map(|kernel| Self {
            kernel,
            marks: [axes[0].marks(), axes[1].marks()],
            width,
        })
    }

    /// Points in a band.
    pub fn band(&self) -> usize {
        BLOCK * self.width
    }

    pub fn scratch_size<R: Storable>(sampler: &Sampler<R>) -> usize {
        size_of::<Plans>()
            + Scratch::size::<Row<R>>(
                sampler.taps.grid.weaving_rows() + BLOCK * (2 + sampler.image.channels),
            )
    }

    pub(super) fn run<R: Storable>(
        &self,
        sampler: &Sampler<R>,
        part: &mut Part,
        bench: &mut Bench<R>,
        mut scratch: Scratch,
    ) {
        let mut buffers = Buffers {
            plans: &mut scratch.take(1)[0],
            formulas: scratch.take(sampler.taps.grid.weaving_rows()),
            grid: scratch.take(BLOCK),
            outputs: scratch.take(sampler.image.channels),
        };
        let stored = sampler.taps.grid.stored;
        let in_place = stored.is_some() && sampler.delivery.element == Element::F32;
        let (items, _, bytes) = part.output.dim();
        let points = bytes / sampler.point_size();
        // Panels are of equal width, so that none is narrower than a block.
        let panels = if in_place { 1 } else { self.width.div_ceil(TILE) };
        let mut next = 0;
        while next < items * points {
            let (item, left) = (next / points, points - next % points);
            let mut detours = self.width;
            if points >= self.band() {
                // The last band of an item overlaps the one before it.
                let start = item * points + (next % points).min(points - self.band());
                let edges = |panel: usize| panel * self.width / panels;
                let each = (0..panels)
                    .map(|panel| (start + edges(panel), edges(panel + 1) - edges(panel)));
                detours = each
                    .map(|(start, columns)| {
                        self.panel(sampler, part, stored, start, columns, bench, &mut buffers)
                    })
                    .sum();
                next += self.band().min(left);
            }
            if 2 * detours > self.width {
                let end = (items * points).min(next + PATIENCE * self.band());
                sampler.run_tiles(part, next..end, Pixels::Image, bench);
                next = end;
            }
        }
    }

    /// Writes the panel whose first point is `start` of the part. Returns the columns that took a
    /// detour.
    #[expect(clippy::too_many_arguments)]
    fn panel<R: Storable>(
        &self,
        sampler: &Sampler<R>,
        part: &mut Part,
        stored: Option<&[R]>,
        start: usize,
        columns: usize,
        bench: &mut Bench<R>,
        buffers: &mut Buffers<R>,
    ) -> usize {
        let (image, size) = (sampler.image, sampler.point_size());
        let points = part.output.dim().2 / size;
        let (item, point, first) = (
            start / points,
            start % points,
            part.origin[0] * sampler.points + part.origin[2] + start,
        );
        let (grid, grid_pitch) = match stored {
            Some(grid) => (&grid[2 * first..], 2 * self.width),
            None => {
                for (row, woven) in buffers.grid.iter_mut().enumerate() {
                    let first = first + row * self.width;
                    sampler.taps.grid.weave(first..first + columns, buffers.formulas, woven);
                }
                (buffers.grid.as_flattened(), 2 * TILE)
            }
        };
        let direct = sampler.delivery.element == Element::F32;
        let panel = Panel {
            axes: &sampler.taps.axes,
            marks: self.marks,
            columns,
            grid: cast_slice(grid),
            grid_pitch,
            image: image.data.from(image.start(part.origin[0] + item, 0)),
            plane_stride: image.stride,
            output_pitch: if direct { self.width } else { ROW },
            zero_point: sampler.zero_point.into() as f32,
            undefined: if sampler.taps.propagates_nan { f32::NAN } else { 0.0 },
        };
        let (mut column, mut detours) = (0, 0);
        while column < columns {
            let mut planes = part.lines(item);
            let mut planes = planes.part(0..image.channels, point * size..planes.len());
            let (pitch, staged) = (
                BLOCK * panel.output_pitch,
                cast_slice_mut(buffers.outputs.as_flattened_mut().as_flattened_mut()),
            );
            let outputs = if direct {
                planes.reborrow().cast()
            } else {
                Lines::within(staged, image.channels, pitch, pitch)
            };
            let reached = (self.kernel)(sampler.level, &panel, column, outputs, buffers.plans);
            for (channel, staged) in buffers.outputs.iter().enumerate().filter(|_| !direct) {
                for (line, staged) in planes.line(channel).chunks_mut(self.width * size).zip(staged)
                {
                    sampler.codec.encode(
                        sampler.level,
                        sampler.rounding,
                        &staged[column..],
                        &mut line[column * size..reached * size],
                    );
                }
            }
            column = columns.min(reached + DETOUR);
            detours += column - reached;
            for line in
                (start..).step_by(self.width).take(if reached < columns { BLOCK } else { 0 })
            {
                sampler.run_tiles(part, line + reached..line + column, Pixels::Image, bench);
            }
        }
        detours
    }
}
