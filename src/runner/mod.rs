//! Runs a model as it was published, by specializing it to the shapes that it meets.

mod cache;
mod compile;
mod cut;
mod empty;
mod graph;
mod guards;
mod interpreter;
mod operators;
mod options;
mod order;
mod parse;
mod piece;
mod plans;
mod port;
mod program;
mod typing;
mod whole;

pub use options::RunnerOptions;
pub use port::{Extent, Port};

use crate::extension::WithSpatial;
use crate::nnef::read_nnef;
use crate::panics;
use crate::spec::limits;
use cut::Cutter;
use interpreter::Interpreter;
use parse::{GraphParser, true_inputs};
use piece::Piece;
use plans::Plans;
use program::{Action, Instruction, Program};
use std::path::Path;
use tract_core::internal::*;
use tract_onnx::Onnx;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::ModelProto;
use tract_onnx::prelude::*;

/// Runs an ONNX or NNEF model on inputs of any size that it allows.
///
/// It cuts the model where a shape starts to depend on data, and gives each piece an optimized plan
/// for the shapes that it meets. Any number of threads may run it at once.
///
/// ```
/// use tract_core::prelude::*;
/// use tract_spatial::Runner;
///
/// let runner = Runner::open("models/undistort.onnx")?;
/// let outputs = runner.run(tvec![Tensor::zero::<f32>(&[1, 3, 240, 320])?.into()])?;
/// assert_eq!(outputs[0].shape(), [1, 3, 240, 320]);
/// # Ok::<(), TractError>(())
/// ```
pub struct Runner {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    program: Program,
    /// How many values the program has.
    values: usize,
    plans: Plans,
    /// The symbols in tract's ops are only valid while this lives.
    _scope: SymbolScope,
}

impl Runner {
    /// Opens an ONNX file, or an NNEF folder or archive.
    pub fn open(path: impl AsRef<Path>) -> TractResult<Self> {
        Self::open_with(path, RunnerOptions::default())
    }

    /// As [`open`](Self::open), with `options`.
    pub fn open_with(path: impl AsRef<Path>, options: RunnerOptions) -> TractResult<Self> {
        let path = path.as_ref();
        let open = || {
            if let Some(model) = read_nnef(|| tract_nnef::nnef().with_onnx().with_spatial(), path)?
            {
                return Self::from_typed(model, options);
            }
            let loader = onnx().with_spatial();
            let proto = loader.proto_model_for_path(path)?;
            Self::from_proto(&loader, &proto, path.parent(), options)
        };
        panics::as_error(open).with_context(|| format!("loading {}", path.display()))
    }

    /// Reads the bytes of an ONNX file that holds its own weights.
    pub fn from_bytes(mut bytes: &[u8], options: RunnerOptions) -> TractResult<Self> {
        let loader = onnx().with_spatial();
        Self::from_proto(&loader, &loader.proto_model_for_read(&mut bytes)?, None, options)
    }

    /// Builds an ONNX model with a `loader` of your own, on which you have called `with_spatial`.
    /// External weights are read from `folder`.
    pub fn from_proto(
        loader: &Onnx,
        proto: &ModelProto,
        folder: Option<&Path>,
        options: RunnerOptions,
    ) -> TractResult<Self> {
        let root = proto.graph.as_ref().context("the file holds no ONNX graph")?;
        order::check_operators(loader, root)?;
        let mut imports = proto.opset_import.iter();
        let standard = imports.find(|import| ["", "ai.onnx"].contains(&&*import.domain));
        let context = ParsingContext {
            onnx_operator_set_version: standard.map_or(0, |import| import.version),
            framework: loader,
            model: proto,
            parent_graphs: vec![],
            model_dir: folder.and_then(Path::to_str),
            template: InferenceModel::default(),
        };
        let mut parser = GraphParser::new(&context);
        let graph = panics::as_error(|| parser.graph(root))?;
        let mut cutter =
            Cutter { constants: &parser.constants, names: &parser.names, pieces: vec![] };
        Ok(Self {
            inputs: true_inputs(root).map(|input| Port::declared(&context, input)).collect(),
            outputs: root.output.iter().map(|output| Port::declared(&context, output)).collect(),
            program: cutter.cut(graph),
            values: parser.names.len(),
            plans: Plans::new(cutter.pieces, options),
            _scope: context.template.symbols.clone(),
        })
    }

    /// Takes a model that is typed and not yet optimized.
    pub fn from_typed(model: TypedModel, options: RunnerOptions) -> TractResult<Self> {
        let port = |outlet: &OutletId| {
            let name = model.outlet_label(*outlet).unwrap_or(&model.node(outlet.node).name);
            Ok(Port::new(name, &model.outlet_fact(*outlet)?.into()))
        };
        let values = model.inputs.len() + model.outputs.len();
        let inputs: Vec<_> = (0..model.inputs.len()).collect();
        let outputs: Vec<_> = (inputs.len()..values).collect();
        let step = Instruction::new(Action::Piece { index: 0, parameters: 0 }, &inputs, &outputs);
        Ok(Self {
            inputs: model.inputs.iter().map(port).collect::<TractResult<_>>()?,
            outputs: model.outputs.iter().map(port).collect::<TractResult<_>>()?,
            program: Program { inputs, constants: vec![], steps: vec![step], outputs },
            values,
            _scope: model.symbols.clone(),
            plans: Plans::new(vec![Piece::Typed(model)], options),
        })
    }

    /// In the order that [`run`](Self::run) takes them.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// In the order that [`run`](Self::run) gives them.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Runs the model. The first run at a shape takes longer, since it makes a plan.
    pub fn run(&self, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        self.run_with(inputs, |plan, inputs| plan.run(inputs))
    }

    /// Takes the inputs by name and in any order, and gives the outputs by name.
    pub fn run_named<'n>(
        &self,
        inputs: impl IntoIterator<Item = (&'n str, TValue)>,
    ) -> TractResult<HashMap<String, TValue>> {
        let mut given = vec![None; self.inputs.len()];
        for (name, value) in inputs {
            let position = self.inputs.iter().position(|port| port.name == name);
            let position = position.with_context(|| {
                format!("the model has no input {name:?}, expected one of {:?}", self.input_names())
            })?;
            ensure!(given[position].replace(value).is_none(), "the input {name:?} is given twice");
        }
        let required = |(value, port): (Option<_>, &Port)| {
            value.with_context(|| format!("the input {:?} is missing, expected {port}", port.name))
        };
        let outputs = self
            .run(given.into_iter().zip(&self.inputs).map(required).collect::<TractResult<_>>()?)?;
        Ok(self.outputs.iter().map(|port| port.name.clone()).zip(outputs).collect())
    }

    /// As [`run`](Self::run), where `execute` runs each plan. It may time or inspect them.
    pub fn run_with(
        &self,
        inputs: TVec<TValue>,
        mut execute: impl FnMut(&Arc<TypedRunnableModel>, TVec<TValue>) -> TractResult<TVec<TValue>>,
    ) -> TractResult<TVec<TValue>> {
        self.check(&inputs)?;
        let mut run = Interpreter::new(&self.plans, self.values, &mut execute);
        let outputs = panics::as_error(|| run.program(&self.program, inputs))?;
        outputs
            .into_iter()
            .map(|it| Ok(typing::plain(it.into_arc_tensor())?.into_tvalue()))
            .collect()
    }

    /// Makes and warms up the plan for inputs of these shapes, so that their first run is not slow.
    ///
    /// That covers the model as far as its shapes follow from those of its inputs. To prepare the
    /// rest, run it on a typical input.
    pub fn prepare(&self, shapes: &[&[usize]]) -> TractResult<()> {
        let inputs = self.zeros(shapes)?;
        let Some((index, inputs)) = self.first_piece(&inputs) else { return Ok(()) };
        let plan = panics::as_error(|| self.plans.specialized(index, &inputs, &[]))?;
        // Zeros need not be valid data for the model.
        let _ = panics::as_error(|| plan.run(inputs));
        Ok(())
    }

    /// The model for inputs of these shapes, typed and not yet optimized, as NNEF is saved from.
    /// Fails if a shape in it depends on data.
    pub fn typed_model(&self, shapes: &[&[usize]]) -> TractResult<TypedModel> {
        let facts = compile::facts(&compile::signature(&self.zeros(shapes)?));
        let whole = whole::as_one_piece(&self.program, &self.plans.pieces, &self.inputs)?;
        let (mut model, _) =
            panics::as_error(|| whole.typed(&SymbolScope::default(), &facts, &[]))?;
        for (outlet, port) in model.outputs.clone().into_iter().zip(&self.outputs) {
            model.set_outlet_label(outlet, port.name.clone())?;
        }
        Ok(model)
    }

    fn input_names(&self) -> Vec<&str> {
        self.inputs.iter().map(|port| &*port.name).collect()
    }

    fn check_count(&self, count: usize) -> TractResult<()> {
        ensure!(
            count == self.inputs.len(),
            "there are {count} inputs, expected {:?}",
            self.input_names()
        );
        Ok(())
    }

    fn check(&self, inputs: &[TValue]) -> TractResult<()> {
        self.check_count(inputs.len())?;
        self.inputs
            .iter()
            .zip(inputs)
            .try_for_each(|(port, it)| port.check(it.datum_type(), it.shape()))
    }

    fn zeros(&self, shapes: &[&[usize]]) -> TractResult<TVec<TValue>> {
        self.check_count(shapes.len())?;
        let zeros = |(port, shape): (&Port, &&[usize])| {
            let datum_type = port
                .datum_type
                .with_context(|| format!("the input {:?} has no type", port.name))?;
            port.check(datum_type, shape)?;
            limits::byte_size(shape, datum_type.size_of())?;
            Ok(Tensor::zero_dt(datum_type, shape)?.into())
        };
        self.inputs.iter().zip(shapes).map(zeros).collect()
    }

    /// The piece that comes before any cut, with its share of `inputs`.
    fn first_piece(&self, inputs: &[TValue]) -> Option<(usize, TVec<TValue>)> {
        let step = self.program.steps.first()?;
        let Action::Piece { index, parameters: 0 } = step.action else { return None };
        let input =
            |value| Some(inputs[self.program.inputs.iter().position(|it| it == value)?].clone());
        Some((index, step.inputs.iter().map(input).collect::<Option<_>>()?))
    }
}

impl std::fmt::Debug for Runner {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = f.debug_struct("Runner");
        fields.field("inputs", &self.inputs).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
