//! Sending a file a piece at a time, each fetched on the pool when the client has room for it.

use std::path::PathBuf;

use bytes::Bytes;

use super::cache::Cache;
use super::reading::{READ_BYTES, Reader};
use crate::http::{BodyWriter, Site};
use crate::work::Pool;
use crate::{Error, Failure, Loop};

/// What is left to send of a file.
pub(super) struct Rest {
    pub(super) fetched: Bytes,
    pub(super) reader: Reader,
    pub(super) path: PathBuf,
    pub(super) site: Site,
}

impl Rest {
    pub(super) fn send(mut self, lp: &mut Loop, writer: BodyWriter) {
        let mut count = self.fetched.len();
        if count > READ_BYTES && !writer.can_spare(lp, count) {
            count = READ_BYTES;
        }
        writer.write_shared(lp, self.fetched.split_to(count));
        if self.fetched.is_empty() && self.reader.is_done() {
            return writer.finish(lp);
        }
        writer.clone().write_then(lp, [], move |lp, has_room| match has_room {
            Ok(()) if self.fetched.is_empty() => self.fetch(lp, writer),
            Ok(()) => self.send(lp, writer),
            Err(_) => {}
        });
    }

    fn fetch(mut self, lp: &mut Loop, writer: BodyWriter) {
        let (cache, site) = (Cache::of(lp), self.site);
        let read = move |_: &_| match self.reader.next(&cache) {
            Ok(fetched) => Ok(Self { fetched, ..self }),
            Err(why) => Err(Error::io("serve", self.path.display(), why)),
        };
        Pool::for_files(lp).run(lp, read, move |lp, read| {
            read?.map_err(|error| Failure::at(site, error))?.send(lp, writer);
            Ok(())
        });
    }
}
