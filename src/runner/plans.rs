//! The pieces of a model with their plans, shared between threads.
//!
//! The lock is never held while a plan is made or run: both may wait for tract's executor.

use super::cache::{Choice, PlanCache};
use super::compile::{Plan, SymbolicPlan, signature, specialize};
use super::options::RunnerOptions;
use super::piece::Piece;
use crate::panics;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tract_core::internal::*;

/// Runs a plan on its inputs.
pub type Execute<'a> = dyn FnMut(&Plan, TVec<TValue>) -> TractResult<TVec<TValue>> + 'a;

pub struct Plans {
    pub pieces: Vec<Piece>,
    pub options: RunnerOptions,
    state: Mutex<Caches>,
}

struct Caches {
    caches: Vec<PlanCache>,
    clock: u64,
}

impl Plans {
    pub fn new(pieces: Vec<Piece>, options: RunnerOptions) -> Self {
        let caches = pieces.iter().map(|_| PlanCache::default()).collect();
        Self { pieces, options, state: Mutex::new(Caches { caches, clock: 0 }) }
    }

    fn lock(&self) -> (MutexGuard<'_, Caches>, u64) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.clock += 1;
        let now = state.clock;
        (state, now)
    }

    pub fn run(
        &self,
        index: usize,
        inputs: TVec<TValue>,
        parameters: &[TValue],
        execute: &mut Execute,
    ) -> TractResult<TVec<TValue>> {
        let (mut state, now) = self.lock();
        let choice = state.caches[index].choose(&inputs, parameters, now, self.options.max_plans);
        drop(state);
        let symbolic = match choice {
            Choice::CachedPlan(plan) => return execute(&plan, inputs),
            Choice::Specialize => None,
            Choice::SymbolicPlan(symbolic) => Some(symbolic),
            Choice::MakeSymbolic(samples) => {
                let symbolic =
                    Arc::new(SymbolicPlan::new(&self.pieces[index], &samples, &self.options));
                self.lock().0.caches[index].set_symbolic(Some(symbolic.clone()));
                Some(symbolic)
            }
        };
        let symbolic =
            symbolic.as_ref().and_then(|symbolic| symbolic.plan_for(&signature(&inputs)));
        let failure = match symbolic.map(|plan| panics::as_error(|| execute(plan, inputs.clone())))
        {
            Some(Ok(outputs)) => return Ok(outputs),
            Some(Err(error)) => Some(error),
            None => None,
        };
        let outputs = execute(&self.specialized(index, &inputs, parameters)?, inputs)?;
        if let Some(error) = failure {
            log::info!("a symbolic plan has failed, and is not used again: {error:#}");
            self.lock().0.caches[index].set_symbolic(None);
        }
        Ok(outputs)
    }

    /// The plan for the shapes of `inputs`, which is made if need be.
    pub fn specialized(
        &self,
        index: usize,
        inputs: &[TValue],
        parameters: &[TValue],
    ) -> TractResult<Plan> {
        let (mut state, now) = self.lock();
        if let Some(plan) = state.caches[index].find(inputs, parameters, now) {
            return Ok(plan);
        }
        drop(state);
        let plan = specialize(&self.pieces[index], &signature(inputs), parameters, &self.options)?;
        let (mut state, now) = self.lock();
        let room = self.options.max_plans;
        let mut dropped = state.caches[index].keep(inputs, parameters, plan.clone(), now, room);
        let spare =
            |cache: &PlanCache| cache.kept.iter().skip(1).map(|kept| kept.bytes).sum::<usize>();
        while state.caches.iter().map(spare).sum::<usize>() > self.options.max_plan_bytes {
            let caches = state.caches.iter_mut().filter(|cache| cache.kept.len() > 1);
            let oldest = caches.min_by_key(|cache| cache.kept.last().map(|kept| kept.last_use));
            dropped.extend(oldest.and_then(|cache| cache.kept.pop()));
        }
        drop(state);
        Ok(plan)
    }
}
