//! The backend-test folders under models/.

use prost::Message;
use std::path::{Path, PathBuf};
use tract_onnx::prelude::*;
use tract_spatial::WithSpatial;

pub struct Case {
    pub name: String,
    pub folder: PathBuf,
    /// Inputs and expected outputs.
    pub sets: Vec<[Vec<Tensor>; 2]>,
}

/// Tests run in the package's root.
pub fn cases(group: &str) -> Vec<Case> {
    let mut folders: Vec<_> = std::fs::read_dir(Path::new("models").join(group))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    folders.sort();
    // The oldest supported tract has no bf16.
    folders.retain(|folder| {
        "bf16".parse::<DatumType>().is_ok() || !folder.to_string_lossy().contains("bf16")
    });
    folders.into_iter().map(Case::at).collect()
}

fn numbered(path: impl Fn(usize) -> PathBuf) -> impl Iterator<Item = PathBuf> {
    (0..).map(path).take_while(|path| path.exists())
}

impl Case {
    pub fn at(folder: PathBuf) -> Self {
        let read = |path| {
            let proto =
                tract_onnx::pb::TensorProto::decode(&*std::fs::read(path).unwrap()).unwrap();
            tract_onnx::tensor::load_tensor(
                &tract_onnx::data_resolver::MmapDataResolver,
                &proto,
                None,
            )
            .unwrap()
        };
        let set = |set: PathBuf| {
            ["input", "output"]
                .map(|stem| numbered(|at| set.join(format!("{stem}_{at}.pb"))).map(read).collect())
        };
        let sets = numbered(|at| folder.join(format!("test_data_set_{at}"))).map(set).collect();
        Self { name: folder.file_name().unwrap().to_string_lossy().into(), folder, sets }
    }

    pub fn pattern(name: &str) -> Self {
        Self::at(Path::new("models/patterns").join(name))
    }

    pub fn parse(&self) -> TractResult<InferenceModel> {
        onnx().with_spatial().model_for_path(self.folder.join("model.onnx"))
    }

    pub fn load(&self) -> TractResult<TypedModel> {
        self.parse()?.into_typed()
    }
}

/// Compares types and shapes too.
pub fn agree(
    got: &[Tensor],
    expected: &[Tensor],
    tolerance: impl Fn(DatumType) -> f64,
) -> TractResult<()> {
    tract_core::internal::ensure!(
        got.len() == expected.len(),
        "{} outputs for {}",
        got.len(),
        expected.len()
    );
    got.iter().zip(expected).try_for_each(|(got, expected)| match expected.datum_type() {
        datum_type
            if datum_type.is_float()
                && (got.datum_type(), got.shape()) == (datum_type, expected.shape()) =>
        {
            super::within(got, &super::values(expected), tolerance(datum_type))
        }
        _ if got == expected => Ok(()),
        _ => Err(TractError::msg(format!("got {got:?}, expected {expected:?}"))),
    })
}

/// The model with all of the plugin's rewrites, also those that wait for the optimizer, and with
/// tract's operators still under their plain names.
pub fn with_rewrites(model: TypedModel) -> TractResult<TypedModel> {
    let mut model = model.into_decluttered()?;
    for id in model.eval_order()? {
        let node = model.node(id);
        if (node.op_is::<tract_spatial::GridSample>() || node.op.name() == "RewriteHook")
            && let Some(patch) = node.op.codegen(&model, node)?
        {
            patch.apply(&mut model)?;
            return with_rewrites(model);
        }
    }
    Ok(model)
}

/// The operators that compute or move data, sorted.
pub fn operators(model: &TypedModel) -> Vec<String> {
    let names = model.nodes().iter().map(|node| node.op.name().to_string());
    let mut names: Vec<_> = names
        .filter(|name| {
            !["Source", "Const", "AddAxis", "RmAxis", "Reshape"].contains(&name.as_str())
        })
        .collect();
    names.sort();
    names
}
