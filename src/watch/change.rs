//! What a watcher reports.

use std::path::PathBuf;

/// What happened. Paths begin with the path that is watched, as it was given.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::watch::{Change, FileWatcher};
///
/// let directory = tempfile::tempdir()?;
/// let lock = directory.path().join("lock");
/// std::fs::write(&lock, "")?;
///
/// let lp = &mut Loop::new()?;
/// FileWatcher::start(lp, &lock, |lp, watcher, change| {
///     if let Change::Removed(path) = change {
///         assert!(path.ends_with("lock"));
///         watcher.close(lp);
///     }
/// })?;
/// std::fs::remove_file(lock)?;
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It was created, written, renamed into place or given new metadata. One save may be
    /// reported several times.
    Changed(PathBuf),
    /// It was removed or renamed away.
    Removed(PathBuf),
    /// Changes were missed, because too many came at once. Look at everything again.
    Rescan,
}
