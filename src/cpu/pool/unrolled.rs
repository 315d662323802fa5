//! The usual small windows, for which `shuffle` is unrolled and goes from tensor to tensor.

use super::keys::{Halves, Keys, Octets, OwnKeys};
use super::lanes::MAX_STEP;
use super::layout::{ChunkLayout, MARGIN};
use super::shuffle::{ANY, DILATION_LIMIT, Shuffle, may_dilate};
use super::sink::{PoolOutput, TypedOutput};
use crate::simd::Storable;
use crate::simd::prelude::*;
use crate::spec::element::{Element, typed, typed_mut};
use crate::spec::pooling::PoolAxis;

/// The padding that the margin has room for, beside a partial vector.
const MAX_PAD: i64 = (MARGIN - MAX_STEP * MAX_LANES) as i64;

/// One chunk's work. The input has margins, and the output a spare vector.
pub struct ChunkCall<'a, R: Real> {
    pub level: Level,
    pub layout: &'a ChunkLayout<'a, R>,
    pub element: Element,
    pub input: &'a [u8],
    pub output: PoolOutput<'a>,
    pub first_index: i64,
}

/// Returns false if it is sure that the input has no NaN.
pub type UnrolledKernel<R> = fn(ChunkCall<R>) -> bool;

/// A working precision.
pub trait PoolPrecision: Storable {
    /// The kernel for windows with this innermost axis, if there is one.
    const UNROLLED: Selector<Self>;
}

type Selector<R> = fn(Level, Element, &PoolAxis, indices: bool) -> Option<UnrolledKernel<R>>;

impl PoolPrecision for f32 {
    const UNROLLED: Selector<f32> = select;
}

impl PoolPrecision for f64 {
    const UNROLLED: Selector<f64> = |_, _, _, _| None;
}

fn select(
    level: Level,
    element: Element,
    axis: &PoolAxis,
    indices: bool,
) -> Option<UnrolledKernel<f32>> {
    let overhang = axis.coordinate(axis.output - 1, axis.kernel - 1) + 1 - axis.input as i64;
    let is_plain = axis.is_never_empty()
        && axis.before.max(overhang) <= MAX_PAD
        && axis.dilation < DILATION_LIMIT;
    match (element, indices) {
        _ if !is_plain || !specializes(level) => None,
        (Element::F32, true) => usual::<OwnKeys>(axis).or_else(|| unusual(axis)),
        (Element::F16 | Element::Bf16, true) => usual::<Halves>(axis),
        (Element::U8 | Element::I8, true) => usual::<Octets>(axis),
        (Element::F32, false) => without_indices(axis),
        _ => None,
    }
}

/// The windows that models use, in every type.
fn usual<K: Keys<f32>>(axis: &PoolAxis) -> Option<UnrolledKernel<f32>> {
    Some(match (axis.kernel, axis.stride) {
        _ if axis.dilation > 1 && !may_dilate(axis.kernel, axis.stride) => return None,
        (2, 1) => run::<K, 2, 1, true>,
        (3, 1) => run::<K, 3, 1, true>,
        (2, 2) => run::<K, 2, 2, true>,
        (3, 2) => run::<K, 3, 2, true>,
        (3, 3) => run::<K, 3, 3, true>,
        (4, 4) => run::<K, 4, 4, true>,
        _ => return None,
    })
}

/// Other small windows, which are worth their size only in f32.
fn unusual(axis: &PoolAxis) -> Option<UnrolledKernel<f32>> {
    Some(match (axis.kernel, axis.stride, axis.dilation) {
        (4, 1, _) => run::<OwnKeys, 4, 1, true>,
        (4, 2, 1) => run::<OwnKeys, 4, 2, true>,
        (4, 3, 1) => run::<OwnKeys, 4, 3, true>,
        (_, 2, _) => run::<OwnKeys, ANY, 2, true>,
        _ => return None,
    })
}

fn without_indices(axis: &PoolAxis) -> Option<UnrolledKernel<f32>> {
    Some(match (axis.kernel, axis.stride) {
        (3, 1) => run::<OwnKeys, 3, 1, false>,
        (4, 1) => run::<OwnKeys, 4, 1, false>,
        _ => return None,
    })
}

fn run<K: Keys<f32>, const KERNEL: usize, const STRIDE: usize, const INDICES: bool>(
    call: ChunkCall<f32>,
) -> bool {
    let ChunkCall { level, layout, output, first_index, .. } = call;
    let keys = K::of(call.element);
    let shuffle =
        Shuffle::<f32, K, KERNEL, STRIDE> { layout: *layout, keys, data: typed(call.input) };
    let values = typed_mut(output.values);
    let sink = TypedOutput { keys, values, indices: output.indices, first_index };
    dispatch!(level, simd => {
        // Known here as a constant, which leaves the loops of other levels out of a program.
        assert!(specializes(simd.level()));
        shuffle.pool::<_, INDICES>(simd, sink)
    })
}
