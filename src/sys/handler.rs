//! The process's one handler for signals, and who it works for.
//!
//! signal-hook-registry does the same, but can never remove its handler, nor tell whether another
//! crate still needs it. So a signal would be ignored after its last watcher had closed.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::{io, mem, ptr, thread};

use super::clock::system_now;
use super::errno;
use super::signals::{Signal, default_action, set_action};
use crate::locking;

/// One Ctrl-C comes twice under a wrapper that passes it on. A person who presses twice is slower.
const ECHO_MILLIS: u64 = 250;

/// The signals by which people end a process.
pub(super) const ENDINGS: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What the handler does with a descriptor, which must stay open for as long as its [`Duty`].
#[derive(Clone, Copy)]
pub(super) enum Task {
    Wake(RawFd),
    /// The first signal also wakes those that come later, and a second ends the process. The
    /// handler does that itself, so that it works while the loop is stuck.
    ShutDown(RawFd),
    /// Only if the signal ends the process.
    Restore(RawFd, libc::termios),
}

#[derive(Clone, Default)]
struct Table {
    duties: Vec<(u64, Signal, Task)>,
    /// What each signal did before our handler was installed, for as long as that may be called.
    earlier: Vec<(Signal, libc::sigaction)>,
}

/// A handler may take no lock, so the table is replaced whole, and freed when nobody reads it.
static TABLE: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());
static READERS: AtomicUsize = AtomicUsize::new(0);
/// It holds the number of the last duty.
static WRITER: Mutex<u64> = Mutex::new(0);
/// The time in milliseconds and the number of the signal that asked for a shutdown, or else 0.
static SHUTDOWN: AtomicU64 = AtomicU64::new(0);
/// The same for a shutdown that is over, whose echo may still come.
static LAST_SHUTDOWN: AtomicU64 = AtomicU64::new(0);

/// When the last for a signal is dropped, the signal does what it did before the first.
pub(super) struct Duty(u64, Signal);

impl Duty {
    pub(super) fn new(signal: Signal, task: Task) -> io::Result<Self> {
        let mut last = locking::lock(&WRITER);
        let (mut table, current) = (read(Table::clone), set_action(signal, None)?);
        *last += 1;
        table.duties.push((*last, signal, task));
        // A handler that was installed over ours calls ours, as ours does the one before it.
        let is_installed = table.earlier(signal).is_some() && is_function(&current);
        if !is_installed {
            table.earlier.retain(|it| it.0 != signal);
            table.earlier.push((signal, current));
        }
        publish(table);
        if !is_installed {
            let mut ours = default_action();
            ours.sa_sigaction = handle as Handler as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            // Only signals that can be handled come here.
            let _ = set_action(signal, Some(&ours));
        }
        if let Task::ShutDown(fd) = task
            && SHUTDOWN.load(SeqCst) as u8 == signal.as_raw() as u8
        {
            wake(fd);
        }
        Ok(Self(*last, signal))
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        let _writer = locking::lock(&WRITER);
        let (mut table, signal) = (read(Table::clone), self.1);
        table.duties.retain(|duty| duty.0 != self.0);
        LAST_SHUTDOWN.fetch_max(SHUTDOWN.load(SeqCst), SeqCst);
        // A handler that stays for an echo does what the signal did before, once that time is over.
        if table.tasks(signal).next().is_none()
            && !is_echo(signal, LAST_SHUTDOWN.load(SeqCst))
            && is_on_top(signal)
            && set_action(signal, table.earlier(signal).as_ref()).is_ok()
        {
            table.earlier.retain(|it| it.0 != signal);
        }
        let is_shutdown_over = !table.duties.iter().any(|it| matches!(it.2, Task::ShutDown(_)));
        publish(table);
        if is_shutdown_over {
            SHUTDOWN.store(0, SeqCst);
        }
    }
}

/// For a process that is ending. It is async-signal-safe.
pub(super) extern "C" fn restore_terminals() {
    read(|table| {
        for (.., task) in table.duties.iter().rev() {
            if let Task::Restore(fd, mode) = task {
                // SAFETY: `mode` is valid to read.
                unsafe { libc::tcsetattr(*fd, libc::TCSANOW, mode) };
            }
        }
    });
}

impl Table {
    fn tasks(&self, signal: Signal) -> impl Iterator<Item = &Task> {
        self.duties.iter().filter(move |duty| duty.1 == signal).map(|duty| &duty.2)
    }

    fn earlier(&self, signal: Signal) -> Option<libc::sigaction> {
        self.earlier.iter().find(|it| it.0 == signal).map(|it| it.1)
    }

    /// Wakes those that watch the signal, and tells whether it must end the process.
    fn announce(&self, signal: Signal) -> bool {
        let has = |is: fn(&Task) -> bool| self.tasks(signal).any(is);
        let is_second = has(|it| matches!(it, Task::ShutDown(_))) && is_insistent(signal);
        for task in self.tasks(signal) {
            if let Task::Wake(fd) | Task::ShutDown(fd) = task {
                wake(*fd);
            }
        }
        let is_unwatched = ENDINGS.contains(&signal)
            && !has(|it| !matches!(it, Task::Restore(..)))
            && !is_echo(signal, LAST_SHUTDOWN.load(SeqCst));
        let was_fatal = self.earlier(signal).is_some_and(|it| it.sa_sigaction == libc::SIG_DFL);
        is_second || (is_unwatched && was_fatal && is_on_top(signal))
    }
}

fn is_on_top(signal: Signal) -> bool {
    set_action(signal, None).is_ok_and(|action| action.sa_sigaction == handle as Handler as usize)
}

fn is_function(action: &libc::sigaction) -> bool {
    !matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
}

fn read<T>(look: impl FnOnce(&Table) -> T) -> T {
    READERS.fetch_add(1, SeqCst);
    // SAFETY: a table is freed only after it has been replaced, and then no reader was counted.
    let table = unsafe { TABLE.load(SeqCst).as_ref() };
    let seen = look(table.unwrap_or(&Table::default()));
    READERS.fetch_sub(1, SeqCst);
    seen
}

/// When it returns, no handler is using a descriptor that only the old table had.
fn publish(table: Table) {
    let old = TABLE.swap(Box::into_raw(Box::new(table)), SeqCst);
    while READERS.load(SeqCst) > 0 {
        thread::yield_now();
    }
    if !old.is_null() {
        // SAFETY: it came from a box, and nobody can reach it any more.
        drop(unsafe { Box::from_raw(old) });
    }
}

fn wake(notifier: RawFd) {
    // SAFETY: the byte is valid to read.
    unsafe { libc::write(notifier, b"!".as_ptr().cast(), 1) };
}

fn stamp(signal: Signal) -> u64 {
    (system_now().as_nanos() / 1_000_000) << 8 | signal.as_raw() as u64
}

fn is_echo(signal: Signal, first: u64) -> bool {
    let this = stamp(signal);
    first as u8 == this as u8 && this >> 8 < (first >> 8) + ECHO_MILLIS
}

/// Whether this is a second request to shut down, and no echo of the first.
fn is_insistent(signal: Signal) -> bool {
    let first = SHUTDOWN.compare_exchange(0, stamp(signal), SeqCst, SeqCst);
    first.is_err_and(|first| !is_echo(signal, first))
}

/// It makes only async-signal-safe calls, and does not allocate.
extern "C" fn handle(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let (signal, errno) = (Signal::from_raw(number), errno());
    // SAFETY: it points to this thread's `errno`.
    let saved = unsafe { *errno };
    let (must_end, earlier) = read(|table| (table.announce(signal), table.earlier(signal)));
    match earlier.filter(is_function) {
        Some(it) if it.sa_flags & libc::SA_SIGINFO != 0 => {
            // SAFETY: with this flag, that is the handler's type.
            let earlier = unsafe { mem::transmute::<usize, Handler>(it.sa_sigaction) };
            earlier(number, info, context);
        }
        Some(it) => {
            // SAFETY: without the flag, that is the handler's type.
            let earlier = unsafe { mem::transmute::<usize, extern "C" fn(c_int)>(it.sa_sigaction) };
            earlier(number);
        }
        None => {}
    }
    if must_end {
        restore_terminals();
        signal.take_default_action();
        // The first process of a container survives that.
        // SAFETY: the call takes no pointers.
        unsafe { libc::_exit(128 + number) };
    }
    // SAFETY: as above.
    unsafe { *errno = saved };
}
