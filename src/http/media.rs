//! The type of a message's body.

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use mime::Mime;

pub(super) fn type_of(headers: &HeaderMap) -> Option<Mime> {
    let text = headers.get(CONTENT_TYPE)?.to_str().ok()?;
    // HTTP allows spaces around a semicolon, and the crate takes only some.
    text.replace([' ', '\t'], "").trim_end_matches(';').parse().ok()
}
