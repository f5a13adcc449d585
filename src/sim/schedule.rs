//! Whether the orders that the loop does not guarantee are fuzzed.

/// Whether a simulation varies the orders that the loop does not guarantee. With either setting,
/// pool jobs take [random times](super::Sim::set_job_time), and so can complete in any order.
///
/// ```
/// use phaseloop::Stream;
/// use phaseloop::sim::{Schedule, Sim};
/// use std::time::Duration;
///
/// let sim = Sim::new(0);
/// sim.set_schedule(Schedule::Orderly);
/// sim.host("server", |_| {})?;
/// let closed_port = (sim.address("server"), 80);
/// sim.client("client", |lp| Stream::connect(lp, closed_port, |_, _| {}))?;
/// sim.run()?;
/// assert_eq!(sim.elapsed(), Duration::from_millis(2));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedule {
    /// Ready sockets are served in any order, and reads and writes are split anywhere, with up to
    /// 200 µs between the pieces.
    #[default]
    Fuzzed,
    /// Sockets are served as they became ready, and nothing is added to a link's latency. This is
    /// for tests of exact times.
    Orderly,
}
