//! A patch of 8 by 8 pixels in AVX-512 registers, where one permute does the work of a gather.

use super::pixel::{Pixel, load_bytes};
use super::real::{MAX_LANES, Real};
use bytemuck::{must_cast_slice, must_cast_slice_mut, pod_read_unaligned};
use fearless_simd::prelude::*;
use fearless_simd::x86::Avx512;
use fearless_simd::{f32x16, kernel, mask32x16, u8x16, u8x32, u16x32, u32x16, u64x2};
use std::arch::x86_64::*;

pub const SIDE: usize = 8;

pub type Floats = f32x16<Avx512>;
pub type Words = u32x16<Avx512>;

kernel!(
    #[inline(always)]
    fn permute(simd: Avx512, table: [Floats; 2], indices: Words) -> Floats {
        _mm512_permutex2var_ps(table[0].into(), indices.into(), table[1].into()).simd_into(simd)
    }
);

kernel!(
    /// Turns four squares of 4 by 4 lanes, side by side, into four rows.
    #[inline(always)]
    pub fn squares_to_rows(simd: Avx512, squares: [Floats; 4]) -> [Floats; 4] {
        let [a, b, c, d] =
            [squares[0].into(), squares[1].into(), squares[2].into(), squares[3].into()];
        let upper = (_mm512_shuffle_f32x4::<0x44>(a, b), _mm512_shuffle_f32x4::<0x44>(c, d));
        let lower = (_mm512_shuffle_f32x4::<0xee>(a, b), _mm512_shuffle_f32x4::<0xee>(c, d));
        [
            _mm512_shuffle_f32x4::<0x88>(upper.0, upper.1).simd_into(simd),
            _mm512_shuffle_f32x4::<0xdd>(upper.0, upper.1).simd_into(simd),
            _mm512_shuffle_f32x4::<0x88>(lower.0, lower.1).simd_into(simd),
            _mm512_shuffle_f32x4::<0xdd>(lower.0, lower.1).simd_into(simd),
        ]
    }
);

kernel!(
    /// Unlike a general interleave, these shuffles leave their operands intact and need no index.
    #[inline(always)]
    pub fn transpose(simd: Avx512, rows: [Floats; 16]) -> [Floats; 16] {
        let mut columns = [[rows[0]; 4]; 4];
        for group in 0..4 {
            let [a, b, c, d] = [
                rows[4 * group].into(),
                rows[4 * group + 1].into(),
                rows[4 * group + 2].into(),
                rows[4 * group + 3].into(),
            ];
            let low = (_mm512_unpacklo_ps(a, c), _mm512_unpacklo_ps(b, d));
            let high = (_mm512_unpackhi_ps(a, c), _mm512_unpackhi_ps(b, d));
            columns[0][group] = _mm512_unpacklo_ps(low.0, low.1).simd_into(simd);
            columns[1][group] = _mm512_unpackhi_ps(low.0, low.1).simd_into(simd);
            columns[2][group] = _mm512_unpacklo_ps(high.0, high.1).simd_into(simd);
            columns[3][group] = _mm512_unpackhi_ps(high.0, high.1).simd_into(simd);
        }
        let mut rows = rows;
        for column in 0..4 {
            [rows[column], rows[column + 4], rows[column + 8], rows[column + 12]] =
                squares_to_rows(simd, columns[column]);
        }
        rows
    }
);

/// A vector of 16 lanes, from two runs of 8 pixels. Narrow ones are joined before they are widened.
#[inline(always)]
pub fn load_halves<R: Real, T: Pixel<R>, S: Simd>(simd: S, low: &[T], high: &[T]) -> R::Vector<S> {
    let mut joined = [T::zeroed(); MAX_LANES];
    let low = must_cast_slice(low);
    let high = must_cast_slice(high);
    let bytes = must_cast_slice_mut(&mut joined);
    match size_of::<T>() {
        1 => u64x2::load_array(simd, [pod_read_unaligned(low), pod_read_unaligned(high)])
            .to_bytes()
            .store_slice(bytes),
        2 => load_bytes::<S, u8x16<S>>(simd, low)
            .combine(load_bytes::<S, u8x16<S>>(simd, high))
            .store_slice(bytes),
        _ => load_bytes::<S, u8x32<S>>(simd, low)
            .combine(load_bytes::<S, u8x32<S>>(simd, high))
            .store_slice(bytes),
    }
    T::load(simd, &joined)
}

/// The smaller of each half of the lanes, in every lane.
#[inline(always)]
pub fn least_halves(words: Words) -> Words {
    let mut least: u16x32<Avx512> = words.bitcast();
    least = least.min(least.slide::<16>(least));
    least = least.min(least.slide::<8>(least));
    least = least.min(least.slide_within_blocks::<4>(least));
    least = least.min(least.slide_within_blocks::<2>(least));
    least.bitcast()
}

/// Even and odd rows are held apart: of two neighbouring rows, one is in each table.
pub struct PixelPatch {
    even: [Floats; 2],
    odd: [Floats; 2],
}

/// Where each lane reads in a patch.
#[derive(Clone, Copy)]
pub struct Cursor {
    even: Words,
    odd: Words,
    starts_odd: mask32x16<Avx512>,
}

impl Cursor {
    /// `pixels` has rows in its high halves and columns in its low ones.
    #[inline(always)]
    pub fn new(pixels: Words) -> Self {
        // Permutes ignore all but the low 5 bits of an index.
        let odd = pixels + ((pixels >> 17) << 3);
        let starts_odd = (pixels & 1 << 16).simd_ne(0);
        Self { even: starts_odd.select(odd + SIDE as u32, odd), odd, starts_odd }
    }

    /// Its bits, to be stored among weights.
    #[inline(always)]
    pub fn to_floats(self) -> [[f32; MAX_LANES]; 2] {
        [*self.even.bitcast::<Floats>(), *self.odd.bitcast::<Floats>()]
    }

    #[inline(always)]
    pub fn from_floats(simd: Avx512, [even, odd]: &[[f32; MAX_LANES]; 2]) -> Self {
        let (even, odd): (Words, Words) = (
            Floats::load_array_ref(simd, even).bitcast(),
            Floats::load_array_ref(simd, odd).bitcast(),
        );
        Self { even, odd, starts_odd: even.simd_ne(odd) }
    }
}

impl PixelPatch {
    #[inline(always)]
    pub fn load<T: Pixel<f32>>(simd: Avx512, rows: Strided<T, SIDE>) -> Self {
        Self {
            even: [
                load_halves::<f32, T, _>(simd, rows.row(0), rows.row(2)),
                load_halves::<f32, T, _>(simd, rows.row(4), rows.row(6)),
            ],
            odd: [
                load_halves::<f32, T, _>(simd, rows.row(1), rows.row(3)),
                load_halves::<f32, T, _>(simd, rows.row(5), rows.row(7)),
            ],
        }
    }

    /// The pixels `row` below and `column` to the right of the cursor.
    #[inline(always)]
    pub fn read(&self, simd: Avx512, cursor: Cursor, row: usize, column: usize) -> Floats {
        let shift = (row / 2 * SIDE + column) as u32;
        let even = permute(simd, self.even, cursor.even + shift);
        let odd = permute(simd, self.odd, cursor.odd + shift);
        if row.is_multiple_of(2) {
            cursor.starts_odd.select(odd, even)
        } else {
            cursor.starts_odd.select(even, odd)
        }
    }
}

/// `ROWS` runs of `len` elements, `pitch` apart.
#[derive(Clone, Copy)]
pub struct Strided<'a, T, const ROWS: usize> {
    data: &'a [T],
    pitch: usize,
    len: usize,
}

impl<'a, T, const ROWS: usize> Strided<'a, T, ROWS> {
    /// `None` if the last run would pass the end of `data`.
    #[inline(always)]
    pub fn new(data: &'a [T], start: usize, pitch: usize, len: usize) -> Option<Self> {
        let span = pitch.saturating_mul(ROWS - 1).saturating_add(len);
        Some(Self { data: data.get(start..)?.get(..span)?, pitch, len })
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [T] {
        assert!(row < ROWS);
        // SAFETY: `new` has checked that `data` holds the last run.
        unsafe { self.data.get_unchecked(row * self.pitch..row * self.pitch + self.len) }
    }
}
