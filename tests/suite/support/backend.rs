//! Runs one model on everything that can run it.

use std::io::Write;
use tract_core::internal::*;
use tract_spatial::{Runner, SimdLevel};

/// A model of one node, with a source for each input.
pub fn single(op: impl TypedOp, inputs: &[Tensor]) -> TractResult<TypedModel> {
    let mut model = TypedModel::default();
    let mut wires = tvec![];
    for (index, input) in inputs.iter().enumerate() {
        wires.push(
            model.add_source(format!("input {index}"), input.datum_type().fact(input.shape()))?,
        );
    }
    let outputs = model.wire_node("node", op, &wires)?;
    model.select_output_outlets(&outputs)?;
    Ok(model)
}

pub fn run(model: TypedModel, inputs: &[Tensor]) -> TractResult<Vec<Tensor>> {
    run_plan(&model.into_runnable()?, inputs)
}

pub fn run_plan(plan: &Arc<TypedRunnableModel>, inputs: &[Tensor]) -> TractResult<Vec<Tensor>> {
    plain(plan.run(inputs.iter().cloned().map(TValue::from).collect())?)
}

pub fn run_runner(runner: &Runner, inputs: &[Tensor]) -> TractResult<Vec<Tensor>> {
    plain(runner.run(inputs.iter().cloned().map(TValue::from).collect())?)
}

pub fn plain(outputs: TVec<TValue>) -> TractResult<Vec<Tensor>> {
    outputs.into_iter().map(|output| output.into_tensor().into_plain_ram()).collect()
}

/// The SIMD levels that this CPU has. Those that it lacks are reported as skipped, once.
pub fn simd_levels() -> Vec<SimdLevel> {
    static NOTICE: std::sync::Once = std::sync::Once::new();
    let available = SimdLevel::available();
    NOTICE.call_once(|| {
        // Every other architecture has one level, which is fixed by the build.
        if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
            for name in ["avx512", "avx2", "sse4.2", "sse2"] {
                if !available.iter().any(|level| level.to_string() == name) {
                    report_skipped(&format!("the {name} tests are skipped: this CPU lacks it"));
                }
            }
        }
    });
    available
}

/// Writes straight to the stream, which the test harness does not capture.
pub fn report_skipped(notice: &str) {
    drop(writeln!(std::io::stderr(), "{notice}"));
}

/// Calls `check` with the outputs of each SIMD level, and of each Vulkan setup.
pub fn on_every_backend(
    model: &TypedModel,
    inputs: &[Tensor],
    check: impl Fn(&[Tensor]) -> TractResult<()>,
) -> TractResult<()> {
    for level in simd_levels() {
        level
            .scope(|| check(&run(model.clone(), inputs)?))
            .with_context(|| format!("on {level}"))?;
    }
    #[cfg(feature = "vulkan")]
    super::device::on_each_setup(model, inputs, check)?;
    Ok(())
}

/// Runs on one thread and then on several, which must not change a bit. Without the feature
/// `threads` it compares nothing, so a test that checks nothing else must then be ignored.
pub fn same_on_any_threads(model: &TypedModel, inputs: &[Tensor]) -> TractResult<Vec<Tensor>> {
    let alone = run(model.clone(), inputs)?;
    #[cfg(feature = "threads")]
    for threads in [2, 3, 7] {
        let executor = multithread::Executor::multithread(threads);
        let shared = multithread::multithread_tract_scope(executor, || run(model.clone(), inputs))?;
        ensure!(
            alone.iter().zip(&shared).all(|(a, b)| a.as_bytes() == b.as_bytes()),
            "{threads} threads change the result"
        );
    }
    Ok(alone)
}

impl super::Net {
    pub fn run(&self) -> TractResult<Vec<Tensor>> {
        run(self.load()?.into_optimized()?, &self.inputs)
    }

    /// Checks each output's values on every back end.
    #[track_caller]
    pub fn gives(&self, expected: &[&[f64]]) {
        let check = |got: &[Tensor]| {
            got.iter().zip(expected).try_for_each(|(got, expected)| super::close(got, expected))
        };
        assert_eq!(self.graph.output.len(), expected.len());
        on_every_backend(&self.load().unwrap(), &self.inputs, check).unwrap();
    }
}
