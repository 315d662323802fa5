//! `tract-spatial check`

use crate::case::{self, DataSet};
use crate::compare::{Errors, Tolerance};
use crate::engine::Engine;
use crate::model::Model;
use clap::Args;
use indicatif::ProgressBar;
use std::io::Write;
use std::path::{Path, PathBuf};
use tract_core::internal::*;
use tract_spatial::panics::as_error;

/// Runs ONNX backend-test folders and compares their outputs.
///
/// A folder whose name starts with `refuse_` passes if loading or running it ends in an error.
#[derive(Args)]
pub struct Check {
    /// Test folders, or folders of them.
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    tolerance: Tolerance,
}

impl Check {
    pub fn run(&self, engine: &Engine, out: &mut impl Write) -> TractResult<()> {
        let cases: Vec<_> = self.folders.iter().flat_map(|folder| cases_in(folder)).collect();
        let progress = ProgressBar::new(cases.len() as u64);
        let mut failed = 0;
        let mut errors = Errors::default();
        progress.tick();
        for folder in &cases {
            if let Err(error) = as_error(|| self.check(engine, folder, &mut errors)) {
                failed += 1;
                let reason = format!("{error:#}").replace('\n', " ");
                progress.suspend(|| writeln!(out, "FAIL {}: {reason}", folder.display()))?;
            }
            progress.inc(1);
        }
        progress.finish_and_clear();
        engine.device.report(out)?;
        writeln!(out, "{errors}")?;
        writeln!(out, "{} passed, {failed} failed", cases.len() - failed)?;
        ensure!(failed == 0, "{failed} of {} cases failed", cases.len());
        Ok(())
    }

    fn check(&self, engine: &Engine, folder: &Path, errors: &mut Errors) -> TractResult<()> {
        let sets = case::data_sets(folder)?;
        ensure!(case::is_case(folder), "there is no model.onnx");
        let results = outputs(engine, folder, &sets);
        if folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("refuse_")) {
            let Err(error) = results else { bail!("ran, expected an error") };
            log::info!("{} is refused: {error:#}", folder.display());
            return Ok(());
        }
        for (number, (set, got)) in sets.iter().zip(results?).enumerate() {
            ensure!(
                got.len() == set.outputs.len(),
                "the model has {} outputs, but data set {number} has {}",
                got.len(),
                set.outputs.len()
            );
            for (index, (got, expected)) in got.iter().zip(&set.outputs).enumerate() {
                self.tolerance
                    .compare(got, expected, errors)
                    .with_context(|| format!("data set {number}, output {index}"))?;
            }
        }
        Ok(())
    }
}

/// One model runs every data set, unless it is a plan that is pinned to the shapes of each.
fn outputs(engine: &Engine, folder: &Path, sets: &[DataSet]) -> TractResult<Vec<TVec<TValue>>> {
    let mut results = vec![];
    for sets in sets.chunks(if engine.pin && engine.wants_one_plan() { 1 } else { sets.len() }) {
        let model = Model::open(engine, folder)?;
        for set in sets {
            results.push(model.run(&engine.device.place(&set.inputs)?)?);
        }
    }
    Ok(results)
}

/// A folder that holds no case stands for itself, so that it is reported.
fn cases_in(folder: &Path) -> Vec<PathBuf> {
    let mut inner = case::subfolders(folder).unwrap_or_default();
    inner.retain(|path| case::is_case(path));
    if case::is_case(folder) || inner.is_empty() { vec![folder.into()] } else { inner }
}
