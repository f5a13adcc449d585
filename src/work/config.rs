//! A pool's settings.

use crate::error::{Error, ErrorKind};

/// The size of a [`Pool`](super::Pool).
///
/// ```
/// use phaseloop::work::{Pool, PoolConfig};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let serial = Pool::new(lp, "serial", PoolConfig::new().threads(1).queue_limit(100))?;
/// for _ in 0..10 {
///     serial.run(lp, |_| {}, |_, done| Ok(done?));
/// }
/// assert_eq!(serial.threads(lp), Some(1));
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolConfig {
    pub(super) threads: usize,
    pub(super) queue_limit: usize,
    pub(super) replacements: usize,
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self { threads: 4, queue_limit: 65_536, replacements: 16 }
    }
}

impl PoolConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many jobs run at once; 4 by default.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// How many jobs may wait for a thread; 65,536 by default. One more fails with
    /// [`ErrorKind::QueueFull`].
    pub fn queue_limit(mut self, jobs: usize) -> Self {
        self.queue_limit = jobs;
        self
    }

    /// How many extra threads may run at a time to replace threads that are stuck in a job; 16 by
    /// default.
    pub fn replacements(mut self, threads: usize) -> Self {
        self.replacements = threads;
        self
    }

    pub(super) fn check(self, name: &str) -> Result<Self, Error> {
        if self.threads == 0 {
            let error =
                Error::new(ErrorKind::InvalidInput, "configure", format_args!("pool {name:?}"));
            return Err(error.detail("threads must be at least 1"));
        }
        Ok(self)
    }
}
