//! What the way between two hosts is like.

use std::time::Duration;

/// The properties of the network path from one host to another.
///
/// ```
/// use phaseloop::Stream;
/// use phaseloop::sim::{Link, Sim};
/// use std::time::Duration;
///
/// let sim = Sim::new(0);
/// sim.set_default_link(Link::new().latency(Duration::from_millis(300)).bandwidth(125_000));
/// sim.host("ground", |_| {})?;
/// sim.client("ship", |lp| Stream::connect(lp, "ground:80", |_, conn| assert!(conn.is_err())))?;
/// sim.run()?;
/// // Even a refusal takes a round trip.
/// assert!(sim.elapsed() >= Duration::from_millis(600));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Link {
    pub(super) latency: Duration,
    pub(super) jitter: Duration,
    pub(super) bytes_per_second: Option<u64>,
    pub(super) loss_percent: f64,
    pub(super) buffer_bytes: usize,
}

impl Default for Link {
    fn default() -> Self {
        Self { latency: Duration::from_millis(1), ..Self::LOOPBACK }
    }
}

impl Link {
    pub(super) const LOOPBACK: Self = Self {
        latency: Duration::ZERO,
        jitter: Duration::ZERO,
        bytes_per_second: None,
        loss_percent: 0.0,
        buffer_bytes: 256 * 1024,
    };

    /// A reliable link, with 1 ms of latency.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a packet takes, one way.
    pub fn latency(mut self, latency: Duration) -> Self {
        self.latency = latency;
        self
    }

    /// Delays each packet by up to this much more. Datagrams then overtake each other.
    pub fn jitter(mut self, longest: Duration) -> Self {
        self.jitter = longest;
        self
    }

    /// The bandwidth that all traffic in one direction shares; unlimited by default.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn bandwidth(mut self, bytes_per_second: u64) -> Self {
        assert!(bytes_per_second > 0, "a link's bandwidth must be at least 1 byte a second");
        self.bytes_per_second = Some(bytes_per_second);
        self
    }

    /// The share of packets that are lost. A datagram is gone; TCP sends again after 200 ms.
    ///
    /// # Panics
    /// If it is not from 0 to 100.
    #[track_caller]
    pub fn loss(mut self, percent: f64) -> Self {
        assert!((0.0..=100.0).contains(&percent), "a link's loss must be from 0 to 100 percent");
        self.loss_percent = percent;
        self
    }

    /// How much a new connection can send before its peer reads; 256 KiB by default.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn buffer(mut self, bytes: usize) -> Self {
        assert!(bytes > 0, "a link's buffer must hold at least 1 byte");
        self.buffer_bytes = bytes;
        self
    }
}
