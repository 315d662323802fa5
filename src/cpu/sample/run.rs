//! What `exec` asks of a sampler: whether a kernel takes a call, and then to run it.

use super::bands::Bands;
use super::blend::{MAX_INTERLEAVED, SamplePrecision};
use super::kernel::Kernel;
use super::nearest;
use super::output_slice::OutputSlice;
use super::sampler::Sampler;
use super::taps::{Batch, TapTable};
use super::tiles::Prepared;
use crate::cpu::scratch::{Scratch, TILE};
use crate::simd::{Format, MAX_LANES};
use crate::spec::element::Element;
use crate::spec::sampling::SampleCall;
use fearless_simd::Level;

impl Kernel {
    /// Whether it can read the image as it is, computing in `precision`.
    pub fn takes(self, level: Level, precision: Element, call: &SampleCall) -> bool {
        let SampleCall { inputs, output_format, .. } = call;
        let interleaves = || {
            let kernels = f32::kernels(Format::Number(output_format.element));
            precision == Element::F32
                && inputs.image.pixel_stride() <= MAX_INTERLEAVED
                && kernels.is_some_and(|kernels| kernels.interleave.is_some())
        };
        match (self, inputs.image.pixel_stride()) {
            (Self::Points, 1) => true,
            (Self::Points, _) => interleaves(),
            (Self::Batch, _) => Batch::takes(inputs),
            (Self::Nearest, _) => precision == Element::F32 && nearest::takes(level, call),
            (Self::Permute, _) => precision == Element::F32 && Bands::takes(level, inputs),
            // With one point, a planar output is channel-last too.
            (Self::Channels, 1) => inputs.points == 1,
            (Self::Channels, _) => !interleaves(),
        }
    }
}

impl<R: SamplePrecision> Sampler<'_, R> {
    /// Slices are cut at multiples of this many points.
    pub fn granule(&self) -> usize {
        match self.method.kernel {
            Kernel::Permute => Bands::points(self.width),
            _ => TILE,
        }
    }

    pub fn scratch_size(&self) -> usize {
        let bands =
            if self.method.kernel == Kernel::Permute { Bands::scratch_size(self) } else { 0 };
        self.workspace_size() + bands
    }

    /// A table for all points of the call. `None` if the kernel would not read it.
    pub fn whole_table(&self) -> Option<TapTable> {
        let points = self.points;
        let reads_tables =
            matches!(self.method.kernel, Kernel::Points | Kernel::Channels) && points >= TILE;
        reads_tables.then(|| TapTable {
            first: 0,
            items: self.image.items.len(),
            points,
            taps: self.taps.count(),
        })
    }

    /// A table for the points of a slice of one item.
    pub fn table_of(&self, slice: &OutputSlice) -> TapTable {
        TapTable {
            first: slice.origin.item * self.points + slice.origin.point,
            items: 1,
            points: slice.output.dim().2 / self.point_size(),
            taps: self.taps.count(),
        }
    }

    /// Returns false if these points cannot be kept in a table.
    pub fn fill_table(&self, table: TapTable, bytes: &mut [u8], mut scratch: Scratch) -> bool {
        table.fill(&self.taps, &mut self.taps.tile(&mut scratch), bytes)
    }

    pub fn run(&self, mut slice: OutputSlice, prepared: Prepared, mut scratch: Scratch) {
        let mut workspace = self.workspace(&mut scratch);
        let (items, _, bytes) = slice.output.dim();
        let points = bytes / self.point_size();
        match self.method.kernel {
            Kernel::Batch => self.run_batch(slice, &mut workspace),
            Kernel::Permute => Bands::new(self).run(self, &mut slice, &mut workspace, scratch),
            Kernel::Nearest if points >= MAX_LANES => nearest::run(self, slice),
            Kernel::Nearest | Kernel::Points | Kernel::Channels => {
                self.run_tiles(&mut slice, 0..items * points, prepared, &mut workspace);
            }
        }
    }
}
