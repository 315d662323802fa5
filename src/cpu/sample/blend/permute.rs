//! Samples squares of 4 by 4 points through a patch in registers, on AVX-512.
//!
//! Under a smooth grid, such a square reads fewer than 8 by 8 pixels. Loading those takes a quarter
//! of the loads that gathering does. Taps and their order are the other kernels', so the result is
//! too.

use super::panel::{Panel, PermuteKernel, SQUARE_SIDE, SQUARES, SquareTaps};
use super::sum::{add_tap, finish};
use crate::cpu::sample::taps::axis::{AxisMapper, AxisTaps};
use crate::simd::patch::{
    Cursor, Floats, PixelPatch, SIDE, Strided, Words, least_halves, load_halves, squares_to_rows,
};
use crate::simd::prelude::*;
use crate::simd::{RowsMut, prefetch};
use crate::spec::element::{Element, typed};
use crate::spec::sampling::Interpolation;
use fearless_simd::x86::Avx512;
use half::f16;

/// Nearest sampling has none: one load a point is already less than a patch takes.
pub fn kernel(level: Level, mode: Interpolation, element: Element) -> Option<PermuteKernel> {
    use Interpolation::{Cubic, Linear};
    level.as_avx512()?;
    Some(match (mode, element) {
        (Linear, Element::F32) => dispatch::<f32, 2>,
        (Linear, Element::F16) => dispatch::<f16, 2>,
        (Linear, Element::U8) => dispatch::<u8, 2>,
        (Linear, Element::I8) => dispatch::<i8, 2>,
        (Cubic, Element::F32) => dispatch::<f32, 4>,
        (Cubic, Element::F16) => dispatch::<f16, 4>,
        (Cubic, Element::U8) => dispatch::<u8, 4>,
        _ => return None,
    })
}

fn dispatch<T: Pixel<f32>, const K: usize>(
    level: Level,
    panel: &Panel,
    first: usize,
    outputs: RowsMut<f32>,
    square_taps: &mut SquareTaps,
) -> usize {
    let Some(simd) = level.as_avx512() else { return first };
    simd.vectorize(
        #[inline(always)]
        || sample::<T, K>(simd, panel, first, outputs, square_taps),
    )
}

#[inline(always)]
fn sample<T: Pixel<f32>, const K: usize>(
    simd: Avx512,
    panel: &Panel,
    mut next: usize,
    mut outputs: RowsMut<f32>,
    square_taps: &mut SquareTaps,
) -> usize {
    let (panel, image) = (*panel, typed::<T>(panel.image));
    let mappers = [
        AxisMapper { simd, constants: panel.constants[0] },
        AxisMapper { simd, constants: panel.constants[1] },
    ];
    let width = panel.axes[0].size;
    let mut origins = [0; SQUARES];
    while next < panel.columns {
        // The last run of squares reaches back, to end on a whole vector of columns.
        let columns = (panel.columns - next)
            .next_multiple_of(MAX_LANES)
            .min(SQUARES * SQUARE_SIDE)
            .min(panel.columns / MAX_LANES * MAX_LANES);
        let first = next.min(panel.columns - columns);
        let origins = &mut origins[..columns / SQUARE_SIDE];
        let mut masked = false;
        let Some(grid) =
            Strided::<_, SQUARE_SIDE>::new(panel.grid, 2 * first, panel.grid_pitch, 2 * columns)
        else {
            return next;
        };
        let rows = [grid.row(0), grid.row(1), grid.row(2), grid.row(3)]
            .map(|row| row.as_chunks::<{ 2 * SQUARE_SIDE }>().0);
        for (square, (origin, prepared)) in
            origins.iter_mut().zip(square_taps.iter_mut()).enumerate()
        {
            // The next band, half a line of each row.
            let ahead = (SQUARE_SIDE + 2 * (square % 2)) * panel.grid_pitch;
            prefetch(&rows[0][square], ahead);
            prefetch(&rows[1][square], ahead);
            let (x, y) = load_halves::<f32, f32, _>(simd, &rows[0][square], &rows[1][square])
                .deinterleave(load_halves::<f32, f32, _>(simd, &rows[2][square], &rows[3][square]));
            let x = taps::<K>(&mappers[0], x, &mut masked);
            let y = taps::<K>(&mappers[1], y, &mut masked);

            let pixels: Words =
                f32::to_indices::<Avx512>(y.first) << 16 | f32::to_indices::<Avx512>(x.first);
            let corner = least_halves(pixels);
            let within = pixels - corner;
            if within.bitcast::<<Avx512 as Simd>::u16s>().simd_gt((SIDE - K) as u16).any_true() {
                return next;
            }
            *origin = (corner[0] >> 16) as usize * width + (corner[0] & 0xffff) as usize;
            prepared.cursor = Cursor::new(within).to_floats();
            prepared.bias = *(x.position.is_nan() | y.position.is_nan())
                .select(Floats::splat(simd, panel.undefined), Floats::splat(simd, 0.0));
            for tap in 0..K * K {
                prepared.weights[tap] = *(x.weights[tap % K] * y.weights[tap / K]);
            }
        }
        for channel in 0..outputs.count() {
            let plane = &image[channel * panel.plane_stride..];
            let output = &mut outputs.row(channel)[first..];
            if masked {
                blend::<T, K, true>(simd, &panel, plane, origins, square_taps, output);
            } else {
                blend::<T, K, false>(simd, &panel, plane, origins, square_taps, output);
            }
        }
        next = first + columns;
    }
    next
}

#[inline(always)]
fn taps<const K: usize>(
    mapper: &AxisMapper<f32, Avx512>,
    normalized: Floats,
    masked: &mut bool,
) -> AxisTaps<f32, Avx512, K> {
    let taps = mapper.masked_taps(normalized, false);
    *masked |= taps.whole.any_false();
    taps
}

#[inline(always)]
fn blend<T: Pixel<f32>, const K: usize, const MASKED: bool>(
    simd: Avx512,
    panel: &Panel,
    plane: &[T],
    origins: &[usize],
    square_taps: &SquareTaps,
    output: &mut [f32],
) {
    let width = panel.axes[0].size;
    let pitch = panel.output_pitch;
    for (vector, (origins, square_taps)) in
        origins.as_chunks::<4>().0.iter().zip(square_taps.as_chunks::<4>().0).enumerate()
    {
        let mut sums = [Floats::splat(simd, 0.0); 4];
        for (turn, sum) in sums.iter_mut().enumerate() {
            let origin = origins[turn];
            let prepared = &square_taps[turn];
            // Squares take turns to prefetch the rows of the next band.
            prefetch(plane, origin + (SIDE + turn) * width + SIDE);
            let patch = match Strided::new(plane, origin, width, SIDE) {
                Some(rows) => PixelPatch::load(simd, rows),
                None => {
                    let copy = copy_patch(plane, origin, width);
                    PixelPatch::load(
                        simd,
                        Strided::new(&copy, 0, SIDE, SIDE).expect("a patch's pixels"),
                    )
                }
            };
            let cursor = Cursor::from_floats(simd, &prepared.cursor);
            let mut total = if MASKED {
                Floats::load_array_ref(simd, &prepared.bias)
            } else {
                Floats::splat(simd, 0.0)
            };
            for row in 0..K {
                for tap in 0..K {
                    let weight = Floats::load_array_ref(simd, &prepared.weights[row * K + tap]);
                    let pixels = patch.read(simd, cursor, row, tap);
                    total =
                        add_tap::<f32, T, Avx512, MASKED>(total, weight, pixels, panel.zero_point);
                }
            }
            *sum = finish::<f32, T, Avx512>(total);
        }
        for (row, values) in squares_to_rows(simd, sums).into_iter().enumerate() {
            let at = row * pitch + vector * MAX_LANES;
            prefetch(output, at + SQUARE_SIDE * pitch);
            f32::write::<Avx512>(values, output, at);
        }
    }
}

/// For a patch that passes the end of the tensor.
#[cold]
#[inline(never)]
fn copy_patch<T: Pixel<f32>>(image: &[T], start: usize, width: usize) -> [T; SIDE * SIDE] {
    std::array::from_fn(|at| {
        image.get(start + at / SIDE * width + at % SIDE).copied().unwrap_or(T::zeroed())
    })
}
