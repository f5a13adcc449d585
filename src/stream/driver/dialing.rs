//! Making a connection, to an address or by Happy Eyeballs (RFC 8305) to a host name, and then
//! the handshake of a layer such as TLS.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{io, mem};

use crate::error::{Error, ErrorKind};
use crate::runtime::{Loop, Scope};
use crate::stream::connection::{Opening, Stream};
use crate::stream::machine::Stage;
use crate::sys::{Endpoint, Ready, Transport};

/// The head start that each address has over the next, as the RFC recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

impl Stream {
    /// Tries the addresses in turn. The first to connect wins.
    pub(crate) fn dial(self, lp: &mut Loop, addresses: Result<VecDeque<Endpoint>, Error>) {
        let Some(dial) = self.dialing(lp) else { return };
        dial.lookup = None;
        match addresses {
            Ok(addresses) => {
                dial.untried = addresses;
                self.try_next_address(lp);
            }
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
        self.get_mut(lp).filter(|it| matches!(it.machine.stage(), Stage::Dialing(_)))?.opening()
    }

    pub(super) fn try_next_address(self, lp: &mut Loop) {
        while let Some(address) = self.dialing(lp).and_then(|dial| dial.untried.pop_front()) {
            let attempt = lp.reactor.driver().connect(&address);
            let attempt = attempt.and_then(|mut it| it.watch(Loop::token(self.id)).map(|()| it));
            let Some(dial) = self.dialing(lp) else { return };
            match attempt {
                Ok(transport) => {
                    dial.attempts.push((transport, address));
                    if !dial.untried.is_empty() {
                        self.wake_after(lp, ATTEMPT_DELAY);
                    }
                    return self.sync(lp);
                }
                Err(error) => dial.failures.push((address, error)),
            }
        }
        let Some(dial) = self.dialing(lp).filter(|dial| dial.attempts.is_empty()) else { return };
        let mut failures = mem::take(&mut dial.failures).into_iter();
        let Some(((address, first), connection)) = failures.next().zip(self.get(lp)) else {
            return;
        };
        let mut error = Error::io("connect", &connection.peer, first);
        if let Endpoint::Named(_) = connection.peer {
            error = error.detail(format_args!("at {address}"));
        }
        let explain =
            |error: Error, (address, why)| error.detail(format_args!("at {address}: {why}"));
        self.fail(lp, failures.fold(error, explain));
    }

    pub(super) fn check_attempts(self, lp: &mut Loop) {
        let Some(dial) = self.dialing(lp) else { return };
        let failed_before = dial.failures.len();
        for (mut transport, address) in mem::take(&mut dial.attempts) {
            match transport.finish_connect() {
                Ok(()) => return self.connected(lp, transport, address),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    dial.attempts.push((transport, address))
                }
                Err(error) => dial.failures.push((address, error)),
            }
        }
        let has_failed = dial.failures.len() > failed_before;
        lp.clear_ready(self.id, Ready::READ | Ready::WRITE | Ready::IRREGULAR);
        if has_failed {
            self.try_next_address(lp);
        }
    }

    fn connected(self, lp: &mut Loop, transport: Box<dyn Transport>, address: Endpoint) {
        let Some(it) = self.get_mut(lp) else { return };
        (it.transport, it.peer) = (Some(transport), address);
        // The next address's turn would keep the loop alive.
        it.machine.cancel_wake();
        match it.opening() {
            Some(Opening { layer: Some(_), attempts, .. }) => {
                attempts.clear();
                self.begin_handshake(lp);
            }
            _ => self.announce_open(lp),
        }
    }

    pub(in crate::stream) fn begin_handshake(self, lp: &mut Loop) {
        lp.mark_ready(self.id, Ready::WRITE);
        self.change(lp, |machine| machine.begin_handshake());
    }

    pub(super) fn continue_handshake(self, lp: &mut Loop) {
        let Some(it) = self.get_mut(lp) else { return };
        // Only now, because a read callback that began the upgrade had not yet given back the rest.
        if let Some(layer) = it.opening().and_then(|opening| opening.layer.take()) {
            let early = it.machine.surrender_unread();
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
        self.change(lp, |machine| machine.on_connected());
        request.into_iter().for_each(|request| request.answer(lp, Ok(self)));
    }
}

/// Keeps the resolver's order within each family, and takes turns between the families.
pub(crate) fn interleave(addresses: Vec<IpAddr>, port: u16) -> VecDeque<Endpoint> {
    let prefers_v6 = addresses.first().is_some_and(IpAddr::is_ipv6);
    let mut seen = [0usize; 2];
    let mut ranked: Vec<_> = addresses
        .into_iter()
        .map(|address| {
            let family = usize::from(address.is_ipv6() != prefers_v6);
            seen[family] += 1;
            (seen[family], family, address)
        })
        .collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., address)| Endpoint::Tcp(SocketAddr::new(address, port))).collect()
}
