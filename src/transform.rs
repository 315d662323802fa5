//! Brings the fast operators to a model that is already typed.

use crate::ops::{GridSample, adopt_indexed_pool, anchor};
use crate::spec::sampling::Sampling;
use tract_core::internal::*;
use tract_core::ops::nn::grid_sample as stock;
use tract_core::transform::ModelTransform;

/// Swaps tract's GridSample and its MaxPool with indices for the plugin's, and applies the rewrites.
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

fn adopt_grid_sample(model: &TypedModel, node: &TypedNode) -> TractResult<Option<TypedModelPatch>> {
    rule_if_some!(op = node.op_as::<stock::GridSample>());
    let sampling = Sampling {
        mode: op.mode.as_str().parse()?,
        padding: op.padding_mode.as_str().parse()?,
        align_corners: op.align_corners,
    };
    TypedModelPatch::replace_single_op(model, node, &node.inputs, GridSample::new(sampling))
        .map(Some)
}

impl ModelTransform for SpatialTransform {
    fn name(&self) -> StaticName {
        "spatial".into()
    }

    fn transform(&self, model: &mut TypedModel) -> TractResult<()> {
        // Scatters come last, so that they find the pools' own rewrites done.
        for rules in [&[adopt_grid_sample, adopt_indexed_pool][..], &[anchor::take_over]] {
            for (rule, id) in rules
                .iter()
                .flat_map(|rule| (0..model.nodes.len()).map(move |id| (rule, id)))
                .collect::<Vec<_>>()
            {
                if let Some(patch) = rule(model, model.node(id))? {
                    patch.apply(model)?;
                }
            }
            model.declutter()?;
        }
        Ok(())
    }
}
