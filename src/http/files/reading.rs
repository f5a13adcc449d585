//! Reading one version of a file, a piece at a time. These calls block.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;

use super::cache::{Cache, Stamp};

/// How much is read at once, and so about how much memory a download takes.
pub(super) const READ_BYTES: usize = 128 * 1024;
/// How much of a file's end is compared, to tell one that was appended to from one written anew.
const TAIL_BYTES: u64 = 256;
/// An append changes a file's time before its length, and gets this long to finish.
const APPEND_TIME: Duration = Duration::from_millis(50);

pub(super) struct Reader {
    file: File,
    left: Range<u64>,
    stamp: Option<Stamp>,
    /// `None` if all that is wanted comes at once.
    version: Option<Version>,
}

impl Reader {
    pub(super) fn new(file: File, metadata: Metadata, part: Range<u64>) -> io::Result<Self> {
        let stamp = Stamp::of(&metadata);
        let has_pieces = part.end - part.start > READ_BYTES as u64;
        let version = has_pieces.then(|| Version::of(&file, metadata)).transpose()?;
        Ok(Self { file, left: part, stamp, version })
    }

    pub(super) fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// It is an error if the file has changed, other than by growing at its end.
    pub(super) fn next(&mut self, cache: &Cache) -> io::Result<Bytes> {
        let Range { start, end } = self.left;
        let wanted = (end - start).min(READ_BYTES as u64);
        let piece = match self.find_kept(cache, wanted) {
            Some(kept) => Ok(kept),
            None => read(&self.file, start, wanted).map(Bytes::from),
        };
        // A write changes the file's time before its bytes, so this comes second.
        let piece = self.version.iter().try_for_each(|it| it.check(&self.file)).and(piece)?;
        self.left.start += piece.len() as u64;
        Ok(piece)
    }

    fn find_kept(&self, cache: &Cache, wanted: u64) -> Option<Bytes> {
        let block = self.stamp.filter(|_| !self.is_done())?.block_at(self.left.start);
        if self.version.is_none() && self.left.end > block.start + block.len() {
            return None;
        }
        let all = cache.get(block, wanted, || read(&self.file, block.start, block.len()).ok())?;
        let place = |offset: u64| block.len().min(offset - block.start) as usize;
        Some(all.slice(place(self.left.start)..place(self.left.end)))
    }
}

/// A file as the head of the reply describes it.
struct Version {
    metadata: Metadata,
    tail: Vec<u8>,
}

impl Version {
    fn of(file: &File, metadata: Metadata) -> io::Result<Self> {
        Ok(Self { tail: read_tail(file, metadata.len())?, metadata })
    }

    fn check(&self, file: &File) -> io::Result<()> {
        if self.is_in(file)? {
            return Ok(());
        }
        thread::sleep(APPEND_TIME);
        let changed = || io::Error::other("the file was changed while it was being sent");
        self.is_in(file)?.then_some(()).ok_or_else(changed)
    }

    fn is_in(&self, file: &File) -> io::Result<bool> {
        let (was, is) = (&self.metadata, file.metadata()?);
        if is.len() > was.len() {
            return Ok(read_tail(file, was.len())? == self.tail);
        }
        Ok(is.len() == was.len() && is.modified().ok() == was.modified().ok())
    }
}

fn read_tail(file: &File, end: u64) -> io::Result<Vec<u8>> {
    read(file, end.saturating_sub(TAIL_BYTES), end.min(TAIL_BYTES))
}

fn read(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}
