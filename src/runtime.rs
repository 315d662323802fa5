//! Vulkan as one of tract's transforms and runtimes.

use crate::ops::offload::Vulkan;
use crate::ops::rewrite_hook::RewriteHook;
use crate::ops::{is_spatial, scan_bodies};
use crate::transform::{SpatialTransform, apply};
use crate::vulkan::VulkanOptions;
use tract_core::internal::*;
use tract_core::transform::ModelTransform;

impl ModelTransform for Vulkan {
    fn name(&self) -> StaticName {
        NAME.into()
    }

    fn transform(&self, model: &mut TypedModel) -> TractResult<()> {
        SpatialTransform.transform(model)?;
        finish_and_offload(self, model)
    }
}

fn finish_and_offload(vulkan: &Vulkan, model: &mut TypedModel) -> TractResult<()> {
    scan_bodies(model).try_for_each(|body| finish_and_offload(vulkan, body))?;
    // An offloaded op is never rewritten, so what waits for the optimizer has to happen now.
    let last_rewrites = |model: &TypedModel, node: &TypedNode| {
        rule_if!(node.op_is::<RewriteHook>() || is_spatial(node));
        node.op.codegen(model, node)
    };
    while apply(model, last_rewrites)? {
        model.declutter()?;
    }
    vulkan.offload(model)
}

impl Runtime for Vulkan {
    fn name(&self) -> StaticName {
        NAME.into()
    }

    fn check(&self) -> TractResult<()> {
        Ok(())
    }

    fn prepare_with_options(
        &self,
        model: TypedModel,
        options: &RunOptions,
    ) -> TractResult<Box<dyn Runnable>> {
        DefaultRuntime.prepare_with_options(self.transform_into(model)?, options)
    }
}

const NAME: &str = "vulkan";

/// What the name stands for: the default device, opened for each model.
#[derive(Debug)]
struct DefaultDevice;

impl ModelTransform for DefaultDevice {
    fn name(&self) -> StaticName {
        NAME.into()
    }

    fn transform(&self, model: &mut TypedModel) -> TractResult<()> {
        Vulkan::new(VulkanOptions::default())?.transform(model)
    }
}

impl Runtime for DefaultDevice {
    fn name(&self) -> StaticName {
        NAME.into()
    }

    fn check(&self) -> TractResult<()> {
        ensure!(!Vulkan::devices()?.is_empty(), "there is no Vulkan 1.1 device");
        Ok(())
    }

    fn prepare_with_options(
        &self,
        model: TypedModel,
        options: &RunOptions,
    ) -> TractResult<Box<dyn Runnable>> {
        Vulkan::new(VulkanOptions::default())?.prepare_with_options(model, options)
    }
}

register_simple_model_transform!(NAME, DefaultDevice);
register_runtime!(DefaultDevice = DefaultDevice);
