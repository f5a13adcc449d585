//! Child processes.
//!
//! ```
//! use phaseloop::{Loop, process};
//! use std::process::Command;
//!
//! let lp = &mut Loop::new()?;
//! process::output(lp, Command::new("echo").arg("hello"), 1024, |_, output| {
//!     assert_eq!(output?.stdout, b"hello\n");
//!     Ok(())
//! })?;
//! lp.run()?;
//! # Ok::<(), phaseloop::Error>(())
//! ```

mod child;
mod obstacle;
mod output;

pub use child::Child;
pub use output::output;
