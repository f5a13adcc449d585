//! Resolving a path one name at a time, to learn every name that its meaning depends on.

use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use super::stamp::{Inode, watchable};

/// Linux gives up after as many, and the other systems sooner.
const LINK_LIMIT: usize = 40;

pub(super) struct Route {
    path: PathBuf,
    /// For a relative path, the working directory at the start.
    base: Option<(Inode, PathBuf)>,
}

impl Route {
    /// Fails unless `path` can be followed from the root, and listed if it is a directory.
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        if path.canonicalize()?.is_dir() {
            path.read_dir()?;
        }
        let base = if path.is_relative() { Some(working_directory()?) } else { None };
        Ok(Self { path: path.to_owned(), base })
    }

    /// Gives where the path leads, without links. `visit` hears of each name on the way, the one
    /// at which it fails included, and of a directory before anything is looked up in it.
    pub(super) fn follow(
        &mut self,
        mut visit: impl FnMut(&Path, Option<Inode>),
    ) -> Option<PathBuf> {
        let (mut here, mut ahead, mut links) = (PathBuf::new(), self.absolute(), 0);
        loop {
            let mut names = ahead.components();
            match names.next() {
                // Events spell a name as it is stored, which matters where case does not.
                None => return here.canonicalize().ok(),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) => _ = here.pop(),
                Some(name) => here.push(name),
            }
            ahead = names.as_path().to_owned();
            let metadata = here.symlink_metadata().ok();
            visit(&here, metadata.as_ref().and_then(watchable));
            let metadata = metadata?;
            if metadata.is_symlink() && links < LINK_LIMIT {
                links += 1;
                ahead = fs::read_link(&here).ok()?.join(ahead);
                here.pop();
            } else if metadata.is_symlink() || !(metadata.is_dir() || ahead == Path::new("")) {
                return None;
            }
        }
    }

    fn absolute(&mut self) -> PathBuf {
        let Some(base) = &mut self.base else { return self.path.clone() };
        // A relative path means the same after the working directory has been renamed.
        if let Ok(now) = working_directory()
            && now.0 == base.0
        {
            *base = now;
        }
        base.1.join(&self.path)
    }
}

fn working_directory() -> io::Result<(Inode, PathBuf)> {
    let path = env::current_dir()?;
    Ok((watchable(&fs::metadata(".")?).ok_or(io::ErrorKind::NotFound)?, path))
}
