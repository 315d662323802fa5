//! Matches the files on the command line to a model's inputs.

use crate::engine::Port;
use crate::picture::Normalization;
use crate::{case, npy};
use clap::Args;
use std::path::{Path, PathBuf};
use tract_core::internal::*;

#[derive(Args)]
pub struct Inputs {
    /// .npy, .pb, .png or .jpg files, in the order of the model's inputs or as NAME=FILE.
    #[arg(value_name = "INPUT")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    pub normalization: Normalization,
}

impl Inputs {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Refuses a normalization that would have no effect.
    pub fn check_normalization(&self) -> TractResult<()> {
        ensure!(
            self.normalization.is_default() || self.files.iter().any(|file| is_picture(file)),
            "--scale, --mean and --std only apply to pictures, and no input is one"
        );
        Ok(())
    }

    pub fn read(&self, ports: &[Port]) -> TractResult<TVec<TValue>> {
        self.read_or(ports, |port| {
            bail!(
                "no file is given for the input {:?}, of shape {}",
                port.name,
                port.describe_shape()
            )
        })
    }

    pub fn read_or_make(&self, ports: &[Port]) -> TractResult<TVec<TValue>> {
        self.read_or(ports, noise)
    }

    fn read_or(
        &self,
        ports: &[Port],
        missing: impl Fn(&Port) -> TractResult<Tensor>,
    ) -> TractResult<TVec<TValue>> {
        let read = |(port, path): (&Port, Option<&Path>)| match path {
            Some(path) => self.read_file(path, port).with_context(|| {
                format!("reading {} for the input {:?}", path.display(), port.name)
            }),
            None => missing(port),
        };
        ports.iter().zip(self.assign(ports)?).map(|pair| read(pair).map(TValue::from)).collect()
    }

    /// Named files go to their inputs, and the others fill the gaps in order.
    fn assign(&self, ports: &[Port]) -> TractResult<Vec<Option<&Path>>> {
        let names: Vec<_> = ports.iter().map(|port| &port.name).collect();
        let (mut paths, mut unnamed) = (vec![None; ports.len()], vec![]);
        for file in &self.files {
            let text = file.to_str().unwrap_or_default();
            let named = names.iter().enumerate().find_map(|(index, name)| {
                Some((index, text.strip_prefix(*name)?.strip_prefix('=')?))
            });
            match (named, text.split_once('=')) {
                (Some((index, path)), _) => ensure!(
                    paths[index].replace(Path::new(path)).is_none(),
                    "the input {:?} is given twice",
                    names[index]
                ),
                (None, Some((name, _))) if !file.exists() => {
                    bail!("the model has no input {name:?}, expected one of {names:?}")
                }
                _ => unnamed.push(file.as_path()),
            }
        }
        ensure!(
            self.files.len() <= ports.len(),
            "{} files are given, but the model's inputs are {names:?}",
            self.files.len()
        );
        paths
            .iter_mut()
            .filter(|path| path.is_none())
            .zip(unnamed)
            .for_each(|(path, file)| *path = Some(file));
        Ok(paths)
    }

    fn read_file(&self, path: &Path, port: &Port) -> TractResult<Tensor> {
        let tensor = match extension(path).as_str() {
            "npy" => npy::read(path)?,
            "pb" => case::read_tensor(path)?,
            _ if is_picture(path) => self.normalization.read(path, port)?,
            other => bail!("the extension is {other:?}, expected npy, pb, png or jpg"),
        };
        ensure!(
            port.accepts(tensor.shape()),
            "the shape is {:?}, but the model expects {}",
            tensor.shape(),
            port.describe_shape()
        );
        match port.datum_type {
            Some(wanted) => convert(tensor, wanted),
            None => Ok(tensor),
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_picture(path: &Path) -> bool {
    ["png", "jpg", "jpeg"].contains(&extension(path).as_str())
}

/// Floats are rounded to the model's precision. Any other conversion must keep every value.
fn convert(tensor: Tensor, wanted: DatumType) -> TractResult<Tensor> {
    let given = tensor.datum_type();
    if given == wanted {
        return Ok(tensor);
    }
    let converted = tensor.cast_to_dt(wanted)?.into_owned();
    if given.is_float() && wanted.is_float() {
        let before = tensor.cast_to::<f64>()?.into_owned().into_plain_array::<f64>()?;
        let after = converted.cast_to::<f64>()?.into_owned().into_plain_array::<f64>()?;
        if let Some((value, _)) =
            before.iter().zip(&after).find(|(a, b)| a.is_finite() && !b.is_finite())
        {
            bail!("the value {value:e} overflows the model's {wanted:?}");
        }
        return Ok(converted);
    }
    ensure!(
        converted.cast_to::<f64>()? == tensor.cast_to::<f64>()?
            && *converted.cast_to_dt(given)? == tensor,
        "the type is {given:?}, with values that the model's {wanted:?} cannot hold; save it as {wanted:?}"
    );
    Ok(converted)
}

/// Floats from -1 to 1, or zeros of any other type, since those may be indices.
fn noise(port: &Port) -> TractResult<Tensor> {
    let shape: Option<Vec<usize>> =
        port.shape.as_ref().and_then(|dims| dims.iter().copied().collect());
    let (Some(shape), Some(datum_type)) = (shape, port.datum_type) else {
        bail!("the input {:?} has shape {}; give a file for it", port.name, port.describe_shape())
    };
    let len = shape
        .iter()
        .try_fold(1usize, |len, &dim| len.checked_mul(dim))
        .filter(|len| *len <= 1 << 30);
    let len = len.with_context(|| {
        format!("the input {:?} of shape {shape:?} is too large to make up", port.name)
    })?;
    if !datum_type.is_float() {
        return Tensor::zero_dt(datum_type, &shape);
    }
    let mut random = fastrand::Rng::with_seed(0);
    let values: Vec<f32> = (0..len).map(|_| 2.0 * random.f32() - 1.0).collect();
    Ok(Tensor::from_shape(&shape, &values)?.cast_to_dt(datum_type)?.into_owned())
}
