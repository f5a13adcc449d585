//! Standard input and output, and any other descriptor, as streams.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::panic::Location;
use std::rc::Rc;

use super::relay::{Relay, Threads};
use super::streaming::Listed;
use crate::error::{Error, ErrorKind};
use crate::runtime::Loop;
use crate::stream::Stream;
use crate::sys::{AnyTransport, Classified, Endpoint, Route, Shape, Terminal, WindowSize};
use crate::work::{Claim, Pool, PoolConfig, Workers};

/// Opens a stream without changing the descriptor's flags, which other processes may share.
#[track_caller]
pub(super) fn open(
    lp: &mut Loop,
    fd: OwnedFd,
    name: &str,
    shape: Option<Shape>,
    claim: Option<Claim>,
) -> Result<Stream, Error> {
    let (site, peer) = (Location::caller(), Endpoint::Named(name.into()));
    let failed = |error| Error::io("open", name, error);
    let Classified { route, shape, terminal } = Classified::new(fd, shape).map_err(failed)?;
    #[cfg(feature = "sim")]
    if !matches!(route, Route::File(_)) {
        lp.refuse_if_simulated("open", name)?;
    }
    let relay = match route {
        Route::Polled(private) => {
            let transport =
                lp.reactor.driver.adopt_device(private, shape, terminal).map_err(failed)?;
            return Stream::open(lp, site, transport, peer, None);
        }
        Route::File(io) => {
            let workers = Pool::for_files(lp).workers(lp)?.clone();
            Relay::new(io, None, terminal, shape, Threads::Shared(workers, claim.clone()))
        }
        Route::Blocking(io, interrupter) => {
            let workers = Workers::new(name, PoolConfig::new().threads(2));
            Relay::new(io, Some(interrupter), terminal, shape, Threads::Own(workers))
        }
    };
    let home = Rc::clone(&relay.home);
    let stream = Stream::open(lp, site, AnyTransport::Other(Box::new(relay)), peer, None)?;
    home.get_or_init(|| (lp.reactor.bell(stream.id), claim.map(|it| Listed::new(lp, &it, stream))));
    Ok(stream)
}

#[track_caller]
fn open_standard(
    lp: &mut Loop,
    fd: BorrowedFd<'_>,
    name: &str,
    shape: Shape,
) -> Result<Stream, Error> {
    #[cfg(feature = "sim")]
    lp.refuse_if_simulated("open", name)?;
    let duplicate = fd.try_clone_to_owned().map_err(|error| Error::io("open", name, error))?;
    let stream = open(lp, duplicate, name, Some(shape), None)?;
    stream.flush_before_run_returns(lp);
    stream.mark_as_record(lp);
    Ok(stream)
}

impl Stream {
    /// Standard input, whether it is a terminal, a pipe, a socket, a file or `/dev/null`.
    ///
    /// The stream never closes descriptor 0, and never changes its flags, which other processes
    /// share. It reads ahead, so do not open standard input twice or leave the rest of the input to
    /// another reader.
    ///
    /// If a read callback such as [`on_line`](Self::on_line) writes to [`stdout`](Self::stdout),
    /// reading pauses while more than half of that stream's write limit is queued, which is 32 MiB
    /// by default. This does not apply if either stream is a socket.
    ///
    /// ```no_run
    /// use phaseloop::{Loop, Stream};
    ///
    /// let lp = &mut Loop::new()?;
    /// let (input, output) = (Stream::stdin(lp)?, Stream::stdout(lp)?);
    /// input.pipe_to(lp, output, |_, copied| Ok(copied?));
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the system has no descriptors left.
    #[track_caller]
    pub fn stdin(lp: &mut Loop) -> Result<Self, Error> {
        open_standard(lp, io::stdin().as_fd(), "stdin", Shape::ReadOnly)
    }

    /// Standard output. As with [`stdin`](Self::stdin), the descriptor is never closed and its
    /// flags are never changed.
    ///
    /// Queued output is written before `run` returns, even after a [`stop`](Loop::stop) or a
    /// failure, unless the reader takes nothing for the [`Flush`](crate::StreamTimeout::Flush)
    /// timeout. The output has no guaranteed order relative to `println!` or another stream.
    ///
    /// If the reader goes away, the stream closes with [`BrokenPipe`](ErrorKind::BrokenPipe). A
    /// filter should then close its input, from [`on_close`](Self::on_close).
    ///
    /// # Errors
    /// If the system has no descriptors left.
    #[track_caller]
    pub fn stdout(lp: &mut Loop) -> Result<Self, Error> {
        open_standard(lp, io::stdout().as_fd(), "stdout", Shape::WriteOnly)
    }

    /// Standard error. It behaves like [`stdout`](Self::stdout).
    ///
    /// # Errors
    /// If the system has no descriptors left.
    #[track_caller]
    pub fn stderr(lp: &mut Loop) -> Result<Self, Error> {
        open_standard(lp, io::stderr().as_fd(), "stderr", Shape::WriteOnly)
    }

    /// Takes over a pipe, a terminal, a file or a device, without changing its flags. For a socket,
    /// [`from_std`](Self::from_std) is faster and can half-close.
    ///
    /// # Errors
    /// If the system has no descriptors left.
    #[track_caller]
    pub fn from_fd(lp: &mut Loop, fd: impl Into<OwnedFd>) -> Result<Self, Error> {
        let fd = fd.into();
        let name = format!("descriptor {}", fd.as_raw_fd());
        open(lp, fd, &name, None, None)
    }

    /// Whether it is a terminal.
    pub fn is_terminal(self, lp: &Loop) -> bool {
        self.transport(lp).is_some_and(|transport| transport.terminal().is_some())
    }

    /// Switches a terminal's raw mode: keys arrive one by one, with no echo and no signal for
    /// Ctrl-C. The old mode comes back when the stream closes, when its loop is dropped, at
    /// `process::exit`, and when SIGHUP, SIGINT, SIGQUIT or SIGTERM ends the process.
    ///
    /// # Errors
    /// If the stream is closed or is not a terminal.
    pub fn set_raw_mode(self, lp: &mut Loop, on: bool) -> Result<(), Error> {
        self.on_terminal(lp, "set raw mode on", |terminal| terminal.set_raw(on))
    }

    /// A terminal's size. Read it again on [`Signal::WINCH`](crate::Signal::WINCH).
    ///
    /// # Errors
    /// If the stream is closed or is not a terminal.
    pub fn window_size(self, lp: &Loop) -> Result<WindowSize, Error> {
        self.on_terminal(lp, "measure", Terminal::size)
    }

    fn on_terminal<T>(
        self,
        lp: &Loop,
        operation: &'static str,
        act: impl FnOnce(&Terminal) -> io::Result<T>,
    ) -> Result<T, Error> {
        let error = |kind| Error::new(kind, operation, "stream");
        let transport = self.transport(lp).ok_or_else(|| error(ErrorKind::Closed))?;
        let terminal = transport
            .terminal()
            .ok_or_else(|| error(ErrorKind::Unsupported).detail("not a terminal"))?;
        act(terminal).map_err(|error| Error::io(operation, "terminal", error))
    }
}
