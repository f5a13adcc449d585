//! The handshake, on both sides (RFC 6455, 4).

use std::panic::Location;

use data_encoding::BASE64;
use http::header::{
    CONNECTION, CONTENT_TYPE, HOST, ORIGIN, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS,
    SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, Version};
use tungstenite::error::{Error as Fault, ProtocolError};
use tungstenite::handshake::derive_accept_key;
use tungstenite::handshake::server::create_response;
use tungstenite::protocol::Role;

use super::driver::Agreement;
use super::handle::WebSocket;
use super::options::Options;
use crate::http::proto::request::Shown;
use crate::http::proto::wire::{has_token, members};
use crate::http::{Client, Responder, Upgraded};
use crate::{Callback, Error, ErrorKind, Loop, Outcome, Stream};

impl WebSocket {
    /// Answers `request` with the handshake, and calls `callback` with the socket. A request that is no
    /// WebSocket handshake gets 426 or 400 with the cause, one from a page of
    /// [another site](Options::allow_origin) gets 403, and then `callback` is not called.
    #[track_caller]
    pub fn accept<B, R: Outcome>(
        lp: &mut Loop,
        request: &Request<B>,
        responder: Responder,
        callback: impl FnOnce(&mut Loop, Self) -> R + 'static,
    ) {
        Options::new().accept(lp, request, responder, callback);
    }

    /// Connects to a `ws://` or `wss://` URL, and calls `callback` with the socket, which belongs to the
    /// current scope. For headers, roots or time limits of your own, use [`Options::connect`].
    #[track_caller]
    pub fn connect<R: Outcome>(
        lp: &mut Loop,
        url: impl AsRef<str>,
        callback: impl FnOnce(&mut Loop, Result<Self, Error>) -> R + 'static,
    ) {
        let request = Request::get(url.as_ref().trim()).body(());
        let request = request
            .map_err(|why| Error::new(ErrorKind::InvalidInput, "connect", "URL").detail(why));
        match request.and_then(|request| Ok((client_for(lp, request.uri())?, request))) {
            Ok((client, request)) => {
                Options::new().connect(lp, client, request, move |lp, socket| {
                    client.close(lp);
                    callback(lp, socket)
                })
            }
            Err(error) => fail(lp, callback, error),
        }
    }
}

#[cfg_attr(not(feature = "tls"), expect(unused_variables, reason = "it looks for wss"))]
fn client_for(lp: &mut Loop, url: &Uri) -> Result<Client, Error> {
    #[cfg(feature = "tls")]
    if url.scheme_str().is_some_and(|it| it.eq_ignore_ascii_case("wss") || it == "https") {
        /// Loading the platform's roots is slow, so a loop does it once.
        struct Roots(Result<crate::tls::Connector, Error>);
        let connector = lp.local(|_| Roots(crate::tls::Connector::new())).0.clone()?;
        return Client::builder().tls(connector).build(lp);
    }
    Ok(Client::new(lp))
}

impl Options {
    /// Does what [`WebSocket::accept`] does, with these options.
    #[track_caller]
    pub fn accept<B, R: Outcome>(
        &self,
        lp: &mut Loop,
        request: &Request<B>,
        responder: Responder,
        callback: impl FnOnce(&mut Loop, WebSocket) -> R + 'static,
    ) {
        if request.version() == Version::HTTP_2 {
            return responder.text(
                lp,
                StatusCode::UPGRADE_REQUIRED,
                "a WebSocket needs HTTP/1.1\n",
            );
        }
        let mut response = match create_response(&essentials(request)) {
            Ok(response) => response,
            Err(fault) => return responder.send(lp, refusal(&fault)),
        };
        if !self.allows_origin(request.headers()) {
            return responder.text(lp, StatusCode::FORBIDDEN, "this Origin is not allowed\n");
        }
        let offered = |name: &String| {
            let mut offers = members(request.headers(), &SEC_WEBSOCKET_PROTOCOL);
            HeaderValue::from_bytes(offers.find(|offer| *offer == name.as_bytes())?).ok()
        };
        let chosen = self.protocols.iter().find_map(|name| Some((name.clone(), offered(name)?)));
        let (protocol, field) = chosen.unzip();
        response.headers_mut().extend(field.map(|it| (SEC_WEBSOCKET_PROTOCOL, it)));
        let peer = responder.peer_addr(lp).map_or("a WebSocket client".into(), |it| it.to_string());
        let (site, options) = (Location::caller(), self.clone());
        responder.switch_protocols(lp, response, move |lp, stream| {
            let agreement = Agreement { role: Role::Server, protocol, peer };
            let socket = WebSocket::open(lp, site, stream, agreement, &options);
            callback(lp, socket)
        });
    }

    /// Does what [`WebSocket::connect`] does, with these options. `client` makes the connection, with its
    /// roots and time limits, and `request` has the URL and any headers to add.
    ///
    /// If the server answers with another status than 101, the error names it. Its kind is
    /// [`PermissionDenied`](ErrorKind::PermissionDenied) for 401 and 403, and otherwise
    /// [`ConnectionRefused`](ErrorKind::ConnectionRefused).
    #[track_caller]
    pub fn connect<R: Outcome>(
        &self,
        lp: &mut Loop,
        client: Client,
        mut request: Request<()>,
        callback: impl FnOnce(&mut Loop, Result<WebSocket, Error>) -> R + 'static,
    ) {
        let key = BASE64.encode([lp.nonce(), lp.nonce()].map(u64::to_le_bytes).as_flattened());
        let peer = Shown(request.uri().clone()).to_string();
        if let Err(why) = self.prepare(&mut request, &key) {
            return fail(
                lp,
                callback,
                Error::new(ErrorKind::InvalidInput, "connect", peer).detail(why),
            );
        }
        let (site, options) = (Location::caller(), self.clone());
        client.send_streaming(lp, request, move |lp, response| {
            let socket = response.map_err(|error| error.with_subject(&peer)).and_then(|response| {
                response.body().close(lp);
                let (stream, protocol) =
                    options.check(lp, &response, &key).map_err(|it| it.with_subject(&peer))?;
                let agreement = Agreement { role: Role::Client, protocol, peer };
                Ok(WebSocket::open(lp, site, stream, agreement, &options))
            });
            callback(lp, socket)
        });
    }

    fn allows_origin(&self, headers: &HeaderMap) -> bool {
        let (Some(origin), Some(allowed)) = (headers.get(ORIGIN), &self.origins) else {
            return true;
        };
        let origin = origin.to_str().unwrap_or_default();
        let Some((scheme, site)) = origin.split_once("://") else {
            return allowed.iter().any(|it| it == origin);
        };
        let usual_port = if scheme.eq_ignore_ascii_case("https") { ":443" } else { ":80" };
        let is_same = |one: &[u8], other: &str| {
            one.strip_suffix(usual_port.as_bytes())
                .unwrap_or(one)
                .eq_ignore_ascii_case(other.as_bytes())
        };
        // A page cannot set either header.
        let forwarded = const { http::HeaderName::from_static("x-forwarded-host") };
        members(headers, &HOST).chain(members(headers, &forwarded)).any(|host| is_same(host, site))
            || allowed.iter().any(|it| is_same(it.as_bytes(), origin))
    }

    fn prepare(
        &self,
        request: &mut Request<()>,
        key: &str,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let mut uri = request.uri().clone().into_parts();
        let scheme = match request.uri().scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("ws" | "http") => "http",
            Some("wss" | "https") => "https",
            _ => return Err("expected ws://HOST or wss://HOST".into()),
        };
        uri.scheme = Some(scheme.parse()?);
        *request.uri_mut() = Uri::from_parts(uri)?;
        let headers = request.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13"));
        headers.insert(SEC_WEBSOCKET_KEY, key.parse()?);
        if !self.protocols.is_empty() {
            headers.insert(SEC_WEBSOCKET_PROTOCOL, self.protocols.join(", ").parse()?);
        }
        Ok(())
    }

    /// Gives the connection and its subprotocol, or resets that connection.
    fn check<B>(
        &self,
        lp: &mut Loop,
        response: &Response<B>,
        key: &str,
    ) -> Result<(Stream, Option<String>), Error> {
        let (status, headers) = (response.status(), response.headers());
        let Some(&Upgraded(stream)) = response.extensions().get() else {
            let is_denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
            let kind =
                if is_denied { ErrorKind::PermissionDenied } else { ErrorKind::ConnectionRefused };
            return Err(Error::new(kind, "connect", "")
                .detail(format_args!("the server answered {status}")));
        };
        let chosen = headers.get(SEC_WEBSOCKET_PROTOCOL);
        let protocol = self.protocols.iter().find(|name| chosen.is_some_and(|it| it == *name));
        let why = if !has_token(headers, &UPGRADE, "websocket") {
            "the server switched to another protocol"
        } else if headers
            .get(SEC_WEBSOCKET_ACCEPT)
            .is_none_or(|it| *it != derive_accept_key(key.as_bytes()))
        {
            "the server's Sec-WebSocket-Accept is wrong"
        } else if chosen.is_some() != protocol.is_some()
            || headers.contains_key(SEC_WEBSOCKET_EXTENSIONS)
        {
            "the server chose a subprotocol or an extension that was not offered"
        } else {
            return Ok((stream, protocol.cloned()));
        };
        stream.abort(lp);
        Err(Error::new(ErrorKind::InvalidData, "connect", "").detail(why))
    }
}

#[track_caller]
fn fail<R: Outcome>(
    lp: &mut Loop,
    callback: impl FnOnce(&mut Loop, Result<WebSocket, Error>) -> R + 'static,
    error: Error,
) {
    Callback::new(lp, callback).call(lp, Err(error));
}

/// tungstenite looks only at the first line of `Connection`.
fn essentials<B>(request: &Request<B>) -> Request<()> {
    let mut head = Request::new(());
    (*head.method_mut(), *head.version_mut()) = (request.method().clone(), request.version());
    *head.headers_mut() = request.headers().clone();
    if has_token(request.headers(), &CONNECTION, "upgrade") {
        head.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
    head
}

fn refusal(fault: &Fault) -> Response<String> {
    use ProtocolError::{
        MissingConnectionUpgradeHeader, MissingSecWebSocketVersionHeader,
        MissingUpgradeWebSocketHeader,
    };
    let head = Response::builder().header(CONTENT_TYPE, "text/plain; charset=utf-8");
    let head = match fault {
        Fault::Protocol(
            MissingConnectionUpgradeHeader
            | MissingUpgradeWebSocketHeader
            | MissingSecWebSocketVersionHeader,
        ) => (head.status(StatusCode::UPGRADE_REQUIRED).header(CONNECTION, "upgrade"))
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13"),
        _ => head.status(StatusCode::BAD_REQUEST),
    };
    head.body(format!("{fault}\n")).expect("its fields are fixed")
}
