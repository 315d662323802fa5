//! Random graphs in and near every pattern that the plugin rewrites or works around. One optimized plan
//! runs several data sets, and has to agree with the same graph run the plainest way.
//!
//! `GRAPHS=20000 cargo test --release --all-features random_graphs` makes a long run.

mod draft;
mod pooling;
mod sampling;
mod sizes;

use crate::support::*;
use draft::{Draft, SETS};
use tract_spatial::panics::as_error as caught;

const PATTERNS: [fn(&mut Draft); 13] = [
    sampling::warp,
    sampling::warp,
    sampling::warp,
    sampling::cropped_flow,
    sampling::self_warp,
    sampling::attention,
    sampling::attention,
    pooling::peaks,
    pooling::pool_and_unpool,
    pooling::scatter,
    sizes::halves,
    sizes::arithmetic_on_shapes,
    sizes::declared_expand,
];

/// What each data set gives.
type Outcomes = [TractResult<Vec<Tensor>>; SETS];

fn through_one_plan(draft: &Draft, model: impl FnOnce() -> TractResult<TypedModel>) -> Outcomes {
    let plan = caught(|| model()?.into_optimized()?.into_runnable());
    draft.sets.each_ref().map(|inputs| match &plan {
        Ok(plan) => caught(|| run_plan(plan, inputs)),
        Err(error) => Err(TractError::msg(format!("loading: {error:#}"))),
    })
}

fn unfused(mut model: TypedModel) -> TypedModel {
    disable_rewrites(&mut model);
    model
}

/// With no rewrite, no symbol and no earlier run. Also says whether tract could optimize that.
fn reference(draft: &Draft, inputs: &[Tensor]) -> (TractResult<Vec<Tensor>>, bool) {
    let pinned = || {
        let mut model = draft.net.parse()?;
        for (index, input) in inputs.iter().enumerate() {
            model.set_input_fact(index, input.datum_type().fact(input.shape()).into())?;
        }
        model.into_typed().map(unfused)
    };
    match caught(|| run(pinned()?.into_optimized()?, inputs)) {
        Ok(outputs) => (Ok(outputs), true),
        Err(_) => (caught(|| run(pinned()?, inputs)), false),
    }
}

/// `None` if tract cannot save one of its own operators, or cannot load it again.
fn through_nnef(draft: &Draft) -> Option<Outcomes> {
    let nnef = tract_nnef::nnef().with_onnx().with_spatial();
    let reload = |model: TypedModel| {
        caught(|| {
            nnef.model_for_read(&mut &*nnef.write_to_tar(&model.into_decluttered()?, vec![])?)
        })
    };
    let reloaded = reload(draft.net.load().ok()?);
    if reloaded.is_err() {
        reload(unfused(draft.net.load().ok()?)).ok()?;
    }
    Some(through_one_plan(draft, || reloaded))
}

/// Returns whether any data set was compared.
fn check(draft: &Draft) -> TractResult<bool> {
    let stock = through_one_plan(draft, || draft.net.load_stock());
    let plain = through_one_plan(draft, || draft.net.load().map(unfused));
    let mut routes = vec![("the default plan", through_one_plan(draft, || draft.net.load()))];
    routes.extend(through_nnef(draft).map(|outcomes| ("NNEF", outcomes)));
    #[cfg(feature = "vulkan")]
    if let Some(vulkan) = device::shared() {
        use tract_core::transform::ModelTransform;
        let outcomes = through_one_plan(draft, || vulkan.transform_into(draft.net.load()?));
        routes.push(("Vulkan", outcomes));
    }

    let runner = draft.net.runner(RunnerOptions::default())?;

    let mut compared = false;
    for (set, inputs) in draft.sets.iter().enumerate() {
        let (expected, can_pin) = reference(draft, inputs);
        if let (Ok(_), Err(error)) = (&stock[set], &expected) {
            return Err(TractError::msg(format!(
                "only stock tract runs data set {set}: {error:#}"
            )));
        }
        let matches = |got: &[Tensor]| match &expected {
            Ok(expected) => draft.compare(got, expected),
            Err(error) => Err(TractError::msg(format!("it ran, expected the error {error:#}"))),
        };
        if let (Ok(got), Ok(_), false) = (&stock[set], &expected, draft.differs_from_stock) {
            matches(got).with_context(|| format!("stock tract, data set {set}"))?;
        }
        // A runner may get further than tract's analysis, and then there is nothing to compare with.
        let verdict = match run_runner(&runner, inputs) {
            Ok(got) if expected.is_ok() => matches(&got),
            Err(error) if can_pin => Err(error),
            _ => Ok(()),
        };
        verdict.with_context(|| format!("Runner, data set {set}"))?;
        // A route may only fail where tract cannot run the graph either.
        let must_run = [&stock, &plain]
            .iter()
            .any(|it| it[set].as_ref().is_ok_and(|got| matches(got).is_ok()));
        for (route, outcomes) in
            routes.iter().map(|(route, it)| (*route, it)).chain([("no rewrites", &plain)])
        {
            let verdict = match &outcomes[set] {
                Ok(got) => matches(got).map(|()| compared = true),
                Err(error) if must_run => Err(TractError::msg(format!("{error:#}"))),
                Err(_) => Ok(()),
            };
            verdict.with_context(|| format!("{route}, data set {set}"))?;
        }
    }
    Ok(compared)
}

#[test]
fn random_graphs_give_the_same_on_every_route() {
    let count = std::env::var("GRAPHS").map_or(260, |count| count.parse().unwrap());
    let mut failures = vec![];
    let mut compared = 0;
    for seed in 0..count {
        let mut draft = Draft::new(Rng::with_seed(seed));
        PATTERNS[seed as usize % PATTERNS.len()](&mut draft);
        match draft.rng.u8(..12) {
            0 => draft.enclose_in_if(),
            1 => draft.enclose_in_scan(),
            _ => {}
        }
        draft.finish();
        match check(&draft) {
            Ok(ran) => compared += u64::from(ran),
            Err(error) => failures.push(format!("seed {seed}: {error:#}\n{}", draft.net)),
        }
    }
    assert!(failures.is_empty(), "{} graphs fail:\n{}", failures.len(), failures.join("\n"));
    println!("{compared} of {count} graphs ran");
    assert!(10 * compared >= 9 * count, "only {compared} of {count} graphs ran");
}
