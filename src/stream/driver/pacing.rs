//! Back-pressure for filters, which read a file or a pipe and write from their read callbacks.
//!
//! Sockets are left out on both sides, or one slow party would hold up all who share it. It sets in
//! late, since whoever reads the output may be waiting to finish writing the input.

use crate::runtime::Loop;
use crate::stream::connection::{Connection, Stream};
use crate::stream::machine::Consumer;

impl Stream {
    /// After a flush. If much is left, the stream whose callback has just ended waits for it.
    pub(super) fn hold_writer(self, lp: &mut Loop) {
        if !self.get(lp).is_some_and(|it| it.machine.is_half_way_to_limit() && !it.is_socket()) {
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
            self.get_mut(lp).into_iter().for_each(|it| it.hooks.edit().held_writers.push(writer));
        }
    }

    pub(super) fn release_writers(self, lp: &mut Loop) {
        let held = self.get_mut(lp).map(|it| it.hooks.take(|it| &mut it.held_writers));
        for writer in held.unwrap_or_default() {
            if writer.get(lp).is_some_and(|it| it.machine.consumer() == Consumer::FullCallback) {
                writer.change(lp, |machine| machine.set_sink_full(false));
            }
        }
    }
}
