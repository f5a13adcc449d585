//! What a proxy does to header fields (RFC 9110, 7.6).

use std::net::SocketAddr;

use phaseloop::Failure;
use phaseloop::http::header::{
    AUTHORIZATION, CONNECTION, COOKIE, EXPECT, HOST, MAX_FORWARDS, PROXY_AUTHORIZATION, TE,
    TRANSFER_ENCODING, VIA,
};
use phaseloop::http::{
    DEADLINE_HEADER, HeaderMap, HeaderName, HeaderValue, Method, Request, Version,
};

const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

fn members<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

pub(crate) fn has_token(headers: &HeaderMap, name: &HeaderName, token: &str) -> bool {
    members(headers, name).any(|it| it.eq_ignore_ascii_case(token))
}

pub(crate) fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let is_listed = |name: &&HeaderName| HOP_BY_HOP.contains(&name.as_str());
    let listed = headers.keys().filter(is_listed).cloned();
    let named = members(headers, &CONNECTION).filter(|it| !HOP_BY_HOP.contains(it));
    let doomed: Vec<HeaderName> = listed.chain(named.filter_map(|it| it.parse().ok())).collect();
    for name in doomed {
        headers.remove(name);
    }
}

/// Whether the body is in a transfer coding that nobody asked for, and that cannot be passed on.
pub(crate) fn is_coded(headers: &HeaderMap) -> bool {
    let is_plain =
        |it: &str| ["chunked", "identity", ""].iter().any(|plain| it.eq_ignore_ascii_case(plain));
    !members(headers, &TRANSFER_ENCODING).all(is_plain)
}

/// How many more proxies may pass the request on, for the two methods that count them.
pub(crate) fn max_forwards<B>(request: &Request<B>) -> Option<u64> {
    let is_counted = matches!(*request.method(), Method::OPTIONS | Method::TRACE);
    request.headers().get(MAX_FORWARDS).filter(|_| is_counted)?.to_str().ok()?.parse().ok()
}

pub(crate) fn prepare<B>(
    request: &mut Request<B>,
    peer: Option<SocketAddr>,
) -> Result<(), Failure> {
    let via = match request.version() {
        Version::HTTP_10 => "1.0 gateway",
        Version::HTTP_2 => "2 gateway",
        _ => "1.1 gateway",
    };
    let (hops, headers) = (max_forwards(request), request.headers_mut());
    let takes_trailers = has_token(headers, &TE, "trailers");
    let host = headers.remove(HOST);
    strip_hop_by_hop(headers);
    headers.remove(EXPECT);
    headers.remove(DEADLINE_HEADER);
    headers.append(VIA, HeaderValue::from_static(via));
    if let Some(hops) = hops {
        headers.insert(MAX_FORWARDS, (hops - 1).into());
    }
    if takes_trailers {
        headers.insert(TE, "trailers".parse()?);
        headers.insert(CONNECTION, "te".parse()?);
    }
    match host {
        Some(host) => headers.insert(X_FORWARDED_HOST, host),
        None => headers.remove(X_FORWARDED_HOST),
    };
    if let Some(peer) = peer {
        headers.append(X_FORWARDED_FOR, peer.ip().to_string().parse()?);
    }
    Ok(())
}

/// The answer to a TRACE: the request, without the fields that hold secrets.
pub(crate) fn reflection<B>(request: &Request<B>) -> Vec<u8> {
    let mut text = format!("TRACE {} {:?}\r\n", request.uri(), request.version()).into_bytes();
    for (name, value) in request.headers() {
        if ![AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION].contains(name) {
            text.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
    }
    text.extend(b"\r\n");
    text
}
