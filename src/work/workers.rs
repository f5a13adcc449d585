//! A queue of tasks, and the threads that it starts for them. It knows nothing of scopes.

#[cfg(feature = "sim")]
pub(crate) mod simulated;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::PoolConfig;
use super::order::{Claim, Order, Ticket};
use crate::error::{Error, ErrorKind};
use crate::locking::lock;
use crate::runtime::Bell;

/// A thread with nothing to do for this long ends.
const IDLE_LIFE: Duration = Duration::from_secs(30);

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
    /// Those that wait for earlier tasks, and not for a thread.
    held: BTreeMap<Ticket, Task>,
    order: Order,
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

    /// Those that have a thread, or want one.
    fn tasks(&self) -> usize {
        self.queued.len() + self.running.len()
    }

    /// Lets go of the task's paths, and tells how many others that has freed.
    fn release(&mut self, ticket: Ticket) -> usize {
        let freed = self.order.leave(ticket);
        self.queued.extend(freed.iter().filter_map(|ticket| self.held.remove_entry(ticket)));
        freed.len()
    }

    /// The bell is rung before any task that waited can start, so callbacks keep the order too.
    fn conclude(&mut self, ticket: Ticket, bell: &Bell) -> usize {
        self.running.remove(&ticket);
        self.stuck.remove(&ticket);
        bell.ring();
        self.release(ticket)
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

    /// Whether it takes another job.
    pub(super) fn check_room(&self) -> Result<(), Error> {
        let board = self.lock();
        let queue_limit = board.config.queue_limit;
        if board.closed {
            Err(self.error(ErrorKind::Closed))
        } else if board.tasks() + board.held.len()
            >= board.thread_limit().saturating_add(queue_limit)
        {
            Err(self
                .error(ErrorKind::QueueFull)
                .detail(format_args!("{queue_limit} jobs are waiting")))
        } else {
            Ok(())
        }
    }

    /// It takes the task even without [room](Self::check_room). A stream must not fail because
    /// others have filled the queue. It has one task in each direction, and one more for each call
    /// on its file that waits behind its writes.
    pub(crate) fn submit(
        &self,
        bell: Bell,
        claims: Vec<Claim>,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<Ticket, Error> {
        let mut board = self.lock();
        let wanted = board.tasks() + 1;
        // With a thread at work the task is only delayed.
        if let Err(error) = self.hire(&mut board, wanted)
            && board.threads == 0
        {
            return Err(error);
        }
        board.last_ticket.0 += 1;
        let ticket = board.last_ticket;
        let is_free = board.order.enter(ticket, claims);
        let line = if is_free { &mut board.queued } else { &mut board.held };
        line.insert(ticket, Task { work: Box::new(work), bell });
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
        let mut board = self.lock();
        let task = board.queued.remove(&ticket).or_else(|| board.held.remove(&ticket))?;
        if board.release(ticket) > 0 {
            self.staff(&mut board);
        }
        Some(task.work)
    }

    /// Lets another thread take the place of the one that runs this task.
    pub(super) fn write_off(&self, ticket: Ticket) {
        self.change(|board| {
            if board.running.contains(&ticket) {
                board.stuck.insert(ticket);
                // A change may yet take effect, so what follows it has to wait.
                if !board.order.changes(ticket) {
                    board.release(ticket);
                }
            }
        });
    }

    pub(super) fn configure(&self, config: PoolConfig) {
        self.change(|board| board.config = config);
    }

    /// Refuses new jobs. The threads end when the queue is empty, and nobody waits for them.
    pub(crate) fn close(&self) {
        self.change(|board| board.closed = true);
    }

    /// Waits for the changes to files that someone still wants, and tells how many are left when
    /// none has been done for `patience`.
    pub(super) fn await_changes(&self, patience: Duration) -> usize {
        let count = |board: MutexGuard<'_, Board>| {
            let running = board.running.difference(&board.stuck);
            let all = running.chain(board.queued.keys()).chain(board.held.keys());
            all.filter(|&&ticket| board.order.changes(ticket)).count()
        };
        let (mut left, mut since) = (count(self.lock()), Instant::now());
        while left > 0 && since.elapsed() < patience {
            // Counting takes the lock, so it is done less often while there is much to count.
            thread::sleep(Duration::from_micros(500 + 10 * left as u64));
            if mem::replace(&mut left, count(self.lock())) != left {
                since = Instant::now();
            }
        }
        left
    }

    pub(super) fn queued(&self) -> usize {
        let board = self.lock();
        board.tasks().saturating_sub(board.thread_limit()).min(board.queued.len())
            + board.held.len()
    }

    pub(super) fn threads(&self) -> usize {
        self.lock().threads
    }

    fn change(&self, change: impl FnOnce(&mut Board)) {
        let mut board = self.lock();
        change(&mut board);
        self.staff(&mut board);
    }

    fn staff(&self, board: &mut Board) {
        // Queued tasks have a thread already, and the next submission tries again.
        let _ = self.hire(board, board.tasks());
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
            // This thread takes one of them.
            if board.conclude(ticket, &bell) > 1 {
                self.staff(&mut board);
            }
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
        lock(&self.0.board)
    }
}
