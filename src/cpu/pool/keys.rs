//! Reads elements as keys: floats that are in the same order as the elements.
//!
//! A maximum only compares, so a narrow type needs no conversion, just a shift. Its neighbours
//! also arrive in one lane, which spares the shuffles of a stride.

use super::lanes::permute;
use crate::simd::blocks::BLOCK;
use crate::simd::prelude::*;
use crate::spec::element::Element;
use bytemuck::{Pod, must_cast_slice, must_cast_slice_mut};
use std::ops::Range;

pub trait Keys<R: Real>: Copy {
    type Element: Pod;

    fn of(element: Element) -> Self;

    /// The key of the least element.
    fn least<S: Simd>(self, simd: S) -> R::Vector<S>;

    /// The first vector of `elements`, with `group` neighbours in each lane.
    fn load<S: Simd>(self, simd: S, elements: &[Self::Element], group: usize) -> R::Vector<S>;

    /// The key of one member of each group.
    fn key<S: Simd>(self, groups: R::Vector<S>, group: usize, member: usize) -> R::Vector<S>;

    /// Overwrites the first vector of `elements`.
    fn store<S: Simd>(self, simd: S, keys: R::Vector<S>, elements: &mut [Self::Element]);
}

/// A float of the working precision is its own key.
#[derive(Clone, Copy)]
pub struct OwnKeys;

impl<R: Real> Keys<R> for OwnKeys {
    type Element = R;

    fn of(_: Element) -> Self {
        Self
    }

    #[inline(always)]
    fn least<S: Simd>(self, simd: S) -> R::Vector<S> {
        R::splat(simd, f64::NEG_INFINITY)
    }

    #[inline(always)]
    fn load<S: Simd>(self, simd: S, elements: &[R], _: usize) -> R::Vector<S> {
        R::read(simd, elements, 0)
    }

    #[inline(always)]
    fn key<S: Simd>(self, groups: R::Vector<S>, _: usize, _: usize) -> R::Vector<S> {
        groups
    }

    #[inline(always)]
    fn store<S: Simd>(self, _: S, keys: R::Vector<S>, elements: &mut [R]) {
        R::write::<S>(keys, elements, 0);
    }
}

/// f16 and bf16 are a sign and a magnitude, as f32 is, so they become its upper half.
#[derive(Clone, Copy)]
pub struct Halves {
    /// Any greater magnitude is NaN.
    pub infinity: u16,
}

impl Halves {
    pub const SIGN: u16 = 0x8000;
}

impl Keys<f32> for Halves {
    type Element = u16;

    fn of(element: Element) -> Self {
        let infinity = match element {
            Element::F16 => half::f16::INFINITY.to_bits(),
            _ => half::bf16::INFINITY.to_bits(),
        };
        Self { infinity }
    }

    #[inline(always)]
    fn least<S: Simd>(self, simd: S) -> S::f32s {
        S::u32s::splat(simd, u32::from(Self::SIGN | self.infinity) << 16).bitcast()
    }

    #[inline(always)]
    fn load<S: Simd>(self, simd: S, elements: &[u16], group: usize) -> S::f32s {
        words(simd, must_cast_slice(elements), 2 * group).bitcast()
    }

    #[inline(always)]
    fn key<S: Simd>(self, groups: S::f32s, _: usize, member: usize) -> S::f32s {
        S::f32s::from_bits(groups.to_bits() >> (16 * member as u32) << 16)
    }

    #[inline(always)]
    fn store<S: Simd>(self, simd: S, keys: S::f32s, elements: &mut [u16]) {
        store_bytes(simd, keys.to_bits(), 2..4, must_cast_slice_mut(elements));
    }
}

/// As `Halves`, for pooling without indices: NaN and -inf are read as the lowest finite value.
#[derive(Clone, Copy)]
pub struct RaisedHalves(Halves);

impl RaisedHalves {
    #[inline(always)]
    fn lowest(self) -> u16 {
        Halves::SIGN | (self.0.infinity - 1)
    }
}

impl Keys<f32> for RaisedHalves {
    type Element = u16;

    fn of(element: Element) -> Self {
        Self(Halves::of(element))
    }

    #[inline(always)]
    fn least<S: Simd>(self, simd: S) -> S::f32s {
        S::u32s::splat(simd, u32::from(self.lowest()) << 16).bitcast()
    }

    #[inline(always)]
    fn load<S: Simd>(self, simd: S, elements: &[u16], group: usize) -> S::f32s {
        let bits: S::i16s = self.0.load(simd, elements, group).bitcast();
        // A positive NaN gets all bits set. All that is to be raised then has the greatest bits.
        let bits = bits | bits.simd_gt(self.0.infinity as i16).to_vector();
        bits.bitcast::<S::u16s>().min(self.lowest()).bitcast()
    }

    #[inline(always)]
    fn key<S: Simd>(self, groups: S::f32s, group: usize, member: usize) -> S::f32s {
        self.0.key::<S>(groups, group, member)
    }

    #[inline(always)]
    fn store<S: Simd>(self, simd: S, keys: S::f32s, elements: &mut [u16]) {
        self.0.store(simd, keys, elements);
    }
}

/// A byte becomes the low end of the f32 2^23, which is then never NaN or subnormal.
#[derive(Clone, Copy)]
pub struct Octets {
    /// Flips the sign of an i8, to put it in the order of u8.
    flip: u8,
}

impl Octets {
    const BASE: u32 = 8_388_608f32.to_bits();
}

impl Keys<f32> for Octets {
    type Element = u8;

    fn of(element: Element) -> Self {
        Self { flip: if element == Element::I8 { 0x80 } else { 0 } }
    }

    #[inline(always)]
    fn least<S: Simd>(self, simd: S) -> S::f32s {
        S::u32s::splat(simd, Self::BASE).bitcast()
    }

    #[inline(always)]
    fn load<S: Simd>(self, simd: S, elements: &[u8], group: usize) -> S::f32s {
        let flips = u32::from_le_bytes([self.flip; 4]) >> (8 * (4 - group));
        let base = if group < 4 { Self::BASE } else { 0 };
        (words(simd, elements, group) ^ (base | flips)).bitcast()
    }

    #[inline(always)]
    fn key<S: Simd>(self, groups: S::f32s, group: usize, member: usize) -> S::f32s {
        match group {
            1 => groups,
            // The upper half of the lane is in place, and has a zero to copy.
            2 => groups.swizzle_dyn_within_blocks(S::u8s::from_fn(
                groups.token(),
                #[inline(always)]
                |byte| (byte % 16 / 4 * 4 + [member, 2, 2, 3][byte % 4]) as u8,
            )),
            _ => S::f32s::from_bits((groups.to_bits() >> (8 * member as u32)) & 0xff | Self::BASE),
        }
    }

    #[inline(always)]
    fn store<S: Simd>(self, simd: S, keys: S::f32s, elements: &mut [u8]) {
        store_bytes(simd, keys.to_bits() ^ u32::from(self.flip), 0..1, elements);
    }
}

/// `size` bytes in each lane, from its low end.
#[inline(always)]
fn words<S: Simd>(simd: S, bytes: &[u8], size: usize) -> S::u32s {
    let bytes = &bytes[..size * S::u32s::LEN];
    let mut vector = S::u8s::splat(simd, 0);
    vector.as_mut_slice()[..bytes.len()].copy_from_slice(bytes);
    match size {
        1 => vector.widen().0.widen().0,
        2 => vector.bitcast::<S::u16s>().widen().0,
        _ => vector.bitcast(),
    }
}

/// Starts `bytes` with the same `part` of each lane, counted from its low end.
#[inline(always)]
fn store_bytes<S: Simd>(simd: S, words: S::u32s, part: Range<usize>, bytes: &mut [u8]) {
    let size = part.len();
    // Each block gathers its parts at its start, and then the starts of the blocks are joined.
    let sources = S::u8s::from_fn(
        simd,
        #[inline(always)]
        |byte| (byte / size % BLOCK * 4 + part.start + byte % size) as u8,
    );
    let blocks = words.swizzle_dyn_within_blocks(sources);
    let joined = if S::u32s::LEN == BLOCK {
        blocks
    } else {
        permute(
            blocks,
            #[inline(always)]
            |lane| (lane / size * BLOCK + lane % size) % S::u32s::LEN,
        )
    };
    let len = size * S::u32s::LEN;
    bytes[..len].copy_from_slice(&joined.to_bytes().as_slice()[..len]);
}
