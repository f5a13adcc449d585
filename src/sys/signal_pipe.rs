//! The process's handler for watched signals, which wakes a pipe for each watcher.
//!
//! signal-hook-registry does the same, but can never remove its handler, nor tell whether another
//! crate still needs it. So a signal would be ignored after its last watcher had closed.

use std::ffi::{c_int, c_void};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr, thread};

use super::clock::system_now;
use super::signals::{Signal, default_action, set_action};

/// One Ctrl-C comes twice under a wrapper that passes it on. A person who presses twice is slower.
const ECHO_MILLIS: u64 = 250;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Watch,
    /// The first signal is also heard by pipes that open later, and a second ends the process.
    /// The handler does that itself, so that it works while the loop is stuck.
    ShutDown,
}

#[derive(Clone, Default)]
struct Table {
    pipes: Vec<(Signal, Purpose, RawFd)>,
    /// What each signal did before our handler was installed, for as long as that may be called.
    earlier: Vec<(Signal, libc::sigaction)>,
}

/// A handler may take no lock, so the table is replaced whole, and freed when nobody reads it.
static TABLE: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());
static READERS: AtomicUsize = AtomicUsize::new(0);
static WRITER: Mutex<()> = Mutex::new(());
/// The time in milliseconds and the number of the signal that asked for a shutdown, or else 0.
static SHUTDOWN: AtomicU64 = AtomicU64::new(0);

/// Becomes readable when its signal arrives. It serves one signal, so a full buffer loses only repeats.
pub(crate) struct SignalPipe {
    signal: Signal,
    arrivals: UnixStream,
    notifier: UnixStream,
}

impl SignalPipe {
    pub(crate) fn open(signal: Signal, purpose: Purpose) -> io::Result<Self> {
        if !signal.is_watchable() {
            let why = "this signal cannot be watched";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let (arrivals, notifier) = UnixStream::pair()?;
        arrivals.set_nonblocking(true)?;
        notifier.set_nonblocking(true)?;
        let pipe = Self { signal, arrivals, notifier };
        let _writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut table, current) = (read(Table::clone), set_action(signal, None)?);
        table.pipes.push((signal, purpose, pipe.notifier.as_raw_fd()));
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
            // It has just been asked whether the signal can be handled.
            let _ = set_action(signal, Some(&ours));
        }
        if purpose == Purpose::ShutDown && SHUTDOWN.load(SeqCst) as u8 == signal.as_raw() as u8 {
            wake(pipe.notifier.as_raw_fd());
        }
        Ok(pipe)
    }

    /// Whether the signal has arrived since the last call. One call reads a bounded amount.
    pub(crate) fn take_arrivals(&mut self) -> bool {
        self.arrivals.read(&mut [0; 4096]).is_ok_and(|count| count > 0)
    }
}

impl AsFd for SignalPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        let _writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut table, signal) = (read(Table::clone), self.signal);
        table.pipes.retain(|pipe| pipe.2 != self.notifier.as_raw_fd());
        let is_on_top = |it: libc::sigaction| it.sa_sigaction == handle as Handler as usize;
        if table.pipes.iter().all(|pipe| pipe.0 != signal)
            && set_action(signal, None).is_ok_and(is_on_top)
            && set_action(signal, table.earlier(signal).as_ref()).is_ok()
        {
            table.earlier.retain(|it| it.0 != signal);
        }
        let is_shutdown_over = table.pipes.iter().all(|pipe| pipe.1 != Purpose::ShutDown);
        publish(table);
        if is_shutdown_over {
            SHUTDOWN.store(0, SeqCst);
        }
    }
}

impl Table {
    fn earlier(&self, signal: Signal) -> Option<libc::sigaction> {
        self.earlier.iter().find(|it| it.0 == signal).map(|it| it.1)
    }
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

/// Whether this is a second request to shut down, and no echo of the first.
fn is_insistent(signal: Signal) -> bool {
    let this = (system_now().as_nanos() / 1_000_000) << 8 | signal.as_raw() as u64;
    let is_echo = |first| first as u8 == this as u8 && this >> 8 < (first >> 8) + ECHO_MILLIS;
    SHUTDOWN.compare_exchange(0, this, SeqCst, SeqCst).is_err_and(|first: u64| !is_echo(first))
}

/// It makes only async-signal-safe calls, and does not allocate.
extern "C" fn handle(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let (signal, errno) = (Signal::from_raw(number), errno());
    // SAFETY: it points to this thread's `errno`.
    let saved = unsafe { *errno };
    let (must_end, earlier) = read(|table| {
        let pipes = || table.pipes.iter().filter(|pipe| pipe.0 == signal);
        let must_end = pipes().any(|pipe| pipe.1 == Purpose::ShutDown) && is_insistent(signal);
        pipes().for_each(|pipe| wake(pipe.2));
        (must_end, table.earlier(signal))
    });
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
        signal.take_default_action();
        // The first process of a container survives that.
        // SAFETY: the call takes no pointers.
        unsafe { libc::_exit(128 + number) };
    }
    // SAFETY: as above.
    unsafe { *errno = saved };
}

fn errno() -> *mut c_int {
    cfg_select! {
        // SAFETY: the call has no conditions.
        target_os = "linux" => unsafe { libc::__errno_location() },
        // SAFETY: likewise.
        _ => unsafe { libc::__error() },
    }
}
