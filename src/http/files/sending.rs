//! Sending a file a piece at a time, each fetched on the pool when the client has room for it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::extend::FilePart;
use crate::http::BodyWriter;
use crate::work::Pool;
use crate::{Error, Loop};

/// How much is read at once, and so about how much memory a download takes.
const READ_BYTES: u64 = 128 * 1024;

pub(super) enum Piece {
    Read(Vec<u8>),
    Loaded(FilePart),
}

/// What is left to send of a file.
pub(super) struct Rest {
    pub(super) file: File,
    pub(super) name: PathBuf,
    pub(super) part: Range<u64>,
}

impl Rest {
    /// It is an error if the file no longer has these bytes. It blocks.
    pub(super) fn read(&mut self, sends_files: bool) -> io::Result<Piece> {
        let left = self.part.end - self.part.start;
        if sends_files
            && left > READ_BYTES
            && let Some(part) = FilePart::load(&self.file, self.part.clone())
        {
            self.part.start += part.size() as u64;
            return Ok(Piece::Loaded(part));
        }
        let mut bytes = vec![0; left.min(READ_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, self.part.start)?;
        self.part.start += bytes.len() as u64;
        Ok(Piece::Read(bytes))
    }

    pub(super) fn send(mut self, lp: &mut Loop, writer: BodyWriter, piece: Piece) {
        match piece {
            Piece::Read(bytes) => writer.write(lp, bytes),
            Piece::Loaded(part) => writer.write_file_part(lp, part),
        }
        if self.part.is_empty() {
            return writer.finish(lp);
        }
        writer.clone().write_then(lp, [], move |lp, has_room| {
            if has_room.is_ok() {
                let sends_files = writer.sends_files(lp);
                let read = move |_: &_| match self.read(sends_files) {
                    Ok(piece) => Ok((self, piece)),
                    Err(why) => Err(Error::io("serve", self.name.display(), why)),
                };
                Pool::for_files(lp).run(lp, read, |lp, read| {
                    let (this, piece) = read??;
                    this.send(lp, writer, piece);
                    Ok(())
                });
            }
        });
    }
}
