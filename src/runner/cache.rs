//! The plans that are kept of one piece, and the choice between them.
//!
//! A plan for fixed shapes is the fastest, but making one takes as long as many runs. So the first
//! shapes and those that come back get their own, and all others share a symbolic plan.

use super::compile::{Plan, Signature, SymbolicPlan, signature};
use std::collections::VecDeque;
use tract_core::internal::*;
use tract_core::ops::konst::Const;

/// Shapes that get a plan of their own at once.
const FIRST: usize = 2;

/// A later one gets it once it has come this often in the last `MEMORY` runs without one.
const REPEATS: usize = 4;
const MEMORY: usize = 32;

/// What a node takes apart from constants, roughly.
const NODE_BYTES: usize = 2 << 10;

pub struct CachedPlan {
    signature: Signature,
    parameters: TVec<TValue>,
    plan: Plan,
    pub bytes: usize,
    /// By the clock of all caches, and by this cache's count of runs.
    pub last_use: (u64, usize),
}

#[derive(Default)]
pub struct PlanCache {
    /// The one that was used last comes first.
    pub kept: Vec<CachedPlan>,
    runs: usize,
    missed: VecDeque<Signature>,
    /// The first shapes, and each that the symbolic plan of its time had no symbol for.
    samples: Vec<Signature>,
    symbolic: Option<Arc<SymbolicPlan>>,
    /// Set once a symbolic plan has failed where one for fixed shapes ran.
    is_only_specialized: bool,
}

pub enum Choice {
    CachedPlan(Plan),
    Specialize,
    SymbolicPlan(Arc<SymbolicPlan>),
    /// Make a symbolic plan for these.
    MakeSymbolic(Vec<Signature>),
}

impl PlanCache {
    pub fn find(&mut self, inputs: &[TValue], parameters: &[TValue], now: u64) -> Option<Plan> {
        let is_for = |((datum_type, shape), input): (&(_, TVec<_>), &TValue)| {
            input.datum_type() == *datum_type && input.shape() == &shape[..]
        };
        let serves = |it: &CachedPlan| {
            it.signature.iter().zip(inputs).all(is_for) && *it.parameters == *parameters
        };
        self.runs += 1;
        let found = self.kept.iter().position(serves)?;
        self.kept[..=found].rotate_right(1);
        self.kept[0].last_use = (now, self.runs);
        Some(self.kept[0].plan.clone())
    }

    pub fn choose(
        &mut self,
        inputs: &[TValue],
        parameters: &[TValue],
        now: u64,
        room: usize,
    ) -> Choice {
        if let Some(plan) = self.find(inputs, parameters, now) {
            return Choice::CachedPlan(plan);
        }
        let signature = signature(inputs);
        let is_alike = |sample: &Signature| {
            sample.iter().zip(&signature).all(|(a, b)| (a.0, a.1.len()) == (b.0, b.1.len()))
        };
        if !parameters.is_empty() || self.is_only_specialized || !self.samples.iter().all(is_alike)
        {
            return Choice::Specialize;
        }
        if self.samples.len() < FIRST {
            self.sample(signature);
            return Choice::Specialize;
        }
        if self.comes_back(&signature, room) {
            return Choice::Specialize;
        }
        match self.symbolic.clone().filter(|symbolic| symbolic.bind(&signature).is_some()) {
            Some(symbolic) => Choice::SymbolicPlan(symbolic),
            None => {
                self.sample(signature);
                Choice::MakeSymbolic(self.samples.clone())
            }
        }
    }

    fn sample(&mut self, signature: Signature) {
        if !self.samples.contains(&signature) {
            self.samples.push(signature);
        }
    }

    /// Whether a shape has earned a plan of its own. It never takes the place of one in use.
    fn comes_back(&mut self, signature: &Signature, room: usize) -> bool {
        self.missed.truncate(MEMORY - 1);
        self.missed.push_front(signature.clone());
        let is_idle = |kept: &CachedPlan| self.runs - kept.last_use.1 > MEMORY;
        self.missed.iter().filter(|it| *it == signature).count() >= REPEATS
            && (self.kept.len() < room || self.kept.last().is_some_and(is_idle))
    }

    /// Returns the plans that have had to go, so that the caller can drop them outside its lock.
    pub fn keep(
        &mut self,
        inputs: &[TValue],
        parameters: &[TValue],
        plan: Plan,
        now: u64,
        room: usize,
    ) -> Vec<CachedPlan> {
        // Another thread may have made the same in the meantime.
        if self.find(inputs, parameters, now).is_some() {
            return vec![];
        }
        let size = |node: &TypedNode| {
            let constant = node.op_is::<Const>().then(|| node.outputs[0].fact.mem_size());
            NODE_BYTES + constant.and_then(|size| size.to_usize().ok()).unwrap_or(0)
        };
        let signature = signature(inputs);
        self.missed.retain(|it| *it != signature);
        let bytes = plan.model().nodes.iter().map(size).sum();
        let last_use = (now, self.runs);
        self.kept.insert(
            0,
            CachedPlan { signature, parameters: parameters.into(), plan, bytes, last_use },
        );
        self.kept.split_off(self.kept.len().min(room.max(1)))
    }

    pub fn set_symbolic(&mut self, symbolic: Option<Arc<SymbolicPlan>>) {
        self.is_only_specialized |= symbolic.is_none();
        self.symbolic = symbolic;
    }
}
