//! A model, ready to run as the common flags say.

use crate::case;
use crate::engine::{Backend, Engine};
use crate::whole::Whole;
use std::cell::OnceCell;
use std::path::Path;
use tract_core::internal::*;
use tract_spatial::{Port, Runner, RunnerOptions};

pub type Plan = Arc<TypedRunnableModel>;

pub enum Model {
    Runner(Box<Runner>),
    OnePlan(Box<OnePlan>),
}

pub struct OnePlan {
    whole: Whole,
    /// `None` for stock tract.
    options: Option<RunnerOptions>,
    pin: bool,
    /// Made for the first inputs.
    plan: OnceCell<Plan>,
}

impl Model {
    /// `path` is a model or a backend-test folder.
    pub fn open(engine: &Engine, path: &Path) -> TractResult<Self> {
        if engine.wants_one_plan() {
            return Ok(Self::OnePlan(OnePlan::open(engine, path)?.into()));
        }
        Ok(Self::Runner(Runner::open_with(case::model_in(path), engine.options()?)?.into()))
    }

    pub fn inputs(&self) -> &[Port] {
        match self {
            Self::Runner(runner) => runner.inputs(),
            Self::OnePlan(model) => &model.whole.inputs,
        }
    }

    pub fn outputs(&self) -> &[Port] {
        match self {
            Self::Runner(runner) => runner.outputs(),
            Self::OnePlan(model) => &model.whole.outputs,
        }
    }

    pub fn run(&self, inputs: &[TValue]) -> TractResult<TVec<TValue>> {
        self.run_with(inputs, |plan, inputs| plan.run(inputs))
    }

    pub fn run_with(
        &self,
        inputs: &[TValue],
        mut execute: impl FnMut(&Plan, TVec<TValue>) -> TractResult<TVec<TValue>>,
    ) -> TractResult<TVec<TValue>> {
        match self {
            Self::Runner(runner) => runner.run_with(inputs.into(), execute),
            Self::OnePlan(model) => execute(model.plan(inputs)?, inputs.into()),
        }
    }
}

impl OnePlan {
    pub fn open(engine: &Engine, path: &Path) -> TractResult<Self> {
        Ok(Self {
            whole: Whole::open(engine, &case::model_in(path))?,
            options: (engine.backend != Backend::Stock).then(|| engine.options()).transpose()?,
            pin: engine.pin,
            plan: OnceCell::new(),
        })
    }

    pub fn plan(&self, inputs: &[TValue]) -> TractResult<&Plan> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let typed = self.whole.typed(inputs, self.pin)?;
        let optimized = match &self.options {
            Some(options) => options.optimize(typed)?,
            None => typed.into_optimized()?,
        };
        let plan = optimized.into_runnable()?;
        Ok(self.plan.get_or_init(|| plan))
    }
}
