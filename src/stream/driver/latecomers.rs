//! Telling of replies that come after the end of input has closed their stream.
//!
//! Nothing shows whether such a peer had gone or was still listening, nor that a reply was coming.

use std::collections::{BTreeSet, VecDeque};

use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Loop, Serial};
use crate::stream::connection::Stream;

/// A line is reported only once, so it is enough that one of its replies comes within this many closes.
const REMEMBERED: usize = 4096;

#[derive(Default)]
struct Latecomers {
    closed: VecDeque<Serial>,
    reported: BTreeSet<Site>,
}

impl Stream {
    /// Closes a stream whose input has ended, though nobody has said that its output has.
    pub(super) fn close_unasked(self, lp: &mut Loop) {
        let Latecomers { closed, .. } = lp.singleton();
        if closed.len() == REMEMBERED {
            closed.pop_front();
        }
        closed.push_back(self.id.serial);
        self.close(lp);
    }

    /// The line at `site` has written `count` bytes to a stream that has gone.
    #[cold]
    pub(super) fn note_late_write(self, lp: &mut Loop, count: usize, site: Site) {
        let Latecomers { closed, reported } = lp.singleton();
        if count > 0 && !reported.contains(&site) && closed.contains(&{ self.id.serial }) {
            reported.insert(site);
            let error = Error::new(ErrorKind::Closed, "write", "stream")
                .detail(format_args!("{count} bytes were not sent"))
                .detail("it closed when its peer finished sending")
                .detail("`on_end` keeps it open for a late reply, and `is_closed` tells that it has gone");
            lp.report(site, error);
        }
    }
}
