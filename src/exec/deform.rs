//! Shares out the points of a DeformConv.

use crate::cpu::deform::product::{Filters, Product};
use crate::cpu::deform::{Deformer, PackElement};
use crate::cpu::scratch::Scratch;
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::{RowsMut, SimdLevel, Storable};
use crate::spec::deform::DeformCall;
use crate::spec::element::Element;
use half::{bf16, f16};
use tract_core::internal::*;
use tract_core::ndarray::{ArrayViewMut2, Axis};

/// A rough rate of tract's kernels.
const PRODUCTS_PER_CYCLE: u64 = 8;

/// `prepared` are the call's filters, where they are constant.
pub fn convolve(
    buffers: &Buffers,
    call: &DeformCall,
    prepared: Option<&Filters>,
) -> TractResult<Tensor> {
    let mut output = buffers.output(call.inputs.image.datum_type(), &call.output)?;
    // Beside f32 lanes, two starts are added in 32 bits.
    let is_narrow =
        call.element.fits_f32() && call.counts_in_f32() && call.pixels() * call.channels < 1 << 31;
    let narrow = match call.element {
        Element::F16 => PackElement::of::<f16>(Element::F16),
        Element::Bf16 => PackElement::of::<bf16>(Element::Bf16),
        _ => PackElement::of::<f32>(Element::F32),
    };
    match output.len() {
        0 => {}
        _ if is_narrow => fill::<f32>(buffers, call, prepared, narrow, &mut output)?,
        _ => {
            fill::<f64>(buffers, call, prepared, PackElement::of::<f64>(Element::F64), &mut output)?
        }
    }
    Ok(output)
}

fn fill<R: Storable + Datum>(
    buffers: &Buffers,
    call: &DeformCall,
    prepared: Option<&Filters>,
    pack_element: PackElement<R>,
    output: &mut Tensor,
) -> TractResult<()> {
    let filters = match prepared.filter(|filters| filters.datum_type == R::datum_type()) {
        Some(filters) => filters,
        None => &Filters::new(R::datum_type(), call.inputs.weights, call.inputs.bias, call.groups)?,
    };
    let deformer = Deformer::<R>::new(SimdLevel::current()?.level, call, filters, pack_element)?;
    let budget = ThreadBudget::for_work(call.work() / call.output[0] as u64 / PRODUCTS_PER_CYCLE);
    let points_each = call.points().div_ceil(budget.tasks()).next_multiple_of(filters.tile);
    let size = call.element.size();
    let shape = (call.output[1], call.points() * size);
    let mut pack = buffers.scratch(deformer.pack_size())?;
    for (index, planes) in output.as_bytes_mut().chunks_exact_mut(shape.0 * shape.1).enumerate() {
        let item = deformer.pack(index, Scratch(&mut pack));
        let mut planes = ArrayViewMut2::from_shape(shape, planes)?;
        let parts = planes.axis_chunks_iter_mut(Axis(1), points_each * size);
        budget.run((0..).step_by(points_each).zip(parts), |tasks| {
            let mut scratch = buffers.scratch(deformer.scratch_size())?;
            let mut product = Product::new(filters)?;
            for (first, part) in tasks {
                deformer.run(
                    item,
                    first,
                    RowsMut::of(part),
                    &mut product,
                    Scratch(&mut scratch),
                )?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
