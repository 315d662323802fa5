//! `tract-spatial convert`

use crate::case;
use crate::engine::Engine;
use crate::files::Staged;
use crate::inputs::{Inputs, noise};
use crate::whole::{Whole, shapes};
use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;
use std::io::Write;
use std::path::PathBuf;
use tract_core::internal::*;
use tract_spatial::panics::as_error;
use tract_spatial::{Extent, Port, Runner, disable_rewrites};

/// Lengths that are tried for symbolic axes: of a batch, and of any other.
const TRIALS: [[usize; 2]; 6] = [[2, 64], [1, 64], [1, 224], [1, 256], [1, 512], [1, 1]];

/// Saves a model as NNEF, after the plugin's rewrites, and makes sure that the file runs.
#[derive(Args)]
pub struct Convert {
    /// An ONNX or NNEF model, or a backend-test folder. Inputs serve for the trial run.
    model: PathBuf,
    /// A name that ends in .nnef.tgz.
    out: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
}

/// Inputs, and the outputs that the model gives for them.
type Trial = [TVec<TValue>; 2];

impl Convert {
    pub fn run(&self, engine: &Engine) -> TractResult<()> {
        let name = self.out.to_string_lossy().to_lowercase();
        ensure!(
            name.ends_with(".tgz") || name.ends_with(".tar.gz"),
            "the output is {}, expected a name that ends in .nnef.tgz",
            self.out.display()
        );
        let runner = Runner::open_with(case::model_in(&self.model), engine.cpu_options())?;
        let is_symbolic = runner.inputs().iter().any(|port| port.fixed_shape().is_none());
        let pins = !is_symbolic || engine.pin || self.inputs.has_shapes();
        let trial = self.trial(&runner, pins)?;
        let whole = || Whole::open(engine, &case::model_in(&self.model))?.typed(&trial[0], pins);
        let saved = |typed: &dyn Fn() -> TractResult<TypedModel>| {
            as_error(|| save(engine, typed()?, &trial))
        };
        let archive = if !pins {
            saved(&whole)
                .context("the model cannot be saved with symbolic sizes; fix them with --shape")?
        } else if engine.wants_one_plan() {
            saved(&whole)?
        } else {
            // tract can express some shapes that depend on data, such as that of NonZero.
            let fixed = saved(&|| runner.typed_model(&shapes(&trial[0])));
            fixed.or_else(|error| saved(&whole).map_err(|_| error))?
        };
        let staged = Staged::write(self.out.clone(), |file| {
            let mut compressed = GzEncoder::new(file, Compression::fast());
            compressed.write_all(&archive)?;
            Ok(compressed.finish().map(drop)?)
        });
        staged?.commit().map(drop)
    }

    fn trial(&self, runner: &Runner, pins: bool) -> TractResult<Trial> {
        let run = |inputs: TVec<TValue>| Ok([inputs.clone(), runner.run(inputs)?]);
        if pins || self.inputs.are_given(&self.model) {
            let inputs = self.inputs.read_or_make(&self.model, runner.inputs())?;
            return run(inputs)
                .context("the trial run has failed; give inputs that the model takes");
        }
        let mut outcome = Err(format_err!("there is no trial"));
        for lens in TRIALS {
            let inputs = runner.inputs().iter().map(|port| made_up(port, lens));
            outcome = outcome.or_else(|_| run(inputs.collect::<TractResult<_>>()?));
        }
        outcome
            .context("the model takes none of the sizes that were tried; give inputs, or --shape")
    }
}

fn made_up(port: &Port, [batch, other]: [usize; 2]) -> TractResult<TValue> {
    let len = |(axis, extent): (_, &Extent)| {
        extent.fixed().unwrap_or(if axis == 0 { batch } else { other })
    };
    let shape: Vec<_> = port.shape.iter().flatten().enumerate().map(len).collect();
    Ok(noise(port, &shape)?.into())
}

/// The archive, once it has been loaded again and has run.
fn save(
    engine: &Engine,
    mut model: TypedModel,
    [inputs, expected]: &Trial,
) -> TractResult<Vec<u8>> {
    let options = engine.cpu_options();
    if !options.rewrites {
        disable_rewrites(&mut model);
    }
    let nnef = engine.nnef();
    let archive = nnef.write_to_tar(&model.into_decluttered()?, vec![])?;
    let run = || {
        options.optimize(nnef.model_for_read(&mut &*archive)?)?.into_runnable()?.run(inputs.clone())
    };
    let outputs = run().context("the saved model does not run")?;
    // Values are not compared: on noise, rounding alone may change which keypoints a model selects.
    let ranks = |tensors: &[TValue]| tensors.iter().map(|it| it.rank()).collect::<Vec<_>>();
    ensure!(
        ranks(&outputs) == ranks(expected),
        "the saved model gives shapes {:?}, expected {:?}",
        shapes(&outputs),
        shapes(expected)
    );
    Ok(archive)
}
