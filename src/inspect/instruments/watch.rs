//! The watchdog at work: its thread, and the loop's end of it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};

use crate::error::{Error, ErrorKind};
use crate::failure::{Site, panic_message};
use crate::inspect::records::{Running, Stall, StallStage};
use crate::sys::Clock;
use crate::time::Instant;

pub(crate) type StallHook = Box<dyn FnMut(&Stall) + Send>;

/// The loop's end of a watchdog.
pub(crate) struct Watch(Arc<Shared>);

impl Watch {
    pub(crate) fn spawn(threshold: Duration, hook: StallHook) -> io::Result<Self> {
        let board = Board { suspects: Vec::new(), has_news: false, patrol: Patrol::Awake };
        let shared = Arc::new(Shared {
            threshold,
            board: Mutex::new(board),
            changed: Condvar::new(),
            reporter: Mutex::new(Reporter { hook, panic: None }),
        });
        let watch = Self(Arc::clone(&shared));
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
        let mut board = lock(&self.0.board);
        board.suspects.push(Suspect {
            stall,
            began,
            excused: Times::default(),
            is_reported: false,
        });
        board.has_news = true;
        self.0.release(board);
    }

    /// `took` includes the callbacks inside it. Returns a panic of the hook's, and where to file it.
    pub(crate) fn callback_ends(&self, took: Duration) -> Option<(Site, Error)> {
        let mut board = lock(&self.0.board);
        let Suspect { stall, began, excused, is_reported } = board.suspects.pop()?;
        let mut duration = took.saturating_sub(excused.by_loop);
        if !is_reported && duration < self.0.threshold {
            board.excuse(excused);
            self.0.release(board);
            return None;
        }
        let real = Clock::System.now() - began;
        if is_reported {
            // What the thread saw is real time, which a virtual clock does not count.
            duration = duration.max(real.saturating_sub(excused.real));
        }
        board.excuse(Times { by_loop: took, real });
        let mut reporter = lock(&self.0.reporter);
        self.0.release(board);
        let stall = Stall { stage: StallStage::Returned, duration, ..stall };
        reporter.report(&stall);
        let message = reporter.panic.take()?;
        let error = Error::new(ErrorKind::Panicked, "call", "the watchdog's hook");
        Some((stall.location, error.detail(message)))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.0.board).patrol = Patrol::Stopped;
        self.0.changed.notify_one();
    }
}

struct Shared {
    threshold: Duration,
    board: Mutex<Board>,
    changed: Condvar,
    /// Locked before the board is let go, which keeps a stall's two reports in order.
    reporter: Mutex<Reporter>,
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

struct Reporter {
    hook: StallHook,
    panic: Option<String>,
}

impl Reporter {
    fn report(&mut self, stall: &Stall) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (self.hook)(stall))) {
            self.panic.get_or_insert_with(|| panic_message(&*payload).to_owned());
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
                Some(since) if now - since >= self.threshold => self.report(board, now - since),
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

    fn report<'a>(
        &'a self,
        mut board: MutexGuard<'a, Board>,
        duration: Duration,
    ) -> MutexGuard<'a, Board> {
        let Some(suspect) = board.suspects.last_mut() else { return board };
        suspect.is_reported = true;
        let stall = Stall { duration, ..suspect.stall.clone() };
        let mut reporter = lock(&self.reporter);
        drop(board);
        reporter.report(&stall);
        drop(reporter);
        lock(&self.board)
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
