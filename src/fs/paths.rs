//! The calls that take a path.

use std::ffi::OsString;
use std::fs::{self, FileType, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{READ_LIMIT, run, too_large};
use crate::error::Error;
use crate::runtime::{Loop, Outcome};
use crate::work::{Access, Claim, Job};

/// One name in a directory.
///
/// ```
/// use phaseloop::{Loop, fs};
///
/// let directory = tempfile::tempdir()?;
/// std::fs::write(directory.path().join("notes.txt"), "")?;
///
/// let lp = &mut Loop::new()?;
/// fs::list(lp, directory.path(), |_, entries| {
///     let entry = &entries.unwrap()[0];
///     assert!(entry.name == "notes.txt" && entry.file_type.is_file());
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DirEntry {
    /// The name alone.
    pub name: OsString,
    /// The directory's path with the name after it.
    pub path: PathBuf,
    /// What it is. A symbolic link is not followed.
    pub file_type: FileType,
}

fn read_whole(path: PathBuf) -> io::Result<Vec<u8>> {
    let file = fs::File::open(path)?;
    let size = file.metadata()?.len();
    if size > READ_LIMIT {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(READ_LIMIT + 1).read_to_end(&mut bytes)? as u64 > READ_LIMIT {
        return Err(too_large());
    }
    Ok(bytes)
}

fn read_text(path: PathBuf) -> io::Result<String> {
    String::from_utf8(read_whole(path)?)
        .map_err(|e| io::Error::new(io::ErrorKind::InvalidData, e.utf8_error()))
}

fn list_sorted(path: PathBuf) -> io::Result<Vec<DirEntry>> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok(DirEntry { name: entry.file_name(), path: entry.path(), file_type: entry.file_type()? })
    };
    let mut entries = fs::read_dir(path)?.map(describe).collect::<io::Result<Vec<_>>>()?;
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

macro_rules! on_one_path {
    ($($(#[$doc:meta])* $name:ident($operation:literal, $access:ident, $work:path) -> $output:ty;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<R: Outcome>(
            lp: &mut Loop,
            path: impl AsRef<Path>,
            callback: impl FnOnce(&mut Loop, Result<$output, Error>) -> R + 'static,
        ) -> Job {
            let path = path.as_ref().to_owned();
            let claim = Claim::new(Access::$access, &path);
            run(lp, $operation, format!("{path:?}"), [claim], move || $work(path), callback)
        }
    )*};
}

on_one_path! {
    /// Reads a whole file of up to 1 GiB.
    read("read", Read, read_whole) -> Vec<u8>;
    /// Reads a whole UTF-8 file of up to 1 GiB.
    read_to_string("read", Read, read_text) -> String;
    /// Describes a path, following symbolic links.
    metadata("inspect", Read, fs::metadata) -> Metadata;
    /// Describes a path, without following a symbolic link at its end.
    symlink_metadata("inspect", Read, fs::symlink_metadata) -> Metadata;
    /// Lists a directory, sorted by name.
    list("list", List, list_sorted) -> Vec<DirEntry>;
    /// Makes a directory.
    create_dir("create directory", Change, fs::create_dir) -> ();
    /// Makes a directory and its missing parents. It may exist already.
    create_dir_all("create directory", Change, fs::create_dir_all) -> ();
    /// Removes a file or a symbolic link.
    remove_file("remove", Change, fs::remove_file) -> ();
    /// Removes an empty directory.
    remove_dir("remove directory", Move, fs::remove_dir) -> ();
    /// Removes a directory and all that is in it.
    remove_dir_all("remove directory", Move, fs::remove_dir_all) -> ();
}

/// Creates or truncates a file, and writes `contents` to it.
#[track_caller]
pub fn write<R: Outcome>(
    lp: &mut Loop,
    path: impl AsRef<Path>,
    contents: impl Into<Vec<u8>>,
    callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
) -> Job {
    let (path, contents) = (path.as_ref().to_owned(), contents.into());
    let claim = Claim::new(Access::Change, &path);
    run(lp, "write", format!("{path:?}"), [claim], move || fs::write(path, contents), callback)
}

/// Writes a file atomically and durably. A reader always sees either the old contents or the new
/// ones, even after a crash.
///
/// An existing file keeps its permissions, and its owner and group where the system allows. A
/// symbolic link to it keeps pointing at it; another hard link keeps the old contents.
#[track_caller]
pub fn replace<R: Outcome>(
    lp: &mut Loop,
    path: impl AsRef<Path>,
    contents: impl Into<Vec<u8>>,
    callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
) -> Job {
    let (path, contents) = (path.as_ref().to_owned(), contents.into());
    run(
        lp,
        "replace",
        format!("{path:?}"),
        [Claim::new(Access::Change, &path)],
        move || super::replace::atomically(&path, &contents),
        callback,
    )
}

/// Moves `from` to `to`, replacing a file that is there.
#[track_caller]
pub fn rename<R: Outcome>(
    lp: &mut Loop,
    from: impl AsRef<Path>,
    to: impl AsRef<Path>,
    callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
) -> Job {
    let (from, to) = (from.as_ref().to_owned(), to.as_ref().to_owned());
    let claims = [&from, &to].map(|path| Claim::new(Access::Move, path));
    run(lp, "rename", format!("{from:?} to {to:?}"), claims, move || fs::rename(from, to), callback)
}

/// Copies a file's contents and permissions, and gives the number of bytes.
#[track_caller]
pub fn copy<R: Outcome>(
    lp: &mut Loop,
    from: impl AsRef<Path>,
    to: impl AsRef<Path>,
    callback: impl FnOnce(&mut Loop, Result<u64, Error>) -> R + 'static,
) -> Job {
    let (from, to) = (from.as_ref().to_owned(), to.as_ref().to_owned());
    let claims = [Claim::new(Access::Read, &from), Claim::new(Access::Change, &to)];
    run(
        lp,
        "copy",
        format!("{from:?} to {to:?}"),
        claims,
        move || copy_to_another(&from, &to),
        callback,
    )
}

/// std would empty a file that is copied onto itself.
fn copy_to_another(from: &Path, to: &Path) -> io::Result<u64> {
    use std::os::unix::fs::MetadataExt;
    let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino()));
    if identity(to).ok() == Some(identity(from)?) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "they are the same file"));
    }
    fs::copy(from, to)
}
