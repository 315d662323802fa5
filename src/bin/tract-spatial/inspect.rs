//! `tract-spatial inspect`

use crate::engine::{Backend, Engine, Loaded};
use crate::inputs::Inputs;
use clap::Args;
use std::io::Write;
use std::path::PathBuf;
use tract_core::internal::*;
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
        let (order, mut taken) = (model.eval_order()?, 0);
        for node in order.iter().map(|&id| model.node(id)) {
            let op = node.op.name();
            let is_ours = engine.backend != Backend::Stock
                && (OURS.contains(&&*op) || op.starts_with("Vulkan"));
            taken += usize::from(is_ours);
            if is_ours || self.all {
                writeln!(
                    out,
                    "{:?}: {op} -> {:?}",
                    node.name,
                    node.outputs[0].fact.without_value()
                )?;
            }
            if is_ours {
                let place = (!op.starts_with("Vulkan"))
                    .then(|| SimdLevel::current().map(|level| format!("on the CPU, with {level}")))
                    .transpose()?;
                node.op
                    .info()?
                    .iter()
                    .chain(&place)
                    .try_for_each(|line| writeln!(out, "    {line}"))?;
            }
        }
        Ok(writeln!(out, "the plugin runs {taken} of {} nodes", order.len())?)
    }
}
