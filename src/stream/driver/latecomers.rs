//! Telling of writes that come after the loop, and not the program, has closed their stream.
//!
//! At the end of input, nothing shows whether the peer has gone, nor that a reply is coming.

use std::collections::{BTreeSet, VecDeque};

use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Loop, Serial};
use crate::stream::connection::Stream;

/// A line is reported only once, so it is enough that one of its replies comes within this many
/// closes.
const REMEMBERED: usize = 4096;

#[derive(Clone, Copy)]
pub(super) enum Cause {
    EndOfInput,
    /// It is noted only for a standard stream or a file.
    Scope,
}

#[derive(Default)]
struct Latecomers {
    closed: VecDeque<(Serial, Cause)>,
    reported: BTreeSet<Site>,
}

impl Stream {
    /// Closes a stream whose input has ended, though nobody has said that its output has.
    pub(super) fn close_unasked(self, lp: &mut Loop) {
        self.note_closed_by(lp, Cause::EndOfInput);
        self.close(lp);
    }

    pub(super) fn note_closed_by(self, lp: &mut Loop, cause: Cause) {
        let Latecomers { closed, .. } = lp.singleton();
        if closed.len() == REMEMBERED {
            closed.pop_front();
        }
        closed.push_back((self.id.serial, cause));
    }

    /// The line at `site` has written `count` bytes to a stream that has gone.
    #[cold]
    pub(super) fn note_late_write(self, lp: &mut Loop, count: usize, site: Site) {
        let Latecomers { closed, reported } = lp.singleton();
        if count > 0
            && !reported.contains(&site)
            && let Some(&(_, cause)) = closed.iter().rfind(|it| it.0 == { self.id.serial })
        {
            reported.insert(site);
            let why = match cause {
                Cause::EndOfInput => {
                    "it closed at the end of its input; `on_end` keeps it open for a late reply, \
                     and `is_closed` tells that it has gone"
                }
                Cause::Scope => "it closed with its scope",
            };
            let error = Error::new(ErrorKind::Closed, "write", "stream");
            lp.report_at(
                site,
                error.detail(format_args!("{count} bytes were not sent")).detail(why),
            );
        }
    }
}
