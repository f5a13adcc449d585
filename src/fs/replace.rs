//! Replacing a file's contents in one step.
//!
//! tempfile would only name the draft and remove it after a failure. For that it adds rustix and its
//! dependencies to every build, and hides the system's error number when the draft cannot be made.
//! It does not follow links, keep the owner and mode, or sync.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{self, Path, PathBuf};

pub(super) fn atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (target, old) = match fs::metadata(path) {
        Ok(old) if old.is_file() => (fs::canonicalize(path)?, Some(old)),
        Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(_) => {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => (behind_links(path)?, None),
        Err(error) => return Err(error),
    };
    let folder = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
    // Opened first, so that a refusal leaves the old contents.
    let opened_folder = File::open(folder)?;
    let draft = folder.join(format!(".{:016x}.tmp", RandomState::new().hash_one(())));
    // A private file's new contents are private from the start.
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
    fill(file, contents, old).and_then(|()| fs::rename(&draft, &target)).inspect_err(|_| {
        // The error that matters is the one being returned.
        let _ = fs::remove_file(&draft);
    })?;
    opened_folder.sync_all()
}

/// Where a missing file would be created, if `path` is a link to it.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    Ok(path)
}

fn fill(mut file: File, contents: &[u8], old: Option<Metadata>) -> io::Result<()> {
    file.write_all(contents)?;
    if let Some(old) = old {
        // Only a privileged process may give a file away; for others it becomes their own.
        // They can still keep its group, if they are in it.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&file, None, Some(old.gid())));
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()
}
