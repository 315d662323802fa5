//! Matches the files on the command line to a model's inputs.

use crate::picture::Normalization;
use crate::{case, npy};
use clap::Args;
use std::path::{Path, PathBuf};
use tract_core::internal::*;
use tract_spatial::Port;

#[derive(Args)]
pub struct Inputs {
    /// .npy, .pb, .png or .jpg files, in the order of the model's inputs or as NAME=FILE.
    #[arg(value_name = "INPUT")]
    files: Vec<PathBuf>,
    /// Stands in for a file: noise of this shape. NAME= may be left out if there is one input.
    #[arg(long = "shape", value_name = "NAME=1,3,480,640", value_parser = named_shape)]
    shapes: Vec<NamedShape>,
    #[command(flatten)]
    pub normalization: Normalization,
}

type NamedShape = (Option<String>, Vec<usize>);

fn named_shape(text: &str) -> Result<NamedShape, std::num::ParseIntError> {
    let (name, lens) =
        text.rsplit_once('=').map_or((None, text), |(name, lens)| (Some(name), lens));
    let shape =
        lens.split_terminator(',').map(|len| len.trim().parse()).collect::<Result<_, _>>()?;
    Ok((name.map(String::from), shape))
}

/// Where an input comes from.
#[derive(Clone, Copy)]
enum Origin<'a> {
    File(&'a Path),
    Noise(&'a [usize]),
}

impl Inputs {
    pub fn has_shapes(&self) -> bool {
        !self.shapes.is_empty()
    }

    /// Whether the command line, or a test folder in place of the `model`, gives any input.
    pub fn are_given(&self, model: &Path) -> bool {
        !self.files.is_empty() || self.has_shapes() || case::is_case(model)
    }

    /// Refuses a normalization that would have no effect.
    pub fn check_normalization(&self) -> TractResult<()> {
        ensure!(
            self.normalization.is_default() || self.files.iter().any(|file| is_picture(file)),
            "--scale, --mean and --std only apply to pictures, and no input is one"
        );
        Ok(())
    }

    pub fn read(&self, model: &Path, ports: &[Port]) -> TractResult<TVec<TValue>> {
        self.read_or(model, ports, |port| {
            bail!("no file is given for the input {:?}, {port}", port.name)
        })
    }

    pub fn read_or_make(&self, model: &Path, ports: &[Port]) -> TractResult<TVec<TValue>> {
        self.read_or(model, ports, |port| {
            let shape = port.fixed_shape().with_context(|| {
                format!("the input {:?} is {port}; give a file or --shape for it", port.name)
            })?;
            noise(port, &shape)
        })
    }

    /// What the command line leaves out comes from a test folder's first data set, or is `missing`.
    fn read_or(
        &self,
        model: &Path,
        ports: &[Port],
        missing: impl Fn(&Port) -> TractResult<Tensor>,
    ) -> TractResult<TVec<TValue>> {
        let stored =
            if case::is_case(model) { case::data_sets(model)?.remove(0).inputs } else { tvec![] };
        let read = |(index, (port, origin)): (usize, (&Port, _))| match origin {
            Some(Origin::File(path)) => {
                self.read_file(path, port).map(TValue::from).with_context(|| {
                    format!("reading {} for the input {:?}", path.display(), port.name)
                })
            }
            Some(Origin::Noise(shape)) => noise(port, shape).map(TValue::from),
            None => stored.get(index).cloned().map_or_else(|| Ok(missing(port)?.into()), Ok),
        };
        ports.iter().zip(self.assign(ports)?).enumerate().map(read).collect()
    }

    /// Named files and shapes go to their inputs, and the other files fill the gaps in order.
    fn assign(&self, ports: &[Port]) -> TractResult<Vec<Option<Origin<'_>>>> {
        let names: Vec<_> = ports.iter().map(|port| &port.name).collect();
        let mut paths = vec![None; ports.len()];
        let mut unnamed = vec![];
        for (name, shape) in &self.shapes {
            let is_meant =
                |known: &&String| name.as_ref().map_or(ports.len() == 1, |it| it == *known);
            let index = names.iter().position(is_meant).with_context(|| {
                format!(
                    "--shape names {:?}, expected one of {names:?}",
                    name.as_deref().unwrap_or_default()
                )
            })?;
            ensure!(
                paths[index].replace(Origin::Noise(shape)).is_none(),
                "the input {:?} is given twice",
                names[index]
            );
        }
        for file in &self.files {
            let text = file.to_str().unwrap_or_default();
            let named = names.iter().enumerate().find_map(|(index, name)| {
                Some((index, text.strip_prefix(*name)?.strip_prefix('=')?))
            });
            match (named, text.split_once('=')) {
                (Some((index, path)), _) => ensure!(
                    paths[index].replace(Origin::File(Path::new(path))).is_none(),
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
            self.files.len() + self.shapes.len() <= ports.len(),
            "{} files are given, but the model's inputs are {names:?}",
            self.files.len() + self.shapes.len()
        );
        paths
            .iter_mut()
            .filter(|path| path.is_none())
            .zip(unnamed)
            .for_each(|(path, file)| *path = Some(Origin::File(file)));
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
            "the shape is {:?}, but the model expects {port}",
            tensor.shape()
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
pub fn noise(port: &Port, shape: &[usize]) -> TractResult<Tensor> {
    ensure!(
        port.accepts(shape),
        "the input {:?} is given the shape {shape:?}, expected {port}",
        port.name
    );
    let datum_type = port
        .datum_type
        .with_context(|| format!("the input {:?} has no type; give a file for it", port.name))?;
    let len = shape
        .iter()
        .try_fold(1usize, |len, &dim| len.checked_mul(dim))
        .filter(|len| *len <= 1 << 30);
    let len = len.with_context(|| {
        format!("the input {:?} of shape {shape:?} is too large to make up", port.name)
    })?;
    if !datum_type.is_float() {
        return Tensor::zero_dt(datum_type, shape);
    }
    let mut random = fastrand::Rng::with_seed(0);
    let values: Vec<f32> = (0..len).map(|_| 2.0 * random.f32() - 1.0).collect();
    Ok(Tensor::from_shape(shape, &values)?.cast_to_dt(datum_type)?.into_owned())
}
