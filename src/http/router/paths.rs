//! Percent-escapes in paths.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// A request's path parameters, as [`normalize`] leaves them.
#[derive(Clone)]
pub(in crate::http) struct Params(pub(super) Vec<(Box<str>, Box<str>)>);

impl Params {
    pub(in crate::http) fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        Some(percent_decode_str(self.raw(name)?).decode_utf8_lossy())
    }

    pub(super) fn raw(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| **key == *name).map(|(_, value)| &**value)
    }
}

/// Decodes all but `/` and `%`, so that a path matches however it is spelt, and an escaped slash does
/// not divide it. `None` if it is not UTF-8.
pub(super) fn normalize(path: &str) -> Option<Cow<'_, str>> {
    if !path.contains('%') {
        return Some(path.into());
    }
    let segments = path.split('/').map(|segment| {
        let decoded = percent_decode_str(segment).decode_utf8().ok()?;
        Some(decoded.replace('%', "%25").replace('/', "%2F"))
    });
    Some(segments.collect::<Option<Vec<_>>>()?.join("/").into())
}
