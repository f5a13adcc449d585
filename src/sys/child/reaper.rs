//! The one thread that reaps every loop's children. It runs for as long as there are any.
//!
//! It needs no SIGCHLD handler, and goes on after a child's handle or loop has gone. It asks the
//! system about a child when [`Exits`] says so. A child that `Exits` does not watch, because the
//! system refused or has announced an exit that is not complete, is asked about again and again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{io, mem, process};

use mio::Token;

use super::exits::Exits;
use super::process::Process;
use crate::locking;

const STACK_BYTES: usize = 128 * 1024;
/// The pause between two questions doubles up to this, which is the latest that an exit is noticed.
const LONGEST_PAUSE_MILLIS: u64 = 64;

static REAPER: Mutex<Option<Reaper>> = Mutex::new(None);

type OnReaped = Box<dyn FnOnce() + Send>;

struct Reaper {
    /// A forked child inherits all this, but not the thread.
    process: u32,
    thread: Thread,
    began: Instant,
    /// A token is never used twice, since someone else's reaping can free a pid at any time.
    next_token: Token,
    children: BTreeMap<Token, (Process, OnReaped)>,
    questions: BTreeSet<Question>,
    exits: Option<Exits>,
}

/// When to ask whether a child has ended.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Question {
    due_millis: u64,
    child: Token,
    next_pause_millis: u64,
}

impl Question {
    fn at_once(child: Token) -> Self {
        Self { due_millis: 0, child, next_pause_millis: 1 }
    }

    /// It falls on a multiple of the pause, so that many children share one wake-up.
    fn again(self, now_millis: u64) -> Self {
        let pause = self.next_pause_millis;
        Self {
            due_millis: (now_millis + 1).next_multiple_of(pause),
            child: self.child,
            next_pause_millis: LONGEST_PAUSE_MILLIS.min(2 * pause),
        }
    }
}

/// Puts off a child's reaping until it is dropped. Until then the child's number, and so its
/// group's, cannot be reused.
pub(crate) struct Hold(Token);

impl Hold {
    /// Arranges for `on_reaped` to be called, on another thread, when the child is gone. If that
    /// cannot be done, the child is killed and reaped now.
    pub(crate) fn new(
        process: &Process,
        on_reaped: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let adopted = running(&mut lock()).map(|it| it.adopt(process, Box::new(on_reaped)));
        adopted.map(Self).inspect_err(|_| {
            process.kill();
            while !process.try_reap() {
                thread::sleep(Duration::from_millis(1));
            }
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(reaper) = &mut *lock() {
            reaper.watch(self.0);
        }
    }
}

/// Closes all the reaper's descriptors, and opens no more until `borrower` has returned.
pub(super) fn lend_descriptors<T>(borrower: impl FnOnce() -> T) -> T {
    let mut guard = lock();
    if let Some(reaper) = &mut *guard
        && let Some(exits) = reaper.exits.take()
    {
        reaper.questions.extend(exits.watched().map(Question::at_once));
    }
    borrower()
}

impl Reaper {
    fn adopt(&mut self, process: &Process, on_reaped: OnReaped) -> Token {
        let next = Token(self.next_token.0 + 1);
        let child = mem::replace(&mut self.next_token, next);
        self.children.insert(child, (process.clone(), on_reaped));
        child
    }

    fn watch(&mut self, child: Token) {
        self.exits = self.exits.take().or_else(|| Exits::new().ok());
        if let (Some(exits), Some((process, _))) = (&mut self.exits, self.children.get(&child)) {
            exits.try_watch(child, process.pid);
            exits.wake();
        }
        // Even if it is watched: it may be gone already, and its number another process's.
        self.questions.insert(Question::at_once(child));
        self.thread.unpark();
    }

    /// Gives the callbacks of the children that are gone.
    fn reap(&mut self, announced: Vec<Token>) -> Vec<OnReaped> {
        for child in announced {
            self.unwatch(child);
            self.questions.insert(Question::at_once(child));
        }
        let (now, mut reaped) = (self.now_millis(), Vec::new());
        while self.questions.first().is_some_and(|first| first.due_millis <= now)
            && let Some(question) = self.questions.pop_first()
        {
            let child = question.child;
            let Some((process, _)) = self.children.get(&child) else { continue };
            if process.try_reap() {
                self.unwatch(child);
                reaped.extend(self.children.remove(&child).map(|(_, on_reaped)| on_reaped));
            } else if !self.exits.as_ref().is_some_and(|exits| exits.is_watching(child)) {
                self.questions.insert(question.again(now));
            }
        }
        reaped
    }

    fn unwatch(&mut self, child: Token) {
        if let Some(exits) = &mut self.exits {
            exits.unwatch(child);
        }
    }

    fn time_to_next_question(&self) -> Option<Duration> {
        let due = Duration::from_millis(self.questions.first()?.due_millis);
        Some(due.saturating_sub(self.began.elapsed()))
    }

    fn now_millis(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }
}

fn running(reaper: &mut Option<Reaper>) -> io::Result<&mut Reaper> {
    if let Some(reaper) = reaper {
        return Ok(reaper);
    }
    let thread = thread::Builder::new().name("child reaper".into()).stack_size(STACK_BYTES);
    Ok(reaper.insert(Reaper {
        process: process::id(),
        thread: thread.spawn(run)?.thread().clone(),
        began: Instant::now(),
        next_token: Token(0),
        children: BTreeMap::new(),
        questions: BTreeSet::new(),
        exits: None,
    }))
}

fn run() {
    let mut announced = Vec::new();
    loop {
        let mut guard = lock();
        let Some(reaper) = &mut *guard else { return };
        let reaped = reaper.reap(mem::take(&mut announced));
        let (waiter, timeout) =
            (reaper.exits.as_ref().map(Exits::waiter), reaper.time_to_next_question());
        // Before the callbacks, so that whoever hears of the last child finds no descriptor left.
        let is_done = guard.take_if(|reaper| reaper.children.is_empty()).is_some();
        drop(guard);
        reaped.into_iter().for_each(|on_reaped| on_reaped());
        match (waiter, timeout) {
            _ if is_done => return,
            (Some(waiter), _) => announced = waiter.wait(timeout),
            (None, Some(timeout)) => thread::park_timeout(timeout),
            (None, None) => thread::park(),
        }
    }
}

fn lock() -> MutexGuard<'static, Option<Reaper>> {
    let mut reaper = locking::lock(&REAPER);
    // Its drop would wait for that thread.
    mem::forget(reaper.take_if(|reaper| reaper.process != process::id()));
    reaper
}
