//! Starting a child.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Child, Command};
use std::{io, iter};

use super::process::Process;
use super::reaper;
use crate::sys::is_descriptor_limit;
use crate::sys::signals::{child_would_inherit_settings, reset_inherited_settings};

/// Also gives our ends of the child's stdin, stdout and stderr, where they are pipes.
pub(crate) fn spawn(command: &mut Command) -> io::Result<(Process, [Option<OwnedFd>; 3])> {
    // Only where needed, because it takes std off its fast way to spawn.
    if child_would_inherit_settings() {
        let reset = || {
            reset_inherited_settings();
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
        unsafe { command.pre_exec(reset) };
    }
    let mut child = match start(command) {
        Err(error) if is_descriptor_limit(&error) => reaper::lend_descriptors(|| start(command)),
        started => started,
    }?;
    let pipes = [
        child.stdin.take().map(OwnedFd::from),
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ];
    Ok((Process::new(child), pipes))
}

fn start(command: &mut Command) -> io::Result<Child> {
    let _placeholders = fill_closed_standard_descriptors();
    // After a failed exec std waits for the child, and panics if it was reaped already, as it
    // is when SIGCHLD is ignored.
    panic::catch_unwind(AssertUnwindSafe(|| command.spawn()))
        .unwrap_or_else(|_| Err(io::Error::other("it did not start, and the reason was lost")))
}

/// Keeps a child's pipes off descriptors 0 to 2 while it starts. When std forks, one that already has
/// its final number stays close-on-exec, and the child loses it.
fn fill_closed_standard_descriptors() -> Vec<File> {
    iter::from_fn(|| File::open("/dev/null").ok())
        .take_while(|file| file.as_raw_fd() <= libc::STDERR_FILENO)
        .collect()
}
