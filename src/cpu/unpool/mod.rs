//! Scatters values into zeros.

mod expand;

use crate::simd::prelude::*;
use crate::simd::{Raw, lane_count, narrowed};
use crate::spec::element::{Elements, typed, typed_mut};
use crate::spec::unpooling::{Doubling, Unpooling};
use bytemuck::Pod;
use expand::expand;
use std::ops::Range;
use tract_core::prelude::TractResult;

/// Values between two advances of the zeroed region: what they write is still in the L1 cache.
const BLOCK: usize = 256;

pub struct Unpooler<'a> {
    pub level: Level,
    pub unpooling: Unpooling,
    pub values: Elements<'a>,
    pub indices: &'a [i64],
}

impl Unpooler<'_> {
    /// Fills `output`, which holds `planes`, from the same planes of the input.
    ///
    /// Returns false, with `output` unfinished, if a valid index points outside it.
    pub fn run(&self, planes: Range<usize>, output: &mut [u8]) -> TractResult<bool> {
        let size = self.values.element.size();
        let expanded = (self.unpooling.doubling)
            .is_some_and(|doubling| self.expand(doubling, planes.clone(), output));
        match size {
            _ if expanded => Ok(true),
            1 => self.scatter::<u8>(planes, output),
            2 => self.scatter::<u16>(planes, typed_mut(output)),
            4 => self.scatter::<u32>(planes, typed_mut(output)),
            _ => self.scatter::<u64>(planes, typed_mut(output)),
        }
    }

    fn expand(&self, doubling: Doubling, planes: Range<usize>, output: &mut [u8]) -> bool {
        let row = 2 * doubling.input[2];
        let level = narrowed(self.level, row);
        match self.values.element.size() {
            _ if output.is_empty() => false,
            // A build for a newer CPU has no narrow levels.
            _ if !specializes(level) || lane_count::<f32>(level) > row => false,
            1 => {
                dispatch!(level, simd => expand::<Raw<u8>, _>(simd, self, doubling, planes, typed_mut(output)))
            }
            2 => {
                dispatch!(level, simd => expand::<Raw<u16>, _>(simd, self, doubling, planes, typed_mut(output)))
            }
            4 => {
                dispatch!(level, simd => expand::<Raw<u32>, _>(simd, self, doubling, planes, typed_mut(output)))
            }
            _ => false,
        }
    }

    fn clear<T: Pod>(&self, output: &mut [T]) {
        bytemuck::cast_slice_mut(output).fill(self.unpooling.background);
    }

    fn scatter<T: Pod>(&self, planes: Range<usize>, output: &mut [T]) -> TractResult<bool> {
        let unpooling = self.unpooling;
        let values = typed::<T>(self.values.bytes);
        let origin = planes.start * unpooling.output_plane;
        let mut start = planes.start * unpooling.input_plane;
        let end = planes.end * unpooling.input_plane;
        let mut zeroed = 0;
        while start < end {
            let plane = start / unpooling.input_plane;
            let run_end = if unpooling.counts_per_plane() {
                (plane + 1) * unpooling.input_plane
            } else {
                end
            };
            let block = start..run_end.min(start + BLOCK);
            start = block.end;
            let indices = &self.indices[block.clone()];
            let values = &values[block.clone()];
            let (least, greatest) = dispatch!(self.level, _ => bounds(indices));
            let shift = unpooling.base(plane) - origin as i64;
            let direct = least >= (-shift).max(0)
                && greatest < unpooling.valid(plane).end.min(output.len() as i64 - shift);
            let reach = if direct { (greatest + shift + 1) as usize } else { output.len() };
            if reach > zeroed {
                self.clear(&mut output[zeroed..reach]);
                zeroed = reach;
            }
            if direct {
                for (&index, &value) in indices.iter().zip(values) {
                    output[(index + shift) as usize] = value;
                }
                continue;
            }
            for ((position, &index), &value) in block.zip(indices).zip(values) {
                let Some(target) =
                    output.get_mut(unpooling.target(position, index)?.wrapping_sub(origin))
                else {
                    return Ok(false);
                };
                *target = value;
            }
        }
        self.clear(&mut output[zeroed..]);
        Ok(true)
    }
}

#[inline(always)]
fn bounds(indices: &[i64]) -> (i64, i64) {
    indices.iter().fold((i64::MAX, i64::MIN), |(least, greatest), &index| {
        (least.min(index), greatest.max(index))
    })
}
