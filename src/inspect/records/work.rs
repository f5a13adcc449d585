//! What the loop is doing.

use std::net::SocketAddr;
use std::time::Duration;

use crate::chain::Chain;
use crate::failure::Site;
use crate::inspect::client::Client;
use crate::runtime::{Phase, Scope};
use crate::time::Instant;

/// The [kind](Running::kind) of a drop.
pub(crate) const DROP: &str = "drop";

/// A callback that is running, or a drop that counts as one.
pub(crate) struct Running {
    /// Its place among the callbacks that the inspector has seen.
    pub(crate) number: u64,
    pub(crate) kind: &'static str,
    pub(crate) site: Site,
    pub(crate) scope: Scope,
    pub(crate) phase: Option<Phase>,
    pub(crate) client: Option<Client>,
    /// The client's address, or else that of the other end of its stream.
    pub(crate) peer: Option<SocketAddr>,
    /// How many callbacks it runs inside.
    pub(crate) depth: usize,
    pub(crate) chain: Option<Chain>,
    /// The number of the callback that scheduled it, or called it.
    pub(crate) caused_by: Option<u64>,
}

/// The part of a run that the loop is in.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    /// `None` is the set-up, which lasts until the first phase of a run.
    pub(crate) phase: Option<Phase>,
    pub(crate) turn: u64,
    pub(crate) began: Instant,
    pub(crate) waited: Duration,
    /// It has polled or called back. Timing the empty phases would cost more than they take.
    pub(crate) has_worked: bool,
}

impl Stretch {
    pub(crate) fn new(phase: Option<Phase>, turn: u64, began: Instant) -> Self {
        Self { phase, turn, began, waited: Duration::ZERO, has_worked: false }
    }
}
