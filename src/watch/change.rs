//! What a watcher reports.

use std::path::PathBuf;

/// A change that a watcher reports. Each path starts with the watched path, exactly as you gave it.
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
    /// The path can no longer be reached. Either the path or a parent directory was removed,
    /// renamed or made inaccessible, or a symbolic link on the way dangles or loops.
    Removed(PathBuf),
    /// Changes were missed, because too many came at once. Look at everything again.
    Rescan,
}
