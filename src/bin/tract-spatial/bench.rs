//! `tract-spatial bench`

use crate::engine::Engine;
use crate::inputs::Inputs;
use crate::model::Model;
use clap::Args;
use indicatif::ProgressBar;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tract_core::internal::*;

const MIN_RUNS: usize = 3;

/// The row of a profile for what happens outside plans, such as NonZero and NonMaxSuppression.
const BETWEEN: &str = "(between plans)";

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
        let model = Model::open(engine, &self.model)?;
        let inputs = self.inputs.read_or_make(&self.model, model.inputs())?;
        let inputs = engine.device.place(&inputs)?;
        let run = || model.run(&inputs).map(drop);
        let mut times = self.repeat(run)?;
        let device_ms = engine.device.milliseconds_per_run(run)?;
        let median = median_ms(&mut times);
        let runs = times.len();
        let profile = if self.profile { self.profile(&model, &inputs)? } else { vec![] };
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
        let began = Instant::now();
        let mut times = vec![];
        while times.len() < MIN_RUNS || began.elapsed() < self.seconds {
            let start = Instant::now();
            run()?;
            times.push(start.elapsed());
            progress.set_position(began.elapsed().as_millis() as u64);
        }
        progress.finish_and_clear();
        Ok(times)
    }

    /// The median time of each operator in a run, slowest first.
    fn profile(&self, model: &Model, inputs: &[TValue]) -> TractResult<Vec<(String, Share)>> {
        // For each operator: its nodes in the last run, and its time in each run.
        let mut runs = BTreeMap::<StaticName, (usize, Vec<Duration>)>::new();
        self.repeat(|| {
            let mut run = BTreeMap::<StaticName, (usize, Duration)>::new();
            let mut outside = Duration::ZERO;
            let mut left = Instant::now();
            model.run_with(inputs, |plan, inputs| {
                outside += left.elapsed();
                let outputs =
                    plan.spawn()?.run_plan_with_eval(inputs, |context, state, node, inputs| {
                        let start = Instant::now();
                        let outputs = tract_core::plan::eval(context, state, node, inputs);
                        let time = start.elapsed();
                        log::trace!("{:.4} ms {node}", time.as_secs_f64() * 1e3);
                        if !node.inputs.is_empty() {
                            let (nodes, total) = run.entry(node.op.name()).or_default();
                            *nodes += 1;
                            *total += time;
                        }
                        outputs
                    });
                left = Instant::now();
                outputs
            })?;
            run.insert(BETWEEN.into(), (1, outside + left.elapsed()));
            for (op, (nodes, time)) in run {
                let entry = runs.entry(op).or_default();
                entry.0 = nodes;
                entry.1.push(time);
            }
            Ok(())
        })?;
        let share = |(op, (nodes, mut times)): (StaticName, (_, Vec<_>))| {
            (op.into(), Share { nodes, milliseconds: median_ms(&mut times) })
        };
        let mut shares: Vec<_> = runs.into_iter().map(share).collect();
        shares.sort_by(|a, b| b.1.milliseconds.total_cmp(&a.1.milliseconds));
        Ok(shares)
    }
}
