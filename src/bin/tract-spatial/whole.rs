//! A model as tract's own loaders give it, to be typed as a whole.

use crate::engine::Engine;
use std::path::Path;
use tract_core::internal::*;
use tract_onnx::prelude::*;
use tract_onnx::tract_hir::infer::Factoid;
use tract_spatial::{Port, Runner, read_nnef};

pub struct Whole {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    loaded: Loaded,
}

enum Loaded {
    Onnx(InferenceModel),
    Nnef(Box<Runner>, TypedModel),
}

impl Whole {
    pub fn open(engine: &Engine, path: &Path) -> TractResult<Self> {
        let open = || match read_nnef(|| engine.nnef(), path)? {
            Some(model) => Self::of_nnef(engine, model),
            None => Self::of_onnx(engine.onnx().model_for_path(path)?),
        };
        open().with_context(|| format!("loading {}", path.display()))
    }

    fn of_nnef(engine: &Engine, model: TypedModel) -> TractResult<Self> {
        let runner = Runner::from_typed(model.clone(), engine.cpu_options())?;
        let inputs = runner.inputs().into();
        let outputs = runner.outputs().into();
        Ok(Self { inputs, outputs, loaded: Loaded::Nnef(runner.into(), model) })
    }

    fn of_onnx(model: InferenceModel) -> TractResult<Self> {
        let port = |outlet: &OutletId| {
            let name = model.outlet_label(*outlet).unwrap_or(&model.node(outlet.node).name);
            Ok(Port::new(name, model.outlet_fact(*outlet)?))
        };
        Ok(Self {
            inputs: model.inputs.iter().map(port).collect::<TractResult<_>>()?,
            outputs: model.outputs.iter().map(port).collect::<TractResult<_>>()?,
            loaded: Loaded::Onnx(model),
        })
    }

    /// `inputs` fill in what the model does not declare, and with `pin` all its sizes. They may be
    /// empty.
    pub fn typed(&self, inputs: &[TValue], pin: bool) -> TractResult<TypedModel> {
        match &self.loaded {
            Loaded::Onnx(model) => {
                let mut model = model.clone();
                for (index, input) in inputs.iter().enumerate().take(model.inputs.len()) {
                    if pin || !model.input_fact(index)?.shape.is_concrete() {
                        model
                            .set_input_fact(index, input.datum_type().fact(input.shape()).into())?;
                    }
                }
                model.into_typed()
            }
            Loaded::Nnef(runner, _) if pin && !inputs.is_empty() => {
                runner.typed_model(&shapes(inputs))
            }
            Loaded::Nnef(_, model) => Ok(model.clone()),
        }
    }
}

pub fn shapes(inputs: &[TValue]) -> Vec<&[usize]> {
    inputs.iter().map(|input| input.shape()).collect()
}
