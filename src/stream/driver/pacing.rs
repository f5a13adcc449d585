//! Back-pressure for filters, which read a file or a pipe and write from their read callbacks.
//!
//! Sockets are left out on both sides, or one slow party would hold up all who share it. So is a
//! child's input, since the child may be waiting for its output to be read.

use crate::runtime::Loop;
use crate::stream::connection::{Connection, Stream};
use crate::stream::machine::Consumer;

impl Stream {
    pub(crate) fn pace_writers(self, lp: &mut Loop) {
        self.get_mut(lp).into_iter().for_each(|it| it.hooks.edit().held_writers = Some(Vec::new()));
    }

    /// After a flush. If it is full, the stream whose callback has just ended waits for it.
    pub(super) fn hold_writer(self, lp: &mut Loop) {
        if !self.get(lp).is_some_and(|it| it.hooks.held_writers.is_some() && it.machine.is_full()) {
            return;
        }
        let served = lp.dispatch.served().and_then(|served| lp.registry.at(served.slot));
        let Some(writer) = served.map(|(id, _)| Self { id }).filter(|&it| it != self) else {
            return;
        };
        let is_filter = |it: &&mut Connection| {
            it.machine.is_served && !it.is_socket() && it.machine.consumer() == Consumer::Callback
        };
        if let Some(it) = writer.get_mut(lp).filter(is_filter) {
            it.machine.set_sink_full(true);
            let held = self.get_mut(lp).and_then(|it| it.hooks.edit().held_writers.as_mut());
            held.into_iter().for_each(|held| held.push(writer));
        }
    }

    pub(super) fn release_writers(self, lp: &mut Loop) {
        let held = self.get_mut(lp).and_then(|it| it.hooks.edited()?.held_writers.as_mut());
        for writer in held.map(std::mem::take).unwrap_or_default() {
            if writer.get(lp).is_some_and(|it| it.machine.consumer() == Consumer::FullCallback) {
                writer.change(lp, |machine| machine.set_sink_full(false));
            }
        }
    }
}
