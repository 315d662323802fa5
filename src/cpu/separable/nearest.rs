//! Resize by copying, for elements of any type.
//!
//! ```text
//! for row in output:
//!     for x in row:
//!         output[row, x] = input[source_row(row), source_column[x]]
//! ```
//!
//! 1. A row is the innermost axis that changes. All that lies within it is one pixel of some bytes.
//! 2. Where rows grow, 16 bytes of output come from 16 bytes of input: one load and one shuffle.
//! 3. Doubling pixels of four bytes, as decoders do, needs no table.
//! 4. Otherwise pixels are copied one by one, and a row that repeats is copied whole.

use crate::simd::prelude::*;
use crate::simd::{blocks, lane_count, vector_starts};
use crate::spec::axis_taps::AxisTaps;
use crate::spec::resize::{ResizeCall, ResizedAxis};

const BLOCK_BYTES: usize = 16;

/// On longer rows, the table would not stay in the cache.
const MAX_SHUFFLED_BYTES: usize = 1 << 16;

/// How each vector of a row is made.
struct Shuffles {
    /// Where the load of each block starts.
    starts: Vec<u32>,
    /// For each byte, its place in that load.
    places: Vec<u8>,
}

pub struct Copier<'a> {
    level: Level,
    call: &'a ResizeCall,
    input: &'a [u8],
    /// The axis along a row.
    columns: &'a ResizedAxis,
    pixel_bytes: usize,
    /// For each pixel of a row, the one that it copies.
    sources: Vec<usize>,
    shuffles: Option<Shuffles>,
    doubles: bool,
    /// For each row of a plane of the output, where its source starts in a plane of the input.
    row_starts: Vec<usize>,
}

/// An extrapolated output is overwritten later, so any source will do.
fn source(taps: &AxisTaps, output: usize) -> usize {
    taps.list(output).first().map_or(0, |tap| tap.index)
}

impl<'a> Copier<'a> {
    /// `columns` is the last of the call's axes.
    pub fn new(
        level: Level,
        call: &'a ResizeCall,
        columns: &'a ResizedAxis,
        input: &'a [u8],
    ) -> Self {
        let pixel_bytes =
            call.input[columns.axis + 1..].iter().product::<usize>() * call.element.size();
        let sources = (0..columns.taps.len()).map(|x| source(&columns.taps, x)).collect();
        let mut copier = Self {
            level,
            call,
            input,
            columns,
            pixel_bytes,
            sources,
            shuffles: None,
            doubles: false,
            row_starts: vec![0],
        };
        copier.doubles = copier.doubles();
        copier.shuffles = if copier.doubles { None } else { copier.shuffles() };
        if let [.., rows, _] = &call.axes[..]
            && rows.axis + 1 == columns.axis
        {
            let start = |row| source(&rows.taps, row) * copier.input_row_bytes();
            copier.row_starts = (0..rows.taps.len()).map(start).collect();
        }
        copier
    }

    fn input_row_bytes(&self) -> usize {
        self.call.input[self.columns.axis] * self.pixel_bytes
    }

    pub fn row_bytes(&self) -> usize {
        self.columns.taps.len() * self.pixel_bytes
    }

    fn doubles(&self) -> bool {
        let len = self.call.input[self.columns.axis];
        self.pixel_bytes == size_of::<u32>()
            && len >= lane_count::<f32>(self.level)
            && self.sources.iter().copied().eq((0..2 * len).map(|x| x / 2))
    }

    fn shuffles(&self) -> Option<Shuffles> {
        let vector_bytes = lane_count::<f32>(self.level) * size_of::<f32>();
        let last_start = self.input_row_bytes().checked_sub(BLOCK_BYTES)?;
        let suits = (vector_bytes..=MAX_SHUFFLED_BYTES).contains(&self.row_bytes());
        if !suits || self.pixel_bytes > 4 * BLOCK_BYTES {
            return None;
        }
        let mut sources = Vec::with_capacity(self.row_bytes());
        for start in self.sources.iter().map(|pixel| pixel * self.pixel_bytes) {
            sources.extend(start..start + self.pixel_bytes);
        }
        let mut shuffles = Shuffles { starts: vec![], places: vec![] };
        for vector in vector_starts(sources.len(), vector_bytes) {
            for block in sources[vector..][..vector_bytes].as_chunks::<BLOCK_BYTES>().0 {
                let start = block.iter().copied().fold(last_start, usize::min);
                if block.iter().any(|source| source - start >= BLOCK_BYTES) {
                    return None;
                }
                shuffles.starts.push(start.try_into().ok()?);
                shuffles.places.extend(block.map(|source| (source - start) as u8));
            }
        }
        Some(shuffles)
    }

    /// Where the source of a plane of the output starts.
    fn plane_start(&self, plane: usize) -> usize {
        let mut row = plane * self.row_starts.len();
        let mut stride = self.input_row_bytes();
        let mut start = 0;
        for axis in (0..self.columns.axis).rev() {
            let position = row % self.call.output[axis];
            let resized = self.call.axes.iter().find(|resized| resized.axis == axis);
            start += stride * resized.map_or(position, |it| source(&it.taps, position));
            row /= self.call.output[axis];
            stride *= self.call.input[axis];
        }
        start - self.row_starts[0]
    }

    /// Fills `output` with its rows from `first` on.
    pub fn run(&self, mut first: usize, mut output: &mut [u8]) {
        while !output.is_empty() {
            let plane = &self.input[self.plane_start(first / self.row_starts.len())..];
            let starts = &self.row_starts[first % self.row_starts.len()..];
            let (rows, rest) =
                output.split_at_mut(output.len().min(starts.len() * self.row_bytes()));
            match &self.shuffles {
                Some(shuffles) => {
                    dispatch!(self.level, simd => self.shuffle_rows(simd, shuffles, plane, starts, rows));
                }
                None if self.doubles => {
                    dispatch!(self.level, simd => self.double_rows(simd, plane, starts, rows));
                }
                None => self.copy_rows(plane, starts, rows),
            }
            first += starts.len();
            output = rest;
        }
    }

    /// Calls `fill` with a row of the input and the one or two rows that are made of it.
    #[inline(always)]
    fn for_pairs(
        &self,
        plane: &[u8],
        starts: &[usize],
        mut rows: &mut [u8],
        fill: impl Fn(&[u8], &mut [u8]),
    ) {
        let row_bytes = self.row_bytes();
        let input_row_bytes = self.input_row_bytes();
        let mut starts = &starts[..rows.len() / row_bytes];
        while let [start, ..] = *starts {
            let count = if starts.get(1) == Some(&start) { 2 } else { 1 };
            let (pair, rest) = rows.split_at_mut(count * row_bytes);
            fill(&plane[start..][..input_row_bytes], pair);
            starts = &starts[count..];
            rows = rest;
        }
    }

    #[inline(always)]
    fn double_rows<S: Simd>(&self, simd: S, plane: &[u8], starts: &[usize], rows: &mut [u8]) {
        let size = S::u8s::LEN;
        self.for_pairs(
            plane,
            starts,
            rows,
            #[inline(always)]
            |input, pair| {
                let second = pair.len() - 2 * input.len();
                for at in vector_starts(input.len(), size) {
                    let pixels: S::u32s = S::u8s::from_slice(simd, &input[at..at + size]).bitcast();
                    let (low, high) = pixels.interleave(pixels);
                    for row in [0, second] {
                        let (first, last) = pair[row + 2 * at..][..2 * size].split_at_mut(size);
                        low.to_bytes().store_slice(first);
                        high.to_bytes().store_slice(last);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn shuffle_rows<S: Simd>(
        &self,
        simd: S,
        shuffles: &Shuffles,
        plane: &[u8],
        starts: &[usize],
        rows: &mut [u8],
    ) {
        let size = S::u8s::LEN;
        let row_bytes = self.row_bytes();
        self.for_pairs(
            plane,
            starts,
            rows,
            #[inline(always)]
            |input, pair| {
                let second = pair.len() - row_bytes;
                let starts = shuffles.starts.chunks_exact(size / BLOCK_BYTES);
                let vectors = starts.zip(shuffles.places.chunks_exact(size));
                for (vector, (starts, places)) in vectors.enumerate() {
                    let loads = blocks::join(
                        simd,
                        #[inline(always)]
                        |block| {
                            let start = starts[block] as usize;
                            blocks::load(simd, &input[start..start + BLOCK_BYTES])
                        },
                    );
                    let places = S::u8s::from_slice(simd, places);
                    let bytes = loads.swizzle_dyn_within_blocks(places).to_bytes();
                    let at = (vector * size).min(row_bytes - size);
                    for row in [0, second] {
                        bytes.store_slice(&mut pair[row + at..][..size]);
                    }
                }
            },
        );
    }

    fn copy_rows(&self, plane: &[u8], starts: &[usize], rows: &mut [u8]) {
        let len = self.row_bytes();
        for (row, &start) in starts[..rows.len() / len].iter().enumerate() {
            if row > 0 && start == starts[row - 1] {
                rows.copy_within((row - 1) * len..row * len, row * len);
                continue;
            }
            let input = &plane[start..];
            let output = &mut rows[row * len..][..len];
            // With a constant size, a copy is a move and not a call.
            match self.pixel_bytes {
                1 => self.copy_pixels(1, input, output),
                2 => self.copy_pixels(2, input, output),
                3 => self.copy_pixels(3, input, output),
                4 => self.copy_pixels(4, input, output),
                8 => self.copy_pixels(8, input, output),
                12 => self.copy_pixels(12, input, output),
                size => self.copy_pixels(size, input, output),
            }
        }
    }

    #[inline(always)]
    fn copy_pixels(&self, size: usize, input: &[u8], output: &mut [u8]) {
        for (pixel, &column) in output.chunks_exact_mut(size).zip(&self.sources) {
            pixel.copy_from_slice(&input[column * size..][..size]);
        }
    }
}
