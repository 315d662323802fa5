//! Spreads tasks over the threads of tract's executor.

use std::sync::{Mutex, PoisonError};
use tract_core::internal::*;
use tract_linalg::multithread;

/// Waking a thread takes tens of microseconds, so each one must get about this many cycles of work.
const MIN_CYCLES_PER_THREAD: u64 = 100_000;

/// Several tasks each, so that a thread that starts late or runs slowly takes fewer.
const TASKS_PER_THREAD: usize = 8;

/// The threads that one call uses.
#[derive(Clone, Copy, Debug)]
pub struct ThreadBudget {
    pub threads: usize,
}

impl ThreadBudget {
    pub const SOLO: Self = Self { threads: 1 };

    /// `cycles` is a rough estimate of the work on one core.
    pub fn for_work(cycles: u64) -> Self {
        match cycles / MIN_CYCLES_PER_THREAD {
            0 | 1 => Self::SOLO,
            most => Self {
                threads: (multithread::current_executor_threads() as u64).min(most) as usize,
            },
        }
    }

    /// How many tasks to cut the work into.
    pub fn tasks(self) -> usize {
        if self.threads == 1 { 1 } else { self.threads * TASKS_PER_THREAD }
    }

    /// Each thread calls `worker` once, and draws tasks from the iterator that it gets.
    pub fn run<T>(
        self,
        mut tasks: impl Iterator<Item = T> + Send,
        worker: impl Fn(&mut dyn Iterator<Item = T>) -> TractResult<()> + Sync,
    ) -> TractResult<()> {
        if self.threads == 1 {
            return worker(&mut tasks);
        }
        let queue = Mutex::new(tasks);
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        self.launch(&|| worker(&mut std::iter::from_fn(next)))
    }

    fn launch(self, work: &(dyn Fn() -> TractResult<()> + Sync)) -> TractResult<()> {
        #[cfg(feature = "threads")]
        if let multithread::Executor::MultiThread(pool) = multithread::current_tract_executor() {
            use std::sync::atomic::{AtomicUsize, Ordering};

            // The caller works too, and then polls for a moment: sleeping would add the time to
            // wake a helper at the start, and the time to be woken at the end.
            let finished = AtomicUsize::new(1);
            let failure = Mutex::new(Ok(()));
            let help = || {
                if let Err(error) = work() {
                    *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
                }
                finished.fetch_add(1, Ordering::Relaxed);
            };
            pool.in_place_scope(|scope| {
                (1..self.threads).for_each(|_| scope.spawn(|_| help()));
                let result = work();
                let pending = |_: &u32| finished.load(Ordering::Relaxed) < self.threads;
                (0..4096).take_while(pending).for_each(|_| std::hint::spin_loop());
                result
            })?;
            return failure.into_inner().unwrap_or_else(PoisonError::into_inner);
        }
        multithread::par_chunks_mut(&mut vec![(); self.threads], 1, usize::MAX, |_, _| work())
    }
}
