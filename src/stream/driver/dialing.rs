//! Making the connection, and then the handshake of a layer such as TLS.

use std::collections::VecDeque;
use std::panic::Location;
use std::{io, mem};

use crate::dial::{Dial, Progress};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Kind, Loop, Operation, Outcome, Role, Scope};
use crate::stream::connection::{Opening, Stream};
use crate::stream::layer::{Foreign, Layer, Layered};
use crate::stream::machine::{Machine, Stage};
use crate::sys::{AnyTransport, Endpoint, Ready, Token};

pub(super) static CONNECT: Kind = Kind::new("connect", Role::Operation);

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
        let (has_rivals, has_layer) = (opening.dial.has_rivals(), !opening.layers.is_empty());
        let progress = opening.dial.check();
        // The attempts share a token, so a hang-up may be that of one which has failed.
        if has_rivals || !matches!(progress, Progress::Connected(_)) {
            lp.clear_ready(self.id, Ready::HANG_UP);
        }
        let Progress::Connected((transport, peer)) = progress else {
            lp.clear_ready(self.id, Ready::READ | Ready::WRITE | Ready::IRREGULAR);
            if matches!(progress, Progress::TryNext) {
                self.try_next_address(lp);
            }
            return;
        };
        let Some(it) = self.get_mut(lp) else { return };
        (it.transport, it.peer) = (Some(transport.into()), peer);
        // The next address's turn would keep the loop alive.
        it.machine.cancel_wake();
        if has_layer { self.begin_handshake(lp) } else { self.announce_open(lp) }
    }

    fn begin_handshake(self, lp: &mut Loop) {
        lp.mark_ready(self.id, Ready::WRITE);
        self.change(lp, Machine::begin_handshake);
    }

    pub(super) fn continue_handshake(self, lp: &mut Loop) {
        while let Some(it) = self.live(lp)
            && let Some(opening) = it.opening()
        {
            if !mem::replace(&mut opening.is_shaking_hands, true) {
                let Some(layer) = opening.layers.pop_front() else {
                    lp.mark_ready(self.id, Ready::READ | Ready::WRITE);
                    return self.announce_open(lp);
                };
                // Only now, because a read callback that added it had not yet given back the rest.
                let early = it.machine.take_unread().as_ref().to_vec();
                let wrap = |below| AnyTransport::Other(Box::new(Layered::new(layer, below, early)));
                it.transport = it.transport.take().map(wrap);
                self.restart_reader(lp);
                continue;
            }
            match it.transport.as_mut().map(|transport| transport.finish_connect()) {
                Some(Ok(())) => it.opening().into_iter().for_each(|it| it.is_shaking_hands = false),
                Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                    let error = Error::io("handshake with", &it.peer, error);
                    return self.fail(lp, error);
                }
                _ => return lp.clear_ready(self.id, Ready::READ | Ready::WRITE),
            }
        }
    }

    fn restart_reader(self, lp: &mut Loop) {
        if let Some(callee) = lp.callee(self.id) {
            lp.shield(callee, 1, |lp| {
                let reader = self.get_mut(lp).and_then(|it| it.reader.as_mut());
                reader.into_iter().for_each(|reader| reader.call.restart());
            });
        }
    }

    fn announce_open(self, lp: &mut Loop) {
        let operations = self.take(lp, |it| &mut it.opening).map(|opening| opening.operations);
        lp.queue_flush(self.id);
        self.change(lp, Machine::on_connected);
        operations
            .into_iter()
            .flatten()
            .for_each(|operation| operation.answer(lp, self.id, Ok(self)));
    }

    /// Passes all further bytes of a socket through `layer`, and calls `callback` with this same
    /// stream when its handshake is done, or with the error, which closes the stream.
    ///
    /// Earlier writes leave as they are, and must have been handed to the system. Later ones wait
    /// for the handshake. On a stream that is still connecting, or in another handshake, this one
    /// comes next, and the earlier callbacks wait for it too.
    #[track_caller]
    pub fn add_layer<R: Outcome>(
        self,
        lp: &mut Loop,
        layer: impl Layer,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) {
        let operation = Operation::new(lp, &CONNECT, callback);
        self.flush(lp, false);
        let Some(it) = self.get_mut(lp).filter(|it| it.machine.stage() != Stage::Finalizing) else {
            return operation.answer_later(lp, Err(Self::closed("handshake with")));
        };
        let refusal = match it.machine.queued() {
            _ if !it.machine.takes_writes() => {
                Some((ErrorKind::InvalidInput, "it takes no writes"))
            }
            _ if !it.is_socket() => Some((ErrorKind::Unsupported, "not a socket")),
            0 => None,
            _ => Some((ErrorKind::Busy, "earlier writes are still queued")),
        };
        // If the stream has ended or ends now, the close phase answers with its error.
        let opening = it.hooks.edit().opening.get_or_insert_default();
        opening.operations.push(operation);
        opening.layers.push_back(Foreign::new(layer, Location::caller()));
        match refusal {
            // It must not go on without the layer, since its next writes may be secret.
            Some((kind, why)) => self.fail_as(lp, kind, "handshake with", why),
            None if it.machine.stage() == Stage::Open => self.begin_handshake(lp),
            None => {}
        }
    }

    /// Its topmost [layer](Self::add_layer) of type `L`, from when that begins its handshake until
    /// the stream has closed.
    pub fn layer<L: Layer>(self, lp: &Loop) -> Option<&L> {
        Layered::find(self.get(lp)?.transport.as_deref()?)
    }
}
