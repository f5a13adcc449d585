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
    /// It was created, written, replaced or given new metadata, or the path now leads to another
    /// file.
    Changed(PathBuf),
    /// The path leads nowhere: it or a directory on the way was removed, renamed or closed to this
    /// process, or a link dangles or loops.
    Removed(PathBuf),
    /// Changes were missed, because too many came at once. Look at everything again.
    Rescan,
}
