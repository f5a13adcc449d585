//! Passing a WebSocket on. After the handshake, the gateway only copies bytes.

use std::time::Duration;

use phaseloop::http::header::{CONNECTION, UPGRADE};
use phaseloop::http::{
    Body, HeaderMap, HeaderValue, Method, Request, Responder, Response, Version,
};
use phaseloop::{Loop, Stream, StreamTimeout};

use crate::fields;

/// After this much silence, the system asks whether a peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// How long a drain waits for a peer to close its side too.
const LINGER: Duration = Duration::from_secs(1);

/// No other protocol is passed on. With `h2c`, a client could send requests that the gateway never sees.
pub(crate) fn is_asked_for(lp: &Loop, request: &Request<Body>) -> bool {
    (request.method(), request.version()) == (&Method::GET, Version::HTTP_11)
        && request.body().remaining(lp) == Some(0)
        && fields::has_token(request.headers(), &CONNECTION, "upgrade")
        && is_websocket(request.headers())
}

pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
    fields::has_token(headers, &UPGRADE, "websocket")
}

/// Puts back the two fields that were stripped as belonging to one hop.
pub(crate) fn announce(headers: &mut HeaderMap) {
    headers.append(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

pub(crate) fn open(lp: &mut Loop, responder: Responder, mut head: Response<()>, upstream: Stream) {
    fields::strip_hop_by_hop(head.headers_mut());
    announce(head.headers_mut());
    responder.switch_protocols(lp, head, move |lp, client| {
        for (from, to) in [(client, upstream), (upstream, client)] {
            from.set_keepalive(lp, KEEPALIVE).ok();
            from.set_timeout(lp, StreamTimeout::Linger, LINGER);
            // If one side breaks, the pipe resets the other, and there is no more to do.
            from.pipe_to(lp, to, |_, _| {});
        }
        // A tunnel has no end to wait for, so its client is to reconnect elsewhere.
        lp.scope().on_shutdown(lp, |lp| lp.scope().finish(lp));
    });
}
