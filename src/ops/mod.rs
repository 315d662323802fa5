//! The operators, as tract sees them.

mod affine_grid;
pub mod assert_shape;
pub mod attention;
mod deform_conv;
mod gradient;
mod grid_sample;
pub mod list;
mod max_pool;
mod max_unpool;
mod near_miss;
#[cfg(feature = "vulkan")]
pub mod offload;
mod pattern;
mod quantization;
pub mod resize;
pub mod rewrite_hook;
mod roi_align;
pub mod shape_input;
mod transpose;
pub mod wiring;

pub use affine_grid::AffineGrid;
pub use attention::DeformableAttention;
pub use deform_conv::DeformConv;
pub use gradient::{Gradients, GridSampleGrad};
pub(crate) use grid_sample::Fusion;
pub use grid_sample::GridSample;
pub use grid_sample::strategy::sampling_strategy;
pub use list::is_spatial;
pub use max_pool::MaxPoolWithIndices;
pub use max_pool::stock::adopt_indexed as adopt_indexed_pool;
pub use max_unpool::MaxUnpool;
pub(crate) use max_unpool::Target;
pub use near_miss::near_misses;
#[cfg(feature = "onnx")]
pub use near_miss::note_near_misses;
pub use pattern::disable_rewrites;
pub(crate) use pattern::{Patch, branches, constant, replace, scan_bodies};
pub use resize::Resize;
pub use roi_align::RoiAlign;

use tract_core::internal::*;

/// The inputs of an op that takes a fixed number of them.
fn exactly<'a, T, const N: usize>(inputs: &'a [T], names: &str) -> TractResult<&'a [T; N]> {
    inputs
        .try_into()
        .map_err(|_| format_err!("there are {} inputs, expected {names}", inputs.len()))
}

/// Brings back the inputs that are on a device, here where a failure is not yet a panic.
pub fn fetch(inputs: &[TValue]) -> TractResult<()> {
    inputs.iter().try_for_each(|input| input.try_as_plain_ram().map(drop))
}

/// A fact for an output, refused here if it is past the limits: tract would go on to multiply its
/// dimensions, and perhaps to allocate it.
fn output_fact(datum_type: DatumType, shape: &[TDim]) -> TractResult<TypedFact> {
    let known = |dim: &TDim| {
        dim.as_i64().map_or(Ok(1), |_| crate::spec::limits::length(dim, &SymbolValues::default()))
    };
    crate::spec::limits::byte_size(
        &shape.iter().map(known).collect::<TractResult<TVec<_>>>()?,
        datum_type.size_of(),
    )?;
    Ok(datum_type.fact(shape))
}

/// `TypedOp::set_symbols` for an op with a `dims_mut` method.
macro_rules! set_symbols_in_dims {
    () => {
        fn set_symbols(
            &self,
            _: &TypedModel,
            node: &TypedNode,
            target: &mut TypedModel,
            mapping: &HashMap<OutletId, OutletId>,
            values: &HashMap<Symbol, TDim>,
        ) -> TractResult<TVec<OutletId>> {
            let mut op = self.clone();
            for dim in op.dims_mut() {
                *dim = dim.substitute_all(values)?;
            }
            let inputs: TVec<_> = node.inputs.iter().map(|input| mapping[input]).collect();
            $crate::ops::wiring::Wiring::add_op(target, &node.name, op, &inputs)
        }
    };
}
use set_symbols_in_dims;
