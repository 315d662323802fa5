//! Cuts a graph where a shape starts to depend on data.
//!
//! A node's stage is the number of cuts before it. The nodes of a stage that hang together make a
//! piece, and each cut is a step of its own. What is computed from shapes alone is known once a
//! piece is typed, so each piece that needs such a value works it out again.

use super::graph::{Call, Constants, Control, Graph, Node, Value};
use super::operators::{is_random, reads_only_shapes, selects};
use super::piece::{Calls, Piece};
use super::program::{Action, Instruction, Program};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use tract_core::internal::*;

pub struct Cutter<'a> {
    pub constants: &'a Constants,
    pub names: &'a [String],
    /// Of the graph and of all its subgraphs.
    pub pieces: Vec<Piece>,
}

/// Where each node of a graph goes, by its position.
#[derive(Default)]
struct Schedule {
    producers: HashMap<Value, usize>,
    /// `None` for an If or a Loop.
    calls: Vec<Option<Arc<Call>>>,
    /// Whether its outputs follow from shapes and constants.
    is_static: Vec<bool>,
    is_cut: Vec<bool>,
    stages: Vec<usize>,
    /// Leads to the first node of its piece.
    links: Vec<usize>,
}

impl Schedule {
    fn of(nodes: &[Node], constants: &Constants) -> Self {
        let mut schedule = Self::default();
        nodes.iter().for_each(|node| schedule.place(node, constants));
        schedule
    }

    fn is_known(&self, value: &Value, constants: &Constants) -> bool {
        constants.contains_key(value)
            || self.producers.get(value).is_some_and(|&it| self.is_static[it])
    }

    fn place(&mut self, node: &Node, constants: &Constants) {
        let at = self.calls.len();
        let call = if let Node::Call(call) = node { Some(call.clone()) } else { None };
        let are_known = |values: &[Value]| values.iter().all(|it| self.is_known(it, constants));
        let is_static = call.as_ref().is_some_and(|call| {
            reads_only_shapes(&call.op_type)
                || (are_known(&call.inputs) && !is_random(&call.op_type))
        });
        let cuts = |call: &Arc<Call>| selects(&call.op_type) || !are_known(&call.parameters);
        let is_cut = !is_static && call.as_ref().is_none_or(cuts);
        let before: Vec<_> =
            node.inputs().iter().filter_map(|it| self.producers.get(it)).copied().collect();
        let after = |&it: &usize| self.stages[it] + usize::from(self.is_cut[it]);
        let stage = before.iter().map(after).max().unwrap_or(0);

        self.producers.extend(node.outputs().iter().map(|&output| (output, at)));
        self.calls.push(call);
        self.is_static.push(is_static);
        self.is_cut.push(is_cut);
        self.stages.push(stage);
        self.links.push(at);
        for other in before {
            if !is_cut && !self.is_cut[other] && self.stages[other] == stage {
                let ends = [self.home(at), self.home(other)];
                self.links[ends[0].max(ends[1])] = ends[0].min(ends[1]);
            }
        }
    }

    fn home(&self, mut at: usize) -> usize {
        while self.links[at] != at {
            at = self.links[at];
        }
        at
    }

    /// The step that computes a node. Steps sort in the order in which they run.
    fn step(&self, at: usize) -> (usize, bool, usize) {
        // All that comes before the first cut is one piece, as it would be for tract.
        let home = if self.stages[at] == 0 && !self.is_cut[at] { 0 } else { self.home(at) };
        (self.stages[at], self.is_cut[at], home)
    }
}

impl Cutter<'_> {
    pub fn cut(&mut self, graph: Graph) -> Program {
        let schedule = Schedule::of(&graph.nodes, self.constants);
        let mut nodes: Vec<_> = graph.nodes.into_iter().map(Some).collect();
        // From the last step to the first, each learns which of its values later ones read.
        let mut wanted = BTreeMap::<_, Vec<Value>>::new();
        let mut read = HashSet::new();
        let mut want = |values: &[Value], wanted: &mut BTreeMap<_, Vec<_>>| {
            let first_seen: Vec<_> = values.iter().copied().filter(|it| read.insert(*it)).collect();
            for &value in &first_seen {
                if let Some(&at) = schedule.producers.get(&value) {
                    wanted.entry(schedule.step(at)).or_default().push(value);
                }
            }
            first_seen
        };
        want(&graph.outputs, &mut wanted);
        let mut steps = vec![];
        while let Some(((_, is_cut, home), outputs)) = wanted.pop_last() {
            let mut step = match nodes[home].take_if(|_| is_cut) {
                Some(Node::Control(control)) => self.control(control),
                Some(Node::Call(call)) if selects(&call.op_type) => {
                    Instruction::new(Action::Select(call.clone()), &call.inputs, &call.outputs)
                }
                _ => self.piece(&schedule, &outputs),
            };
            step.last_reads = want(&step.inputs, &mut wanted);
            // A subgraph leaves its parent's values alone.
            step.last_reads
                .retain(|it| schedule.producers.contains_key(it) || graph.inputs.contains(it));
            steps.push(step);
        }
        steps.reverse();
        let constant =
            |value: &Value| Some((*value, self.constants.get(value)?.clone().into_tvalue()));
        let constants = read.iter().filter_map(constant).collect();
        Program { inputs: graph.inputs, constants, steps, outputs: graph.outputs }
    }

    fn control(&mut self, control: Control<Graph>) -> Instruction {
        let Control { name, flow, graphs, mut inputs, outputs } = control;
        let graphs = graphs.into_iter().map(|graph| self.cut(graph)).collect();
        inputs.sort();
        inputs.dedup();
        let control =
            Control { name, flow, graphs, inputs: inputs.clone(), outputs: outputs.clone() };
        Instruction::new(Action::Control(control), &inputs, &outputs)
    }

    /// The piece that computes `outputs`, which all belong to one step.
    fn piece(&mut self, schedule: &Schedule, outputs: &[Value]) -> Instruction {
        let own = schedule.step(schedule.producers[&outputs[0]]);
        let mut members = BTreeSet::new();
        let mut outside = BTreeSet::new();
        let mut constants = Constants::new();
        let mut pending = outputs.to_vec();
        while let Some(value) = pending.pop() {
            let is_member = |&&at: &&usize| schedule.is_static[at] || schedule.step(at) == own;
            if let Some(constant) = self.constants.get(&value) {
                constants.insert(value, constant.clone());
            } else if let Some(&at) = schedule.producers.get(&value).filter(is_member) {
                let call = schedule.calls[at].iter().filter(|_| members.insert(at));
                pending.extend(call.flat_map(|call| &call.inputs));
            } else {
                outside.insert(value);
            }
        }
        let calls: Vec<_> =
            members.into_iter().filter_map(|at| schedule.calls[at].clone()).collect();
        let is_parameter = |value: &Value| calls.iter().any(|call| call.parameters.contains(value));
        let (parameters, inputs): (Vec<_>, Vec<_>) = outside.into_iter().partition(is_parameter);
        let action = Action::Piece { index: self.pieces.len(), parameters: parameters.len() };
        let step = Instruction::new(action, &[&inputs[..], &parameters].concat(), outputs);
        let inputs = inputs.into_iter().map(|input| (input, self.names[input].clone())).collect();
        let outputs = outputs.into();
        self.pieces.push(Piece::Calls(Calls { calls, constants, inputs, parameters, outputs }));
        step
    }
}
