//! What a callback fails with.

use std::any::Any;
use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::fmt;
use std::panic::Location;

use crate::chain::Chain;

/// A line in the user's program.
pub(crate) type Site = &'static Location<'static>;

/// Why a callback failed: any error, or a panic, with its place in the source.
///
/// If it failed a scope, it also prints the pending work that was dropped, and where that was made.
///
/// `?` makes one from every error type and from strings. That conversion is why `Failure`
/// cannot implement [`std::error::Error`] itself; [`into_error`](Self::into_error) gives one that does.
///
/// ```
/// use phaseloop::Failure;
///
/// fn port(text: &str) -> Result<u16, Failure> {
///     Ok(text.parse()?)
/// }
/// let failure = port("eighty").unwrap_err();
/// assert!(failure.downcast_ref::<std::num::ParseIntError>().is_some());
/// ```
pub struct Failure(Box<Parts>);

struct Parts {
    error: Box<dyn StdError>,
    location: Site,
    chain: Option<Chain>,
    dropped: DroppedWork,
    /// What the error is about, if it cannot say so itself.
    subject: Option<String>,
}

/// How much of each kind of work, made at each line, a failure kept from running.
#[derive(Default)]
pub(crate) struct DroppedWork(BTreeMap<(Site, &'static str), usize>);

impl DroppedWork {
    pub(crate) fn add(&mut self, kind: &'static str, site: Site) {
        *self.0.entry((site, kind)).or_default() += 1;
    }
}

#[derive(Debug, thiserror::Error)]
#[error("panic: {0}")]
struct Panic(String);

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> &str {
    (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a value that is not text")
}

impl Failure {
    /// Makes a failure that points at `location`, where `?` and `into` point at their own line.
    pub fn at(location: &'static Location<'static>, error: impl Into<Box<dyn StdError>>) -> Self {
        Self(Box::new(Parts {
            error: error.into(),
            location,
            chain: None,
            dropped: DroppedWork::default(),
            subject: None,
        }))
    }

    /// As `?` at `location` would convert it: a failure keeps the location that it has.
    pub(crate) fn convert_at(location: Site, error: impl Into<Self>) -> Self {
        let mut failure = error.into();
        if failure.location().file() == file!() {
            failure.0.location = location;
        }
        failure
    }

    /// A failure that is passed on keeps the chain of the callback where it first happened.
    pub(crate) fn with_chain(mut self, chain: Option<Chain>) -> Self {
        self.0.chain = self.0.chain.take().or(chain);
        self
    }

    pub(crate) fn with_dropped(mut self, mut work: DroppedWork) -> Self {
        self.0.dropped.0.append(&mut work.0);
        self
    }

    pub(crate) fn about(mut self, subject: String) -> Self {
        self.0.subject.get_or_insert(subject);
        self
    }

    pub(crate) fn from_panic(location: Site, payload: &(dyn Any + Send)) -> Self {
        Self::at(location, Panic(panic_message(payload).to_owned()))
    }

    /// Whether this is a panic rather than a returned error.
    pub fn is_panic(&self) -> bool {
        self.0.error.is::<Panic>()
    }

    /// The `?` or `.into()` that made this failure. For a panic, or for an error that the loop
    /// reports by itself, it is the line that registered the callback or made the handle.
    pub fn location(&self) -> &'static Location<'static> {
        self.0.location
    }

    /// The callbacks that led to it, if the loop [keeps chains](Chain::start). It is printed with
    /// the failure.
    pub fn chain(&self) -> Option<&Chain> {
        self.0.chain.as_ref()
    }

    /// The error inside, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.error.downcast_ref()
    }

    /// The error inside, from which its [sources](StdError::source) can be followed.
    pub fn as_error(&self) -> &(dyn StdError + 'static) {
        &*self.0.error
    }

    /// The error inside.
    pub fn into_error(self) -> Box<dyn StdError> {
        self.0.error
    }
}

impl<E: Into<Box<dyn StdError>>> From<E> for Failure {
    #[track_caller]
    fn from(error: E) -> Self {
        Self::at(Location::caller(), error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.subject.iter().try_for_each(|subject| write!(f, "{subject}: "))?;
        write!(f, "{}, at {}", self.0.error, self.0.location)?;
        self.chain().map_or(Ok(()), |chain| write!(f, "\n{chain}"))?;
        self.0.dropped.0.iter().try_for_each(|((site, kind), count)| {
            write!(f, "\n    it dropped {count} × {kind} made at {site}")
        })
    }
}

/// The same text as `Display`, because `main` and `unwrap` show this one to people.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
