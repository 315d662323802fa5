//! Reads the values of an operand.

use crate::simd::prelude::*;
use crate::simd::{Codec, Format, Storable};
use crate::spec::element::typed;
use crate::spec::formula::{BoundOperand, OperandSource};
use crate::spec::strided_index::StridedIndex;
use std::ops::Range;
use tract_core::prelude::TractResult;

/// From this stride on, a vector load brings too few of the wanted elements.
const SPARSE: usize = 4;

#[derive(Clone, Copy)]
pub struct Reader<'a, R> {
    pub operand: &'a BoundOperand<'a>,
    codec: Codec<R>,
}

impl<'a, R: Storable> Reader<'a, R> {
    pub fn new(operand: &'a BoundOperand<'a>) -> TractResult<Self> {
        let element = match operand.source {
            OperandSource::Tensor(data) => data.element,
            OperandSource::Lattice { .. } => R::ELEMENT,
        };
        Ok(Self { operand, codec: Codec::new(Format::Number(element))? })
    }

    /// `walk` is that of the operand, or a part of it. `values` has a spare vector at its end.
    pub fn read(
        &self,
        level: Level,
        walk: &StridedIndex,
        positions: Range<usize>,
        values: &mut [R],
    ) {
        let stride = walk.stride();
        let mut done = 0;
        match self.operand.source {
            OperandSource::Tensor(data) if data.element == R::ELEMENT && stride >= SPARSE => {
                let data = typed::<R>(data.bytes);
                for (start, len) in walk.runs(positions) {
                    pick(&data[start..], stride, &mut values[done..done + len]);
                    done += len;
                }
            }
            OperandSource::Tensor(data) => {
                for (start, len) in walk.runs(positions) {
                    let bytes = data.bytes_from(start);
                    self.codec.decode(level, bytes, stride, len, &mut values[done..]);
                    done += len;
                }
            }
            OperandSource::Lattice { align_corners } => {
                let scale = self.operand.lattice(align_corners);
                dispatch!(level, simd => lattice::<R, _>(simd, walk, scale, positions, values));
            }
        }
    }
}

fn pick<R: Copy>(data: &[R], stride: usize, values: &mut [R]) {
    for (index, value) in values.iter_mut().enumerate() {
        *value = data[index * stride];
    }
}

#[inline(always)]
fn lattice<R: Real, S: Simd>(
    simd: S,
    walk: &StridedIndex,
    (shift, span): (usize, usize),
    positions: Range<usize>,
    values: &mut [R],
) {
    let step = 2.0 * walk.stride() as f64;
    let ramp = R::ramp(simd) * R::of(step);
    let mut done = 0;
    for (start, len) in walk.runs(positions) {
        let mut numerator = ramp + R::of(2.0 * start as f64 - shift as f64);
        for at in (0..len).step_by(lanes::<R, S>()) {
            R::write::<S>(numerator / R::of(span as f64), values, done + at);
            numerator += R::of(step * lanes::<R, S>() as f64);
        }
        done += len;
    }
}
