//! Where a request goes, and its head as a client writes it.

use std::cmp::Ordering;
use std::fmt;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::uri::Authority;
use http::{Method, Uri};

use super::wire::{self, Framing, write_field};
use crate::http::DEADLINE_HEADER;

/// What connections are pooled by. The host's letter case does not count.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) is_secure: bool,
    authority: Authority,
    port: u16,
}

impl Origin {
    /// # Errors
    /// What is wrong with the URL.
    pub(crate) fn of(uri: &Uri) -> Result<Self, &'static str> {
        let (is_secure, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some("http"), Some(authority)) => (false, authority.clone()),
            (Some("https"), Some(authority)) => (true, authority.clone()),
            _ => return Err("expected http://HOST or https://HOST"),
        };
        if authority.as_str().contains('@') {
            return Err("put credentials in an Authorization header");
        }
        let port = match &authority.as_str()[authority.host().len()..] {
            "" | ":" if is_secure => 443,
            "" | ":" => 80,
            _ => authority.port_u16().ok_or("bad port")?,
        };
        Ok(Self { is_secure, authority, port })
    }

    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.authority.host().to_ascii_lowercase(), self.port)
    }
}

impl Ord for Origin {
    fn cmp(&self, other: &Self) -> Ordering {
        fn host(origin: &Origin) -> impl Iterator<Item = u8> {
            origin.authority.host().bytes().map(|byte| byte.to_ascii_lowercase())
        }
        let is_spelt_alike = self.authority.as_str() == other.authority.as_str();
        (self.is_secure, self.port).cmp(&(other.is_secure, other.port)).then_with(|| {
            if is_spelt_alike { Ordering::Equal } else { host(self).cmp(host(other)) }
        })
    }
}

impl PartialOrd for Origin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Origin {}

/// A URL as errors show it: without its credentials and its query, which may be secret.
#[derive(Clone)]
pub(crate) struct Shown(pub(crate) Uri);

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.scheme().iter().try_for_each(|scheme| write!(f, "{scheme}://"))?;
        let authority = self.0.authority().map_or("", Authority::as_str);
        write!(f, "{}{}", authority.rsplit('@').next().unwrap_or_default(), self.0.path())
    }
}

/// What the client says of its own accord.
#[derive(Clone, Copy, Default)]
pub(crate) struct Additions {
    pub(crate) time_left: Option<Duration>,
    pub(crate) accepts_gzip: bool,
}

/// Leaves out the caller's framing fields, since they could contradict what is sent.
pub(super) fn write_head(
    head: &Parts,
    framing: Framing,
    Additions { time_left, accepts_gzip }: Additions,
    out: &mut Vec<u8>,
) {
    let Parts { method, uri, headers, .. } = head;
    let (mark, query) = uri.query().map_or(("", ""), |query| ("?", query));
    for part in [method.as_str(), " ", uri.path(), mark, query, " HTTP/1.1\r\n"] {
        out.extend_from_slice(part.as_bytes());
    }
    if let Some(authority) = uri.authority().filter(|_| !headers.contains_key(HOST)) {
        write_field(out, "host", authority.as_str());
    }
    for (name, value) in headers {
        let is_ours = name == CONTENT_LENGTH
            || name == TRANSFER_ENCODING
            || (time_left.is_some() && name == DEADLINE_HEADER);
        if !is_ours {
            write_field(out, name.as_str(), value);
        }
    }
    if let Some(time_left) = time_left {
        write_field(
            out,
            DEADLINE_HEADER.as_str(),
            itoa::Buffer::new().format(time_left.as_millis()),
        );
    }
    if accepts_gzip {
        write_field(out, "accept-encoding", "gzip");
    }
    let expects_body = matches!(*method, Method::POST | Method::PUT | Method::PATCH);
    if expects_body || framing != Framing::Length(0) {
        wire::write_length(out, framing);
    }
    out.extend_from_slice(b"\r\n");
}
