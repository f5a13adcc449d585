//! File system calls, which run on the loop's [file pool](crate::work::Pool::for_files).
//!
//! Each call returns a [`Job`], and its errors name the path.
//!
//! Calls run in parallel, except where their order matters. Within one loop:
//!
//! - Calls on the same path take effect and call back in the order that they were made, unless both
//!   only read.
//! - Calls on an open [`File`], and writes to its stream, count as calls on the path that it was
//!   opened with.
//! - A call waits for earlier changes to the directories above its path.
//! - Moving or removing a directory waits for earlier calls inside it.
//! - Listing a directory waits for earlier changes to its entries.
//!
//! Paths are compared by name, without following links.
//!
//! ```
//! use phaseloop::{Loop, fs};
//!
//! let lp = &mut Loop::new()?;
//! fs::read_to_string(lp, "Cargo.toml", |_, text| {
//!     assert!(text?.contains("phaseloop"));
//!     Ok(())
//! });
//! lp.run()?;
//! # Ok::<(), phaseloop::Error>(())
//! ```

mod file;
mod paths;
mod relay;
mod replace;
mod stdio;
mod streaming;

use std::{fmt, io};

pub use file::File;
pub use paths::{
    DirEntry, copy, create_dir, create_dir_all, list, metadata, read, read_to_string, remove_dir,
    remove_dir_all, remove_file, rename, replace, symlink_metadata, write,
};

use crate::error::Error;
use crate::runtime::{Loop, Outcome};
use crate::work::{Claim, Job, Pool};

/// The most that one call reads into memory, so that an endless file is an error.
const READ_LIMIT: u64 = 1 << 30;

#[track_caller]
fn run<T: Send + 'static, R: Outcome>(
    lp: &mut Loop,
    operation: &'static str,
    subject: impl fmt::Display,
    claims: impl Into<Vec<Claim>>,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
    callback: impl FnOnce(&mut Loop, Result<T, Error>) -> R + 'static,
) -> Job {
    let (subject, claims) = (subject.to_string(), claims.into());
    claims.iter().for_each(|claim| streaming::hand_over_queues(lp, claim));
    Pool::for_files(lp).run_in_order(
        lp,
        claims,
        |_| work(),
        move |lp, outcome| {
            let outcome = outcome.map_err(|error| error.about(operation, &subject));
            callback(
                lp,
                outcome.and_then(|done| done.map_err(|e| Error::io(operation, subject, e))),
            )
        },
    )
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, "one call reads at most 1 GiB; use a stream")
}
