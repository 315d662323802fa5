//! `tract-spatial run`

use crate::engine::Engine;
use crate::files::{self, Staged};
use crate::inputs::Inputs;
use crate::model::Model;
use crate::{npy, picture};
use clap::Args;
use std::io::Write;
use std::path::PathBuf;
use tract_core::internal::*;

/// Runs a model once, and writes each output as a .npy file.
#[derive(Args)]
pub struct Run {
    /// An ONNX or NNEF model, or a backend-test folder.
    model: PathBuf,
    /// The folder for the outputs.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Also writes a PNG of each output that is shaped like a picture.
    #[arg(long)]
    pictures: bool,
    #[command(flatten)]
    inputs: Inputs,
}

impl Run {
    pub fn run(&self, engine: &Engine, out: &mut impl Write) -> TractResult<()> {
        if !self.pictures {
            self.inputs.check_normalization()?;
        }
        let model = Model::open(engine, &self.model)?;
        let outputs = model.run(&self.inputs.read(&self.model, model.inputs())?)?;
        let names: Vec<_> = model.outputs().iter().map(|port| port.name.clone()).collect();
        let stems = files::stems(&names);
        if self.pictures && !outputs.iter().any(|output| picture::is_picture(output)) {
            log::warn!("no output is shaped like one picture with 1, 3 or 4 channels");
        }
        std::fs::create_dir_all(&self.out)
            .with_context(|| format!("creating {}", self.out.display()))?;
        let mut staged = vec![];
        for (stem, output) in stems.iter().zip(&outputs) {
            let tensor = files::with_plain_integers(output)?;
            staged.push(Staged::write(self.out.join(format!("{stem}.npy")), |file| {
                npy::write(&tensor, file)
            })?);
            if self.pictures && picture::is_picture(&tensor) {
                staged.push(Staged::write(self.out.join(format!("{stem}.png")), |file| {
                    self.inputs.normalization.write(&tensor, file)
                })?);
            }
        }
        let paths: Vec<_> = staged.into_iter().map(Staged::commit).collect::<TractResult<_>>()?;
        paths.iter().try_for_each(|path| Ok(writeln!(out, "{}", path.display())?))
    }
}
