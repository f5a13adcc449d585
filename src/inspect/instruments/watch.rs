//! The watchdog at work: its thread, and the loop's end of it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use crate::data::outbox::{Outbox, Post};
use crate::error::{Error, ErrorKind};
use crate::failure::{Site, panic_message};
use crate::inspect::records::{Running, Stall, StallStage};
use crate::locking::lock;
use crate::report::{self, Severity};
use crate::sys::Clock;
use crate::time::Instant;

pub(crate) type StallHook = Box<dyn FnMut(&Stall) + Send>;

/// The loop's end of a watchdog.
pub(crate) struct Watch {
    shared: Arc<Shared>,
    /// Those of the hook.
    panics: mpsc::Receiver<(Site, Error)>,
    has_posted: Cell<bool>,
}

impl Watch {
    pub(crate) fn spawn(threshold: Duration, hook: StallHook) -> io::Result<Self> {
        let board = Board { suspects: Vec::new(), has_news: false, patrol: Patrol::Awake };
        let ((panicked, panics), hook) = (mpsc::sync_channel(1), Mutex::new(hook));
        let outbox = Outbox::new("watchdog reports", move |post| match post {
            Post::Gap(count) => report::emit(Severity::Warning, report::gap(count)),
            Post::Item(stall) => {
                if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| lock(&hook)(&stall)))
                {
                    let error = Error::new(ErrorKind::Panicked, "call", "the watchdog's hook");
                    // One that has not been collected yet stands for the rest.
                    let _ =
                        panicked.try_send((stall.location, error.detail(panic_message(&*payload))));
                }
            }
        });
        let shared = Arc::new(Shared {
            threshold,
            board: Mutex::new(board),
            changed: Condvar::new(),
            outbox,
        });
        let watch = Self { shared: Arc::clone(&shared), panics, has_posted: Cell::new(false) };
        thread::Builder::new().name("loop watchdog".into()).spawn(move || shared.patrol())?;
        Ok(watch)
    }

    /// `began` is by the system's clock.
    pub(crate) fn callback_begins(&self, running: &Running, scope_location: Site, began: Instant) {
        let stall = Stall {
            stage: StallStage::Running,
            duration: Duration::ZERO,
            location: running.site,
            phase: running.phase,
            scope: running.scope,
            scope_location,
            peer: running.peer,
            chain: running.chain.clone(),
            kind: running.kind,
        };
        let mut board = lock(&self.shared.board);
        board.suspects.push(Suspect {
            stall,
            began,
            excused: Times::default(),
            is_reported: false,
        });
        board.has_news = true;
        self.shared.release(board);
    }

    /// `took` includes the callbacks inside it. Returns an earlier panic of the hook's, and where
    /// to file it.
    pub(crate) fn callback_ends(&self, took: Duration) -> Option<(Site, Error)> {
        let mut board = lock(&self.shared.board);
        let Suspect { stall, began, excused, is_reported } = board.suspects.pop()?;
        let mut duration = took.saturating_sub(excused.by_loop);
        if !is_reported && duration < self.shared.threshold {
            board.excuse(excused);
            self.shared.release(board);
            return None;
        }
        let real = Clock::System.now() - began;
        if is_reported {
            // What the thread saw is real time, which a virtual clock does not count.
            duration = duration.max(real.saturating_sub(excused.real));
        }
        board.excuse(Times { by_loop: took, real });
        self.shared.post(Stall { stage: StallStage::Returned, duration, ..stall });
        self.has_posted.set(true);
        self.shared.release(board);
        self.panics.try_recv().ok()
    }

    /// Lets the hook catch up with the latest stall. Returns a panic of its, likewise.
    pub(crate) fn await_hook(&self, patience: Duration) -> Option<(Site, Error)> {
        if self.has_posted.take() {
            self.shared.outbox.await_delivery(patience);
            // The default hook passes it on.
            report::await_all(patience);
        }
        self.panics.try_recv().ok()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.shared.board).patrol = Patrol::Stopped;
        self.shared.changed.notify_one();
    }
}

struct Shared {
    threshold: Duration,
    board: Mutex<Board>,
    changed: Condvar,
    /// Posted to while the board is held, which keeps a stall's two reports in order.
    outbox: Outbox<Stall>,
}

struct Board {
    /// The callbacks on the stack. The thread watches the last, which is the innermost.
    suspects: Vec<Suspect>,
    /// A callback has begun since the thread last looked.
    has_news: bool,
    patrol: Patrol,
}

#[derive(Clone, Copy, PartialEq)]
enum Patrol {
    Awake,
    AsleepUntil(Instant),
    Stopped,
}

struct Suspect {
    stall: Stall,
    /// By the system's clock.
    began: Instant,
    /// The time inside it that has been reported under another name.
    excused: Times,
    is_reported: bool,
}

#[derive(Clone, Copy, Default)]
struct Times {
    by_loop: Duration,
    real: Duration,
}

impl Board {
    /// From when the thread counts the innermost callback's time, unless it has reported it.
    fn watched_since(&self) -> Option<Instant> {
        self.suspects.last().filter(|it| !it.is_reported).map(|it| it.began + it.excused.real)
    }

    fn excuse(&mut self, times: Times) {
        if let Some(outer) = self.suspects.last_mut() {
            outer.excused.by_loop += times.by_loop;
            outer.excused.real += times.real;
        }
    }
}

impl Shared {
    /// Lets go of the board, and wakes the thread if it would sleep through the next report.
    fn release(&self, mut board: MutexGuard<'_, Board>) {
        if let (Patrol::AsleepUntil(waking), Some(since)) = (board.patrol, board.watched_since())
            && since + self.threshold < waking
        {
            board.patrol = Patrol::Awake;
            drop(board);
            self.changed.notify_one();
        }
    }

    fn patrol(&self) {
        let mut board = lock(&self.board);
        while board.patrol != Patrol::Stopped {
            board.patrol = Patrol::Awake;
            let (now, has_news) = (Clock::System.now(), mem::take(&mut board.has_news));
            board = match board.watched_since() {
                Some(since) if now - since >= self.threshold => {
                    self.report(&mut board, now - since);
                    board
                }
                Some(since) => self.nap(board, now, since + self.threshold),
                // A callback that begins during this nap is not due before the nap ends.
                None if has_news => self.nap(board, now, now + self.threshold),
                None => {
                    board.patrol = Patrol::AsleepUntil(Instant::NEVER);
                    self.changed.wait(board).unwrap_or_else(PoisonError::into_inner)
                }
            };
        }
    }

    fn report(&self, board: &mut Board, took: Duration) {
        if let Some(suspect) = board.suspects.last_mut() {
            suspect.is_reported = true;
            self.post(Stall { duration: took, ..suspect.stall.clone() });
        }
    }

    fn post(&self, stall: Stall) {
        if !self.outbox.post(stall) {
            report::count_dropped();
        }
    }

    fn nap<'a>(
        &self,
        mut board: MutexGuard<'a, Board>,
        now: Instant,
        until: Instant,
    ) -> MutexGuard<'a, Board> {
        board.patrol = Patrol::AsleepUntil(until);
        self.changed.wait_timeout(board, until - now).unwrap_or_else(PoisonError::into_inner).0
    }
}
