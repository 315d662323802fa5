//! A model that has no cut, as one piece.

use super::graph::Constants;
use super::piece::{Calls, Piece};
use super::port::Port;
use super::program::{Action, Program};
use tract_core::internal::*;

/// The piece has all of the program's inputs and outputs, in order, also those that no node touches.
pub fn as_one_piece(program: &Program, pieces: &[Piece], inputs: &[Port]) -> TractResult<Piece> {
    let mut calls = vec![];
    let constant = |(value, tensor): &(_, TValue)| (*value, tensor.clone().into_arc_tensor());
    let mut constants: Constants = program.constants.iter().map(constant).collect();
    for step in &program.steps {
        let cut = match &step.action {
            Action::Piece { index, .. } => match &pieces[*index] {
                Piece::Typed(model) => return Ok(Piece::Typed(model.clone())),
                Piece::Calls(piece) if piece.parameters.is_empty() => {
                    calls.clone_from(&piece.calls);
                    constants.extend(piece.constants.clone());
                    continue;
                }
                Piece::Calls(piece) => {
                    piece.calls.last().map(ToString::to_string).unwrap_or_default()
                }
            },
            Action::Select(call) => call.to_string(),
            Action::Control(control) => format!("the node {:?}", control.name),
        };
        bail!("from {cut} on, shapes depend on data");
    }
    let names = inputs.iter().map(|port| port.name.clone());
    let inputs = program.inputs.iter().copied().zip(names).collect();
    let outputs = program.outputs.clone();
    Ok(Piece::Calls(Calls { calls, constants, inputs, parameters: vec![], outputs }))
}
