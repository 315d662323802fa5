//! `tract-spatial inspect`

use crate::engine::Engine;
use crate::inputs::Inputs;
use crate::model::{Model, OnePlan, Plan};
use clap::Args;
use std::io::Write;
use std::path::PathBuf;
use tract_core::internal::*;
use tract_core::ops::logic::IfThenElse;
use tract_core::ops::scan::OptScan;
use tract_spatial::{SimdLevel, is_spatial, near_misses, sampling_strategy};

/// Lists the nodes that the plugin took, what it fused into them or why it did not, and where each
/// runs. Inputs that are not given are filled with noise.
#[derive(Args)]
pub struct Inspect {
    /// An ONNX or NNEF model, or a backend-test folder.
    model: PathBuf,
    /// Lists tract's own nodes too.
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Default)]
struct Count {
    ours: usize,
    all: usize,
}

impl Inspect {
    pub fn run(&self, engine: &Engine, out: &mut impl Write) -> TractResult<()> {
        let plans = self.plans(engine)?;
        let mut count = Count::default();
        for plan in &plans {
            self.list(plan.model(), "", &mut count, out)?;
            near_misses(plan.model()).iter().try_for_each(|miss| writeln!(out, "{miss}"))?;
        }
        write!(out, "the plugin runs {} of {} nodes", count.ours, count.all)?;
        if plans.len() > 1 {
            write!(out, ", in {} plans", plans.len())?;
        }
        Ok(writeln!(out)?)
    }

    /// Those that one run goes through.
    fn plans(&self, engine: &Engine) -> TractResult<Vec<Plan>> {
        let model = Model::open(engine, &self.model)?;
        let is_symbolic = model.inputs().iter().any(|port| port.fixed_shape().is_none());
        if is_symbolic && !self.inputs.are_given(&self.model) {
            let plan = OnePlan::open(engine, &self.model)?.plan(&[]).cloned();
            return Ok(vec![plan.context("there is no plan for all sizes; give --shape")?]);
        }
        let mut plans = Vec::<Plan>::new();
        let mut has_failed = false;
        let inputs = self.inputs.read_or_make(&self.model, model.inputs())?;
        let outputs = model.run_with(&inputs, |plan, inputs| {
            if !plans.iter().any(|known| Arc::ptr_eq(known, plan)) {
                plans.push(plan.clone());
            }
            plan.run(inputs).inspect_err(|_| has_failed = true)
        });
        match outputs {
            Err(error) if has_failed => log::warn!("the list ends where a run fails: {error:#}"),
            outputs => drop(outputs?),
        }
        Ok(plans)
    }

    fn list(
        &self,
        model: &TypedModel,
        prefix: &str,
        count: &mut Count,
        out: &mut impl Write,
    ) -> TractResult<()> {
        for node in model.eval_order()?.into_iter().map(|id| model.node(id)) {
            let op = node.op.name();
            let name = format!("{prefix}{}", node.name);
            let is_offloaded = op.starts_with("Vulkan");
            let is_ours = is_spatial(node) || is_offloaded;
            count.all += 1;
            count.ours += usize::from(is_ours);
            if is_ours || self.all {
                let fact = &node.outputs[0].fact;
                writeln!(out, "{name:?}: {op} -> {:?},{:?}", fact.shape, fact.datum_type)?;
            }
            if is_ours {
                node.op.info()?.iter().try_for_each(|line| writeln!(out, "    {line}"))?;
            }
            if is_ours && !is_offloaded {
                writeln!(out, "    on the CPU, with {}", SimdLevel::current()?)?;
                if let Some(strategy) = sampling_strategy(model, node)? {
                    writeln!(out, "    strategy: {strategy}")?;
                }
            }
            for (part, body) in subgraphs(node) {
                self.list(body, &format!("{name}/{part}/"), count, out)?;
            }
        }
        Ok(())
    }
}

fn subgraphs(node: &TypedNode) -> Vec<(&str, &TypedModel)> {
    if let Some(op) = node.op_as::<IfThenElse>() {
        return vec![("then", &op.then_body), ("else", &op.else_body)];
    }
    node.op_as::<OptScan>().map(|scan| ("body", scan.plan.model())).into_iter().collect()
}
