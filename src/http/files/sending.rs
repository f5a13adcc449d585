//! Sending a file a piece at a time, each fetched on the pool when the client has room for it.

use std::path::PathBuf;

use super::reading::{Piece, Reader};
use crate::http::BodyWriter;
use crate::work::Pool;
use crate::{Error, Loop};

/// What is left to send of a file.
pub(super) struct Rest {
    pub(super) reader: Reader,
    pub(super) name: PathBuf,
    pub(super) is_zero_copy: bool,
}

impl Rest {
    pub(super) fn send(mut self, lp: &mut Loop, writer: BodyWriter, piece: Piece) {
        match piece {
            Piece::Read(bytes) => writer.write_shared(lp, bytes),
            Piece::Loaded(part) => writer.write_file_part(lp, part),
        }
        if self.reader.is_done() {
            return writer.finish(lp);
        }
        writer.clone().write_then(lp, [], move |lp, has_room| {
            if has_room.is_ok() {
                let may_load = self.is_zero_copy && writer.sends_files(lp);
                let read = move |_: &_| match self.reader.next(may_load) {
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
