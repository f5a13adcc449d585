//! Where reports go when the user has set no hook. No turn waits for them to get there.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Once, OnceLock};
use std::time::Duration;
use std::{panic, thread};

use crate::data::outbox::{Outbox, Post};
use crate::sys;

/// How long `run` waits, as it returns, for reports that are on their way.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(2);

static OUTBOX: OnceLock<Outbox<Report>> = OnceLock::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static HAS_EMITTED: Cell<bool> = const { Cell::new(false) };
    static REPORTS_PANICS: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy)]
pub(crate) enum Severity {
    Error,
    Warning,
}

struct Report {
    severity: Severity,
    text: String,
    /// The subscriber and the span where it was made, since it leaves from another thread.
    #[cfg(feature = "tracing")]
    origin: (tracing::Dispatch, tracing::Span),
}

impl Report {
    fn new(severity: Severity, text: String) -> Self {
        #[cfg(feature = "tracing")]
        let origin = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
        Self {
            severity,
            text,
            #[cfg(feature = "tracing")]
            origin,
        }
    }
}

/// To `tracing` or else to `log`, if that is built in and switched on, and otherwise to standard error.
pub(crate) fn emit(severity: Severity, report: impl Display) {
    let outbox = OUTBOX.get_or_init(|| {
        sys::at_exit(finish);
        Outbox::new("loop reports", deliver)
    });
    HAS_EMITTED.set(true);
    keep_panics_from_blocking();
    if !outbox.post(Report::new(severity, report.to_string())) {
        count_dropped();
    }
}

pub(crate) fn count_dropped() {
    DROPPED.fetch_add(1, Ordering::Relaxed);
}

/// How many reports this process has dropped.
///
/// A background thread delivers reports to standard error, the logger or a
/// [`Watchdog`](crate::inspect::Watchdog)'s hook, so that the loop never blocks on them. While
/// 8,192 reports are waiting, further ones are dropped, and their count is printed instead.
///
/// Printing a panic would also block while standard error is full. So once a thread has made a
/// report, its panics are queued as reports during that time, and the panic hook is not called.
pub fn dropped_reports() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

/// Waits only if this thread has made a report since it last did.
#[inline]
pub(crate) fn await_own(patience: Duration) {
    if HAS_EMITTED.take() {
        await_all(patience);
    }
}

extern "C" fn finish() {
    await_all(PATIENCE_AT_EXIT);
}

pub(crate) fn await_all(patience: Duration) {
    OUTBOX.get().into_iter().for_each(|outbox| outbox.await_delivery(patience));
}

/// Rust prints a panic from the thread that panics, which blocks if reports have filled standard
/// error. So while that has no room, this thread's panics are printed as reports, in place of
/// whatever the panic hook does.
fn keep_panics_from_blocking() {
    static WRAPPED: Once = Once::new();
    REPORTS_PANICS.set(true);
    if !thread::panicking() {
        WRAPPED.call_once(|| {
            let hook = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                if !REPORTS_PANICS.get() {
                    hook(panic);
                } else if sys::if_stderr_has_room(|| hook(panic)).is_none() {
                    emit(Severity::Error, panic);
                }
            }));
        });
    }
}

fn deliver(post: Post<Report>) {
    let report = match post {
        Post::Item(report) => report,
        Post::Gap(count) => Report::new(Severity::Error, gap(count)),
    };
    #[cfg_attr(not(any(feature = "log", feature = "tracing")), expect(unused_variables))]
    let Report { severity, text, .. } = report;
    // Any crate in a build can turn a feature on, and that must not silence a program that has no
    // subscriber or logger.
    #[cfg(feature = "tracing")]
    if let (subscriber, span) = report.origin
        && !subscriber.is::<tracing::subscriber::NoSubscriber>()
    {
        return tracing::dispatcher::with_default(&subscriber, move || match severity {
            Severity::Error => tracing::error!(target: "phaseloop", parent: &span, "{text}"),
            Severity::Warning => tracing::warn!(target: "phaseloop", parent: &span, "{text}"),
        });
    }
    #[cfg(feature = "log")]
    if log::max_level() != log::LevelFilter::Off {
        let level = match severity {
            Severity::Error => log::Level::Error,
            Severity::Warning => log::Level::Warn,
        };
        return log::log!(target: "phaseloop", level, "{text}");
    }
    // With standard error closed there is nowhere left to say it.
    let _ = sys::write_stderr(format!("phaseloop: {text}\n").as_bytes());
}

pub(crate) fn gap(count: u64) -> String {
    format!("{count} reports were dropped, because they came faster than they were taken")
}
