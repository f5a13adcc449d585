//! Making the connection, and then the handshake of a layer such as TLS.

use std::collections::VecDeque;
use std::io;

use crate::dial::{Dial, Progress};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Kind, Loop, Outcome, Request, Role, Scope};
use crate::stream::connection::{Layer, Opening, Stream};
use crate::stream::machine::{Machine, Stage};
use crate::sys::{Endpoint, Ready, Token};

pub(super) static CONNECT: Kind = Kind::new("connect", Role::Request);

impl Stream {
    /// Tries the addresses in turn. The first to connect wins.
    pub(crate) fn dial(self, lp: &mut Loop, addresses: Result<VecDeque<Endpoint>, Error>) {
        let Some(opening) = self.dialing(lp) else { return };
        opening.lookup = None;
        match addresses.map(|addresses| opening.dial = Dial::new(addresses)) {
            Ok(()) => self.try_next_address(lp),
            Err(error) => self.fail(lp, error),
        }
    }

    /// Ties the stream to the scope that will call [`dial`](Self::dial): if either goes first, so
    /// does the other.
    pub(crate) fn await_lookup(self, lp: &mut Loop, lookup: Scope) {
        let Some(dial) = self.dialing(lp) else { return lookup.cancel(lp) };
        dial.lookup = Some(lookup);
        lookup.on_exit(lp, move |lp, _| {
            if self.dialing(lp).is_some_and(|dial| dial.lookup.is_some()) {
                self.fail_as(lp, ErrorKind::NotFound, "connect", "the resolver gave no answer");
            }
        });
    }

    fn dialing(self, lp: &mut Loop) -> Option<&mut Opening> {
        self.get_mut(lp).filter(|it| it.machine.stage() == Stage::Dialing)?.opening()
    }

    pub(super) fn try_next_address(self, lp: &mut Loop) {
        let Some((it, port, _)) = self.parts(lp) else { return };
        let (Stage::Dialing, peer) = (it.machine.stage(), it.peer.clone()) else { return };
        let Some(Opening { dial, .. }) = it.opening() else { return };
        match dial.try_next(&mut *port.reactor.driver, Token(self.id.slot), &peer) {
            Ok(next) => next.into_iter().for_each(|delay| self.wake_after(lp, delay)),
            Err(error) => self.fail(lp, error),
        }
        self.sync(lp);
    }

    pub(super) fn check_attempts(self, lp: &mut Loop) {
        let Some(opening) = self.dialing(lp) else { return };
        let (progress, has_layer) = (opening.dial.check(), opening.layer.is_some());
        let Progress::Connected((transport, peer)) = progress else {
            lp.clear_ready(self.id, Ready::READ | Ready::WRITE | Ready::IRREGULAR);
            if matches!(progress, Progress::TryNext) {
                self.try_next_address(lp);
            }
            return;
        };
        let Some(it) = self.get_mut(lp) else { return };
        (it.transport, it.peer) = (Some(transport), peer);
        // The next address's turn would keep the loop alive.
        it.machine.cancel_wake();
        if has_layer { self.begin_handshake(lp) } else { self.announce_open(lp) }
    }

    fn begin_handshake(self, lp: &mut Loop) {
        lp.mark_ready(self.id, Ready::WRITE);
        self.change(lp, Machine::begin_handshake);
    }

    pub(super) fn continue_handshake(self, lp: &mut Loop) {
        let Some(it) = self.get_mut(lp) else { return };
        // Only now, because a read callback that began the upgrade had not yet given back the rest.
        if let Some(layer) = it.opening().and_then(|opening| opening.layer.take()) {
            let early = it.machine.take_unread();
            it.transport = it.transport.take().map(|transport| layer(transport, early));
        }
        match it.transport.as_mut().map(|transport| transport.finish_connect()) {
            Some(Ok(())) => {
                lp.mark_ready(self.id, Ready::READ | Ready::WRITE);
                self.announce_open(lp);
            }
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                let error = Error::io("handshake with", &it.peer, error);
                self.fail(lp, error);
            }
            _ => lp.clear_ready(self.id, Ready::READ | Ready::WRITE),
        }
    }

    fn announce_open(self, lp: &mut Loop) {
        let request = self.get_mut(lp).and_then(|it| it.hooks.take(|it| &mut it.opening)?.request);
        lp.queue_flush(self.id);
        self.change(lp, Machine::on_connected);
        request.into_iter().for_each(|request| request.answer(lp, self.id, Ok(self)));
    }
}

#[cfg_attr(not(feature = "tls"), expect(dead_code))]
impl Stream {
    /// Makes a handshake the last step of a connect that has just begun. `layer` gets the host.
    pub(crate) fn connect_through(
        self,
        lp: &mut Loop,
        layer: impl FnOnce(&str) -> Result<Layer, Error>,
    ) {
        let Some(it) = self.live(lp) else { return };
        match layer(&it.peer.host()) {
            Ok(layer) => it.hooks.edit().opening.get_or_insert_default().layer = Some(layer),
            Err(error) => self.fail(lp, error),
        }
    }

    /// Begins a handshake on an open stream. What was written before goes out first, as it is.
    #[track_caller]
    pub(crate) fn upgrade<R: Outcome>(
        self,
        lp: &mut Loop,
        layer: Result<Layer, Error>,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) {
        let request = Request::new(lp, &CONNECT, callback);
        self.flush(lp, false);
        let Some(it) = self.live(lp) else {
            return request.answer_later(lp, Err(Self::closed("handshake with")));
        };
        let refuse = |kind, why| Err(it.error(kind, "handshake with").detail(why));
        let is_open = it.machine.stage() == Stage::Open && it.machine.takes_writes();
        let why_not_open = "the stream must be connected, and open for writing";
        let layer = layer.and_then(|layer| match it.machine.queued() {
            _ if !is_open => refuse(ErrorKind::InvalidInput, why_not_open),
            _ if !it.is_socket() => refuse(ErrorKind::Unsupported, "not a socket"),
            0 => Ok(Some(layer)),
            _ => refuse(ErrorKind::Busy, "earlier writes are still queued"),
        });
        match layer {
            Ok(layer) => {
                let opening = Opening { request: Some(request), layer, ..Opening::default() };
                it.hooks.edit().opening = Some(Box::new(opening));
                self.begin_handshake(lp);
            }
            // It must not go on in the clear, since its next writes were meant to be secret.
            Err(error) => {
                it.machine.note_told(true);
                request.answer_later(lp, Err(error.clone()));
                self.fail(lp, error);
            }
        }
    }
}
