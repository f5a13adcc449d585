//! Receiving datagrams.

use std::{io, mem};

use super::batch::Batch;
use super::socket::{DATAGRAMS_PER_TURN, Datagram, OnDatagram, Socket, Stage, UdpSocket};
use crate::error::Error;
use crate::runtime::{Callee, Handler, Loop, Outcome, Part};
use crate::sys::{Ready, Received};

impl UdpSocket {
    /// Starts receiving, and calls `callback` with each datagram.
    ///
    /// Anyone can send one, so a failure or a panic in `callback` costs only that datagram. It goes
    /// to the [error hook](Loop::on_error), and the socket and its scope go on.
    #[track_caller]
    pub fn on_datagram<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, Datagram<'_>) -> R + 'static,
    ) {
        let call: OnDatagram = Box::new(move |lp, datagram| callback(lp, datagram).into_result());
        let handler = Some(Handler::new(call));
        if let Some(socket) = self.open(lp) {
            (socket.on_datagram, socket.stage) = (handler, Stage::Receiving);
            self.look_for_input(lp);
        }
    }

    /// Stops receiving until [`resume`](Self::resume). The system drops what its buffer cannot hold.
    pub fn pause(self, lp: &mut Loop) {
        self.change(lp, |socket| socket.paused = true);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(self, lp: &mut Loop) {
        if self.open(lp).is_some_and(|socket| mem::take(&mut socket.paused)) {
            self.look_for_input(lp);
        }
    }

    /// The events that came while it was not receiving have been used up.
    fn look_for_input(self, lp: &mut Loop) {
        self.change(lp, |_| {});
        if self.peer_addr(lp).is_some() {
            lp.mark_ready(self.id, Ready::READ);
        }
    }

    /// The socket, if a datagram may be delivered now.
    fn receiver(self, lp: &mut Loop) -> Option<&mut Socket> {
        if lp.is_leaving() { None } else { self.get_mut(lp).filter(|it| it.is_receiving()) }
    }

    pub(super) fn receive(self, lp: &mut Loop, batch: &mut Batch) {
        let mut budget = DATAGRAMS_PER_TURN;
        while budget > 0
            && let Some(socket) = self.receiver(lp)
        {
            if let Some((bytes, received)) = socket.undelivered.pop_front() {
                budget -= 1;
                self.deliver(lp, &bytes, received);
                continue;
            }
            let Some(os) = socket.os.as_deref_mut() else { return };
            let most = os.batch_limit().min(budget);
            let count = match batch.arrivals.fill(os, most, socket.options.max_datagram) {
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return lp.clear_ready(self.id, Ready::READ);
                }
                Err(error) => {
                    let error = Error::io("receive from", socket.describe(None), error);
                    return self.note_error(lp, error);
                }
            };
            if count > 1 {
                socket.replies = Some(batch.replies.take().unwrap_or_default());
            }
            budget -= count;
            if self.deliver_batch(lp, batch) && count < most {
                return lp.clear_ready(self.id, Ready::READ);
            }
        }
    }

    /// Tells whether it came to the end. If not, the socket keeps the rest, and must stay ready.
    fn deliver_batch(self, lp: &mut Loop, Batch { arrivals, replies }: &mut Batch) -> bool {
        let mut rest = arrivals.iter();
        while self.receiver(lp).is_some()
            && let Some((bytes, received)) = rest.next()
        {
            self.deliver(lp, bytes, received);
        }
        self.send_replies(lp);
        let Some(socket) = self.get_mut(lp) else { return true };
        *replies = socket.replies.take().or(replies.take());
        socket.undelivered.extend(rest.map(|(bytes, received)| (bytes.into(), received)));
        socket.undelivered.is_empty()
    }

    fn deliver(self, lp: &mut Loop, bytes: &[u8], Received { from, truncated, .. }: Received) {
        let Some(callee) = lp.callee(self.id) else { return };
        lp.invoke_handler_as(
            Callee { role: Part::Message, ..callee },
            |lp| self.get_mut(lp).map(|socket| &mut socket.on_datagram),
            |lp, on_datagram| on_datagram(lp, Datagram { bytes, from, truncated }),
        );
    }
}
