//! Thread pools, for work that would block the loop.
//!
//! ```
//! let lp = &mut phaseloop::Loop::new()?;
//! lp.offload(
//!     |_| (1..=1_000_000u64).sum::<u64>(),
//!     |_, sum| {
//!         assert_eq!(sum?, 500_000_500_000);
//!         Ok(())
//!     },
//! );
//! lp.run()?;
//! # Ok::<(), phaseloop::Error>(())
//! ```

mod config;
mod job;
mod order;
mod pool;
mod workers;

pub use config::PoolConfig;
pub use job::{Cancellation, Job};
pub(crate) use order::{Access, Claim};
pub use pool::Pool;
pub(crate) use workers::Workers;
#[cfg(feature = "sim")]
pub(crate) use workers::simulated::{StandIn, StartedTask};
