//! The steps that a graph is cut into.

use super::graph::{Call, Control, Value};
use tract_core::internal::*;

pub struct Program {
    pub inputs: Vec<Value>,
    /// Those that a step or an output reads. Each piece holds its own.
    pub constants: Vec<(Value, TValue)>,
    pub steps: Vec<Instruction>,
    pub outputs: Vec<Value>,
}

pub struct Instruction {
    pub action: Action,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// What no later step reads.
    pub last_reads: Vec<Value>,
}

pub enum Action {
    /// The last of the step's inputs are the piece's parameters.
    Piece {
        index: usize,
        parameters: usize,
    },
    /// A node whose output has a shape that only running it tells.
    Select(Arc<Call>),
    Control(Control<Program>),
}

impl Instruction {
    pub fn new(action: Action, inputs: &[Value], outputs: &[Value]) -> Self {
        Self { action, inputs: inputs.into(), outputs: outputs.into(), last_reads: vec![] }
    }
}
