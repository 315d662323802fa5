//! `tract-spatial inspect`

use crate::engine::{Engine, Loaded};
use crate::inputs::Inputs;
use clap::Args;
use std::io::Write;
use std::path::PathBuf;
use tract_core::internal::*;
use tract_core::ops::unimpl::UnimplementedOp;

/// Lists the nodes that the plugin took, what it fused into them and where each runs, or the
/// operators that nothing implements.
#[derive(Args)]
pub struct Inspect {
    /// An ONNX or NNEF model, or a backend-test folder. Inputs are only needed with --pin.
    model: PathBuf,
    /// Lists tract's own nodes too, with the inputs of each.
    #[arg(long)]
    all: bool,
    #[arg(long, hide = true)]
    decluttered: bool,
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
        let model = if self.decluttered {
            engine.declutter(loaded, &inputs)?
        } else {
            engine.optimize(loaded, &inputs)?
        };
        for id in model.eval_order()? {
            let node = model.node(id);
            let k = node.outputs[0]
                .fact
                .konst
                .as_ref()
                .filter(|k| k.len() < 5)
                .map(|k| format!("{k:?}"))
                .unwrap_or_default();
            writeln!(
                out,
                "{id} {} {:?} {:?} {:?} {} {k}",
                node.op.name(),
                node.inputs,
                node.outputs[0].fact.datum_type,
                node.outputs[0].fact.shape,
                if node.inputs.is_empty() { String::new() } else { node.op.info()?.join(";") }
            )?;
        }
        Ok(())
    }
}
