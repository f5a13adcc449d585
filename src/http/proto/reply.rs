//! The head of a reply: how it is framed, and whether the connection goes on.

use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, DATE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};

use super::date::Date;
use super::wire::{self, Framing, write_field};

pub(crate) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// What a request settles about its reply.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(super) is_http_10: bool,
    is_head: bool,
    is_connect: bool,
    pub(crate) is_safe: bool,
    pub(crate) keeps_alive: bool,
}

impl Terms {
    #[inline]
    pub(crate) fn of<B>(request: &Request<B>, keeps_alive: bool) -> Self {
        Self {
            is_http_10: request.version() == Version::HTTP_10,
            is_head: request.method() == Method::HEAD,
            is_connect: request.method() == Method::CONNECT,
            is_safe: request.method().is_safe(),
            // After a CONNECT, what follows may not be HTTP.
            keeps_alive: keeps_alive && request.method() != Method::CONNECT,
        }
    }

    pub(crate) fn allows_upgrade(self, status: StatusCode) -> bool {
        match self.is_connect {
            true => status.is_success(),
            false => status == StatusCode::SWITCHING_PROTOCOLS && !self.is_http_10,
        }
    }
}

/// What is known of a body before it is sent.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    Whole(usize),
    /// Only chunks can carry those.
    WithTrailers,
    Streamed(Option<u64>),
}

impl Size {
    #[inline]
    pub(crate) fn of_whole(body: &[u8], trailers: Option<&HeaderMap>) -> Self {
        if trailers.is_some() { Self::WithTrailers } else { Self::Whole(body.len()) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub(crate) status: StatusCode,
    /// Without them, it is plain text.
    pub(crate) headers: Option<&'a HeaderMap>,
}

impl<'a> Head<'a> {
    pub(crate) fn of<B>(response: &'a Response<B>) -> Self {
        Self { status: response.status(), headers: Some(response.headers()) }
    }

    pub(crate) fn of_text(status: StatusCode) -> Self {
        Self { status, headers: None }
    }

    /// A response that has all that it says.
    pub(crate) fn to_response(self) -> Response<()> {
        let mut response = Response::new(());
        *response.status_mut() = self.status;
        match self.headers {
            Some(headers) => response.headers_mut().clone_from(headers),
            None => {
                _ = response
                    .headers_mut()
                    .insert(CONTENT_TYPE, HeaderValue::from_static(PLAIN_TEXT))
            }
        }
        response
    }

    /// The framing that its fields are to announce, and whether a body is then sent.
    #[inline]
    pub(crate) fn framing(self, terms: Terms, size: Size) -> (Option<Framing>, bool) {
        let stated = || self.headers.and_then(|headers| wire::content_length(headers).ok()?);
        let unknown = if terms.is_http_10 { Framing::UntilClose } else { Framing::Chunked };
        let has_content = !terms.is_head && !matches!(self.status.as_u16(), 205 | 304);
        // RFC 9110, 8.6 and 15.3.6. An empty body does not tell what a GET would have been sent.
        let announced = match (self.status.as_u16(), size) {
            (200..300, _) if terms.is_connect => None,
            (204, _) => None,
            (205, _) => Some(Framing::Length(0)),
            (304, _) => stated().map(Framing::Length),
            (_, Size::Whole(length @ 1..)) => Some(Framing::Length(length as u64)),
            (_, Size::Streamed(length)) if terms.is_head => {
                stated().or(length.filter(|&length| length > 0)).map(Framing::Length)
            }
            _ if terms.is_head => stated().map(Framing::Length),
            (_, Size::Whole(_)) => Some(Framing::Length(0)),
            (_, Size::WithTrailers) => Some(unknown),
            (_, Size::Streamed(length)) => {
                Some(stated().or(length).map_or(unknown, Framing::Length))
            }
        };
        (announced, has_content)
    }

    /// Returns the framing of the body, if one is to be sent.
    #[inline]
    pub(super) fn write(
        self,
        out: &mut Vec<u8>,
        terms: &mut Terms,
        size: Size,
        date: &Date,
    ) -> Option<Framing> {
        let (announced, has_content) = self.framing(*terms, size);
        terms.keeps_alive &= announced != Some(Framing::UntilClose)
            && !self.headers.is_some_and(|headers| wire::has_token(headers, &CONNECTION, "close"));
        self.write_start(out, terms.keeps_alive, Some(date));
        announced.into_iter().for_each(|framing| wire::write_length(out, framing));
        if !terms.keeps_alive {
            write_field(out, "connection", "close");
        } else if terms.is_http_10 {
            write_field(out, "connection", "keep-alive");
        }
        out.extend_from_slice(b"\r\n");
        announced.filter(|_| has_content)
    }

    /// For an interim response or an upgrade.
    pub(super) fn write_bare(self, out: &mut Vec<u8>, date: Option<&Date>) {
        self.write_start(out, true, date);
        let is_said = self.headers.is_some_and(|it| wire::has_token(it, &CONNECTION, "upgrade"));
        if self.status == StatusCode::SWITCHING_PROTOCOLS && !is_said {
            write_field(out, "connection", "upgrade");
        }
        out.extend_from_slice(b"\r\n");
    }

    /// Leaves out the handler's framing fields, since they could contradict what is sent.
    #[inline]
    fn write_start(self, out: &mut Vec<u8>, stays_open: bool, date: Option<&Date>) {
        wire::write_status_line(out, self.status);
        match self.headers {
            Some(headers) => write_fields(out, headers, stays_open),
            None => out.extend_from_slice(b"content-type: text/plain; charset=utf-8\r\n"),
        }
        if let Some(date) = date.filter(|_| !self.headers.is_some_and(|it| it.contains_key(DATE))) {
            write_field(out, "date", date);
        }
    }
}

fn write_fields(out: &mut Vec<u8>, headers: &HeaderMap, stays_open: bool) {
    for (name, value) in headers {
        let is_ours = name == CONTENT_LENGTH
            || name == TRANSFER_ENCODING
            || (name == CONNECTION && !stays_open);
        if !is_ours {
            write_field(out, name.as_str(), value);
        }
    }
}
