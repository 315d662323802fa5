//! Saving and loading NNEF.

use crate::support::*;
use std::path::Path;
use std::sync::LazyLock;
use tract_nnef::framework::Nnef;

/// Shared, because building it parses NNEF's standard library.
static NNEF: LazyLock<Nnef> = LazyLock::new(|| tract_nnef::nnef().with_spatial());

fn save(model: &TypedModel) -> TractResult<Vec<u8>> {
    NNEF.write_to_tar(model, vec![])
}

fn load(bytes: &[u8]) -> TractResult<TypedModel> {
    NNEF.model_for_read(&mut &*bytes)
}

fn our_nodes(model: &TypedModel) -> Vec<Vec<String>> {
    let mut infos: Vec<_> = model
        .nodes()
        .iter()
        .filter(|node| tract_spatial::is_spatial(node))
        .map(|node| node.op.info().unwrap())
        .collect();
    infos.sort();
    infos
}

pub fn round_trip(model: &TypedModel, inputs: &[Tensor]) -> TractResult<()> {
    let loaded = load(&save(model)?)?;
    ensure!(
        our_nodes(&loaded) == our_nodes(model),
        "{:?} became {:?}",
        our_nodes(model),
        our_nodes(&loaded)
    );
    agree(&run(loaded, inputs)?, &run(model.clone(), inputs)?, tolerance)
}

#[test]
fn every_op_survives_a_round_trip() {
    // tract cannot save its own quantization nodes.
    let is_skipped = |case: &Case| {
        ["refuse_", "quantized_", "2pow24"].iter().any(|word| case.name.contains(word))
    };
    let all = ["edge", "gradient", "patterns"]
        .into_iter()
        .flat_map(cases)
        .filter(|case| !is_skipped(case));
    let check = |case: Case| {
        let result = case.load().and_then(|model| {
            round_trip(&model.into_decluttered()?, &case.sets[case.sets.len() - 1][0])
        });
        result.err().map(|error| format!("{}: {error:#}", case.name))
    };
    assert_eq!(all.filter_map(check).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn stock_tract_loads_a_plain_grid_sample() {
    let case = Case::at("models/edge/gridsample_2d_linear_border_align1".into());
    let stock =
        tract_nnef::nnef().model_for_read(&mut &*save(&case.load().unwrap()).unwrap()).unwrap();
    agree(&run(stock, &case.sets[0][0]).unwrap(), &case.sets[0][1], tolerance).unwrap();
}

/// These files are never written again: every later version must load them.
#[test]
fn stored_files_still_load() {
    let mut text = String::new();
    for case in cases("nnef") {
        let path = case.folder.join("model.nnef.tgz");
        let nnef = &*NNEF;
        text += &format!("{:?}", nnef.proto_model_for_path(&path).unwrap().doc);
        for [inputs, expected] in &case.sets {
            let outputs =
                nnef.model_for_path(&path).and_then(|model| run(model.into_optimized()?, inputs));
            outputs
                .and_then(|outputs| agree(&outputs, expected, |_| 1e-3))
                .context(case.name.clone())
                .unwrap();
        }
    }
    let nnef = &*NNEF;
    let registry = nnef.registries.last().unwrap();
    for name in registry
        .primitives
        .keys()
        .chain(registry.unit_element_wise_ops.iter().map(|(name, _)| name))
        .chain(registry.binary_ops.iter().map(|(name, _)| name))
    {
        assert!(text.contains(&format!("{:?}", name.0)), "models/nnef has no {}", name.0);
    }
}

#[test]
fn a_damaged_file_is_refused() {
    let case = Case::at(Path::new("models/patterns/attention_one_level-legacy").into());
    let saved = save(&case.load().unwrap().into_decluttered().unwrap()).unwrap();
    // Of equal length, so that the archive stays whole.
    for (from, to, words) in [
        ("@0", "@9", "formula"),
        (r#"["60", "5", "4"]"#, r#"["60", "9", "9"]"#, "expected at least"),
    ] {
        let at = saved.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        let damaged = [&saved[..at], to.as_bytes(), &saved[at + to.len()..]].concat();
        assert_refused(load(&damaged).and_then(|model| run(model, &case.sets[0][0])), &[words]);
    }
}

/// A fused GridSample of `x`, with the given `grid` argument.
fn load_grid(shape: &str, grid: &str) -> TractResult<TypedModel> {
    let text = format!(
        r#"version 1.0;
        extension tract_registry tract_spatial;
        graph fused(x) -> (y) {{
            x = external<scalar>(shape = {shape});
            y = tract_spatial_grid_sample([x], mode = "bilinear", padding_mode = "border",
                align_corners = true, grid = [{grid}], channel_last = [false, false],
                output_type = [], requantization = []);
        }}"#
    );
    let proto = tract_nnef::ast::ProtoModel {
        doc: tract_nnef::ast::parse::parse_document(&text)?,
        tensors: Default::default(),
        quantization: None,
        resources: Default::default(),
    };
    NNEF.model_for_proto_model(&proto)
}

#[test]
fn a_lattice_with_a_bad_stride_is_refused() {
    for (stride, words) in [
        ("576460752303423488", ["lattice", "limit"]),
        ("9223372036854775807", ["dimension", "too large"]),
        ("20/0", ["20/0", "divisor"]),
    ] {
        let route = format!(r#"["0", "3", "{stride}", "2", "1"]"#);
        let model =
            load_grid("[1, 1, 4]", &format!(r#"(["1", "6"], ["@0"], [("lattice", {route})])"#));
        assert_refused(model.and_then(|model| run(model, &[tensor3(&[[[0f32; 4]]])])), &words);
    }
}

/// The first version saved such a grid as reading input 0.
#[test]
fn a_saved_grid_that_reads_its_own_image_is_no_constant() -> TractResult<()> {
    let grid = r#"(["1", "2048"], ["@0"], [("0", ["0", "2048", "1"])])"#;
    let model = load_grid("[1, 1, 2048]", grid)?;
    let plan = model.clone().into_optimized()?.into_runnable()?;
    for seed in 0..2 {
        let image = [noise(&mut Rng::with_seed(seed), &[1, 1, 2048], 1.0)];
        agree(&run_plan(&plan, &image)?, &run(model.clone(), &image)?, tolerance)?;
    }
    Ok(())
}

#[test]
fn a_saved_pool_of_stride_1_is_taken_over_again() -> TractResult<()> {
    let saved = save(&Case::pattern("peaks-legacy").load()?.into_decluttered()?)?;
    ensure!(operators(&load(&saved)?.into_optimized()?).contains(&"PeakPool".into()));
    Ok(())
}
