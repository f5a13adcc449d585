//! Receiving datagrams.

use std::io;

use super::socket::{DATAGRAMS_PER_TURN, Datagram, OnDatagram, UdpSocket};
use crate::error::Error;
use crate::runtime::{Handler, Loop, Outcome};
use crate::sys::{self, Ready};

impl UdpSocket {
    /// Starts receiving, and calls `callback` with each datagram.
    #[track_caller]
    pub fn on_datagram<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, Datagram<'_>) -> R + 'static,
    ) {
        let call: OnDatagram = Box::new(move |lp, datagram| callback(lp, datagram).into_result());
        let handler = Some(Handler::new(call));
        self.change(lp, |socket| (socket.on_datagram, socket.started) = (handler, true));
    }

    /// Stops receiving until [`resume`](Self::resume). The system drops what its buffer cannot hold.
    pub fn pause(self, lp: &mut Loop) {
        self.change(lp, |socket| socket.paused = true);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(self, lp: &mut Loop) {
        self.change(lp, |socket| socket.paused = false);
    }

    pub(super) fn receive(self, lp: &mut Loop, buffer: &mut [u8]) {
        for _ in 0..DATAGRAMS_PER_TURN {
            if lp.is_leaving() {
                return;
            }
            let Some(socket) = self.get_mut(lp).filter(|socket| socket.is_receiving()) else {
                return;
            };
            let Some(os) = &mut socket.os else { return };
            let room = buffer.len().min(socket.options.max_datagram);
            match os.receive(&mut buffer[..room]) {
                Ok(sys::Received { length, from, truncated }) => lp.invoke_handler(
                    self.id,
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
