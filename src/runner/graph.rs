//! An ONNX graph with no types or shapes, in the order in which it runs.

use tract_onnx::tract_hir::infer::InferenceOp;
use tract_onnx::tract_hir::internal::*;

/// The number of a tensor. Subgraphs count on from their parent, whose values they may read.
pub type Value = usize;

pub type Constants = HashMap<Value, Arc<Tensor>>;

pub struct Graph {
    pub inputs: Vec<Value>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Value>,
}

pub enum Node {
    Call(Arc<Call>),
    Control(Control<Graph>),
}

/// A node that tract's loader has an op for.
pub struct Call {
    pub name: String,
    pub op_type: String,
    pub op: Box<dyn InferenceOp>,
    pub inputs: Vec<Value>,
    /// The inputs whose values tract has to know before it can type the node.
    pub parameters: Vec<Value>,
    pub outputs: Vec<Value>,
}

/// An If or a Loop, whose subgraphs are `G`.
pub struct Control<G> {
    pub name: String,
    pub flow: Flow,
    /// The two branches, or the body.
    pub graphs: Vec<G>,
    /// All that the node and its subgraphs read from outside.
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

pub enum Flow {
    If { condition: Value },
    Loop(Loop),
}

pub struct Loop {
    pub count: Option<Value>,
    pub condition: Option<Value>,
    pub carried: Vec<Value>,
    /// What each stacked output is after no iteration.
    pub empty: Vec<Tensor>,
}

impl Node {
    pub fn inputs(&self) -> &[Value] {
        match self {
            Self::Call(call) => &call.inputs,
            Self::Control(control) => &control.inputs,
        }
    }

    pub fn outputs(&self) -> &[Value] {
        match self {
            Self::Call(call) => &call.outputs,
            Self::Control(control) => &control.outputs,
        }
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the {} node {:?}", self.op_type, self.name)
    }
}
