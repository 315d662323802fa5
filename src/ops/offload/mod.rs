//! Moves a model's spatial operators to a Vulkan device.

mod auto_tuner;
mod call;
mod deform_conv;
mod node;
mod pooling;
mod sampling;
mod separable;

use super::list::{each_operator, is_spatial};
use super::pattern::{branches, keeps_order, upstream};
use super::transpose::moved_axis;
use crate::host::buffers::Buffers;
use crate::spec::element::typed_mut;
use crate::spec::limits;
use crate::vulkan::{self, DeviceInfo, Gpu, MappedInput, Statistics, VulkanOptions};
use auto_tuner::DeviceLost;
use bytemuck::Pod;
use call::OnDevice;
use node::Offloaded;
use std::collections::HashSet;
use tract_core::internal::*;

/// A Vulkan device, as a `ModelTransform` and as a `Runtime`.
///
/// Apply the transform to a typed model, and then optimize it as usual.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_core::transform::ModelTransform;
/// use tract_spatial::{Vulkan, VulkanOptions};
///
/// let model = TypedModel::default();
/// let model = Vulkan::auto(VulkanOptions::default()).transform_into(model)?.into_optimized()?;
/// # Ok::<(), TractError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Vulkan {
    /// `None` if `auto` has found no GPU.
    gpu: Option<Arc<Gpu>>,
    /// Set for `auto`.
    device_lost: Option<Arc<DeviceLost>>,
}

impl Vulkan {
    /// The usable devices, best first. Fails if there is no loader or no driver.
    pub fn devices() -> TractResult<Vec<DeviceInfo>> {
        vulkan::devices()
    }

    /// Offloads all that the device can take. Fails if there is no usable device.
    pub fn new(options: VulkanOptions) -> TractResult<Self> {
        Ok(Self { gpu: Some(Arc::new(Gpu::open(options)?)), device_lost: None })
    }

    /// Offloads what proves faster than the CPU, transfers included. Without a GPU, or once it
    /// fails, the CPU does all the work after one warning.
    pub fn auto(options: VulkanOptions) -> Self {
        let gpu = Gpu::open(options).and_then(|gpu| {
            ensure!(!gpu.info.is_software, "{} is a software device", gpu.info.name);
            Ok(Arc::new(gpu))
        });
        Self {
            gpu: gpu.inspect_err(|error| log::warn!("running on the CPU: {error:#}")).ok(),
            device_lost: Some(Arc::default()),
        }
    }

    /// The device in use.
    pub fn device(&self) -> Option<&DeviceInfo> {
        self.gpu.as_ref().map(|gpu| &gpu.info)
    }

    /// What the device has done so far, for all models.
    pub fn statistics(&self) -> Statistics {
        self.gpu.as_ref().map(|gpu| gpu.statistics()).unwrap_or_default()
    }

    /// An input that the host does not have to copy: `fill` writes it into memory that the device
    /// reads. It has to write every element, since they start out arbitrary.
    ///
    /// The memory is used again once the tensor is dropped. Without a working device, or past
    /// [`Limits::memory_bytes`](crate::Limits::memory_bytes), this is an ordinary tensor.
    ///
    /// ```
    /// use tract_spatial::{Vulkan, VulkanOptions};
    ///
    /// let vulkan = Vulkan::auto(VulkanOptions::default());
    /// let frame = vulkan.input(&[1, 480, 640, 3], |pixels: &mut [u8]| Ok(pixels.fill(128)))?;
    /// assert_eq!(frame.try_as_plain_ram()?.as_slice::<u8>()?[0], 128);
    /// # Ok::<(), tract_core::prelude::TractError>(())
    /// ```
    pub fn input<T: Datum + Pod>(
        &self,
        shape: &[usize],
        fill: impl FnOnce(&mut [T]) -> TractResult<()>,
    ) -> TractResult<Tensor> {
        let size = limits::byte_size(shape, size_of::<T>())?;
        let fits = |gpu: &&Arc<Gpu>| (1..=gpu.options.limits.memory_bytes).contains(&size);
        let is_lost = self.device_lost.as_ref().is_some_and(|lost| lost.is_set());
        if let Some(gpu) = self.gpu.as_ref().filter(fits).filter(|_| !is_lost) {
            match MappedInput::new(gpu, size) {
                Ok(input) => return input.fill(shape, fill),
                Err(error) if self.device_lost.is_none() => return Err(error),
                Err(error) => log::debug!("an input is not mapped: {error:#}"),
            }
        }
        let mut tensor = Buffers::default().output(T::datum_type(), shape)?;
        fill(typed_mut(tensor.as_bytes_mut()))?;
        Ok(tensor)
    }

    /// Wraps the nodes of a decluttered model that the device can take.
    pub(crate) fn offload(&self, model: &mut TypedModel) -> TractResult<()> {
        let Some(gpu) = &self.gpu else { return Ok(()) };
        branches(model).try_for_each(|branch| self.offload(branch))?;
        let order = model.eval_order()?;
        let mut placed = HashSet::new();
        for node in order.iter().map(|&id| model.node(id)).filter(|node| is_spatial(node)) {
            match obstacle(model, node)? {
                Some(reason) => log::info!("{:?} stays on the CPU: {reason}", node.name),
                None => drop(placed.insert(node.id)),
            }
        }
        // `auto` brings every result back, so that a device that fails loses nothing.
        let stays = |placed: &HashSet<usize>, outlet: OutletId| {
            self.device_lost.is_none()
                && !model.outputs.contains(&outlet)
                && model
                    .outlet_successors(outlet)
                    .iter()
                    .all(|reader| placed.contains(&reader.node))
        };
        // A reshape or a transpose joins in if it lies between nodes on the device.
        let joins = |node: &TypedNode| keeps_order(node) || moved_axis(node.op()).is_some();
        for node in order.iter().rev().map(|&id| model.node(id)).filter(|node| joins(node)) {
            if stays(&placed, node.id.into())
                && placed.contains(&upstream(model, node.inputs[0], joins).node)
            {
                placed.insert(node.id);
            }
        }
        let mut wrapped = vec![];
        for node in placed.iter().map(|&id| model.node(id)) {
            let keep = (0..node.outputs.len())
                .map(|slot| stays(&placed, OutletId::new(node.id, slot)))
                .collect();
            wrapped.push((
                node.id,
                Offloaded::new(model, node, keep, gpu.clone(), self.device_lost.clone()),
            ));
        }
        wrapped.into_iter().for_each(|(id, op)| model.node_mut(id).op = Box::new(op));
        Ok(())
    }
}

/// What is known before a run to keep a node off the device.
fn obstacle(model: &TypedModel, node: &TypedNode) -> TractResult<Option<String>> {
    use DatumType::{F16, F32, I8, U8};
    let inputs = model.node_input_facts(node.id)?;
    let output = &node.outputs[0].fact;
    let mut types = inputs
        .iter()
        .map(|fact| fact.datum_type)
        .filter(|datum_type| datum_type.is_float())
        .chain([output.datum_type]);
    let foreign = types
        .find(|datum_type| ![F32, F16, U8, I8].contains(datum_type))
        .map(|datum_type| format!("the shaders do not take {datum_type:?}"));
    let too_many_axes =
        each_operator!(O => node.op_is::<O>() && !O::takes_rank(output.rank())).contains(&true);
    Ok(foreign.or(too_many_axes.then(|| "the shaders take at most 3 spatial axes".into())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{GridSample, Sampling};

    /// `Vulkan::auto` refuses a software device, which is all that most test machines have.
    #[test]
    fn auto_times_the_device_once_and_then_takes_the_winner() -> TractResult<()> {
        let vulkan = match Vulkan::new(VulkanOptions::default()) {
            Ok(vulkan) => Vulkan { device_lost: Some(Arc::default()), ..vulkan },
            Err(error) if std::env::var_os("REQUIRE_VULKAN").is_some() => return Err(error),
            Err(_) => return Ok(()),
        };
        // A constant image has that value at every point within it.
        let image = tensor0(3f32).broadcast_scalar_to_shape(&[1, 2, 8, 8])?;
        let grid = tensor0(0.25f32).broadcast_scalar_to_shape(&[1, 512, 512, 2])?;
        let mut model = TypedModel::default();
        let sources = [
            model.add_source("image", f32::fact(image.shape()))?,
            model.add_source("grid", f32::fact(grid.shape()))?,
        ];
        let sample = model.wire_node("sample", GridSample::new(Sampling::default()), &sources)?;
        model.select_output_outlets(&sample)?;
        vulkan.offload(&mut model)?;
        let plan = model.into_runnable()?;

        let expected = tensor0(3f32).broadcast_scalar_to_shape(&[1, 2, 512, 512])?;
        let device_runs = || -> TractResult<u64> {
            let before = vulkan.statistics().nodes;
            plan.run(tvec![image.clone().into(), grid.clone().into()])?[0]
                .close_enough(&expected, true)?;
            Ok(vulkan.statistics().nodes - before)
        };
        assert!(device_runs()? > 1);
        assert!(device_runs()? <= 1);
        Ok(())
    }
}
