//! Brings the fast operators to a model that is already typed.

use crate::ops::{
    GridSample, Patch, adopt_indexed_pool, branches, replace, resize, rewrite_hook, scan_bodies,
};
use crate::spec::sampling::Sampling;
use tract_core::internal::*;
use tract_core::ops::nn::grid_sample as stock;
use tract_core::transform::ModelTransform;

/// Swaps tract's GridSample, Resize and MaxPool for the plugin's, and applies the rewrites.
///
/// It is for models that were not loaded through [`WithSpatial`](crate::WithSpatial), and is
/// registered as `"spatial"` for users of the `tract` facade crate.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_core::transform::ModelTransform;
///
/// let model = tract_spatial::SpatialTransform.transform_into(TypedModel::default())?;
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SpatialTransform;

register_simple_model_transform!("spatial", SpatialTransform);

fn adopt_grid_sample(model: &TypedModel, node: &TypedNode) -> Patch {
    rule_if_some!(op = node.op_as::<stock::GridSample>());
    rule_if!(model.outlet_fact(node.inputs[1])?.datum_type.is_float());
    let sampling = Sampling {
        mode: op.mode.as_str().parse()?,
        padding: op.padding_mode.as_str().parse()?,
        align_corners: op.align_corners,
    };
    replace(model, node, GridSample::new(sampling), &node.inputs, &[node.id.into()])
}

fn adopt(model: &mut TypedModel) -> TractResult<()> {
    branches(model).try_for_each(adopt)?;
    apply(model, adopt_grid_sample)?;
    apply(model, resize::stock::adopt)?;
    apply(model, adopt_indexed_pool).map(drop)
}

impl ModelTransform for SpatialTransform {
    fn name(&self) -> StaticName {
        "spatial".into()
    }

    fn transform(&self, model: &mut TypedModel) -> TractResult<()> {
        scan_bodies(model).try_for_each(|body| self.transform(body))?;
        adopt(model)?;
        model.declutter()?;
        // Scatters come last, so that they find the pools' own rewrites done.
        apply(model, rewrite_hook::place)?;
        model.declutter()
    }
}

/// Tries `rule` once on each node. Returns whether that has changed the model.
pub fn apply(
    model: &mut TypedModel,
    rule: fn(&TypedModel, &TypedNode) -> Patch,
) -> TractResult<bool> {
    let mut changed = false;
    for id in model.eval_order()? {
        if let Some(patch) = rule(model, model.node(id))? {
            patch.apply(model)?;
            changed = true;
        }
    }
    Ok(changed)
}
