//! The two ends of a per-tensor quantized operator.

use super::pattern::{Declined, sole_consumer};
use crate::ops::wiring::Wiring;
use crate::spec::quantizer::Quantizer;
use tract_core::internal::*;
use tract_core::ops::element_wise::ElementWiseOp;
use tract_core::ops::quant::{self, DequantizeLinearF32, QuantizeLinearI8, QuantizeLinearU8};

pub const NOT_QUANTIZED: Declined =
    Declined("something other than one QuantizeLinear reads the output");

pub fn is_byte(datum_type: DatumType) -> bool {
    matches!(datum_type, DatumType::U8 | DatumType::I8)
}

/// Floats that DequantizeLinear makes of bytes, in a way that keeps their order.
pub struct Dequantized {
    pub bytes: OutletId,
    datum_type: DatumType,
    pub scale: f32,
    pub zero_point: i32,
}

/// Bytes that QuantizeLinear makes of floats.
pub struct Quantized {
    pub bytes: OutletId,
    pub datum_type: DatumType,
    pub inverse_scale: f32,
    pub zero_point: i32,
}

impl Dequantized {
    pub fn at(model: &TypedModel, floats: OutletId) -> Option<Self> {
        let node = model.node(floats.node);
        let &DequantizeLinearF32 { scale, zero_point } = node.op_as()?;
        let datum_type = model.outlet_fact(node.inputs[0]).ok()?.datum_type;
        let keeps_order = scale > 0.0 && scale.is_normal() && (scale * 256.0).is_finite();
        (is_byte(datum_type) && keeps_order).then_some(Self {
            bytes: node.inputs[0],
            datum_type,
            scale,
            zero_point,
        })
    }

    /// What `first` and then this make of a float, if they agree on the zero point.
    pub fn after(&self, first: &Quantized) -> Option<Quantizer> {
        let lowest = if self.datum_type == DatumType::I8 { -128 } else { 0 } - self.zero_point;
        (first.zero_point == self.zero_point).then_some(Quantizer {
            inverse_scale: first.inverse_scale,
            lowest: lowest as f32,
            highest: (lowest + 255) as f32,
            scale: self.scale,
        })
    }

    /// Whether `quantizer` leaves each of these floats as it is.
    pub fn is_kept_by(&self, quantizer: Quantizer) -> bool {
        let Self { bytes, datum_type, zero_point, .. } = *self;
        let inverse =
            Quantized { bytes, datum_type, inverse_scale: self.scale.recip(), zero_point };
        self.after(&inverse) == Some(quantizer)
    }

    /// Wires what dequantizing `bytes` and quantizing them again as `output` would give.
    pub fn requantize(
        &self,
        output: &Quantized,
        patch: &mut TypedModelPatch,
        name: &str,
        mut bytes: OutletId,
    ) -> TractResult<OutletId> {
        // tract's tables keep the type, so a change of type is an offset of 128 afterwards.
        let flip = if self.datum_type == output.datum_type { 0 } else { 0x80 };
        let entry = |byte: u8| {
            let value =
                if self.datum_type == DatumType::I8 { i32::from(byte as i8) } else { byte.into() };
            output.quantize((value - self.zero_point) as f32 * self.scale) ^ flip
        };
        let table: Vec<u8> = (0..=u8::MAX).map(entry).collect();
        if !table.iter().copied().eq(0..=u8::MAX) {
            bytes = patch.add_op(
                format!("{name}.table"),
                quant::lookup_table(tract_linalg::routines::lut_u8(&table)?),
                &[bytes],
            )?[0];
        }
        if flip != 0 {
            let offset = if output.datum_type == DatumType::I8 {
                quant::offset_u8_as_i8()
            } else {
                quant::offset_i8_as_u8()
            };
            bytes = patch.add_op(format!("{name}.offset"), offset, &[bytes])?[0];
        }
        Ok(bytes)
    }
}

impl Quantized {
    /// If nothing else reads the floats.
    pub fn after(model: &TypedModel, floats: OutletId) -> Option<Self> {
        Self::by(sole_consumer(model, floats)?)
    }

    pub fn by(node: &TypedNode) -> Option<Self> {
        let op = &node.op_as::<ElementWiseOp>()?.0;
        let unsigned = op
            .downcast_ref::<QuantizeLinearU8>()
            .map(|op| (DatumType::U8, op.scale, op.zero_point.into()));
        let signed = op
            .downcast_ref::<QuantizeLinearI8>()
            .map(|op| (DatumType::I8, op.scale, op.zero_point.into()));
        let (datum_type, inverse_scale, zero_point) = unsigned.or(signed)?;
        Some(Self { bytes: node.id.into(), datum_type, inverse_scale, zero_point })
    }

    /// The bits of the result.
    pub fn quantize(&self, value: f32) -> u8 {
        let steps = (value * self.inverse_scale).round_ties_even() + self.zero_point as f32;
        if self.datum_type == DatumType::I8 { steps as i8 as u8 } else { steps as u8 }
    }
}
