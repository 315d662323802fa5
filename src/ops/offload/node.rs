//! An op that runs on the device, or on the CPU where the device cannot take a call.

use super::auto_tuner::{AutoTuner, DeviceLost};
use super::call::{DeviceCall, OnDevice, bad_input};
use crate::host::buffers::Buffers;
use crate::ops::list::{Operator, each_operator};
use crate::ops::pattern::constant;
use crate::ops::transpose::moved_axis;
use crate::vulkan::kernels::{self, Destination};
use crate::vulkan::{Gpu, Job, Resident, Unsupported, supported};
use std::sync::{Once, OnceLock};
use tract_core::internal::*;

#[derive(Clone, Debug)]
pub struct Offloaded {
    op: Box<dyn TypedOp>,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    name: String,
    gpu: Arc<Gpu>,
    /// For each output, whether only the device reads it.
    keep: TVec<bool>,
    /// Set for each input that is a constant.
    constants: Vec<Option<OnceLock<Uploaded>>>,
    /// Set for `auto`.
    auto_tuner: Option<AutoTuner>,
    logged: Once,
    buffers: Buffers,
}

/// A constant and its copy on the device.
#[derive(Debug)]
struct Uploaded {
    original: TValue,
    copy: TValue,
}

impl Offloaded {
    pub fn new(
        model: &TypedModel,
        node: &TypedNode,
        keep: TVec<bool>,
        gpu: Arc<Gpu>,
        device_lost: Option<Arc<DeviceLost>>,
    ) -> Self {
        // The host reads shapes.
        let shape_inputs = each_operator!(O => O::SHAPE_INPUT.filter(|_| node.op_is::<O>()));
        let slot = |(index, input): (usize, &OutletId)| {
            (constant(model, *input).is_some() && !shape_inputs.contains(&Some(index)))
                .then(OnceLock::new)
        };
        let constants = node.inputs.iter().enumerate().map(slot).collect();
        let shared = Shared {
            name: node.name.clone(),
            gpu,
            keep,
            constants,
            auto_tuner: device_lost.map(AutoTuner::new),
            logged: Once::new(),
            buffers: Buffers::default(),
        };
        Self { op: node.op.clone(), shared: Arc::new(shared) }
    }

    /// The inputs, with each constant that fits replaced by its copy on the device.
    fn with_constants(&self, inputs: &[TValue]) -> TractResult<TVec<TValue>> {
        let mut inputs = TVec::from(inputs);
        for (input, slot) in inputs.iter_mut().zip(&self.shared.constants) {
            let Some(slot) = slot else { continue };
            if slot.get().is_none() {
                let copy = match kernels::upload(Job::new(&self.shared.gpu), input) {
                    Err(error) if error.is::<Unsupported>() => input.clone(),
                    copy => copy?,
                };
                slot.get_or_init(|| Uploaded { original: input.clone(), copy });
            }
            // A clone of the model shares this op, and may have been given other constants.
            if let Some(known) = slot.get().filter(|known| std::ptr::eq(&*known.original, &**input))
            {
                *input = known.copy.clone();
            }
        }
        Ok(inputs)
    }

    fn on_device(&self, inputs: &[TValue], symbols: &SymbolValues) -> TractResult<TVec<TValue>> {
        let op = self.op.as_op();
        let Shared { gpu, keep, buffers, .. } = &*self.shared;
        let inputs = &self.with_constants(inputs)?;
        let to = Destination { buffers, keep };
        let call = || -> TractResult<_> {
            let mut job = Job::new(gpu);
            job.prefetch(inputs)?;
            Ok(DeviceCall { job, inputs, symbols, to })
        };
        let launched = each_operator!(O => op.downcast_ref::<O>().map(|op| op.launch(call()?)));
        let outputs = match launched.into_iter().flatten().next() {
            Some(outputs) => outputs?,
            // The only other nodes that are placed are reshapes and transposes.
            None => {
                supported!(Resident::on(gpu, &inputs[0]).is_some(), "its input is on the host");
                tvec![match moved_axis(op) {
                    Some((from, to)) => kernels::transpose(Job::new(gpu), &inputs[0], from, to)?,
                    None => reshape(op, call()?)?,
                }]
            }
        };
        gpu.count(|statistics| statistics.nodes += 1);
        Ok(outputs)
    }

    fn on_cpu(&self, context: &EvalContext, inputs: &[TValue]) -> TractResult<TVec<TValue>> {
        // The input does not keep the copy, so that each of `auto`'s trials pays for it.
        let fetch = |input: &TValue| match input.storage_as::<Resident>() {
            Some(_) => input.deep_clone().into_plain_ram().map(TValue::from),
            None => Ok(input.clone()),
        };
        self.op.eval(context, inputs.iter().map(fetch).collect::<TractResult<_>>()?)
    }
}

fn reshape(
    op: &dyn Op,
    DeviceCall { job, inputs, symbols, .. }: DeviceCall,
) -> TractResult<TValue> {
    let concrete = |dims: &[TDim]| dims.iter().map(|dim| dim.eval(symbols)).collect();
    let change = op.downcast_ref::<AxisOp>().map(|op| match op {
        AxisOp::Reshape(at, from, to) => AxisOp::Reshape(*at, concrete(from), concrete(to)),
        other => other.clone(),
    });
    let mut shape = inputs[0].datum_type().fact(inputs[0].shape()).shape.to_tvec();
    if let Some(change) = change {
        change.change_shape_array(&mut shape, false).map_err(bad_input)?;
    }
    let shape = crate::ops::shape_input::concrete(&shape).map_err(bad_input)?;
    kernels::reshape(job, &inputs[0], &shape)
}

impl PartialEq for Offloaded {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for Offloaded {}

impl Op for Offloaded {
    fn name(&self) -> StaticName {
        format!("Vulkan{}", self.op.name()).into()
    }

    fn info(&self) -> TractResult<Vec<String>> {
        let Shared { gpu, auto_tuner, keep, .. } = &*self.shared;
        let place = match auto_tuner {
            Some(_) => format!("on {} or the CPU, whichever proves faster", gpu.info.name),
            None if keep.contains(&true) => format!("on {}, where its output stays", gpu.info.name),
            None => format!("on {}", gpu.info.name),
        };
        Ok([self.op.info()?, vec![place]].concat())
    }

    fn validation(&self) -> Validation {
        self.op.validation()
    }

    fn mints_runtime_symbols(&self) -> bool {
        self.op.mints_runtime_symbols()
    }

    op_as_typed_op!();
}

impl EvalOp for Offloaded {
    fn eval_out_of_plan(&self, inputs: TVec<TValue>) -> TractResult<Option<TVec<TValue>>> {
        self.op.eval_out_of_plan(inputs)
    }

    fn eval(&self, context: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let on_device = || self.on_device(&inputs, context.symbols);
        let on_cpu = || self.on_cpu(context, &inputs);
        if let Some(auto_tuner) = &self.shared.auto_tuner {
            return auto_tuner.run(&inputs, on_cpu, on_device);
        }
        match on_device() {
            Err(error) if error.is::<Unsupported>() => {
                self.shared
                    .logged
                    .call_once(|| log::info!("{:?} runs on the CPU: {error:#}", self.shared.name));
                self.shared.gpu.count(|statistics| statistics.fallbacks += 1);
                on_cpu()
            }
            result => result,
        }
    }
}

impl TypedOp for Offloaded {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        self.op.output_facts(inputs)
    }

    fn set_symbols(
        &self,
        _: &TypedModel,
        _: &TypedNode,
        _: &mut TypedModel,
        _: &HashMap<OutletId, OutletId>,
        _: &HashMap<Symbol, TDim>,
    ) -> TractResult<TVec<OutletId>> {
        bail!("symbols must be set before the model is offloaded")
    }

    as_op!();
}
