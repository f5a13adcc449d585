//! Descriptors that are not our own sockets: pipes, terminals and files.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use super::poller::{Poller, Registration};
use super::readiness::{Direction, await_ready};
use super::signals::without_sigpipe;
use super::{Ready, Shape, Terminal, Token, Transport, check, uninterrupted};

/// How long a write that has made progress waits for more room before it reports that progress.
const PAUSE: Duration = Duration::from_millis(10);

/// How a descriptor that may be shared can be used without changing its flags.
pub(crate) struct Classified {
    pub(crate) route: Route,
    pub(crate) shape: Shape,
    pub(crate) terminal: Option<Terminal>,
}

pub(crate) enum Route {
    /// It was reopened, so it is ours alone.
    Polled(OwnedFd),
    /// A regular file, which epoll refuses and kqueue misreports.
    File(BlockingIo),
    Blocking(BlockingIo, Interrupter),
}

impl Classified {
    /// Without a `shape`, the descriptor's access mode gives one.
    pub(crate) fn new(fd: OwnedFd, shape: Option<Shape>) -> io::Result<Self> {
        let file = File::from(fd);
        let shape = shape.unwrap_or(match flags(&file)? & libc::O_ACCMODE {
            libc::O_RDONLY => Shape::ReadOnly,
            libc::O_WRONLY => Shape::WriteOnly,
            _ => Shape::Device,
        });
        let terminal = Terminal::of(&file)?;
        let is_terminal = terminal.is_some();
        let route = if let Some(private) = terminal.as_ref().and_then(|terminal| {
            terminal.reopen(shape != Shape::WriteOnly, shape != Shape::ReadOnly)
        }) {
            Route::Polled(private.into())
        } else if file.metadata()?.is_file() {
            Route::File(BlockingIo { file, is_terminal, interrupt: None })
        } else {
            let (interrupt, interrupter) = io::pipe()?;
            let io = BlockingIo { file, is_terminal, interrupt: Some(interrupt) };
            Route::Blocking(io, Interrupter { _end: interrupter })
        };
        Ok(Self { route, shape, terminal })
    }
}

/// Dropping it ends the waits of its [`BlockingIo`], so that a closed stream takes no more input.
pub(crate) struct Interrupter {
    _end: PipeWriter,
}

/// Reads and writes that block, whether or not someone else has made the descriptor non-blocking.
pub(crate) struct BlockingIo {
    file: File,
    is_terminal: bool,
    interrupt: Option<PipeReader>,
}

impl BlockingIo {
    pub(crate) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(Direction::In, None, || read(&self.file, self.is_terminal, buffer))
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if self.interrupt.is_none() {
            // All or an error, since the next write may be waiting already.
            return (&self.file).write_all(bytes).map(|()| bytes.len());
        }
        // A longer write could block although `poll` found room, and then nothing would end it.
        let write_piece = |rest: &[u8], limit| {
            let piece = &rest[..rest.len().min(libc::PIPE_BUF)];
            self.when_ready(Direction::Out, limit, || write(&self.file, piece))
        };
        let mut written = write_piece(bytes, None)?;
        // An error here is met again by the next call.
        while written < bytes.len()
            && let Ok(count) = write_piece(&bytes[written..], Some(PAUSE))
        {
            written += count;
        }
        Ok(written)
    }

    pub(crate) fn raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    fn when_ready(
        &self,
        direction: Direction,
        limit: Option<Duration>,
        mut call: impl FnMut() -> io::Result<usize>,
    ) -> io::Result<usize> {
        let Some(interrupt) = &self.interrupt else { return call() };
        loop {
            await_ready(self.file.as_fd(), direction, Some(interrupt.as_fd()), limit)?;
            match call() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}

/// A pipe or terminal that is ours alone, and so can be non-blocking.
pub(super) struct OsDevice {
    // Declared first, so that it is dropped before the descriptor closes.
    registration: Registration,
    terminal: Option<Terminal>,
    file: File,
    shape: Shape,
}

impl OsDevice {
    pub(super) fn new(
        poller: &Rc<Poller>,
        fd: OwnedFd,
        shape: Shape,
        terminal: Option<Terminal>,
    ) -> io::Result<Self> {
        let file = File::from(fd);
        let nonblocking = flags(&file)? | libc::O_NONBLOCK;
        // SAFETY: this command takes an integer.
        check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, nonblocking) })?;
        Ok(Self {
            registration: Registration::new(poller, file.as_raw_fd()),
            terminal,
            file,
            shape,
        })
    }
}

impl Transport for OsDevice {
    fn watch(&mut self, token: Token) -> io::Result<()> {
        let interest = Ready::READ.when(self.shape != Shape::WriteOnly)
            | Ready::WRITE.when(self.shape != Shape::ReadOnly);
        self.registration.start(token, interest)
    }

    fn shape(&self) -> Shape {
        self.shape
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read(&self.file, self.terminal.is_some(), buffer)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write(&self.file, bytes)
    }

    fn await_room(&mut self, patience: Duration) -> bool {
        await_ready(self.file.as_fd(), Direction::Out, None, Some(patience)).is_ok()
    }

    fn terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        Some(self.file.as_raw_fd())
    }
}

fn flags(file: &File) -> io::Result<libc::c_int> {
    // SAFETY: this command takes no argument.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) })
}

fn read(mut file: &File, is_terminal: bool, buffer: &mut [u8]) -> io::Result<usize> {
    match uninterrupted(|| file.read(buffer)) {
        // This is how Linux says that a terminal's other side has gone.
        Err(error) if is_terminal && error.raw_os_error() == Some(libc::EIO) => Ok(0),
        result => result,
    }
}

fn write(mut file: &File, bytes: &[u8]) -> io::Result<usize> {
    match without_sigpipe(file.as_fd(), || uninterrupted(|| file.write(bytes)))? {
        0 => Err(io::ErrorKind::WriteZero.into()),
        count => Ok(count),
    }
}
