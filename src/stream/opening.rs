//! Starting a connect, and putting a layer such as TLS between a stream and its transport.

use std::panic::Location;

use super::connection::{Connection, Layer, Opening, Stream};
use super::driver::STREAM;
use super::machine::{Machine, Stage};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Kind, Loop, Object, Outcome, Request, Role};
use crate::sys::{Endpoint, Shape};

static CONNECT: Kind = Kind::new("connect", Role::Request);

impl Stream {
    /// Makes a stream that waits for [`dial`](Self::dial). Even an immediate failure comes through
    /// `callback`.
    #[track_caller]
    pub(crate) fn connecting<R: Outcome>(
        lp: &mut Loop,
        peer: Endpoint,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) -> Self {
        let request = Some(Request::new(lp, &CONNECT, callback));
        let machine = Machine::new(Stage::Dialing, Shape::Socket);
        let mut connection = Connection::new(machine, None, peer);
        connection.hooks.edit().opening = Some(Box::new(Opening { request, ..Opening::default() }));
        let object = Object::Stream(Box::new(connection));
        let id = lp.insert_object(&STREAM, Location::caller(), lp.current(), object);
        Self { id }.sync(lp);
        lp.admit(id);
        Self { id }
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
        let host = match &it.peer {
            Endpoint::Tcp(address) => address.ip().to_string(),
            peer => peer.to_string().rsplit_once(':').map_or("", |(host, _)| host).to_owned(),
        };
        match layer(&host) {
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
