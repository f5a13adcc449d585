//! Receiving datagrams.

use std::{io, mem};

use super::socket::{DATAGRAMS_PER_TURN, Datagram, OnDatagram, Stage, UdpSocket};
use crate::error::Error;
use crate::runtime::{Callee, Handler, Loop, Outcome, Part};
use crate::sys::{self, Ready};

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

    pub(super) fn receive(self, lp: &mut Loop, buffer: &mut [u8]) {
        for _ in 0..DATAGRAMS_PER_TURN {
            if lp.is_leaving() {
                return;
            }
            let Some(callee) = lp.callee(self.id) else { return };
            let Some(socket) = self.get_mut(lp).filter(|socket| socket.is_receiving()) else {
                return;
            };
            let Some(os) = &mut socket.os else { return };
            let room = buffer.len().min(socket.options.max_datagram);
            match os.receive(&mut buffer[..room]) {
                Ok(sys::Received { length, from, truncated }) => lp.invoke_handler_as(
                    Callee { role: Part::Message, ..callee },
                    |lp| self.get_mut(lp).map(|socket| &mut socket.on_datagram),
                    |lp, on_datagram| {
                        on_datagram(lp, Datagram { bytes: &buffer[..length], from, truncated })
                    },
                ),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return lp.clear_ready(self.id, Ready::READ);
                }
                Err(error) => {
                    let error = Error::io("receive from", socket.describe(None), error);
                    return self.note_error(lp, error);
                }
            }
        }
    }
}
