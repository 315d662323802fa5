//! Fixes to tract's own operators, which exports with our operators need.
//!
//! Each has a test that fails once stock tract no longer needs it.

mod sizes;
pub mod wrapper;

use super::stock::{Built, stock};
use crate::ops::relabel::Relabel;
use crate::ops::wiring::Wiring;
use crate::spec::view::quotient;
use tract_core::ops::binary::TypedBinOp;
use tract_core::ops::cast::{cast, wire_cast};
use tract_core::ops::{logic, math};
use tract_onnx::model::{OnnxOpRegister, ParsingContext};
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::ops::array::ConstantOfShape;
use wrapper::{Remedied, mended};

pub fn register(register: &mut OnnxOpRegister) {
    register.insert("ConstantOfShape", constant_of_shape);
    register.insert("Equal", |context, node| mended(context, node, equal_on_bool));
    register.insert("Add", |context, node| {
        mended(context, node, |model, name, inputs| {
            sizes::arithmetic(model, name, inputs, math::add())
        })
    });
    register.insert("Sub", |context, node| {
        mended(context, node, |model, name, inputs| {
            sizes::arithmetic(model, name, inputs, math::sub())
        })
    });
    register.insert("Mul", |context, node| {
        mended(context, node, |model, name, inputs| {
            match product_with_symbol(model, name, inputs)? {
                None => sizes::arithmetic(model, name, inputs, math::mul()),
                remedied => Ok(remedied),
            }
        })
    });
    register.insert("Cast", |context, node| match node.get_attr::<DatumType>("to") {
        Ok(to) if to.is_float() => {
            mended(context, node, move |model, name, inputs| size_as_float(model, name, inputs, to))
        }
        _ => stock(context, node),
    });
    register.insert("Resize", resize);
    register.insert("Reshape", |context, node| {
        let allow_zero = super::attributes::flag(node, "allowzero")?;
        mended(context, node, move |model, name, inputs| {
            sizes::reshape(model, name, inputs, allow_zero)
        })
    });
    register.insert("Concat", |context, node| {
        let axis = node.get_attr("axis")?;
        mended(context, node, move |model, name, inputs| sizes::concat(model, name, inputs, axis))
    });
}

/// Without a `value`, tract fills with f64. ONNX says f32.
fn constant_of_shape(context: &ParsingContext, node: &NodeProto) -> Built {
    match node.attribute.iter().any(|attribute| attribute.name == "value") {
        true => stock(context, node),
        false => Ok((expand(ConstantOfShape::new(rctensor0(0f32))), vec![])),
    }
}

fn facts(model: &TypedModel, inputs: &[OutletId]) -> TractResult<TVec<TypedFact>> {
    inputs.iter().map(|input| model.outlet_fact(*input).cloned()).collect()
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
fn equal_on_bool(model: &mut TypedModel, name: &str, inputs: &[OutletId]) -> Remedied {
    rule_if!(facts(model, inputs)?.iter().all(|fact| fact.datum_type == DatumType::Bool));
    wire_binary(model, name, TypedBinOp(logic::comp_eq(), None), inputs, DatumType::U8).map(Some)
}

/// tract's optimizer fails on a tensor times a symbolic size. As an i64, the size is left alone.
fn product_with_symbol(model: &mut TypedModel, name: &str, inputs: &[OutletId]) -> Remedied {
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
) -> Remedied {
    rule_if_let!([size] = &facts(model, inputs)?[..]);
    rule_if!(is_symbolic_size(size));
    let float = model.add_op(format!("{name}.cast"), cast(to), inputs)?;
    model.add_op(name, Relabel { shape: size.shape.to_tvec(), reshapes: false }, &float).map(Some)
}

/// tract's Resize cannot run with symbolic `sizes`. Whole multiples of the input become `scales`.
fn resize(context: &ParsingContext, node: &NodeProto) -> Built {
    let is_plain = !node.attribute.iter().any(|it| {
        ["axes", "keep_aspect_ratio_policy"].contains(&&*it.name) || it.s == b"tf_crop_and_resize"
    });
    let ([image, _, _, sizes], true) = (&node.input[..], is_plain) else {
        return stock(context, node);
    };
    let (by_scales, _) = stock(
        context,
        &NodeProto { input: vec![image.clone(), String::new(), sizes.clone()], ..node.clone() },
    )?;
    mended(context, node, move |model, name, inputs| {
        rule_if_let!([image, .., sizes] = &facts(model, inputs)?[..]);
        rule_if_some!(
            sizes = sizes
                .konst
                .as_ref()
                .filter(|value| is_symbolic_size(sizes) && value.len() == image.rank())
        );
        let scale = |(to, from): (&TDim, &TDim)| Some(quotient(to, from)?.as_i64()? as f32);
        rule_if_some!(
            scales = sizes
                .try_as_plain_ram()?
                .as_slice()?
                .iter()
                .zip(image.shape.iter())
                .map(scale)
                .collect::<Option<Vec<_>>>()
        );
        rule_if_some!(op = by_scales.as_op().downcast_ref::<Box<dyn Expansion>>());
        let scales = model.add_const(format!("{name}.scales"), tensor1(&scales))?;
        op.wire(name, model, &[inputs[0], scales]).map(Some)
    })
}
