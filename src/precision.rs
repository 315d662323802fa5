//! Computes f16 models in f32.

use crate::ops::is_spatial;
use crate::ops::wiring::Wiring;
use DatumType::{F16, F32};
use tract_core::floats::FloatPrecisionTranslator;
use tract_core::internal::*;
use tract_core::ops::array::{Slice, TypedConcat};
use tract_core::ops::cast::{Cast, cast};
use tract_core::ops::identity::Identity;
use tract_core::ops::konst::Const;
use tract_core::transform::ModelTransform;

/// Makes a model compute in f32 what it declares in f16, if that is faster on this machine.
///
/// Without f16 arithmetic in the CPU, it is faster by far. Inputs and outputs keep their types.
/// Apply it before the model is decluttered. It is registered as `"widen_f16"`.
///
/// ```
/// use tract_core::transform::ModelTransform;
/// use tract_core::prelude::*;
///
/// let model = tract_spatial::WidenF16.transform_into(TypedModel::default())?.into_optimized()?;
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct WidenF16;

register_simple_model_transform!("widen_f16", WidenF16);

impl ModelTransform for WidenF16 {
    fn name(&self) -> StaticName {
        "widen_f16".into()
    }

    fn transform(&self, model: &mut TypedModel) -> TractResult<()> {
        if tract_linalg::has_fp16() || !model.nodes.iter().any(|node| computes_in_f16(model, node))
        {
            return Ok(());
        }
        let mut wide = FloatPrecisionTranslator::new(F16, F32).transform_into(model.clone())?;
        fold_casts(&mut wide)?;
        for index in 0..model.inputs.len() {
            if model.input_fact(index)?.datum_type == F16 {
                narrow_input(&mut wide, index)?;
            }
        }
        for index in 0..model.outputs.len() {
            if model.output_fact(index)?.datum_type == F16 {
                narrow_output(&mut wide, index)?;
            }
        }
        *model = wide;
        Ok(())
    }
}

/// Our operators read f16 at full speed, and moving it is faster than moving f32.
fn computes_in_f16(model: &TypedModel, node: &TypedNode) -> bool {
    let moves = node.op_is::<AxisOp>()
        || node.op_is::<Cast>()
        || node.op_is::<Identity>()
        || node.op_is::<Slice>()
        || node.op_is::<TypedConcat>();
    let is_f16 = |input: &OutletId| model.outlet_fact(*input).is_ok_and(|it| it.datum_type == F16);
    node.inputs.iter().any(is_f16) && !moves && !is_spatial(node)
}

/// tract leaves the cast of a large weight to every run, and so never packs that weight.
fn fold_casts(model: &mut TypedModel) -> TractResult<()> {
    for id in model.eval_order()? {
        let node = model.node(id);
        if node.op_as::<Cast>().is_some_and(|cast| cast.to == F32)
            && let Some(narrow) = model.node(node.inputs[0].node).op_as::<Const>()
            && narrow.val().datum_type() == F16
        {
            let wide = narrow.val().cast_to::<f32>()?.into_owned();
            let mut patch = TypedModelPatch::default();
            let constant = patch.add_const(&node.name, wide)?;
            patch.shunt_outside(model, id.into(), constant)?;
            patch.apply(model)?;
        }
    }
    Ok(())
}

/// Turns the source into a cast of a new one.
fn narrow_input(model: &mut TypedModel, index: usize) -> TractResult<()> {
    let wide = model.inputs[index];
    let name = model.node(wide.node).name.clone();
    model.node_mut(wide.node).name = model.unique_name(format!("{name}.f32")).into_owned();
    model.node_mut(wide.node).op = Box::new(cast(F32));
    let narrow = model.add_source(name, F16.fact(model.outlet_fact(wide)?.shape.clone()))?;
    model.inputs.swap_remove(index);
    move_label(model, wide, narrow);
    model.add_edge(narrow, InletId::new(wide.node, 0))
}

fn narrow_output(model: &mut TypedModel, index: usize) -> TractResult<()> {
    let wide = model.outputs[index];
    let name = model.unique_name(format!("{}.f16", model.node(wide.node).name)).into_owned();
    model.outputs[index] = model.add_op(name, cast(F16), &[wide])?[0];
    move_label(model, wide, model.outputs[index]);
    Ok(())
}

fn move_label(model: &mut TypedModel, from: OutletId, to: OutletId) {
    if let Some(label) = model.outlet_labels.remove(&from) {
        model.outlet_labels.insert(to, label);
    }
}
