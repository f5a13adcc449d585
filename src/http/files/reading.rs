//! Reading one version of a file, a piece at a time. These calls block.
//!
//! A file's times cannot tell an append or a rename from a change to the bytes that were sent. So if
//! they have moved, those bytes are read again and their checksums compared, before the last piece goes.

use std::fs::File;
use std::io;
use std::mem;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use crc32fast::Hasher;

use super::cache::{Block, Cache, Piece, Stamp};

/// How much is read at once, and so about how much memory a download takes.
pub(super) const READ_BYTES: usize = 128 * 1024;
/// So that checking a large file does not keep a thread from other files.
const READS_PER_CHECK: usize = 16;

pub(super) struct Reader {
    file: File,
    stamp: Stamp,
    may_keep: bool,
    part: Range<u64>,
    /// What the stage has yet to read.
    left: Range<u64>,
    sum: Hasher,
    stage: Stage,
}

enum Stage {
    Fetching,
    Checking { last: Bytes, fetched_sum: u32 },
    Done,
}

impl Reader {
    pub(super) fn new(file: File, stamp: Stamp, may_keep: bool, part: Range<u64>) -> Self {
        let stage = if part.is_empty() { Stage::Done } else { Stage::Fetching };
        Self { file, stamp, may_keep, left: part.clone(), part, sum: Hasher::new(), stage }
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    /// It gives no bytes while a check goes on. It is an error if the pieces are not of one version.
    pub(super) fn next(&mut self, cache: &Cache) -> io::Result<Bytes> {
        match mem::replace(&mut self.stage, Stage::Done) {
            Stage::Fetching => self.fetch(cache),
            Stage::Checking { last, fetched_sum } => self.check(last, fetched_sum),
            Stage::Done => Ok(Bytes::new()),
        }
    }

    fn fetch(&mut self, cache: &Cache) -> io::Result<Bytes> {
        let Piece { bytes, sum } = match self.find_kept(cache) {
            Some(kept) => kept,
            None => Piece::of(read(&self.file, self.next_run())?.into()),
        };
        self.left.start += bytes.len() as u64;
        self.sum.combine(&sum);
        if !self.left.is_empty() {
            self.stage = Stage::Fetching;
        } else if Stamp::of(&self.file.metadata()?) != self.stamp {
            self.left = self.part.clone();
            let fetched_sum = mem::take(&mut self.sum).finalize();
            return self.check(bytes, fetched_sum);
        }
        Ok(bytes)
    }

    fn check(&mut self, last: Bytes, fetched_sum: u32) -> io::Result<Bytes> {
        for _ in 0..READS_PER_CHECK {
            let run = self.next_run();
            self.left.start = run.end;
            self.sum.update(&read(&self.file, run)?);
            if self.left.is_empty() {
                let is_same = self.sum.clone().finalize() == fetched_sum;
                return is_same.then_some(last).ok_or_else(changed);
            }
        }
        self.stage = Stage::Checking { last, fetched_sum };
        Ok(Bytes::new())
    }

    fn next_run(&self) -> Range<u64> {
        self.left.start..self.left.end.min(self.left.start + READ_BYTES as u64)
    }

    fn find_kept(&self, cache: &Cache) -> Option<Piece> {
        let block = self.may_keep.then(|| Block::at(self.stamp, self.left.start))?;
        let (Range { start, end }, run) = (block.range(), self.next_run());
        let all = cache.get(block, run.end - run.start, || read(&self.file, start..end).ok())?;
        let wanted = (self.left.start - start) as usize..(self.left.end.min(end) - start) as usize;
        Some(if wanted.len() == all.bytes.len() { all } else { Piece::of(all.bytes.slice(wanted)) })
    }
}

fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    match file.read_exact_at(&mut bytes, range.start) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(changed()),
        outcome => outcome.map(|()| bytes),
    }
}

fn changed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the file was changed while it was being sent")
}

pub(super) fn is_change(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}
