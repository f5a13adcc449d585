//! Signal numbers, dispositions and masks.

use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::{fmt, io, ptr};

use super::check;

/// A Unix signal.
///
/// ```
/// use phaseloop::Signal;
///
/// assert_eq!(Signal::from_raw(15), Signal::TERM);
/// assert_eq!(Signal::TERM.to_string(), "SIGTERM");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal(libc::c_int);

macro_rules! signals {
    ($($(#[$doc:meta])* $name:ident = $number:path;)*) => {
        impl Signal {
            $($(#[$doc])* pub const $name: Self = Self($number);)*
        }

        impl fmt::Display for Signal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => f.write_str(concat!("SIG", stringify!($name))),)*
                    Self(number) => write!(f, "signal {number}"),
                }
            }
        }
    };
}

signals! {
    /// The terminal has gone; to a service, "reload".
    HUP = libc::SIGHUP;
    /// Ctrl-C.
    INT = libc::SIGINT;
    /// Ctrl-\.
    QUIT = libc::SIGQUIT;
    /// Ends a process at once. It cannot be watched.
    KILL = libc::SIGKILL;
    /// For the program's own use.
    USR1 = libc::SIGUSR1;
    /// For the program's own use.
    USR2 = libc::SIGUSR2;
    /// A write found no reader.
    PIPE = libc::SIGPIPE;
    /// An `alarm` has run out.
    ALRM = libc::SIGALRM;
    /// A request to end.
    TERM = libc::SIGTERM;
    /// A child has ended or stopped.
    CHLD = libc::SIGCHLD;
    /// Continues a stopped process.
    CONT = libc::SIGCONT;
    /// Stops a process. It cannot be watched.
    STOP = libc::SIGSTOP;
    /// Ctrl-Z.
    TSTP = libc::SIGTSTP;
    /// The terminal's size has changed.
    WINCH = libc::SIGWINCH;
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Signal {
    /// The signal with this system's number. It is checked where it is used.
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// Its number on this system.
    pub const fn as_raw(self) -> i32 {
        self.0
    }

    /// Does what the signal does to a process that neither watches nor ignores it. For most
    /// signals the process ends, and its parent sees which signal ended it.
    pub fn take_default_action(self) {
        let Ok(handler) = set_action(self, Some(&default_action())) else {
            // These two have no other action.
            if matches!(self, Self::KILL | Self::STOP) {
                raise(self);
            }
            return;
        };
        let mask = change_mask(libc::SIG_UNBLOCK, &set_of([self]));
        raise(self);
        change_mask(libc::SIG_SETMASK, &mask);
        // It was accepted a moment ago.
        let _ = set_action(self, Some(&handler));
    }

    pub(super) fn is_watchable(self) -> bool {
        // After a fault, a handler that returns runs into the same fault again.
        let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
        let is_reserved_for_threads = cfg!(target_os = "linux") && matches!(self.0, 32 | 33);
        !matches!(self, Self::KILL | Self::STOP)
            && !faults.contains(&self.0)
            && !is_reserved_for_threads
            && self.0 > 0
            && set_action(self, None).is_ok()
    }
}

/// Makes a write to a pipe without the SIGPIPE that a missing reader causes.
pub(super) fn without_sigpipe<T>(
    pipe: BorrowedFd<'_>,
    write: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    suppress_sigpipe(MUTE_PIPE, pipe, write)
}

/// XNU sends the signal to the process, so a thread's mask cannot stop it. It has a flag instead.
type MutePipe = Option<fn(BorrowedFd<'_>)>;

const MUTE_PIPE: MutePipe = cfg_select! {
    target_os = "macos" => Some(|pipe| {
        const F_SETNOSIGPIPE: libc::c_int = 73;
        // SAFETY: this command takes an integer.
        unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&pipe), F_SETNOSIGPIPE, 1) };
    }),
    _ => None,
};

fn suppress_sigpipe<T>(mute: MutePipe, fd: BorrowedFd<'_>, write: impl FnOnce() -> T) -> T {
    // So it is in every Rust program, and then a flag that other processes share is left alone.
    if is_ignored(Signal::PIPE) {
        return write();
    } else if let Some(mute) = mute {
        mute(fd);
        return write();
    }
    let pipe = set_of([Signal::PIPE]);
    let mask = change_mask(libc::SIG_BLOCK, &pipe);
    let result = write();
    // A reader that leaves during a blocking write raises it even though some bytes were written.
    if !contains(&mask, Signal::PIPE) && contains(&pending(), Signal::PIPE) {
        let mut taken = 0;
        // SAFETY: both pointers are valid. The signal is pending, so the call does not wait.
        unsafe { libc::sigwait(&raw const pipe, &raw mut taken) };
    }
    change_mask(libc::SIG_SETMASK, &mask);
    result
}

/// Whether a child would start with a signal blocked or ignored. std resets only SIGPIPE.
pub(super) fn child_would_inherit_settings() -> bool {
    let mask = change_mask(libc::SIG_BLOCK, &set_of([]));
    all().any(|signal| contains(&mask, signal) || (signal != Signal::PIPE && is_ignored(signal)))
}

/// It is async-signal-safe, for use between fork and exec.
pub(super) fn reset_inherited_settings() {
    for signal in all().filter(|&signal| is_ignored(signal)) {
        // What can be ignored can be reset.
        let _ = set_action(signal, Some(&default_action()));
    }
    change_mask(libc::SIG_SETMASK, &set_of([]));
}

/// More than any supported system has; the calls refuse the rest.
fn all() -> impl Iterator<Item = Signal> {
    (1..=if cfg!(target_os = "macos") { 31 } else { 128 }).map(Signal)
}

fn is_ignored(signal: Signal) -> bool {
    set_action(signal, None).is_ok_and(|action| action.sa_sigaction == libc::SIG_IGN)
}

fn raise(signal: Signal) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::raise(signal.0) };
}

pub(super) fn default_action() -> libc::sigaction {
    // SAFETY: all zeroes is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { MaybeUninit::zeroed().assume_init() };
    action.sa_sigaction = libc::SIG_DFL;
    action
}

/// Gives the earlier action.
pub(super) fn set_action(
    signal: Signal,
    action: Option<&libc::sigaction>,
) -> io::Result<libc::sigaction> {
    let mut earlier = default_action();
    let action = action.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: `action` is null, the default, ours, or one that was installed before.
    check(unsafe { libc::sigaction(signal.0, action, &raw mut earlier) })?;
    Ok(earlier)
}

fn set_of<const N: usize>(signals: [Signal; N]) -> libc::sigset_t {
    // SAFETY: all zeroes is a valid `sigset_t`.
    let mut set = unsafe { MaybeUninit::zeroed().assume_init() };
    // SAFETY: `set` is valid to write.
    unsafe { libc::sigemptyset(&raw mut set) };
    for signal in signals {
        // SAFETY: `set` is initialised, and the callers' signals are known to exist.
        unsafe { libc::sigaddset(&raw mut set, signal.0) };
    }
    set
}

fn contains(set: &libc::sigset_t, signal: Signal) -> bool {
    // SAFETY: `set` is initialised.
    unsafe { libc::sigismember(set, signal.0) == 1 }
}

fn pending() -> libc::sigset_t {
    let mut set = set_of([]);
    // SAFETY: `set` is valid to write.
    unsafe { libc::sigpending(&raw mut set) };
    set
}

/// Changes this thread's mask, and gives the earlier one.
fn change_mask(how: libc::c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut earlier = set_of([]);
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(how, set, &raw mut earlier) };
    earlier
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::os::fd::{AsFd, AsRawFd};

    use super::*;

    thread_local!(static MUTED: Cell<i32> = const { Cell::new(-1) });

    /// The write stands for XNU's, which signals the process unless the pipe is muted.
    #[test]
    fn where_a_mask_cannot_stop_sigpipe_the_pipe_is_muted_unless_the_signal_is_ignored() {
        let (_reader, pipe) = io::pipe().unwrap();
        let mute: MutePipe = Some(|pipe| MUTED.set(pipe.as_raw_fd()));
        let would_signal = || MUTED.get() != pipe.as_raw_fd();
        assert!(suppress_sigpipe(mute, pipe.as_fd(), would_signal));
        let ignoring = set_action(Signal::PIPE, Some(&default_action())).unwrap();
        let would_signal = suppress_sigpipe(mute, pipe.as_fd(), would_signal);
        set_action(Signal::PIPE, Some(&ignoring)).unwrap();
        assert!(!would_signal);
    }
}
