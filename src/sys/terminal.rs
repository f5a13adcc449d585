//! Terminal modes, and reopening a terminal.

use std::cell::Cell;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Once;

use super::handler::{Duty, ENDINGS, Task, restore_terminals};
use super::{at_exit, check, uninterrupted};

/// The size of a terminal, in characters.
///
/// ```
/// use phaseloop::{Loop, Stream};
///
/// let lp = &mut Loop::new()?;
/// let stdout = Stream::stdout(lp)?;
/// let columns = stdout.window_size(lp).map_or(80, |size| size.columns);
/// stdout.write(lp, "-".repeat(columns.into()) + "\n");
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct WindowSize {
    /// Its width.
    pub columns: u16,
    /// Its height.
    pub rows: u16,
}

/// Restores the terminal's mode when dropped, or when the process ends without that.
pub(crate) struct Terminal {
    // Declared first, so that they are dropped before the descriptor closes.
    duties: Cell<Vec<Duty>>,
    device: File,
    mode_before_raw: Cell<Option<libc::termios>>,
}

impl Terminal {
    pub(super) fn of(file: &File) -> io::Result<Option<Self>> {
        let (duties, mode_before_raw) = Default::default();
        let terminal = || Ok(Self { duties, device: file.try_clone()?, mode_before_raw });
        file.is_terminal().then(terminal).transpose()
    }

    pub(crate) fn set_raw(&self, on: bool) -> io::Result<()> {
        match (on, self.mode_before_raw.get()) {
            (true, None) => {
                let before = self.mode()?;
                let mut raw = before;
                // SAFETY: `raw` is a valid `termios`.
                unsafe { libc::cfmakeraw(&raw mut raw) };
                // Output stays as it was, so that a printed line still starts at the margin.
                raw.c_oflag = before.c_oflag;
                // If another stream made it raw, that one restores it, and this one must not undo that.
                let settings = |m: &libc::termios| (m.c_iflag, m.c_cflag, m.c_lflag, m.c_cc);
                if settings(&raw) != settings(&before) {
                    self.arrange_restoring(before)?;
                    self.set_mode(&raw)?;
                    self.mode_before_raw.set(Some(before));
                }
            }
            (false, Some(before)) => {
                self.set_mode(&before)?;
                self.mode_before_raw.set(None);
                self.duties.take();
            }
            _ => {}
        }
        Ok(())
    }

    fn arrange_restoring(&self, mode: libc::termios) -> io::Result<()> {
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| at_exit(restore_terminals));
        let task = Task::Restore(self.device.as_raw_fd(), mode);
        let endings = ENDINGS.into_iter();
        self.duties.set(endings.map(|signal| Duty::new(signal, task)).collect::<Result<_, _>>()?);
        Ok(())
    }

    pub(crate) fn size(&self) -> io::Result<WindowSize> {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: this request fills in a `winsize`.
        check(unsafe { libc::ioctl(self.device.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) })?;
        Ok(WindowSize { columns: size.ws_col, rows: size.ws_row })
    }

    /// Opens the same terminal with flags of its own, which can then be non-blocking.
    pub(super) fn reopen(&self, reads: bool, writes: bool) -> Option<File> {
        // kqueue on macOS refuses some terminals.
        if cfg!(target_os = "macos") {
            return None;
        }
        let mut name = [0u8; 256];
        // SAFETY: the call writes at most `name.len()` bytes.
        let status = unsafe {
            libc::ttyname_r(self.device.as_raw_fd(), name.as_mut_ptr().cast(), name.len())
        };
        let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| status == 0)?;
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        if self.is_master(path) {
            return None;
        }
        let mut options = File::options();
        options.read(reads).write(writes);
        let private = options.custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK).open(path).ok()?;
        (private.metadata().ok()?.rdev() == self.device.metadata().ok()?.rdev()).then_some(private)
    }

    /// Opening a pseudo-terminal's master by name gives a new terminal, or its other side.
    fn is_master(&self, path: &Path) -> bool {
        cfg_select! {
            target_os = "freebsd" => {
                let _ = path;
                // SAFETY: the call takes no pointers, and its result is not read.
                !unsafe { libc::ptsname(self.device.as_raw_fd()) }.is_null()
            }
            _ => path.ends_with("ptmx"),
        }
    }

    fn mode(&self) -> io::Result<libc::termios> {
        let mut mode = MaybeUninit::zeroed();
        // SAFETY: `mode` has room for a `termios`.
        check(unsafe { libc::tcgetattr(self.device.as_raw_fd(), mode.as_mut_ptr()) })?;
        // SAFETY: a `termios` is all integers, and it was zeroed.
        Ok(unsafe { mode.assume_init() })
    }

    fn set_mode(&self, mode: &libc::termios) -> io::Result<()> {
        // SAFETY: `mode` is valid to read.
        let set =
            || check(unsafe { libc::tcsetattr(self.device.as_raw_fd(), libc::TCSANOW, mode) });
        uninterrupted(set).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = self.set_raw(false);
    }
}
