//! ONNX backend-test folders: `model.onnx` and `test_data_set_N/{input,output}_K.pb`.

use prost::Message;
use std::path::{Path, PathBuf};
use tract_core::internal::*;
use tract_onnx::data_resolver::MmapDataResolver;
use tract_onnx::pb::TensorProto;

pub struct DataSet {
    pub inputs: TVec<TValue>,
    pub outputs: TVec<TValue>,
}

fn model_path(folder: &Path) -> PathBuf {
    let nnef = folder.join("model.nnef.tgz");
    if nnef.exists() && !folder.join("model.onnx").exists() {
        nnef
    } else {
        folder.join("model.onnx")
    }
}

pub fn is_case(folder: &Path) -> bool {
    model_path(folder).exists()
}

/// The model of a test folder. Any other path is a model already.
pub fn model_in(path: &Path) -> PathBuf {
    if is_case(path) { model_path(path) } else { path.into() }
}

pub fn read_tensor(path: &Path) -> TractResult<Tensor> {
    let proto = TensorProto::decode(&*std::fs::read(path)?)?;
    tract_onnx::tensor::load_tensor(&MmapDataResolver, &proto, path.parent().and_then(Path::to_str))
}

/// In order of their names. There is at least one.
pub fn data_sets(folder: &Path) -> TractResult<Vec<DataSet>> {
    let mut sets = subfolders(folder)?;
    sets.retain(|path| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("test_data_set_"))
    });
    ensure!(!sets.is_empty(), "{} holds no test_data_set_0", folder.display());
    sets.iter()
        .map(|set| {
            Ok(DataSet { inputs: numbered(set, "input")?, outputs: numbered(set, "output")? })
        })
        .collect()
}

pub fn subfolders(folder: &Path) -> TractResult<Vec<PathBuf>> {
    let entries =
        std::fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<TractResult<Vec<_>>>()?;
    paths.retain(|path| path.is_dir());
    paths.sort();
    Ok(paths)
}

fn numbered(set: &Path, stem: &str) -> TractResult<TVec<TValue>> {
    let paths = (0..)
        .map(|number| set.join(format!("{stem}_{number}.pb")))
        .take_while(|path| path.exists());
    paths
        .map(|path| {
            Ok(read_tensor(&path).with_context(|| format!("reading {}", path.display()))?.into())
        })
        .collect()
}
