//! One child's number, which is ours to signal only until the child is reaped.

use std::io;
use std::mem::MaybeUninit;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::locking;
use crate::sys::{Signal, check, uninterrupted};

enum Fate {
    /// Running or a zombie, so the number is still its own.
    Unreaped(Child),
    Reaped(Option<io::Result<ExitStatus>>),
}

/// No method waits for the child, so the loop is never held up by another holder of the lock.
#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    fate: Arc<Mutex<Fate>>,
}

impl Process {
    pub(super) fn new(child: Child) -> Self {
        Self { pid: child.id(), fate: Arc::new(Mutex::new(Fate::Unreaped(child))) }
    }

    pub(crate) fn take_status(&self) -> Option<io::Result<ExitStatus>> {
        match &mut *self.lock() {
            Fate::Unreaped(_) => None,
            Fate::Reaped(status) => status.take(),
        }
    }

    /// Asks the system, since the reaper may be behind.
    pub(crate) fn has_ended(&self) -> bool {
        let fate = self.lock();
        matches!(*fate, Fate::Reaped(_)) || self.is_zombie().unwrap_or(true)
    }

    /// Does nothing once the child is reaped, when the number may be another process's.
    pub(crate) fn signal(&self, signal: Signal) -> io::Result<()> {
        let fate = self.lock();
        if self.has_its_number(&fate) { send(self.pid as libc::pid_t, signal) } else { Ok(()) }
    }

    /// Kills the child, and its process group if it leads one.
    pub(crate) fn kill(&self) {
        let pid = self.pid as libc::pid_t;
        let fate = self.lock();
        if self.has_its_number(&fate) {
            // While the number is the child's, a group with that number can only be its own.
            for target in [-pid, pid] {
                // There may be no such group, and nothing here can stop another user's process.
                let _ = send(target, Signal::KILL);
            }
        }
    }

    /// Reaps the child if it has ended, and tells whether it is gone.
    pub(super) fn try_reap(&self) -> bool {
        let mut fate = self.lock();
        let Fate::Unreaped(child) = &mut *fate else { return true };
        // `try_wait` alone would take the stop of a traced child for its end.
        let status = self.is_zombie().and_then(|yes| if yes { child.try_wait() } else { Ok(None) });
        let Some(status) = status.transpose() else { return false };
        *fate = Fate::Reaped(Some(status));
        true
    }

    /// Other code may have reaped the child, as the system does when SIGCHLD is ignored.
    fn has_its_number(&self, fate: &Fate) -> bool {
        matches!(fate, Fate::Unreaped(_)) && self.is_zombie().is_ok()
    }

    fn is_zombie(&self) -> io::Result<bool> {
        // SAFETY: all zeroes is a valid `siginfo_t`.
        let mut info: libc::siginfo_t = unsafe { MaybeUninit::zeroed().assume_init() };
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        uninterrupted(|| {
            // SAFETY: `info` is valid to write.
            check(unsafe { libc::waitid(libc::P_PID, self.pid as _, &raw mut info, options) })
        })?;
        // macOS reports a stopped child too, although it was not asked to.
        Ok(matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED))
    }

    fn lock(&self) -> MutexGuard<'_, Fate> {
        locking::lock(&self.fate)
    }
}

fn send(target: libc::pid_t, signal: Signal) -> io::Result<()> {
    // SAFETY: the call takes no pointers.
    check(unsafe { libc::kill(target, signal.as_raw()) }).map(drop)
}
