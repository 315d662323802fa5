//! The folders under models/, on every back end.

use crate::support::*;

fn passes(case: &Case, tolerance: impl Fn(DatumType) -> f64 + Copy) -> TractResult<()> {
    let model = case.load()?.into_decluttered()?;
    let plan = model.clone().into_optimized()?.into_runnable()?;
    for [inputs, expected] in &case.sets {
        agree(&run_plan(&plan, inputs)?, expected, tolerance)?;
        // Unoptimized, tract's own operators are slow on the few large cases.
        if !case.name.contains("2pow24") {
            on_every_backend(&model, inputs, |outputs| agree(outputs, expected, tolerance))?;
        }
    }
    Ok(())
}

fn all_pass(
    cases: impl IntoIterator<Item = Case>,
    least: usize,
    check: impl Fn(&Case) -> TractResult<()>,
) {
    let outcomes: Vec<_> = cases
        .into_iter()
        .map(|case| check(&case).map_err(|error| format!("{}: {error:#}", case.name)))
        .collect();
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(
        failures.is_empty() && outcomes.len() >= least,
        "of {} cases: {failures:#?}",
        outcomes.len()
    );
}

#[test]
fn edge_cases_pass() {
    let count = if floats().len() == 4 { 123 } else { 121 };
    all_pass(
        cases("edge").into_iter().filter(|case| !case.name.starts_with("refuse_")),
        count,
        |case| passes(case, tolerance),
    );
}

#[test]
fn bad_models_are_refused_by_name() {
    all_pass(
        cases("edge").into_iter().filter(|case| case.name.starts_with("refuse_")),
        25,
        |case| {
            let refusal = case
                .load()
                .and_then(|model| run(model.into_optimized()?, &case.sets[0][0]))
                .err()
                .context("it ran")?;
            let message = format!("{refusal:#}");
            let operator = case.name.split('_').nth(1).context("an operator")?;
            ensure!(
                message.to_lowercase().contains(operator)
                    && (message.contains("expected")
                        || message.contains("limit")
                        || message.contains("valid")),
                message
            );
            Ok(())
        },
    );
}

#[test]
fn gradients_agree_with_autograd() {
    all_pass(cases("gradient"), 36, |case| passes(case, tolerance));
}

#[test]
fn exported_patterns_pass_with_and_without_rewrites() {
    all_pass(cases("patterns"), 33, |case| {
        ensure!(case.sets.len() == 2 && case.sets[0][1] != case.sets[1][1], "one data set");
        let mut unfused = case.load()?;
        disable_rewrites(&mut unfused);
        let plan = unfused.into_optimized()?;
        case.sets.iter().try_for_each(|[inputs, expected]| {
            agree(&run(plan.clone(), inputs)?, expected, |_| 1e-3)
        })?;
        passes(case, |_| 1e-3)
    });
}

#[test]
fn symbolic_exports_run_at_two_sizes_from_one_plan_or_pinned() {
    all_pass(
        cases("patterns").into_iter().filter(|case| case.name.contains("symbolic")),
        4,
        |case| {
            let plan = case.load()?.into_optimized()?.into_runnable()?;
            for [inputs, expected] in &case.sets {
                let outputs: Vec<_> = plan
                    .run(tvec![inputs[0].clone().into()])?
                    .into_iter()
                    .map(IntoTensor::into_tensor)
                    .collect();
                agree(&outputs, expected, |_| 1e-3)?;
                let pinned =
                    case.parse()?.with_input_fact(0, f32::fact(inputs[0].shape()).into())?;
                agree(&run(pinned.into_optimized()?, inputs)?, expected, |_| 1e-3)?;
            }
            Ok(())
        },
    );
}
