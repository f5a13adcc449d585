//! The callbacks that led to a callback.

use std::fmt;
use std::iter;
use std::net::SocketAddr;
use std::panic::Location;
use std::sync::Arc;

/// The equivalent of a backtrace for callbacks: a callback, the callback that scheduled it, and so
/// on.
///
/// After [`Chain::start`], every [`Failure`](crate::Failure) and [`Stall`](crate::inspect::Stall)
/// prints its chain. A handle's callbacks count as scheduled by the callback that created the
/// handle. For an accepted connection, that is the accept callback.
///
/// ```
/// use phaseloop::{Loop, inspect::Chain};
///
/// let lp = &mut Loop::new()?;
/// Chain::start(lp, 16)?;
/// lp.set_immediate(|lp| {
///     lp.next_tick(|lp| {
///         let chain = Chain::read(lp).unwrap();
///         assert_eq!(chain.steps().count(), 2);
///         println!("{chain}");
///     });
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone)]
pub struct Chain(Arc<Link>);

/// One callback in a [`Chain`].
///
/// ```
/// use phaseloop::{Loop, inspect::Chain};
///
/// let lp = &mut Loop::new()?;
/// Chain::start(lp, 16)?;
/// lp.set_immediate(|lp| {
///     let step = Chain::read(lp).unwrap().steps().next().unwrap();
///     assert_eq!((step.location.line(), step.times), (line!() - 2, 1));
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The line that scheduled it.
    pub location: &'static Location<'static>,
    /// How many callbacks in a row came from that line, each scheduling the next.
    pub times: u64,
}

#[derive(Clone)]
struct Link {
    step: Step,
    peer: Option<SocketAddr>,
    earlier: Option<Chain>,
    /// The links from here on. Up to twice `depth` are kept, so that cutting is rare.
    length: usize,
    depth: usize,
    was_cut: bool,
}

impl Chain {
    pub(crate) fn extend(
        cause: Option<&Self>,
        location: &'static Location<'static>,
        peer: Option<SocketAddr>,
        depth: usize,
    ) -> Self {
        let step = Step { location, times: 1 };
        let mut link = Link { step, peer, earlier: None, length: 1, depth, was_cut: false };
        if let Some(cause) = cause {
            link.peer = peer.or(cause.0.peer);
            link.was_cut = cause.0.was_cut;
            if cause.0.step.location == location {
                link.step.times += cause.0.step.times;
                link.earlier.clone_from(&cause.0.earlier);
            } else if cause.0.length < 2 * depth {
                link.earlier = Some(cause.clone());
            } else {
                (link.earlier, link.was_cut) = (cause.copy_nearest(depth), true);
            }
            link.length += link.earlier.as_ref().map_or(0, |earlier| earlier.0.length);
        }
        Self(Arc::new(link))
    }

    fn copy_nearest(&self, count: usize) -> Option<Self> {
        let nearest: Vec<_> = self.links().take(count).collect();
        nearest.into_iter().rev().zip(1..).fold(None, |earlier, (link, length)| {
            Some(Self(Arc::new(Link { earlier, length, ..*link })))
        })
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        iter::successors(Some(&*self.0), |link| link.earlier.as_ref().map(|chain| &*chain.0))
    }

    /// The callbacks, latest first.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        self.links().take(self.0.depth).map(|link| link.step)
    }

    /// Whether earlier steps were left out, to stay within the depth.
    pub fn is_truncated(&self) -> bool {
        self.0.was_cut || self.0.length > self.0.depth
    }

    /// The client's address, if the chain includes a callback of an accepted TCP connection. If
    /// there are several, this is the latest.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer
    }
}

/// An indented line for each step, to follow the first line of a report.
impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Step { location, times }) in self.steps().enumerate() {
            let lead = if position == 0 { "    in" } else { "\n    from" };
            write!(f, "{lead} a callback scheduled at {location}")?;
            if times > 1 {
                write!(f, " ({times} in a row)")?;
            }
        }
        if self.is_truncated() {
            f.write_str("\n    from earlier callbacks")?;
        }
        self.peer().map_or(Ok(()), |peer| write!(f, "\n    for the connection from {peer}"))
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.steps()).finish()
    }
}
