//! Makes a [`Graph`] of an ONNX file, and computes what is constant in it.

use super::graph::{Call, Constants, Control, Flow, Graph, Loop, Node, Value};
use super::order::{live_nodes, name, reads};
use super::port::{Extent, Port};
use super::{operators, typing};
use crate::panics;
use std::collections::HashSet;
use tract_core::internal::*;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::{GraphProto, NodeProto, TensorProto, ValueInfoProto};

pub struct GraphParser<'a> {
    context: &'a ParsingContext<'a>,
    pub constants: Constants,
    /// The name of each value.
    pub names: Vec<String>,
    /// The innermost graph comes last.
    scopes: Vec<HashMap<&'a str, Value>>,
    /// Those that nothing has read yet.
    initializers: HashMap<Value, &'a TensorProto>,
    /// tract wants each once, and ONNX does not.
    taken: HashSet<String>,
}

/// Those that the caller gives. Older files list their constants among them.
pub fn true_inputs(graph: &GraphProto) -> impl Iterator<Item = &ValueInfoProto> {
    let constants: HashSet<_> = graph.initializer.iter().map(|constant| &constant.name).collect();
    graph.input.iter().filter(move |input| !constants.contains(&input.name))
}

impl<'a> GraphParser<'a> {
    pub fn new(context: &'a ParsingContext<'a>) -> Self {
        Self {
            context,
            constants: Constants::new(),
            names: vec![],
            scopes: vec![],
            initializers: HashMap::new(),
            taken: HashSet::new(),
        }
    }

    pub fn graph(&mut self, proto: &'a GraphProto) -> TractResult<Graph> {
        self.scopes.push(HashMap::new());
        let inputs = true_inputs(proto).map(|input| self.define(&input.name)).collect();
        for initializer in &proto.initializer {
            let value = self.define(&initializer.name);
            self.initializers.insert(value, initializer);
        }
        let mut nodes = vec![];
        for node in live_nodes(proto)? {
            let parsed = match &*node.op_type {
                "If" | "Loop" => self.control(node).map(Some),
                _ => self.call(node),
            };
            nodes.extend(
                parsed.with_context(|| format!("the {} node {:?}", node.op_type, name(node)))?,
            );
        }
        let outputs = self.read_all(proto.output.iter().map(|output| &*output.name))?;
        self.scopes.pop();
        Ok(Graph { inputs, nodes, outputs })
    }

    fn unique(&mut self, name: &str) -> String {
        let name = if self.taken.contains(name) {
            format!("{name}#{}", self.taken.len())
        } else {
            name.into()
        };
        self.taken.insert(name.clone());
        name
    }

    fn define(&mut self, name: &'a str) -> Value {
        let value = self.names.len();
        self.names.push(name.into());
        self.scopes.last_mut().expect("a graph is being parsed").insert(name, value);
        value
    }

    fn read(&mut self, name: &str) -> TractResult<Value> {
        let value = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        let &value = value.with_context(|| format!("nothing defines the value {name:?}"))?;
        if let Some(proto) = self.initializers.remove(&value) {
            let tensor = self.context.load_tensor(proto);
            self.constants
                .insert(value, tensor.with_context(|| format!("reading {name:?}"))?.into());
        }
        Ok(value)
    }

    fn read_all<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> TractResult<Vec<Value>> {
        names.into_iter().filter(|name| !name.is_empty()).map(|name| self.read(name)).collect()
    }

    /// `None` if its outputs have become constants.
    fn call(&mut self, node: &'a NodeProto) -> TractResult<Option<Node>> {
        let build = self.context.framework.op_register.0[&node.op_type];
        let (op, captured) = build(self.context, node)?;
        let positions = operators::parameters(&node.op_type);
        let parameters = node.input.iter().take(positions.end).skip(positions.start);
        let outputs = node.output.iter().filter(|name| !name.is_empty());
        let call = Call {
            name: self.unique(name(node)),
            op_type: node.op_type.clone(),
            op,
            inputs: self.read_all(node.input.iter().chain(&captured).map(String::as_str))?,
            parameters: self.read_all(parameters.map(String::as_str))?,
            outputs: outputs.map(|name| self.define(name)).collect(),
        };
        // A node that fails here may be in a branch that never runs.
        let folded = panics::as_error(|| typing::fold(&call, &self.constants, false));
        let Ok(Some(outputs)) = folded else { return Ok(Some(Node::Call(call.into()))) };
        self.constants.extend(call.outputs.into_iter().zip(outputs));
        Ok(None)
    }

    fn control(&mut self, node: &'a NodeProto) -> TractResult<Node> {
        let inputs = self.read_all(reads(node))?;
        let (flow, graphs) =
            if node.op_type == "If" { self.branches(node)? } else { self.repetition(node)? };
        let outputs = node.output.iter().map(|name| self.define(name)).collect();
        Ok(Node::Control(Control { name: name(node).into(), flow, graphs, inputs, outputs }))
    }

    fn branches(&mut self, node: &'a NodeProto) -> TractResult<(Flow, Vec<Graph>)> {
        let condition = self.read(node.input.first().context("there is no condition")?)?;
        let mut graphs = vec![];
        for name in ["then_branch", "else_branch"] {
            let graph = self.graph(node.get_attr(name)?)?;
            ensure!(
                graph.inputs.is_empty() && graph.outputs.len() == node.output.len(),
                "{name} has {} inputs and {} outputs, expected 0 and {}",
                graph.inputs.len(),
                graph.outputs.len(),
                node.output.len()
            );
            graphs.push(graph);
        }
        Ok((Flow::If { condition }, graphs))
    }

    fn repetition(&mut self, node: &'a NodeProto) -> TractResult<(Flow, Vec<Graph>)> {
        let mut optional = |index| {
            TractResult::Ok(self.read_all(node.input.get(index).map(String::as_str))?.pop())
        };
        let count = optional(0)?;
        let condition = optional(1)?;
        let carried = self.read_all(node.input.iter().skip(2).map(String::as_str))?;
        let proto: &GraphProto = node.get_attr("body")?;
        let body = self.graph(proto)?;
        ensure!(
            body.inputs.len() == 2 + carried.len()
                && body.outputs.len() > carried.len().max(node.output.len()),
            "the body has {} inputs and {} outputs, expected {} and {}",
            body.inputs.len(),
            body.outputs.len(),
            2 + carried.len(),
            1 + carried.len().max(node.output.len())
        );
        let empty = |output| {
            let port = Port::declared(self.context, output);
            let lens = port.shape.iter().flatten().map(Extent::fixed);
            let shape: Vec<_> =
                [0].into_iter().chain(lens.map(Option::unwrap_or_default)).collect();
            Tensor::zero_dt(port.datum_type.unwrap_or(DatumType::F32), &shape)
        };
        let empty =
            proto.output[1 + carried.len()..].iter().map(empty).collect::<TractResult<_>>()?;
        Ok((Flow::Loop(Loop { count, condition, carried, empty }), vec![body]))
    }
}
