//! The error that the crate's own operations report.

use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use crate::sys;

/// What went wrong, in a form that a program can match on.
///
/// ```
/// use phaseloop::{ErrorKind, Loop, TcpListener};
///
/// let lp = &mut Loop::new()?;
/// let taken = TcpListener::bind(lp, "127.0.0.1:0", |_, _| {})?.local_addr(lp).unwrap();
/// let error = TcpListener::bind(lp, taken, |_, _| {}).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::AddrInUse);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The handle was closed, or the stream shut down, before the operation could finish.
    #[error("closed")]
    Closed,
    /// The stream was aborted on this side.
    #[error("aborted")]
    Aborted,
    /// The operation was withdrawn, or its scope failed or was cancelled.
    #[error("cancelled")]
    Cancelled,
    /// A deadline or timeout passed.
    #[error("timed out")]
    TimedOut,
    /// Nothing accepts connections at the address.
    #[error("connection refused")]
    ConnectionRefused,
    /// The peer reset the connection.
    #[error("connection reset")]
    ConnectionReset,
    /// The peer no longer reads.
    #[error("broken pipe")]
    BrokenPipe,
    /// Another socket has the address.
    #[error("address in use")]
    AddrInUse,
    /// The address is not one of this machine's.
    #[error("address not available")]
    AddrNotAvailable,
    /// The system does not allow it.
    #[error("permission denied")]
    PermissionDenied,
    /// There is no such path or name.
    #[error("not found")]
    NotFound,
    /// The path exists already.
    #[error("already exists")]
    AlreadyExists,
    /// The path is a directory, and a file was needed.
    #[error("is a directory")]
    IsADirectory,
    /// A part of the path is not a directory.
    #[error("not a directory")]
    NotADirectory,
    /// The directory still has entries.
    #[error("directory not empty")]
    DirectoryNotEmpty,
    /// The disk, or the user's quota, is full.
    #[error("no space left")]
    StorageFull,
    /// There is no route to the host or its network.
    #[error("unreachable")]
    Unreachable,
    /// A file, a datagram, an HTTP message or a child's output is larger than its limit.
    #[error("too large")]
    TooLarge,
    /// Work on a thread pool panicked, or a callback on a simulated host did.
    #[error("panicked")]
    Panicked,
    /// The subject is taken or has no room just now.
    #[error("busy")]
    Busy,
    /// A name could not be looked up just now, as when its name server does not answer. The name
    /// may well exist.
    #[error("try again later")]
    TryAgain,
    /// An argument makes no sense.
    #[error("invalid input")]
    InvalidInput,
    /// Bytes that were received are not in the expected form.
    #[error("invalid data")]
    InvalidData,
    /// Input ended in the middle of a frame or a message, or without TLS's `close_notify`.
    #[error("unexpected end of input")]
    UnexpectedEof,
    /// This system, or this kind of stream, cannot do it.
    #[error("not supported")]
    Unsupported,
    /// The process or the system has run out of file descriptors.
    #[error("too many open files")]
    TooManyOpenFiles,
    /// More bytes wait to be sent than a stream, a UDP socket or an HTTP body may queue.
    #[error("write queue full")]
    WriteQueueFull,
    /// A line is longer than its limit.
    #[error("line too long")]
    LineTooLong,
    /// A frame or a message is longer than its limit.
    #[error("frame too long")]
    FrameTooLong,
    /// A queue or table has reached its limit.
    #[error("queue full")]
    QueueFull,
    /// Ticks and microtasks kept queueing more, past their budget.
    #[error("microtask budget exceeded")]
    MicrotaskBudget,
    /// Timeouts kept setting more, in a scope that has finished; see
    /// [`timeout_chain_limit`](crate::LoopBuilder::timeout_chain_limit).
    #[error("too many in a row")]
    TimeoutChain,
    /// A connection's callbacks took longer than their [`Budget`](crate::inspect::Budget).
    #[error("over its time budget")]
    OverBudget,
    /// The loop was run from one of its own callbacks.
    #[error("the loop is already running")]
    AlreadyRunning,
    /// A callback in the root scope returned `Err`; see [`Loop::take_failure`](crate::Loop::take_failure).
    #[error("a callback failed")]
    CallbackFailed,
    /// It needs the real system, and the loop runs in a simulation.
    #[error("not simulated")]
    NotSimulated,
    /// A simulated loop waits, and nothing is left that could wake it.
    #[error("deadlock")]
    Deadlock,
    /// A simulated host still holds handles or scopes that should be gone.
    #[error("leak")]
    Leak,
    /// Any other error from the system; see [`Error::raw_os_error`].
    #[error("system error")]
    Other,
}

impl ErrorKind {
    /// Whether it only says that one side has left.
    pub(crate) fn is_hang_up(self) -> bool {
        matches!(self, Self::Aborted | Self::Cancelled | Self::ConnectionReset | Self::BrokenPipe)
    }

    fn of(error: &io::Error) -> Self {
        use io::ErrorKind as Io;
        match error.kind() {
            Io::TimedOut => Self::TimedOut,
            Io::ConnectionRefused => Self::ConnectionRefused,
            Io::ConnectionReset | Io::ConnectionAborted => Self::ConnectionReset,
            Io::BrokenPipe => Self::BrokenPipe,
            Io::AddrInUse => Self::AddrInUse,
            Io::AddrNotAvailable => Self::AddrNotAvailable,
            Io::PermissionDenied => Self::PermissionDenied,
            Io::NotFound => Self::NotFound,
            Io::AlreadyExists => Self::AlreadyExists,
            Io::IsADirectory => Self::IsADirectory,
            Io::NotADirectory => Self::NotADirectory,
            Io::DirectoryNotEmpty => Self::DirectoryNotEmpty,
            Io::StorageFull | Io::QuotaExceeded => Self::StorageFull,
            Io::HostUnreachable | Io::NetworkUnreachable => Self::Unreachable,
            Io::FileTooLarge => Self::TooLarge,
            Io::ResourceBusy | Io::WouldBlock => Self::Busy,
            Io::InvalidInput | Io::InvalidFilename => Self::InvalidInput,
            Io::InvalidData => Self::InvalidData,
            Io::UnexpectedEof => Self::UnexpectedEof,
            Io::Unsupported => Self::Unsupported,
            _ if sys::is_descriptor_limit(error) => Self::TooManyOpenFiles,
            _ if sys::is_oversized_datagram(error) => Self::TooLarge,
            _ => error
                .get_ref()
                .and_then(|inner| inner.downcast_ref())
                .map_or(Self::Other, Error::kind),
        }
    }
}

/// A failed operation: its [kind](ErrorKind), what was tried, and on what.
///
/// It prints as `bind 127.0.0.1:80: permission denied`. Clones are cheap.
///
/// ```
/// use phaseloop::{Loop, TcpListener};
///
/// let lp = &mut Loop::new()?;
/// let taken = TcpListener::bind(lp, "127.0.0.1:0", |_, _| {})?.local_addr(lp).unwrap();
/// let error = TcpListener::bind(lp, taken, |_, _| {}).unwrap_err();
/// assert_eq!(error.operation(), "bind");
/// assert_eq!(error.to_string(), format!("bind {taken}: address in use"));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone)]
pub struct Error(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    kind: ErrorKind,
    operation: &'static str,
    subject: String,
    details: Vec<String>,
    source: Option<Arc<io::Error>>,
    /// A child's standard output and error.
    printed: Option<Arc<[Vec<u8>; 2]>>,
}

impl Error {
    /// Makes an error that prints as `operation subject: kind`. The subject may be empty.
    ///
    /// ```
    /// use phaseloop::{Error, ErrorKind};
    ///
    /// let error = Error::new(ErrorKind::QueueFull, "query", "cache").detail("64 are waiting");
    /// assert_eq!(error.to_string(), "query cache: queue full (64 are waiting)");
    /// ```
    pub fn new(kind: ErrorKind, operation: &'static str, subject: impl fmt::Display) -> Self {
        let (subject, details) = (subject.to_string(), Vec::new());
        Self(Arc::new(Parts { kind, operation, subject, details, source: None, printed: None }))
    }

    /// Makes an error whose kind and source are those of `source`.
    pub fn io(operation: &'static str, subject: impl fmt::Display, source: io::Error) -> Self {
        let kind = ErrorKind::of(&source);
        let mut error = Self::new(kind, operation, subject);
        if kind == ErrorKind::Other || source.get_ref().is_some() {
            error = error.detail(&source);
        }
        Arc::make_mut(&mut error.0).source = Some(Arc::new(source));
        error
    }

    /// Adds words that the kind alone does not carry.
    #[must_use]
    pub fn detail(mut self, detail: impl fmt::Display) -> Self {
        Arc::make_mut(&mut self.0).details.push(detail.to_string());
        self
    }

    /// Says what the operation was tried on, in your user's terms: a URL in place of an address, say.
    #[must_use]
    pub fn with_subject(self, subject: impl fmt::Display) -> Self {
        let operation = self.0.operation;
        self.about(operation, subject)
    }

    /// Names the user's operation in place of the step inside it that failed.
    pub(crate) fn about(mut self, operation: &'static str, subject: impl fmt::Display) -> Self {
        let parts = Arc::make_mut(&mut self.0);
        (parts.operation, parts.subject) = (operation, subject.to_string());
        self
    }

    /// For an error whose kind means something else in this operation.
    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }

    pub(crate) fn with_printed(mut self, printed: [Vec<u8>; 2]) -> Self {
        Arc::make_mut(&mut self.0).printed = Some(Arc::new(printed));
        self
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What was tried, such as `bind` or `write`.
    pub fn operation(&self) -> &str {
        self.0.operation
    }

    /// What it was tried on, such as an address or a path. It may be empty.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The system's error number, if the error came from a system call.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.source.as_ref()?.raw_os_error()
    }

    /// What the child of a [`process::output`](crate::process::output) that failed had printed on
    /// its standard output. It is empty for any other error.
    ///
    /// ```
    /// use phaseloop::{Loop, process};
    /// use std::process::Command;
    ///
    /// let lp = &mut Loop::new()?;
    /// process::output(lp, &mut Command::new("yes"), 4, |_, output| {
    ///     assert_eq!(output.unwrap_err().child_stdout(), b"y\ny\n");
    /// })?;
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    pub fn child_stdout(&self) -> &[u8] {
        self.0.printed.as_deref().map_or(&[], |[stdout, _]| stdout)
    }

    /// Like [`child_stdout`](Self::child_stdout), for its standard error.
    pub fn child_stderr(&self) -> &[u8] {
        self.0.printed.as_deref().map_or(&[], |[_, stderr]| stderr)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { kind, operation, subject, details, .. } = &*self.0;
        let gap = if subject.is_empty() { "" } else { " " };
        write!(f, "{operation}{gap}{subject}: {kind}")?;
        if !details.is_empty() {
            write!(f, " ({})", details.join("; "))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&**self.0.source.as_ref()?)
    }
}

/// For async Rust's I/O traits. The whole error stays inside.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Io;
        let kind = match (&error.0.source, error.kind()) {
            (Some(source), _) => source.kind(),
            (_, ErrorKind::TimedOut) => Io::TimedOut,
            (_, ErrorKind::Closed | ErrorKind::BrokenPipe) => Io::BrokenPipe,
            (_, ErrorKind::Aborted | ErrorKind::Cancelled) => Io::ConnectionAborted,
            (_, ErrorKind::InvalidInput) => Io::InvalidInput,
            (_, ErrorKind::InvalidData) => Io::InvalidData,
            (_, ErrorKind::UnexpectedEof) => Io::UnexpectedEof,
            (_, ErrorKind::NotFound) => Io::NotFound,
            _ => Io::Other,
        };
        Self::new(kind, error)
    }
}
