//! Pools without threads: a simulation starts their tasks, and says when each is done.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{CallStandIn, Task, Ticket, Workers};
use crate::locking::lock;
use crate::runtime::Loop;

/// The pools that would have started a thread.
#[derive(Default)]
struct Callers {
    any: AtomicBool,
    pools: Mutex<Vec<Workers>>,
}

impl Callers {
    fn pools(&self) -> MutexGuard<'_, Vec<Workers>> {
        lock(&self.pools)
    }
}

/// Takes the place of the threads of one loop's pools.
#[derive(Default)]
pub(crate) struct StandIn(Arc<Callers>);

impl StandIn {
    /// `on_call` is told, on any thread, that there may be tasks to start.
    pub(crate) fn serve(&self, lp: &mut Loop, on_call: impl Fn() + Send + Sync + 'static) {
        // Weak, because the stand-in holds the pools that call it.
        let callers = Arc::downgrade(&self.0);
        *lp.singleton::<Option<CallStandIn>>() = Some(Arc::new(move |workers| {
            let Some(callers) = callers.upgrade() else { return };
            let mut pools = callers.pools();
            if !pools.iter().any(|pool| Arc::ptr_eq(&pool.0, &workers.0)) {
                pools.push(workers.clone());
            }
            callers.any.store(true, Ordering::Relaxed);
            on_call();
        }));
    }

    #[inline]
    pub(crate) fn is_called(&self) -> bool {
        self.0.any.load(Ordering::Relaxed)
    }

    /// Starts every task that a thread would be free for.
    pub(crate) fn start_tasks(&self) -> Vec<StartedTask> {
        let mut started = Vec::new();
        self.0.any.store(false, Ordering::Relaxed);
        let pools = mem::take(&mut *self.0.pools());
        for workers in pools {
            let mut board = workers.lock();
            while board.running.len() < board.thread_limit()
                && let Some((ticket, task)) = board.queued.pop_first()
            {
                board.running.insert(ticket);
                started.push(StartedTask { workers: workers.clone(), ticket, task });
            }
            board.threads = board.running.len();
        }
        started
    }
}

/// It holds a place in its pool, and its work is still to be done.
pub(crate) struct StartedTask {
    workers: Workers,
    ticket: Ticket,
    task: Task,
}

impl StartedTask {
    pub(crate) fn pool_name(&self) -> &str {
        self.workers.name()
    }

    pub(crate) fn finish(self) {
        let Self { workers, ticket, task } = self;
        // A job catches its own panic. This is for the drop of a result that nobody wants.
        let _ = panic::catch_unwind(AssertUnwindSafe(task.work));
        let mut board = workers.lock();
        board.conclude(ticket, &task.bell);
        board.threads = board.running.len();
        if let Some(stand_in) = board.stand_in.as_ref().filter(|_| !board.queued.is_empty()) {
            stand_in(&workers);
        }
    }
}

impl Workers {
    /// If the loop is simulated, no thread is ever started.
    pub(crate) fn join_simulation(&self, lp: &mut Loop) {
        self.lock().stand_in = lp.singleton::<Option<CallStandIn>>().clone();
    }
}
