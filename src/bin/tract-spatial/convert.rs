//! `tract-spatial convert`

use crate::engine::Engine;
use crate::files::Staged;
use crate::inputs::Inputs;
use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;
use std::path::PathBuf;
use tract_core::internal::*;

/// Saves a model as NNEF, after the plugin's rewrites.
#[derive(Args)]
pub struct Convert {
    /// An ONNX or NNEF model. Inputs are only needed with --pin.
    model: PathBuf,
    /// A name that ends in .nnef.tgz.
    out: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
}

impl Convert {
    pub fn run(&self, engine: &Engine) -> TractResult<()> {
        let name = self.out.to_string_lossy().to_lowercase();
        ensure!(
            name.ends_with(".tgz") || name.ends_with(".tar.gz"),
            "the output is {}, expected a name that ends in .nnef.tgz",
            self.out.display()
        );
        let loaded = engine.load(&self.model)?;
        let inputs =
            if self.inputs.is_empty() { tvec![] } else { self.inputs.read(&loaded.ports()?)? };
        let model = engine.declutter(loaded, &inputs)?;
        let staged = Staged::write(self.out.clone(), |file| {
            engine
                .nnef()
                .write_to_tar(&model, GzEncoder::new(file, Compression::fast()))?
                .finish()?;
            Ok(())
        });
        staged?.commit().map(drop)
    }
}
