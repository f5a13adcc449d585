//! Errors that have no callback of their own.

use super::socket::{OnError, UdpSocket};
use crate::error::Error;
use crate::runtime::{Exit, Handler, Loop, Outcome};

impl UdpSocket {
    /// Calls `callback` with each error that has no callback of its own: a send that failed, or a
    /// connected peer's refusal. Without this they go to the [error hook](Loop::on_error). Errors
    /// of one kind in one turn come as one, with their count.
    #[track_caller]
    pub fn on_error<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, Error) -> R + 'static,
    ) {
        let call: OnError = Box::new(move |lp, error| callback(lp, error).into_result());
        let handler = Some(Handler::new(call));
        self.change(lp, |socket| socket.on_error = handler);
    }

    pub(super) fn note_error(self, lp: &mut Loop, error: Error) {
        let Some(socket) = self.get_mut(lp).filter(|socket| socket.os.is_some()) else { return };
        match socket.errors.iter_mut().find(|(first, _)| first.kind() == error.kind()) {
            Some((_, count)) => *count += 1,
            None => socket.errors.push_back((error, 1)),
        }
        lp.queue_pending(self.id);
    }

    pub(super) fn deliver_error(self, lp: &mut Loop) {
        let Some(site) = lp.site_of(self.id) else { return };
        let Some(socket) = self.get_mut(lp) else { return };
        let Some((error, count)) = socket.errors.pop_front() else { return };
        let error = if count > 1 { error.detail(format_args!("{count} times")) } else { error };
        let has_handler = socket.on_error.is_some();
        if !socket.errors.is_empty() {
            lp.queue_pending(self.id);
        }
        if !has_handler {
            return lp.report_at(site, error);
        }
        lp.invoke_handler(
            self.id,
            |lp| self.get_mut(lp).map(|socket| &mut socket.on_error),
            |lp, on_error| on_error(lp, error),
        );
    }

    pub(super) fn deliver_last_errors(self, lp: &mut Loop) {
        // That report stands for the datagrams that the stop has cost.
        let Some(scope) = lp.owner_of(self.id).filter(|&it| !lp.has_reported_stop(it)) else {
            return;
        };
        let is_cancelled = scope.stop_reason(lp) == Some(Exit::Cancelled);
        let Some(socket) = self.get_mut(lp) else { return };
        let count = socket.errors.len();
        // Its callbacks never run, so the error hook hears of them.
        if is_cancelled {
            let on_error = socket.on_error.take();
            lp.dispose_for(self.id, on_error);
        }
        for _ in 0..count {
            self.deliver_error(lp);
        }
    }
}
