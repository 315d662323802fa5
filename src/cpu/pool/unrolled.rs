//! The usual small windows, for which `shuffle` is unrolled and goes from tensor to tensor.

use super::keys::{Halves, Keys, Octets, OwnKeys, RaisedHalves};
use super::lanes::MAX_STEP;
use super::layout::{ChunkLayout, MARGIN};
use super::shuffle::{ANY, DILATION_LIMIT, Shuffle};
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
    /// The index of position 0. It leaves room for any position.
    pub first_index: u32,
}

/// Returns false if it is sure that the input has no NaN.
type Kernel<R> = fn(ChunkCall<R>) -> bool;

#[derive(Clone, Copy)]
pub struct Unrolled<R: Real> {
    pub kernel: Kernel<R>,
    /// It reads and writes the working precision, and the tensors have another type.
    pub converts: bool,
}

/// A working precision.
pub trait PoolPrecision: Storable {
    /// The kernel for windows with this innermost axis, if there is one.
    const UNROLLED: Selector<Self>;
}

type Selector<R> = fn(Level, Element, &PoolAxis, indices: bool) -> Option<Unrolled<R>>;

impl PoolPrecision for f32 {
    const UNROLLED: Selector<f32> = select;
}

impl PoolPrecision for f64 {
    const UNROLLED: Selector<f64> = |_, _, _, _| None;
}

fn select(level: Level, element: Element, axis: &PoolAxis, indices: bool) -> Option<Unrolled<f32>> {
    let overhang = axis.coordinate(axis.output - 1, axis.kernel - 1) + 1 - axis.input as i64;
    let is_plain = axis.is_never_empty()
        && axis.before.max(overhang) <= MAX_PAD
        && axis.dilation < DILATION_LIMIT;
    if !is_plain || !specializes(level) {
        return None;
    }
    let direct = match (element, indices) {
        (Element::F16 | Element::Bf16, true) => usual::<Halves, true>(axis),
        (Element::F16 | Element::Bf16, false) => commonest::<RaisedHalves, false>(axis),
        (Element::U8 | Element::I8, true) => usual::<Octets, true>(axis),
        (Element::U8 | Element::I8, false) => commonest::<Octets, false>(axis),
        _ => None,
    };
    if let Some(kernel) = direct {
        return Some(Unrolled { kernel, converts: false });
    }
    let kernel = if indices { in_f32::<true>(axis) } else { in_f32::<false>(axis) };
    Some(Unrolled { kernel: kernel?, converts: element != Element::F32 })
}

/// The windows that most models use.
fn commonest<K: Keys<f32>, const INDICES: bool>(axis: &PoolAxis) -> Option<Kernel<f32>> {
    Some(match (axis.kernel, axis.stride, axis.dilation) {
        (2, 2, 1) => run::<K, 2, 2, INDICES>,
        (3, 2, 1) => run::<K, 3, 2, INDICES>,
        _ => return None,
    })
}

/// Also those that models with indices use.
fn usual<K: Keys<f32>, const INDICES: bool>(axis: &PoolAxis) -> Option<Kernel<f32>> {
    Some(match (axis.kernel, axis.stride, axis.dilation) {
        (3, 1, _) => run::<K, 3, 1, INDICES>,
        (3, 3, 1) => run::<K, 3, 3, INDICES>,
        (4, 4, 1) => run::<K, 4, 4, INDICES>,
        _ => return commonest::<K, INDICES>(axis),
    })
}

/// Also the other small windows, which are worth their size in one type only.
fn in_f32<const INDICES: bool>(axis: &PoolAxis) -> Option<Kernel<f32>> {
    usual::<OwnKeys, INDICES>(axis).or(match (axis.kernel, axis.stride, axis.dilation) {
        (2, 1, _) => Some(run::<OwnKeys, 2, 1, INDICES>),
        (4, 1, _) => Some(run::<OwnKeys, 4, 1, INDICES>),
        (4, 2, 1) if INDICES => Some(run::<OwnKeys, 4, 2, true>),
        (4, 3, 1) if INDICES => Some(run::<OwnKeys, 4, 3, true>),
        (_, 2, _) if INDICES => Some(run::<OwnKeys, ANY, 2, true>),
        _ => None,
    })
}

fn run<K: Keys<f32>, const KERNEL: usize, const STRIDE: usize, const INDICES: bool>(
    call: ChunkCall<f32>,
) -> bool {
    let ChunkCall { level, layout, output, first_index, .. } = call;
    let keys = K::of(call.element);
    let shuffle = Shuffle::<f32, K, KERNEL, STRIDE> {
        layout: *layout,
        keys,
        data: typed(call.input),
        first_position: first_index,
    };
    let values = typed_mut(output.values);
    dispatch!(level, simd => {
        // Known here as a constant, which leaves the loops of other levels out of a program.
        assert!(specializes(simd.level()));
        // With equal lengths, one bounds check serves both.
        let indices = if INDICES { &mut output.indices[..values.len()] } else { &mut [] };
        let sink = TypedOutput::<K, INDICES> { keys, values, indices };
        shuffle.pool::<_, INDICES>(simd, sink)
    })
}
