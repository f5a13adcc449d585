//! Reading one version of a file, a piece at a time. These calls block.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{io, thread};

use crate::extend::FilePart;

/// How much is read at once, and so about how much memory a download takes.
const READ_BYTES: u64 = 256 * 1024;
/// How much of a file's end is compared, to tell one that was appended to from one written anew.
const TAIL_BYTES: u64 = 256;
/// An append changes a file's time before its length, and gets this long to finish.
const APPEND_TIME: Duration = Duration::from_millis(50);

pub(super) enum Piece {
    Read(Vec<u8>),
    Loaded(FilePart),
}

pub(super) struct Reader {
    file: File,
    left: Range<u64>,
    /// `None` if one read takes all that is wanted.
    version: Option<Version>,
}

impl Reader {
    pub(super) fn new(file: File, metadata: Metadata, part: Range<u64>) -> io::Result<Self> {
        let has_pieces = part.end - part.start > READ_BYTES;
        let version = has_pieces.then(|| Version::of(&file, metadata)).transpose()?;
        Ok(Self { file, left: part, version })
    }

    pub(super) fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// It is an error if the file has changed, other than by growing at its end.
    pub(super) fn next(&mut self, may_load: bool) -> io::Result<Piece> {
        let piece = self.fetch(may_load);
        // A write changes the file's time before its bytes, so this comes second.
        self.version.iter().try_for_each(|it| it.check(&self.file)).and(piece)
    }

    fn fetch(&mut self, may_load: bool) -> io::Result<Piece> {
        let left = self.left.end - self.left.start;
        if may_load
            && left > READ_BYTES
            && let Some(part) = FilePart::load(&self.file, self.left.clone())
        {
            self.left.start += part.size() as u64;
            return Ok(Piece::Loaded(part));
        }
        let bytes = read(&self.file, self.left.start, left.min(READ_BYTES))?;
        self.left.start += bytes.len() as u64;
        Ok(Piece::Read(bytes))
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
