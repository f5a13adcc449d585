//! A loop's settings.

/// The settings for a [`Loop`](crate::Loop).
///
/// ```
/// // A loop for tests: an hour passes at once, and no failed assertion is swallowed.
/// let lp = &mut phaseloop::Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
/// let (start, hour) = (lp.now(), std::time::Duration::from_secs(3600));
/// lp.set_timeout(hour, move |lp| assert_eq!(lp.now() - start, hour));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LoopBuilder {
    pub(super) virtual_clock: bool,
    pub(super) seed: Option<u64>,
    pub(super) propagate_panics: bool,
    pub(super) microtask_budget: usize,
    pub(super) queue_limit: usize,
    pub(super) timeout_chain_limit: u32,
}

/// Table indexes are 32 bits wide, and the highest are taken as markers.
const LARGEST_QUEUE_LIMIT: usize = 1 << 31;

impl Default for LoopBuilder {
    fn default() -> Self {
        Self {
            virtual_clock: false,
            seed: None,
            propagate_panics: false,
            microtask_budget: 1_000_000,
            queue_limit: 1 << 24,
            timeout_chain_limit: 100,
        }
    }
}

impl LoopBuilder {
    /// Runs on a clock that jumps to the next timer whenever the loop would wait for it.
    ///
    /// Sockets stay real. The clock does not wait for other threads or processes. While the loop
    /// is too busy to wait, only [`run_for`](crate::Loop::run_for) moves it.
    pub fn virtual_clock(mut self, on: bool) -> Self {
        self.virtual_clock = on;
        self
    }

    /// Seeds [`Loop::random`](crate::Loop::random). By default the seed is 0 on a virtual clock, and otherwise differs
    /// from loop to loop.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Makes a panic in any scope leave [`run`](crate::Loop::run), and not only one in the root scope.
    /// Switch it on in tests, so that a failed assertion in a callback fails the test.
    pub fn propagate_panics(mut self, on: bool) -> Self {
        self.propagate_panics = on;
        self
    }

    /// Sets how many ticks and microtasks may run in a row; a million by default.
    ///
    /// Past that limit, the [error hook](crate::Loop::on_error) gets a report with the line that
    /// queued the next one. The rest run in the next turn, and none is dropped.
    pub fn microtask_budget(mut self, callbacks: usize) -> Self {
        self.microtask_budget = callbacks;
        self
    }

    /// The most entries in each callback queue, in the handle table and in the scope tree;
    /// 2²⁴ by default. A scope that adds one more fails with [`QueueFull`](crate::ErrorKind::QueueFull).
    pub fn queue_limit(mut self, entries: usize) -> Self {
        self.queue_limit = entries;
        self
    }

    /// Sets how many timeouts or sleeps may fire one after another in a scope that has finished;
    /// 100 by default. This keeps a heartbeat that sets itself again from outliving its client for
    /// ever.
    ///
    /// The next timeout is dropped, and the [error hook](crate::Loop::on_error) gets one report for
    /// the line that set it. Work in [`detached`](crate::Loop::detached) has no such limit.
    pub fn timeout_chain_limit(mut self, links: u32) -> Self {
        self.timeout_chain_limit = links;
        self
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self { microtask_budget: 0, .. } => Err("microtask_budget must be at least 1"),
            Self { timeout_chain_limit: 0, .. } => Err("timeout_chain_limit must be at least 1"),
            Self { queue_limit: 1..=LARGEST_QUEUE_LIMIT, .. } => Ok(()),
            _ => Err("queue_limit must be from 1 to 2^31"),
        }
    }
}
