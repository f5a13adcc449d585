//! Bodies and queries that serde reads or writes.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use mime::Mime;
use percent_encoding::percent_decode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Responder, StatusError, media};
use crate::{Error, ErrorKind, Loop};

/// Windows tools put this at the start of the files that people send.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A response that holds `value` as JSON, for an async handler or for adding headers to. It needs the
/// `json` feature.
///
/// ```
/// use phaseloop::http::{self, Server, StatusCode};
///
/// let server = Server::new_async(async |_, _| Ok(http::json(StatusCode::OK, &[1, 2, 3])?));
/// ```
///
/// # Errors
/// If JSON cannot hold it, as with a map whose keys are not strings or numbers.
pub fn json(status: StatusCode, value: impl Serialize) -> Result<Response<Vec<u8>>, Error> {
    let bytes = serde_json::to_vec(&value)
        .map_err(|why| Error::new(ErrorKind::InvalidInput, "write", "JSON").detail(why))?;
    let mut response = Response::new(bytes);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    Ok(response)
}

impl Responder {
    /// Answers with `value` as JSON. If JSON cannot hold it, that is reported and the client gets 500. It
    /// needs the `json` feature.
    #[track_caller]
    pub fn json(self, lp: &mut Loop, status: StatusCode, value: impl Serialize) {
        match json(status, value) {
            Ok(response) => self.send(lp, response),
            Err(error) => {
                lp.report(error);
                self.text(lp, StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error\n");
            }
        }
    }
}

pub(super) fn check_type(
    headers: &HeaderMap,
    wanted: &'static str,
    body: &[u8],
) -> Result<(), StatusError> {
    let refuse = |text| Err(StatusError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, text));
    let stated = media::type_of(headers);
    let is_wanted = |it: &Mime| {
        it.essence_str() == wanted || (wanted.ends_with("/json") && it.suffix() == Some(mime::JSON))
    };
    let Some(stated) = stated.filter(is_wanted) else {
        return refuse(format!("the Content-Type must be {wanted}"));
    };
    let is_utf8 =
        |name: &str| ["utf-8", "utf8", "us-ascii"].iter().any(|it| it.eq_ignore_ascii_case(name));
    let is_identity = |it: &HeaderValue| it.as_bytes().eq_ignore_ascii_case(b"identity");
    if !headers.get_all(CONTENT_ENCODING).iter().all(is_identity) {
        refuse("the body may have no Content-Encoding".into())
    } else if stated.get_param(mime::CHARSET).is_some_and(|it| !is_utf8(it.as_str()))
// Some clients call plain ASCII Latin-1.
&& !percent_decode(body).all(|byte| byte.is_ascii())
    {
        refuse("the charset must be UTF-8".into())
    } else {
        Ok(())
    }
}

pub(super) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|why| why.to_string())?;
    reader.end().map(|()| value).map_err(|why| why.to_string())
}

pub(super) fn from_form<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    // One that is sent from a file ends in a line break, and a real one would have been escaped.
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_end();
    // The parser would put U+FFFD in the place of such bytes.
    percent_decode(bytes).decode_utf8().map_err(|_| "it is not UTF-8")?;
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(bytes))
        .map_err(|why| why.to_string())
}
