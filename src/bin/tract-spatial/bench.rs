//! `tract-spatial bench`

use crate::case;
use crate::engine::Engine;
use crate::inputs::Inputs;
use clap::Args;
use indicatif::ProgressBar;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tract_core::internal::*;

const MIN_RUNS: usize = 3;

/// Times whole runs, with the allocation and release of their outputs, and without loading.
#[derive(Args)]
pub struct Bench {
    /// A backend-test folder, or a model. Inputs that are not given are filled with noise.
    model: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Prints one JSON object.
    #[arg(long)]
    json: bool,
    /// Also lists the time of each kind of operator.
    #[arg(long)]
    profile: bool,
    /// How long to measure for. There are always at least three runs.
    #[arg(long, default_value = "0.25", value_parser = seconds)]
    seconds: Duration,
}

fn seconds(text: &str) -> Result<Duration, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// The nodes of one operator.
#[derive(Default)]
struct Share {
    nodes: usize,
    milliseconds: f64,
}

fn median_ms(times: &mut [Duration]) -> f64 {
    times.sort();
    times.get(times.len() / 2).map_or(0.0, |time| time.as_secs_f64() * 1e3)
}

impl Bench {
    pub fn run(&self, engine: &Engine, out: &mut impl Write) -> TractResult<()> {
        self.inputs.check_normalization()?;
        let is_case = case::is_case(&self.model);
        let loaded = engine.load(&if is_case {
            case::model_path(&self.model)
        } else {
            self.model.clone()
        })?;
        let inputs = match is_case && self.inputs.is_empty() {
            true => case::data_sets(&self.model)?.remove(0).inputs,
            false => self.inputs.read_or_make(&loaded.ports()?)?,
        };
        let plan = engine.prepare(loaded, &inputs)?;
        let mut times = self.repeat(|| plan.run(inputs.clone()).map(drop))?;
        let device_ms =
            engine.device.milliseconds_per_run(|| plan.run(inputs.clone()).map(drop))?;
        let (median, runs) = (median_ms(&mut times), times.len());
        let profile = if self.profile { self.profile(&plan, &inputs)? } else { vec![] };
        if self.json {
            let mut report = json!({ "median_ms": median, "min_ms": times[0].as_secs_f64() * 1e3, "runs": runs, "threads": engine.threads });
            if let Some(device_ms) = device_ms {
                report["device_ms"] = device_ms.into();
            }
            if self.profile {
                let rows = profile.iter().map(|(op, share)| json!({ "op": op, "nodes": share.nodes, "ms": share.milliseconds }));
                report["profile"] = rows.collect();
            }
            return Ok(writeln!(out, "{report}")?);
        }
        writeln!(out, "{median:.4} ms, the median of {runs} runs")?;
        if let Some(device_ms) = device_ms {
            writeln!(out, "{device_ms:.4} ms in shaders")?;
        }
        let total: f64 = profile.iter().map(|(_, share)| share.milliseconds).sum();
        for (op, Share { nodes, milliseconds }) in &profile {
            writeln!(
                out,
                "{milliseconds:12.4} ms {:5.1}% {nodes:5} x {op}",
                100.0 * milliseconds / total
            )?;
        }
        Ok(())
    }

    /// Times `run`, after one call to warm up.
    fn repeat(&self, mut run: impl FnMut() -> TractResult<()>) -> TractResult<Vec<Duration>> {
        let progress = ProgressBar::new(self.seconds.as_millis() as u64)
            .with_style(indicatif::ProgressStyle::with_template("{wide_bar} {elapsed}")?);
        progress.tick();
        run()?;
        let (began, mut times) = (Instant::now(), vec![]);
        while times.len() < MIN_RUNS || began.elapsed() < self.seconds {
            let start = Instant::now();
            run()?;
            times.push(start.elapsed());
            progress.set_position(began.elapsed().as_millis() as u64);
        }
        progress.finish_and_clear();
        Ok(times)
    }

    /// Each node's median, summed by operator, slowest first.
    fn profile(
        &self,
        plan: &Arc<TypedRunnableModel>,
        inputs: &[TValue],
    ) -> TractResult<Vec<(String, Share)>> {
        let mut times = vec![vec![]; plan.model().nodes().len()];
        self.repeat(|| {
            let outputs =
                plan.spawn()?.run_plan_with_eval(inputs.into(), |context, state, node, inputs| {
                    let start = Instant::now();
                    let outputs = tract_core::plan::eval(context, state, node, inputs);
                    times[node.id].push(start.elapsed());
                    outputs
                });
            outputs.map(drop)
        })?;
        let mut shares = BTreeMap::<String, Share>::new();
        for (node, times) in
            plan.model().nodes().iter().zip(&mut times).filter(|(node, _)| !node.inputs.is_empty())
        {
            let share = shares.entry(node.op.name().into()).or_default();
            share.nodes += 1;
            share.milliseconds += median_ms(times);
            log::trace!("{:.4} ms {node}", median_ms(times));
        }
        let mut shares: Vec<_> = shares.into_iter().collect();
        shares.sort_by(|a, b| b.1.milliseconds.total_cmp(&a.1.milliseconds));
        Ok(shares)
    }
}
