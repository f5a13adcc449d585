//! A request as the client keeps it, to be sent once or more.

use std::cell::OnceCell;

use http::request::Parts;
use http::{HeaderMap, Method, Request};

use crate::extend::DropToken;
use crate::http::body::Body;
use crate::http::payload::{Content, Payload, Trailers};
use crate::http::proto::request::{Origin, Shown};
use crate::http::proto::wire::{self, Framing};
use crate::{Error, ErrorKind, Loop};

pub(crate) struct Message {
    pub(super) head: Parts,
    pub(super) bytes: Vec<u8>,
    pub(super) upload: Option<Body>,
    /// Or what is wrong with its URL.
    origin: Result<Origin, String>,
    /// How many redirects have led to it.
    #[cfg(feature = "redirects")]
    pub(super) hops: u32,
    /// Closes an upload that was never sent.
    lease: OnceCell<Option<DropToken>>,
}

impl Message {
    pub(crate) fn get(url: &str) -> Self {
        Request::get(url.trim()).body(()).map(Self::of).unwrap_or_else(|error| {
            let mut blank = Request::new(());
            *blank.uri_mut() = http::Uri::from_static("URL");
            Self { origin: Err(error.to_string()), ..Self::of(blank) }
        })
    }

    pub(crate) fn of(request: Request<impl Payload>) -> Self {
        let (head, payload) = request.into_parts();
        let (bytes, upload) = match payload.content() {
            Content::Whole(bytes) => (bytes.to_vec(), None),
            Content::Shared(bytes) => (bytes.to_vec(), None),
            Content::Streamed(body) => (Vec::new(), Some(body)),
        };
        let origin = Origin::of(&head.uri).map_err(String::from);
        Self {
            head,
            bytes,
            upload,
            origin,
            #[cfg(feature = "redirects")]
            hops: 0,
            lease: OnceCell::new(),
        }
    }

    pub(super) fn lease(&self, lp: &mut Loop) {
        self.lease.get_or_init(|| self.upload?.lease(lp));
    }

    pub(super) fn url(&self) -> Shown {
        Shown(self.head.uri.clone())
    }

    pub(super) fn error(&self, kind: ErrorKind) -> Error {
        Error::new(kind, "request", self.url())
    }

    /// Where it goes, if it can be sent.
    pub(super) fn check(&self, lp: &mut Loop) -> Result<&Origin, Error> {
        let invalid = |why| self.error(ErrorKind::InvalidInput).detail(why);
        if self.head.method == Method::CONNECT {
            return Err(self.error(ErrorKind::Unsupported).detail("CONNECT"));
        } else if self.upload.is_some_and(|body| !body.is_available(lp)) {
            return Err(invalid("the body is closed, or already sent"));
        }
        self.origin.as_ref().map_err(|why| invalid(why))
    }

    pub(super) fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref().ok()
    }

    pub(super) fn is_repeatable(&self) -> bool {
        self.head.method.is_idempotent() && self.upload.is_none()
    }

    pub(super) fn trailers(&self) -> Option<&HeaderMap> {
        Trailers::of(&self.head.extensions)
    }

    pub(super) fn framing(&self, lp: &Loop) -> Framing {
        match self.upload {
            _ if self.trailers().is_some() => Framing::Chunked,
            None => Framing::Length(self.bytes.len() as u64),
            Some(body) => {
                let stated = wire::content_length(&self.head.headers).ok().flatten();
                stated.or(body.remaining(lp)).map_or(Framing::Chunked, Framing::Length)
            }
        }
    }
}
