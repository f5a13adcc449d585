//! Finding a file inside a folder, and nowhere else. These calls block.

use std::fs::File;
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
        // It is resolved each time, since a deployment may point a link at a new folder.
        let root = self.root.canonicalize().map_err(io::Error::other)?;
        let mut name = PathBuf::from(path);
        // A file has one spelling, so that no other gets round a route that guards it.
        let is_roundabout = path.contains("//") || path.split('/').any(|part| part == ".");
        if is_roundabout || path.contains('\0') || !self.may_serve(&name) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let mut real = self.resolve(&root, &name)?;
        let is_folder = real.is_dir();
        if is_folder {
            name.push(INDEX);
            real = self.resolve(&root, &name)?;
        }
        // Opening a pipe would wait for a writer.
        if !real.is_file() || (path.ends_with('/') && !is_folder) {
            return Err(io::ErrorKind::NotFound.into());
        } else if is_folder && !is_under_slash {
            return Ok(Found::Folder);
        }
        Ok(Found::File(File::open(real)?, name))
    }

    /// Follows links, and holds where they lead to the same rules.
    fn resolve(&self, root: &Path, name: &Path) -> io::Result<PathBuf> {
        let real = root.join(name).canonicalize().map_err(|_| io::ErrorKind::NotFound)?;
        let is_inside = real.strip_prefix(root).is_ok_and(|inside| self.may_serve(inside));
        if is_inside { Ok(real) } else { Err(io::ErrorKind::NotFound.into()) }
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
