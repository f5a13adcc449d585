//! Finding a file inside a folder, and nowhere else. These calls block.

use std::fs::{File, FileType};
use std::io;
use std::path::{Component, Path, PathBuf};

const INDEX: &str = "index.html";

pub(super) struct Folder {
    pub(super) root: PathBuf,
    pub(super) shows_dot_files: bool,
}

pub(super) enum Found {
    /// With the name that it was asked for by, which decides its type.
    File(File, PathBuf),
    /// It has an index, and was asked for without a final slash.
    Folder,
}

impl Folder {
    /// What may not be served is not found, so that a client cannot tell the two apart. An index is served
    /// only under a final slash, which its relative links need.
    pub(super) fn find(&self, path: &str, is_under_slash: bool) -> io::Result<Found> {
        let mut name = PathBuf::from(path);
        // A file has one spelling, so that no other gets round a route that guards it.
        let is_roundabout = path.contains("//") || path.split('/').any(|part| part == ".");
        if is_roundabout || path.contains('\0') || !self.may_serve(&name) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let (mut real, mut kind) = self.resolve(&name)?;
        let is_folder = kind.is_dir();
        if is_folder {
            name.push(INDEX);
            (real, kind) = self.resolve(&name)?;
        }
        // Opening a pipe would wait for a writer.
        if !kind.is_file() || (path.ends_with('/') && !is_folder) {
            return Err(io::ErrorKind::NotFound.into());
        } else if is_folder && !is_under_slash {
            return Ok(Found::Folder);
        }
        Ok(Found::File(File::open(real)?, name))
    }

    /// Follows links, and holds where they lead to the same rules.
    fn resolve(&self, name: &Path) -> io::Result<(PathBuf, FileType)> {
        if let Some(found) = self.without_links(name) {
            return Ok(found);
        }
        // It is resolved each time, since a deployment may point a link at a new folder.
        let root = self.root.canonicalize().map_err(io::Error::other)?;
        let real = root.join(name).canonicalize().ok();
        let is_inside =
            |real: &PathBuf| real.strip_prefix(&root).is_ok_and(|it| self.may_serve(it));
        let found = real.filter(is_inside).and_then(|real| Some((real.metadata().ok()?, real)));
        found.map(|(it, real)| (real, it.file_type())).ok_or(io::ErrorKind::NotFound.into())
    }

    /// A name with no link in it is inside the root, wherever that is. This takes a system call for
    /// each of its own parts, and none for the root's.
    fn without_links(&self, name: &Path) -> Option<(PathBuf, FileType)> {
        let (mut real, mut kind) = (self.root.clone(), None);
        // An empty root is not the current folder. And HFS+ ignores some characters, even before a dot.
        if real.as_os_str().is_empty() || !name.as_os_str().is_ascii() {
            return None;
        }
        for part in name.components() {
            real.push(part);
            kind = Some(real.symlink_metadata().ok().filter(|it| !it.is_symlink())?.file_type());
        }
        Some((real, kind?))
    }

    fn may_serve(&self, name: &Path) -> bool {
        name.components().all(|part| match part {
            Component::Normal(part) => {
                self.shows_dot_files || !part.as_encoded_bytes().starts_with(b".")
            }
            _ => false,
        })
    }
}
