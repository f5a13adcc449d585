//! A queue of tasks, and the threads that it starts for them. It knows nothing of scopes.

#[cfg(feature = "sim")]
pub(crate) mod simulated;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::PoolConfig;
use crate::error::{Error, ErrorKind};
use crate::runtime::Bell;

/// A thread with nothing to do for this long ends.
const IDLE_LIFE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

struct Task {
    work: Box<dyn FnOnce() + Send>,
    /// Rung once the task's place is free, so that its callback can submit the next.
    bell: Bell,
}

#[derive(Clone)]
pub(crate) struct Workers(Arc<Shared>);

struct Shared {
    name: String,
    board: Mutex<Board>,
    work_waiting: Condvar,
}

/// Called where a thread would be started.
#[cfg(feature = "sim")]
type CallStandIn = Arc<dyn Fn(&Workers) + Send + Sync>;

#[derive(Default)]
struct Board {
    config: PoolConfig,
    last_ticket: Ticket,
    queued: BTreeMap<Ticket, Task>,
    running: BTreeSet<Ticket>,
    /// Running tasks that nobody waits for any more.
    stuck: BTreeSet<Ticket>,
    threads: usize,
    closed: bool,
    #[cfg(feature = "sim")]
    stand_in: Option<CallStandIn>,
}

impl Board {
    fn thread_limit(&self) -> usize {
        self.config.threads.saturating_add(self.stuck.len().min(self.config.replacements))
    }

    fn tasks(&self) -> usize {
        self.queued.len() + self.running.len()
    }
}

impl Workers {
    pub(crate) fn new(name: &str, config: PoolConfig) -> Self {
        let board = Mutex::new(Board { config, ..Board::default() });
        Self(Arc::new(Shared { name: name.to_owned(), board, work_waiting: Condvar::new() }))
    }

    pub(super) fn name(&self) -> &str {
        &self.0.name
    }

    pub(super) fn error(&self, kind: ErrorKind) -> Error {
        Error::new(kind, "run job on", format_args!("pool {:?}", self.0.name))
    }

    pub(crate) fn submit(
        &self,
        bell: Bell,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<Ticket, Error> {
        let mut board = self.lock();
        if board.closed {
            return Err(self.error(ErrorKind::Closed));
        }
        let queue_limit = board.config.queue_limit;
        if board.tasks() >= board.thread_limit().saturating_add(queue_limit) {
            return Err(self
                .error(ErrorKind::QueueFull)
                .detail(format_args!("{queue_limit} jobs are waiting")));
        }
        let wanted = board.tasks() + 1;
        // With a thread at work the task is only delayed.
        if let Err(error) = self.hire(&mut board, wanted)
            && board.threads == 0
        {
            return Err(error);
        }
        board.last_ticket.0 += 1;
        let ticket = board.last_ticket;
        board.queued.insert(ticket, Task { work: Box::new(work), bell });
        #[cfg(feature = "sim")]
        if board.stand_in.is_some() {
            return Ok(ticket);
        }
        drop(board);
        self.0.work_waiting.notify_one();
        Ok(ticket)
    }

    /// Takes a task back if it has not started.
    pub(super) fn withdraw(&self, ticket: Ticket) -> Option<Box<dyn FnOnce() + Send>> {
        self.lock().queued.remove(&ticket).map(|task| task.work)
    }

    /// Lets another thread take the place of the one that runs this task.
    pub(super) fn write_off(&self, ticket: Ticket) {
        self.change(|board| {
            if board.running.contains(&ticket) {
                board.stuck.insert(ticket);
            }
        });
    }

    pub(super) fn configure(&self, config: PoolConfig) {
        self.change(|board| board.config = config);
    }

    /// Refuses new tasks. The threads end when the queue is empty, and nobody waits for them.
    pub(crate) fn close(&self) {
        self.change(|board| board.closed = true);
    }

    pub(super) fn queued(&self) -> usize {
        let board = self.lock();
        board.tasks().saturating_sub(board.thread_limit()).min(board.queued.len())
    }

    pub(super) fn threads(&self) -> usize {
        self.lock().threads
    }

    fn change(&self, change: impl FnOnce(&mut Board)) {
        let mut board = self.lock();
        change(&mut board);
        let wanted = board.tasks();
        // Queued tasks have a thread already, and the next submission tries again.
        let _ = self.hire(&mut board, wanted);
        self.0.work_waiting.notify_all();
    }

    fn hire(&self, board: &mut Board, wanted: usize) -> Result<(), Error> {
        #[cfg(feature = "sim")]
        if let Some(stand_in) = &board.stand_in {
            stand_in(self);
            return Ok(());
        }
        while board.threads < wanted.min(board.thread_limit()) {
            let workers = self.clone();
            let thread = thread::Builder::new().name(self.0.name.escape_debug().to_string());
            thread.spawn(move || workers.work()).map_err(|e| Error::io("start", "thread", e))?;
            board.threads += 1;
        }
        Ok(())
    }

    fn work(&self) {
        while let Some((ticket, Task { work, bell })) = self.next_task() {
            // A job catches its own panic. This is for the drop of a result that nobody wants.
            let _ = panic::catch_unwind(AssertUnwindSafe(work));
            let mut board = self.lock();
            board.running.remove(&ticket);
            board.stuck.remove(&ticket);
            drop(board);
            bell.ring();
        }
    }

    fn next_task(&self) -> Option<(Ticket, Task)> {
        let mut board = self.lock();
        let mut idle_too_long = false;
        while board.threads <= board.thread_limit() {
            if let Some((ticket, task)) = board.queued.pop_first() {
                board.running.insert(ticket);
                return Some((ticket, task));
            }
            if board.closed || idle_too_long {
                break;
            }
            let woken = self.0.work_waiting.wait_timeout(board, IDLE_LIFE);
            let (guard, wait) = woken.unwrap_or_else(PoisonError::into_inner);
            (board, idle_too_long) = (guard, wait.timed_out());
        }
        board.threads -= 1;
        // This thread may have been woken for a task that it leaves to another.
        self.0.work_waiting.notify_one();
        None
    }

    fn lock(&self) -> MutexGuard<'_, Board> {
        self.0.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
