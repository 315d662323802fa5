//! Loads and prepares a model as the common flags say.

use clap::{Args, ValueEnum};
use flate2::read::MultiGzDecoder;
use std::io::Read;
use std::path::Path;
use tract_core::internal::*;
use tract_linalg::multithread::{Executor, set_default_executor};
use tract_onnx::prelude::*;
use tract_onnx::tract_hir::infer::Factoid;
use tract_spatial::{SimdLevel, WithSpatial};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Backend {
    /// The plugin's SIMD kernels.
    Cpu,
    /// Offloads all that it can to a Vulkan device.
    Vulkan,
    /// Offloads what is faster on a GPU, if there is one.
    Auto,
    /// tract without the plugin, for comparison.
    Stock,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Engine {
    /// Threads of tract's executor.
    #[arg(long, global = true, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: u16,
    /// What runs the spatial operators.
    #[arg(long, global = true, value_enum, default_value_t = Backend::Cpu)]
    pub backend: Backend,
    #[command(flatten)]
    pub device: crate::device::Device,
    /// The highest SIMD level to use.
    #[arg(long, global = true, value_parser = |name: &str| name.parse::<SimdLevel>().map_err(|error| error.to_string()))]
    simd: Option<SimdLevel>,
    /// Turns off the plugin's graph rewrites.
    #[arg(long, global = true)]
    no_rewrites: bool,
    /// Fixes symbolic input dimensions to those of the given inputs.
    #[arg(long, global = true)]
    pub pin: bool,
}

/// A model as its file has it.
pub enum Loaded {
    Onnx(InferenceModel),
    Nnef(TypedModel),
}

/// What a model says of one input.
pub struct Port {
    pub name: String,
    pub datum_type: Option<DatumType>,
    /// `None` for a dimension that is not fixed.
    pub shape: Option<Vec<Option<usize>>>,
}

impl Engine {
    pub fn scope(&self, task: impl FnOnce() -> TractResult<()>) -> TractResult<()> {
        if self.threads > 1 {
            set_default_executor(Executor::multithread(self.threads.into()));
        }
        self.simd.map_or_else(SimdLevel::current, Ok)?.scope(task)
    }

    pub fn nnef(&self) -> tract_nnef::framework::Nnef {
        let nnef = tract_nnef::nnef().with_onnx();
        if self.backend == Backend::Stock { nnef } else { nnef.with_spatial() }
    }

    fn load_nnef(&self, path: &Path) -> TractResult<TypedModel> {
        if path.is_dir() {
            return self.nnef().model_for_path(path);
        }
        let mut bytes = std::fs::read(path)?;
        // tract stops reading before the checksum at the end.
        if bytes.starts_with(&GZIP_MAGIC) {
            let mut archive = vec![];
            MultiGzDecoder::new(&*bytes)
                .read_to_end(&mut archive)
                .context("the file is damaged")?;
            bytes = archive;
        }
        self.nnef().model_for_read(&mut &*bytes)
    }

    pub fn load(&self, path: &Path) -> TractResult<Loaded> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let loaded = if path.is_dir()
            || [".nnef", ".tgz", ".tar", ".tar.gz"].iter().any(|end| name.ends_with(end))
        {
            self.load_nnef(path).map(Loaded::Nnef)
        } else {
            let onnx = if self.backend == Backend::Stock { onnx() } else { onnx().with_spatial() };
            onnx.model_for_path(path).map(Loaded::Onnx)
        };
        loaded.with_context(|| format!("loading {}", path.display()))
    }

    /// Types and declutters a model. `inputs` fill in what it does not declare, and may be empty.
    pub fn declutter(&self, loaded: Loaded, inputs: &[TValue]) -> TractResult<TypedModel> {
        let mut model = match loaded {
            Loaded::Onnx(mut model) => {
                for (index, input) in inputs.iter().enumerate().take(model.inputs.len()) {
                    if self.pin || !model.input_fact(index)?.shape.is_concrete() {
                        model
                            .set_input_fact(index, input.datum_type().fact(input.shape()).into())?;
                    }
                }
                model.into_typed()?
            }
            Loaded::Nnef(model) if self.pin && !inputs.is_empty() => {
                let facts = model.inputs.iter().filter_map(|input| model.outlet_fact(*input).ok());
                let dims = facts
                    .zip(inputs)
                    .flat_map(|(fact, input)| fact.shape.iter().zip(input.shape()));
                let values = dims.filter_map(|(dim, len)| {
                    if let TDim::Sym(symbol) = dim {
                        Some((symbol.clone(), len.to_dim()))
                    } else {
                        None
                    }
                });
                model.set_symbols(&values.collect())?
            }
            Loaded::Nnef(model) => model,
        };
        if self.no_rewrites {
            tract_spatial::disable_rewrites(&mut model);
        }
        model.declutter()?;
        Ok(model)
    }

    pub fn optimize(&self, loaded: Loaded, inputs: &[TValue]) -> TractResult<TypedModel> {
        let mut model = self.declutter(loaded, inputs)?;
        if matches!(self.backend, Backend::Vulkan | Backend::Auto) {
            self.device.offload(self.backend == Backend::Auto, &mut model)?;
        }
        model.optimize()?;
        Ok(model)
    }

    pub fn prepare(
        &self,
        loaded: Loaded,
        inputs: &[TValue],
    ) -> TractResult<Arc<TypedRunnableModel>> {
        self.optimize(loaded, inputs)?.into_runnable()
    }
}

impl Loaded {
    pub fn ports(&self) -> TractResult<Vec<Port>> {
        let fixed = |dims: &[TDim]| dims.iter().map(|dim| dim.to_usize().ok()).collect();
        match self {
            Self::Onnx(model) => model
                .inputs
                .iter()
                .map(|&input| {
                    let fact = model.outlet_fact(input)?;
                    let dims = fact.shape.dims().map(|dim| dim.concretize()?.to_usize().ok());
                    let shape = (!fact.shape.is_open()).then(|| dims.collect());
                    Ok(Port {
                        name: model.node(input.node).name.clone(),
                        datum_type: fact.datum_type.concretize(),
                        shape,
                    })
                })
                .collect(),
            Self::Nnef(model) => model
                .inputs
                .iter()
                .map(|&input| {
                    let fact = model.outlet_fact(input)?;
                    Ok(Port {
                        name: model.node(input.node).name.clone(),
                        datum_type: Some(fact.datum_type),
                        shape: Some(fixed(&fact.shape)),
                    })
                })
                .collect(),
        }
    }

    pub fn output_names(&self) -> Vec<String> {
        fn names<F: Fact + Clone, O>(model: &Graph<F, O>) -> Vec<String>
        where
            O: std::fmt::Debug
                + std::fmt::Display
                + AsRef<dyn Op>
                + AsMut<dyn Op>
                + Clone
                + 'static,
        {
            let name = |&output: &OutletId| {
                model.outlet_label(output).unwrap_or(&model.node(output.node).name).to_owned()
            };
            model.outputs.iter().map(name).collect()
        }
        match self {
            Self::Onnx(model) => names(model),
            Self::Nnef(model) => names(model),
        }
    }
}

impl Port {
    pub fn accepts(&self, shape: &[usize]) -> bool {
        self.shape.as_ref().is_none_or(|dims| {
            dims.len() == shape.len()
                && dims.iter().zip(shape).all(|(dim, len)| dim.is_none_or(|dim| dim == *len))
        })
    }

    pub fn describe_shape(&self) -> String {
        let dim = |dim: &Option<usize>| dim.map_or("?".into(), |len| len.to_string());
        self.shape.as_ref().map_or("any shape".into(), |dims| {
            format!("[{}]", dims.iter().map(dim).collect::<Vec<_>>().join(", "))
        })
    }
}
