//! What is remembered of one file, to tell later whether it is still the same.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A device, and a number on it.
pub(super) type Inode = (u64, u64);

/// The inode of a directory or a regular file. Nothing else is worth a watch of its own.
pub(super) fn watchable(metadata: &Metadata) -> Option<Inode> {
    (metadata.is_dir() || metadata.is_file()).then(|| (metadata.dev(), metadata.ino()))
}

#[derive(Clone, Copy)]
pub(super) enum Evidence {
    Metadata,
    /// For file systems whose times are coarse, or cached.
    Contents,
}

/// A hash, since a tree may have millions of files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp(u64);

impl Stamp {
    pub(super) fn of(path: &Path, it: &Metadata, evidence: Evidence) -> Self {
        let mut hasher = DefaultHasher::new();
        [it.dev(), it.ino()].into_iter().for_each(|number| hasher.write_u64(number));
        [it.mode(), it.uid(), it.gid()].into_iter().for_each(|number| hasher.write_u32(number));
        // A directory's size and times follow its entries, which have stamps of their own.
        if !it.is_dir() {
            let times = [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()];
            times.into_iter().for_each(|number| hasher.write_i64(number));
            hasher.write_u64(it.size());
        }
        if it.is_file() && matches!(evidence, Evidence::Contents) {
            // A file that cannot be read is judged by the rest.
            let _ = hash_contents(path, &mut hasher);
        }
        Self(hasher.finish())
    }
}

fn hash_contents(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    while let bytes @ [_, ..] = file.fill_buf()? {
        hasher.write(bytes);
        let count = bytes.len();
        file.consume(count);
    }
    Ok(())
}
