//! QuantizeLinear and DequantizeLinear, in the forms that tract's do not take: a zero point named
//! "", an `output_dtype`, and floats other than f32.

use crate::onnx::stock::{Built, stock};
use crate::ops::wiring::Wiring;
use tract_core::ops::cast::{cast, wire_cast};
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::tract_hir::internal::*;

#[derive(Clone, Debug)]
struct Conversion {
    /// Built for three inputs.
    stock: Box<dyn Expansion>,
    quantizes: bool,
    output_type: Option<DatumType>,
}

pub fn build(context: &ParsingContext, node: &NodeProto) -> Built {
    let input = ["x", "scale", "zero_point"].map(String::from).into();
    let (op, _) = stock(context, &NodeProto { input, ..node.clone() })?;
    let stock = op.as_op().downcast_ref::<Box<dyn Expansion>>().context("not an expansion")?;
    let output_type = match node.get_attr_opt::<i32>("output_dtype")? {
        None | Some(0) => None,
        Some(code) => Some(DataType::try_from(code)?.try_into().context("reading output_dtype")?),
    };
    let quantizes = node.op_type == "QuantizeLinear";
    Ok((expand(Conversion { stock: stock.clone(), quantizes, output_type }), vec![]))
}

impl Expansion for Conversion {
    fn name(&self) -> StaticName {
        self.stock.name()
    }

    fn rules<'r, 'p: 'r, 's: 'r>(
        &'s self,
        solver: &mut Solver<'r>,
        inputs: &'p [TensorProxy],
        outputs: &'p [TensorProxy],
    ) -> InferenceResult {
        ensure!(
            matches!(inputs.len(), 2 | 3),
            "there are {} inputs, expected 2 or 3",
            inputs.len()
        );
        check_output_arity(outputs, 1)?;
        solver.equals(&inputs[0].shape, &outputs[0].shape)?;
        let output = &outputs[0].datum_type;
        match (self.quantizes, inputs.get(2), self.output_type) {
            (true, Some(zero_point), _) => solver.equals(output, &zero_point.datum_type),
            (_, _, Some(output_type)) => solver.equals(output, output_type),
            (true, None, None) => solver.equals(output, DatumType::U8),
            (false, _, None) => solver.equals(output, &inputs[1].datum_type),
        }
    }

    fn wire(
        &self,
        name: &str,
        model: &mut TypedModel,
        inputs: &[OutletId],
    ) -> TractResult<TVec<OutletId>> {
        let float_type = self.output_type.unwrap_or(model.outlet_fact(inputs[1])?.datum_type);
        let scale = wire_cast(format!("{name}.scale"), model, &inputs[1..2], DatumType::F32)?[0];
        let byte_type = self.output_type.filter(|_| self.quantizes);
        let zero_point = match inputs.get(2) {
            Some(zero_point) => *zero_point,
            None => {
                let zero = Tensor::zero_scalar_dt(byte_type.unwrap_or(DatumType::U8))?;
                model.add_const(format!("{name}.zero"), zero)?
            }
        };
        if self.quantizes {
            let given = model.outlet_fact(zero_point)?.datum_type;
            ensure!(
                byte_type.is_none_or(|wanted| wanted == given),
                "output_dtype is {byte_type:?}, expected the zero point's {given:?}"
            );
            ensure!(
                matches!(given, DatumType::U8 | DatumType::I8),
                "the output has type {given:?}, expected u8 or i8"
            );
            let floats = wire_cast(format!("{name}.x"), model, &inputs[..1], DatumType::F32)?[0];
            return self.stock.wire(name, model, &[floats, scale, zero_point]);
        }
        let floats = self.stock.wire(name, model, &[inputs[0], scale, zero_point])?;
        match float_type {
            DatumType::F32 => Ok(floats),
            other => model.add_op(format!("{name}.output"), cast(other), &floats),
        }
    }
}
