//! One run of a program.

use super::graph::{Control, Flow, Loop, Value};
use super::plans::{Execute, Plans};
use super::program::{Action, Program};
use tract_core::internal::*;

pub struct Interpreter<'a, 'e> {
    plans: &'a Plans,
    execute: &'a mut Execute<'e>,
    values: Vec<Option<TValue>>,
    iterations_left: u64,
}

impl<'a, 'e> Interpreter<'a, 'e> {
    pub fn new(plans: &'a Plans, values: usize, execute: &'a mut Execute<'e>) -> Self {
        let iterations_left = plans.options.max_loop_iterations;
        Self { plans, execute, values: vec![None; values], iterations_left }
    }

    pub fn program(
        &mut self,
        program: &Program,
        inputs: TVec<TValue>,
    ) -> TractResult<TVec<TValue>> {
        self.store(&program.inputs, inputs);
        for (value, constant) in &program.constants {
            self.values[*value] = Some(constant.clone());
        }
        for step in &program.steps {
            let mut inputs = self.load(&step.inputs)?;
            let outputs = match &step.action {
                Action::Piece { index, parameters } => {
                    // So that tract may write over an input that nothing else needs.
                    self.release(&step.last_reads);
                    let parameters: TVec<_> = inputs.drain(inputs.len() - parameters..).collect();
                    // Plans are found by these values, and one on a device equals no other.
                    crate::ops::fetch(&parameters)?;
                    self.plans.run(*index, inputs, &parameters, self.execute)?
                }
                Action::Select(call) => call
                    .op
                    .eval(&EvalContext::out_of_plan(), inputs)
                    .with_context(|| call.to_string())?,
                Action::Control(control) => self
                    .control(control)
                    .with_context(|| format!("in the node {:?}", control.name))?,
            };
            self.release(&step.last_reads);
            self.store(&step.outputs, outputs);
        }
        self.load(&program.outputs)
    }

    fn store(&mut self, values: &[Value], tensors: TVec<TValue>) {
        values.iter().zip(tensors).for_each(|(value, tensor)| self.values[*value] = Some(tensor));
    }

    fn release(&mut self, values: &[Value]) {
        values.iter().for_each(|value| self.values[*value] = None);
    }

    fn get(&self, value: Value) -> TractResult<&TValue> {
        self.values[value].as_ref().context("a node has left out an output")
    }

    fn load(&self, values: &[Value]) -> TractResult<TVec<TValue>> {
        values.iter().map(|value| self.get(*value).cloned()).collect()
    }

    fn control(&mut self, control: &Control<Program>) -> TractResult<TVec<TValue>> {
        match &control.flow {
            Flow::If { condition } => {
                let holds: bool = only(self.get(*condition)?, "the condition")?;
                self.program(&control.graphs[usize::from(!holds)], tvec![])
            }
            Flow::Loop(header) => self.repeat(header, &control.graphs[0]),
        }
    }

    fn repeat(&mut self, header: &Loop, body: &Program) -> TractResult<TVec<TValue>> {
        let count =
            header.count.map_or(Ok(i64::MAX), |it| only(self.get(it)?, "the trip count"))?;
        let mut goes_on =
            header.condition.map_or(Ok(true), |it| only(self.get(it)?, "the condition"))?;
        let mut carried = self.load(&header.carried)?;
        let mut stacks = vec![vec![]; header.empty.len()];
        let mut iteration = 0;
        while iteration < count && goes_on {
            // With no condition the count is certain, and a refusal need not wait.
            let certain = if header.condition.is_some() { 1 } else { (count - iteration) as u64 };
            ensure!(
                certain <= self.iterations_left,
                "the run needs more than the limit of {} Loop iterations, which max_loop_iterations raises",
                self.plans.options.max_loop_iterations
            );
            self.iterations_left -= 1;
            let counters = [tensor0(iteration).into(), tensor0(true).into()];
            let mut outputs = self.program(body, counters.into_iter().chain(carried).collect())?;
            goes_on = header.condition.is_none() || only(&outputs[0], "the body's condition")?;
            for (stack, output) in stacks.iter_mut().zip(outputs.drain(1 + header.carried.len()..))
            {
                let mut layer = output.into_tensor();
                layer.insert_axis(0)?;
                stack.push(layer);
            }
            carried = outputs.drain(1..).collect();
            iteration += 1;
        }
        for (stack, empty) in stacks.iter().zip(&header.empty) {
            ensure!(
                stack.iter().all(|layer| layer.shape() == stack[0].shape()),
                "an output that is stacked changes its shape between iterations"
            );
            carried.push(
                if stack.is_empty() { empty.clone() } else { Tensor::stack_tensors(0, stack)? }
                    .into(),
            );
        }
        Ok(carried)
    }
}

fn only<T: Datum + Copy>(tensor: &Tensor, what: &str) -> TractResult<T> {
    ensure!(tensor.len() == 1, "{what} has shape {:?}, expected one element", tensor.shape());
    tensor.cast_to_scalar()
}
