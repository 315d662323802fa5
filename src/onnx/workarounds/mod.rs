//! Fixes to tract's own operators, which exports with our operators need.
//!
//! Each has a test that fails once stock tract no longer needs it.

mod equal_sizes;
mod quantization;
mod reshape;
mod workaround;

use super::patched_op::{Hooks, Known, Refined, infer, wrap};
use super::stock::{Builder, Built, hooked, stock};
use crate::ops::assert_shape::AssertShape;
use crate::ops::wiring::Wiring;
use equal_sizes::EqualSizes;
use tract_core::ops::binary::TypedBinOp;
use tract_core::ops::cast::{cast, wire_cast};
use tract_core::ops::{logic, math};
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::infer::InferenceOp;
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::ops::array::ConstantOfShape;
use workaround::{Rewired, Workaround, facts};

pub const BUILDERS: [(&str, Builder); 12] = [
    ("ConstantOfShape", constant_of_shape),
    ("Equal", |context, node| hooked(context, node, Workaround::new(equal_on_bool))),
    ("Add", |context, node| hooked(context, node, EqualSizes::Arithmetic)),
    ("Sub", |context, node| hooked(context, node, EqualSizes::Arithmetic)),
    ("Mul", mul),
    ("Concat", |context, node| hooked(context, node, EqualSizes::Concat(node.get_attr("axis")?))),
    ("Cast", cast_to_float),
    ("CumSum", |context, node| hooked(context, node, AxisOfAnyRank)),
    ("IsInf", is_inf),
    ("Reshape", reshape::build),
    ("QuantizeLinear", quantization::build),
    ("DequantizeLinear", quantization::build),
];

fn mul(context: &ParsingContext, node: &NodeProto) -> Built {
    let (op, closures) = hooked(context, node, Workaround::new(product_with_symbol))?;
    Ok((wrap(op, EqualSizes::Arithmetic), closures))
}

fn cast_to_float(context: &ParsingContext, node: &NodeProto) -> Built {
    let Some(to) = node.get_attr::<DatumType>("to").ok().filter(DatumType::is_float) else {
        return stock(context, node);
    };
    let workaround =
        Workaround::new(move |model, name, inputs| size_as_float(model, name, inputs, to));
    hooked(context, node, workaround)
}

/// Without a `value`, tract fills with f64. ONNX says f32.
fn constant_of_shape(context: &ParsingContext, node: &NodeProto) -> Built {
    match node.attribute.iter().any(|attribute| attribute.name == "value") {
        true => stock(context, node),
        false => Ok((expand(ConstantOfShape::new(rctensor0(0f32))), vec![])),
    }
}

/// ONNX asks for a scalar, but PyTorch writes CumSum's axis as a list of one.
struct AxisOfAnyRank;

impl Hooks for AxisOfAnyRank {
    fn infer(&self, op: &mut dyn InferenceOp, known: Known) -> TractResult<Refined> {
        let &[data, axis] = known.inputs else { return infer(op, known) };
        let inputs = &[data, &InferenceFact::default()];
        let mut refined = infer(op, Known { inputs, ..known })?;
        refined.0[1] = axis.clone();
        Ok(refined)
    }
}

/// tract's IsInf does not take f64, and then claims to give f64.
fn is_inf(context: &ParsingContext, node: &NodeProto) -> Built {
    let detects = |name| TractResult::Ok(node.get_attr_opt::<i64>(name)? != Some(0));
    let signs = (detects("detect_positive")?, detects("detect_negative")?);
    let workaround = Workaround::new(move |model, name, inputs| {
        rule_if!(matches!(&facts(model, inputs)?[..], [only] if only.datum_type == DatumType::F64));
        let (values, infinity) = match signs {
            (true, true) => {
                (model.add_op(format!("{name}.abs"), math::abs(), inputs)?[0], f64::INFINITY)
            }
            (true, false) => (inputs[0], f64::INFINITY),
            (false, true) => (inputs[0], f64::NEG_INFINITY),
            (false, false) => (inputs[0], f64::NAN),
        };
        let infinity = model.add_const(format!("{name}.infinity"), tensor0(infinity))?;
        let equal = TypedBinOp(logic::comp_eq(), None);
        wire_binary(model, name, equal, &[values, infinity], DatumType::F64).map(Some)
    });
    hooked(context, node, workaround)
}

fn is_symbolic_size(fact: &TypedFact) -> bool {
    fact.konst.as_ref().is_some_and(|value| {
        value.datum_type() == DatumType::TDim && value.cast_to::<i64>().is_err()
    })
}

fn wire_binary(
    model: &mut TypedModel,
    name: &str,
    op: TypedBinOp,
    inputs: &[OutletId],
    as_type: DatumType,
) -> TractResult<TVec<OutletId>> {
    let inputs = wire_rank_broadcast(name, model, inputs)?;
    let inputs = wire_cast(name, model, &inputs, as_type)?;
    model.add_op(name, op, &inputs)
}

/// tract only compares numbers.
fn equal_on_bool(model: &mut TypedModel, name: &str, inputs: &[OutletId]) -> Rewired {
    rule_if!(facts(model, inputs)?.iter().all(|fact| fact.datum_type == DatumType::Bool));
    wire_binary(model, name, TypedBinOp(logic::comp_eq(), None), inputs, DatumType::U8).map(Some)
}

/// tract's optimizer fails on a tensor times a symbolic size. As an i64, the size is left alone.
fn product_with_symbol(model: &mut TypedModel, name: &str, inputs: &[OutletId]) -> Rewired {
    let facts = facts(model, inputs)?;
    rule_if!(facts.iter().any(is_symbolic_size));
    rule_if!(
        facts.iter().any(|fact| fact.konst.is_none()
            && matches!(fact.datum_type, DatumType::I64 | DatumType::TDim))
    );
    let product = wire_binary(model, &format!("{name}.i64"), math::mul(), inputs, DatumType::I64)?;
    model.add_op(name, cast(DatumType::TDim), &product).map(Some)
}

/// tract takes a symbolic size that scales a tensor for a mask, and combines such masks into
/// expressions that grow without end. Relabelled, the size is an ordinary float.
fn size_as_float(
    model: &mut TypedModel,
    name: &str,
    inputs: &[OutletId],
    to: DatumType,
) -> Rewired {
    rule_if_let!([size] = &facts(model, inputs)?[..]);
    rule_if!(is_symbolic_size(size));
    let float = model.add_op(format!("{name}.cast"), cast(to), inputs)?;
    model
        .add_op(name, AssertShape { shape: size.shape.to_tvec(), reshapes: false }, &float)
        .map(Some)
}
