//! What the test targets share.

// Each target uses a part of it.
#![allow(dead_code)]

use std::cell::RefCell;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, thread};

use phaseloop::{Error, ErrorKind, Loop, LoopBuilder, RunMode};

/// No test waits this long unless it is broken.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// On the virtual clock, runs until nothing more happens without time passing.
pub(crate) fn settle(lp: &mut Loop) {
    lp.run_for(ms(1)).unwrap();
}

/// Turns the loop without waiting, so that a virtual clock stands still while the system works.
#[track_caller]
pub(crate) fn spin_until(lp: &mut Loop, mut is_done: impl FnMut(&Loop) -> bool) {
    let began = Instant::now();
    while !is_done(lp) {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        lp.run_with(RunMode::NoWait).unwrap();
    }
}

/// A loop on the virtual clock, which any panic or any report to the error hook leaves.
pub(crate) fn virtual_loop() -> Loop {
    strict(Loop::builder().virtual_clock(true))
}

/// Like [`virtual_loop`], on the system's clock.
pub(crate) fn real_loop() -> Loop {
    strict(Loop::builder())
}

pub(crate) fn strict(builder: LoopBuilder) -> Loop {
    refusing_reports(builder.propagate_panics(true).build().unwrap())
}

pub(crate) fn refusing_reports(mut lp: Loop) -> Loop {
    lp.on_error(|_, failure| panic!("unexpected report: {failure}"));
    lp
}

/// Replaces the error hook with one that records what it hears.
pub(crate) fn record_reports(lp: &mut Loop) -> Trace {
    let reports = Trace::default();
    let sink = reports.clone();
    lp.on_error(move |_, failure| sink.push(failure));
    reports
}

#[track_caller]
pub(crate) fn assert_nothing_left(lp: &Loop) {
    let left: Vec<String> =
        lp.handles().filter(|handle| handle.kind != "state").map(|h| h.to_string()).collect();
    assert!(left.is_empty(), "handles left: {left:#?}");
    assert_eq!(lp.scope_count(), 0, "scopes left");
    assert!(!lp.is_alive());
}

/// A list of what happened, kept outside the loop so that no scope can take it away.
#[derive(Clone, Default)]
pub(crate) struct Trace(Rc<RefCell<Vec<String>>>);

impl Trace {
    pub(crate) fn push(&self, entry: impl ToString) {
        self.0.borrow_mut().push(entry.to_string());
    }

    /// A callback that records `entry`.
    pub(crate) fn note(&self, entry: &'static str) -> impl Fn(&mut Loop) + use<> {
        let trace = self.clone();
        move |_| trace.push(entry)
    }

    pub(crate) fn take(&self) -> Vec<String> {
        self.0.take()
    }
}

/// What a callback was given. Taking it shows that the callback ran, and only once.
pub(crate) struct Slot<T>(Rc<RefCell<Option<T>>>);

impl<T: 'static> Slot<T> {
    pub(crate) fn new() -> Self {
        Self(Rc::default())
    }

    pub(crate) fn callback(&self) -> impl Fn(&mut Loop, T) + use<T> {
        let slot = Rc::clone(&self.0);
        move |_, value| assert!(slot.replace(Some(value)).is_none(), "called twice")
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.borrow().is_some()
    }

    #[track_caller]
    pub(crate) fn take(&self) -> T {
        self.0.take().expect("the callback has not run")
    }
}

impl<T: std::fmt::Debug + 'static> Slot<Result<T, Error>> {
    #[track_caller]
    pub(crate) fn error(&self) -> Error {
        self.take().unwrap_err()
    }

    #[track_caller]
    pub(crate) fn kind(&self) -> ErrorKind {
        self.error().kind()
    }
}

fn test_name() -> String {
    thread::current().name().expect("the harness names its threads").to_owned()
}

/// The command that runs the calling test again, in a process where [`is_rerun`] holds for `mark`.
pub(crate) fn rerun(mark: &str) -> Command {
    let (mut command, name) = (Command::new(env::current_exe().unwrap()), test_name());
    command.args([&name, "--exact", "--nocapture"]).env(mark, &name);
    command
}

pub(crate) fn is_rerun(mark: &str) -> bool {
    env::var(mark).is_ok_and(|name| name == test_name())
}

/// Runs the calling test again in a process of its own, where it calls `body` and gets `None`.
pub(crate) fn stderr_of(body: impl FnOnce()) -> Option<String> {
    const MARK: &str = "PHASELOOP_ISOLATED_TEST";
    if is_rerun(MARK) {
        body();
        return None;
    }
    let output = rerun(MARK).output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let passed = output.status.success() && stdout.contains("1 passed");
    assert!(passed, "{}\n{stdout}\n{stderr}", output.status);
    Some(String::from_utf8(output.stderr).unwrap())
}

/// For tests that change or measure something process-wide.
pub(crate) fn in_own_process(body: impl FnOnce()) {
    stderr_of(body);
}

/// Runs a future to its end, which must come.
#[track_caller]
pub(crate) fn complete(
    lp: &mut Loop,
    body: impl AsyncFnOnce(&phaseloop::task::Task) -> Result<(), phaseloop::Failure> + 'static,
) {
    let ended = Slot::new();
    lp.spawn_then(body, ended.callback());
    lp.run().unwrap();
    ended.take().unwrap();
}
