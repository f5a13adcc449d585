//! Following a redirect (RFC 9110, 15.4).

use std::rc::Rc;

use http::header::{
    CONNECTION, LOCATION, RANGE, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE, USER_AGENT,
};
use http::{HeaderMap, HeaderName, Method, Request, StatusCode, Uri};
use iri_string::types::{UriAbsoluteStr, UriReferenceStr};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::dispatch::Dispatcher;
use super::fetch::{Answer, Fetch};
use super::message::Message;
use crate::http::payload::Trailers;
use crate::http::proto::request::Origin;
use crate::{Error, ErrorKind, Loop};

/// Servers put these in a `Location` as they are, and browsers escape them.
const STRAYS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

impl Dispatcher {
    /// Gives the answer back, unless it is a redirect to follow.
    pub(super) fn follow(
        self: &Rc<Self>,
        lp: &mut Loop,
        fetch: Fetch,
        mut answer: Answer,
    ) -> Option<Answer> {
        let most = self.settings.max_redirects;
        let message = Rc::clone(&fetch.record(lp)?.message);
        let next = match &mut answer {
            _ if most == 0 => None,
            Answer::Whole(response) => consider(&message, response),
            Answer::Streamed(response) => consider(&message, response),
            Answer::Failed(_) => None,
        };
        let Some(next) = next else { return Some(answer) };
        answer.discard(lp);
        let next = next.map(Rc::new).and_then(|next| match message.hops < most {
            true => Ok((next.check(lp)?.clone(), next)),
            false => Err(message
                .error(ErrorKind::TooLarge)
                .detail(format_args!("more than {most} redirects"))),
        });
        match next {
            Ok((origin, next)) => {
                let record = fetch.record(lp)?;
                (record.message, record.is_resent) = (next, false);
                self.submit(lp, &origin, fetch);
                None
            }
            Err(error) => Some(Answer::Failed(error)),
        }
    }
}

/// The request that follows from `response`. If there is none, the response is told where it came from.
fn consider<B>(sent: &Message, response: &mut http::Response<B>) -> Option<Result<Message, Error>> {
    if sent.hops > 0 {
        response.extensions_mut().insert(sent.head.uri.clone());
    }
    let (method, location) = (&sent.head.method, response.headers().get(LOCATION)?);
    let becomes_get = match response.status() {
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => method == Method::POST,
        StatusCode::SEE_OTHER => method != Method::HEAD,
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => false,
        _ => return None,
    };
    if sent.upload.is_some() && !becomes_get {
        return None;
    }
    let bad = || sent.error(ErrorKind::InvalidData).detail("it redirects to a bad URL");
    Some(
        resolve(&sent.head.uri, location.as_bytes())
            .ok_or_else(bad)
            .map(|uri| redirect(sent, uri, becomes_get)),
    )
}

fn redirect(sent: &Message, uri: Uri, becomes_get: bool) -> Message {
    let is_elsewhere = Origin::of(&uri).ok().as_ref() != sent.origin();
    let mut head = sent.head.clone();
    head.uri = uri;
    if is_elsewhere {
        retain(&mut head.headers, is_harmless);
    }
    if becomes_get {
        head.method = Method::GET;
        retain(&mut head.headers, |name| {
            !name.as_str().starts_with("content-") && name != "expect"
        });
    }
    if becomes_get || is_elsewhere {
        head.extensions.remove::<Trailers>();
    }
    let body: &[u8] = if becomes_get { &[] } else { &sent.bytes };
    let mut next = Message::of(Request::from_parts(head, body));
    next.hops = sent.hops + 1;
    next
}

fn is_harmless(name: &HeaderName) -> bool {
    let families = ["accept", "cache-control", "content-", "if-"];
    let names = [RANGE, USER_AGENT, CONNECTION, UPGRADE, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION];
    names.contains(name) || families.iter().any(|it| name.as_str().starts_with(it))
}

fn retain(headers: &mut HeaderMap, is_kept: impl Fn(&HeaderName) -> bool) {
    let kept = headers.iter().filter(|(name, _)| is_kept(name));
    *headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
}

fn resolve(base: &Uri, location: &[u8]) -> Option<Uri> {
    let (base, location) = (escape(base.to_string().as_bytes()), escape(location));
    let location = UriReferenceStr::new(&location).ok()?;
    let mut url = location.resolve_against(UriAbsoluteStr::new(&base).ok()?).to_string();
    // A WebSocket's handshake may be sent on to `ws:` or `wss:`.
    if url.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("ws")) {
        url.replace_range(..2, "http");
    }
    let uri = url.parse().ok()?;
    Origin::of(&uri).is_ok().then_some(uri)
}

/// Makes a URL as people write it into one that is strictly right, without its fragment.
fn escape(url: &[u8]) -> String {
    let url = url.split(|&byte| byte == b'#').next().unwrap_or_default();
    let url = percent_encode(url, STRAYS).to_string();
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
    let mut parts = url.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    let url = parts.fold(first, |url, rest| url + if is_escape(rest) { "%" } else { "%25" } + rest);
    // Brackets belong only around an address, and are common in queries.
    let host_end = match url.split_once("//") {
        Some((scheme, rest)) if !scheme.contains(['/', '?']) => {
            url.len() - rest.len() + rest.find(['/', '?']).unwrap_or(rest.len())
        }
        _ => 0,
    };
    let (start, rest) = url.split_at(host_end);
    format!("{start}{}", rest.replace('[', "%5B").replace(']', "%5D"))
}
