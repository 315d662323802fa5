//! `tract-spatial inspect`

use crate::engine::{Backend, Engine, Loaded};
use crate::inputs::Inputs;
use clap::Args;
use std::io::Write;
use std::path::PathBuf;
use tract_core::internal::*;
use tract_core::ops::logic::IfThenElse;
use tract_core::ops::scan::OptScan;
use tract_core::ops::unimpl::UnimplementedOp;
use tract_spatial::SimdLevel;

const OURS: [&str; 7] = [
    "GridSample",
    "GridSampleGrad",
    "DeformableAttention",
    "AffineGrid",
    "MaxPoolWithIndices",
    "PeakPool",
    "MaxUnpool",
];

/// Lists the nodes that the plugin took, what it fused into them and where each runs, or the
/// operators that nothing implements.
#[derive(Args)]
pub struct Inspect {
    /// An ONNX or NNEF model, or a backend-test folder. Inputs are only needed with --pin.
    model: PathBuf,
    /// Lists tract's own nodes too.
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    inputs: Inputs,
}

impl Inspect {
    pub fn run(&self, engine: &Engine, out: &mut impl Write) -> TractResult<()> {
        let is_case = crate::case::is_case(&self.model);
        let loaded = engine.load(&if is_case {
            crate::case::model_path(&self.model)
        } else {
            self.model.clone()
        })?;
        if let Loaded::Onnx(model) = &loaded {
            let missing: Vec<_> = model
                .eval_order()?
                .into_iter()
                .map(|id| model.node(id))
                .filter(|node| node.op_is::<UnimplementedOp>())
                .collect();
            for node in &missing {
                writeln!(out, "{:?}: {}", node.name, node.op.name())?;
            }
            ensure!(
                missing.is_empty(),
                "nothing implements the operators of {} nodes",
                missing.len()
            );
        }
        let inputs =
            if self.inputs.is_empty() { tvec![] } else { self.inputs.read(&loaded.ports()?)? };
        let model = engine.optimize(loaded, &inputs)?;
        let mut count = Count::default();
        self.list(engine, &model, "", &mut count, out)?;
        Ok(writeln!(out, "the plugin runs {} of {} nodes", count.ours, count.all)?)
    }

    fn list(
        &self,
        engine: &Engine,
        model: &TypedModel,
        prefix: &str,
        count: &mut Count,
        out: &mut impl Write,
    ) -> TractResult<()> {
        for node in model.eval_order()?.into_iter().map(|id| model.node(id)) {
            let op = node.op.name();
            let name = format!("{prefix}{}", node.name);
            let is_offloaded = op.starts_with("Vulkan");
            let is_ours =
                engine.backend != Backend::Stock && (OURS.contains(&&*op) || is_offloaded);
            count.all += 1;
            count.ours += usize::from(is_ours);
            if is_ours || self.all {
                writeln!(out, "{name:?}: {op} -> {:?}", node.outputs[0].fact.without_value())?;
            }
            if is_ours {
                node.op.info()?.iter().try_for_each(|line| writeln!(out, "    {line}"))?;
            }
            if is_ours && !is_offloaded {
                writeln!(out, "    on the CPU, with {}", SimdLevel::current()?)?;
            }
            for (part, body) in subgraphs(node) {
                self.list(engine, body, &format!("{name}/{part}/"), count, out)?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Count {
    ours: usize,
    all: usize,
}

fn subgraphs(node: &TypedNode) -> Vec<(&str, &TypedModel)> {
    if let Some(op) = node.op_as::<IfThenElse>() {
        return vec![("then", &op.then_body), ("else", &op.else_body)];
    }
    node.op_as::<OptScan>().map(|scan| ("body", scan.plan.model())).into_iter().collect()
}
