//! Blends along rows that grow, with an output in each lane.
//!
//! ```text
//! for output in outputs:
//!     sums[output] = sum(weight * row[index] for index, weight in taps[output])
//! ```
//!
//! 1. Where a row grows, the same tap of four neighbouring outputs lies within four pixels. One load
//!    and one shuffle within a block then fetch it, and nothing is transposed.
//! 2. The shuffles and weights of a vector stay in registers for several rows.

use crate::simd::blocks::{self, BLOCK};
use crate::simd::prelude::*;
use crate::simd::vector_starts;
use crate::spec::axis_taps::AxisTaps;
use bytemuck::cast_slice;

/// One tap of a vector of outputs.
#[derive(Clone, Copy)]
struct VectorTap<R> {
    /// The column at which each block is loaded.
    starts: [usize; MAX_LANES / BLOCK],
    /// For each byte of the vector, its place in its block.
    pattern: [u8; 4 * MAX_LANES],
    weights: [R; MAX_LANES],
}

pub struct Shuffles<R> {
    /// `list_len` for each vector.
    taps: Vec<VectorTap<R>>,
    list_len: usize,
    input_len: usize,
    output_len: usize,
}

impl<R: Real> Shuffles<R> {
    /// `None` unless it is f32, every output has two taps or every one four, and no block reaches too far.
    pub fn new(taps: &AxisTaps, input_len: usize, lanes: usize) -> Option<Self> {
        let list_len = taps.common_len().filter(|len| matches!(len, 2 | 4))?;
        let last_start = input_len.checked_sub(BLOCK)?;
        if taps.len() < lanes || size_of::<R>() != 4 {
            return None;
        }
        let vector_tap = |first: usize, number: usize| {
            let mut vector = VectorTap {
                starts: [0; MAX_LANES / BLOCK],
                pattern: [0; 4 * MAX_LANES],
                weights: [R::zeroed(); MAX_LANES],
            };
            for lane in 0..lanes {
                let tap = taps.list(first + lane)[number];
                if lane % BLOCK == 0 {
                    vector.starts[lane / BLOCK] = tap.index.min(last_start);
                }
                let place = tap.index.checked_sub(vector.starts[lane / BLOCK]);
                let byte = 4 * place.filter(|&place| place < BLOCK)? as u8;
                vector.pattern[4 * lane..][..4].copy_from_slice(&[0, 1, 2, 3].map(|it| byte + it));
                vector.weights[lane] = R::of(tap.weight);
            }
            Some(vector)
        };
        let all = vector_starts(taps.len(), lanes)
            .flat_map(|first| (0..list_len).map(move |number| vector_tap(first, number)));
        Some(Self {
            taps: all.collect::<Option<_>>()?,
            list_len,
            input_len,
            output_len: taps.len(),
        })
    }

    /// Fills the rows of `output`. `level` has the lanes that `new` was given.
    pub fn blend(&self, level: Level, input: &[R], output: &mut [R]) {
        match self.list_len {
            _ if const { size_of::<R>() != 4 } => unreachable!("`new` takes only f32"),
            2 => dispatch!(level, simd => self.fill::<_, 2>(simd, input, output)),
            _ => dispatch!(level, simd => self.fill::<_, 4>(simd, input, output)),
        }
    }

    #[inline(always)]
    fn fill<S: Simd, const TAPS: usize>(&self, simd: S, input: &[R], output: &mut [R]) {
        let Self { input_len, output_len, .. } = *self;
        let lanes = lanes::<R, S>();
        // With these bounds, the loop over rows checks none.
        assert!(input_len >= BLOCK && output_len >= lanes);
        let vectors = self.taps.as_chunks::<TAPS>().0;
        for (column, taps) in vector_starts(output_len, lanes).zip(vectors) {
            let mut patterns = [S::u8s::splat(simd, 0); TAPS];
            let mut weights = [R::splat(simd, 0.0); TAPS];
            for (number, tap) in taps.iter().enumerate() {
                patterns[number] = S::u8s::from_slice(simd, &tap.pattern[..S::u8s::LEN]);
                weights[number] = R::read(simd, &tap.weights, 0);
            }
            let starts = taps.each_ref().map(|tap| tap.starts.map(|it| it.min(input_len - BLOCK)));
            let column = column.min(output_len - lanes);
            let mut rows = input;
            for sums in output.chunks_exact_mut(output_len) {
                let pixels;
                (pixels, rows) = rows.split_at(input_len);
                let mut sum = R::splat(simd, -0.0);
                for tap in 0..TAPS {
                    let near = blocks::join(
                        simd,
                        #[inline(always)]
                        |block| {
                            blocks::load(simd, cast_slice(&pixels[starts[tap][block]..][..BLOCK]))
                        },
                    );
                    let values = near.swizzle_dyn_within_blocks(patterns[tap]);
                    sum = values.bitcast::<R::Vector<S>>().mul_add(weights[tap], sum);
                }
                R::write::<S>(sum, sums, column);
            }
        }
    }
}
