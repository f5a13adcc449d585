//! What a request's conditions and range make of a file (RFC 9110, 13.2.2 and 14). No I/O.

use std::ops::{Bound, Range};
use std::time::{SystemTime, UNIX_EPOCH};

use headers::{
    AcceptRanges, ContentLength, ContentRange, ETag, HeaderMapExt, IfMatch, IfModifiedSince,
    IfNoneMatch, IfRange, IfUnmodifiedSince, LastModified,
};
use http::header::{
    IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE, RANGE,
};
use http::{HeaderMap, Response, StatusCode};

/// The fields of a request that bear on the answer.
pub(super) struct Conditions(HeaderMap);

impl Conditions {
    pub(super) fn of(headers: &HeaderMap, is_head: bool) -> Self {
        let names = [IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE];
        let fields = headers.iter().filter(|(name, _)| names.contains(name));
        let mut kept: HeaderMap = fields.map(|(name, it)| (name.clone(), it.clone())).collect();
        // The unit may come in any letter case.
        let range =
            headers.get(RANGE).filter(|_| !is_head).map(|it| it.as_bytes().to_ascii_lowercase());
        kept.extend(range.and_then(|range| Some((RANGE, range.try_into().ok()?))));
        Self(kept)
    }

    /// The head of the answer, and the part of the file that goes with it.
    pub(super) fn answer(
        &self,
        length: u64,
        modified: SystemTime,
        now: SystemTime,
    ) -> (Response<()>, Range<u64>) {
        let nanos = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let tag: ETag = format!("\"{nanos:x}-{length:x}\"").parse().expect("it is quoted hex");
        let modified = modified.min(now).max(UNIX_EPOCH);
        let mut head = Response::new(());
        let headers = head.headers_mut();
        headers.typed_insert(tag.clone());
        headers.typed_insert(LastModified::from(modified));
        let (status, part) =
            match (self.precondition(&tag, modified), self.range(&tag, modified, length)) {
                (Some(status), _) => (status, 0..0),
                (None, None) => (StatusCode::OK, 0..length),
                (None, Some(part)) if part.is_empty() => {
                    headers.typed_insert(ContentRange::unsatisfied_bytes(length));
                    (StatusCode::RANGE_NOT_SATISFIABLE, 0..0)
                }
                (None, Some(part)) => {
                    headers.typed_insert(
                        ContentRange::bytes(part.clone(), length).expect("it is not empty"),
                    );
                    (StatusCode::PARTIAL_CONTENT, part)
                }
            };
        if status.is_success() {
            headers.typed_insert(AcceptRanges::bytes());
            headers.typed_insert(ContentLength(part.end - part.start));
        }
        *head.status_mut() = status;
        (head, part)
    }

    fn precondition(&self, tag: &ETag, modified: SystemTime) -> Option<StatusCode> {
        let is_as_expected = (self.0.typed_get().map(|it: IfMatch| it.precondition_passes(tag)))
            .or_else(|| {
                self.0.typed_get().map(|it: IfUnmodifiedSince| it.precondition_passes(modified))
            });
        let is_news = (self.0.typed_get().map(|it: IfNoneMatch| it.precondition_passes(tag)))
            .or_else(|| self.0.typed_get().map(|it: IfModifiedSince| it.is_modified(modified)));
        match (is_as_expected, is_news) {
            (Some(false), _) => Some(StatusCode::PRECONDITION_FAILED),
            (_, Some(false)) => Some(StatusCode::NOT_MODIFIED),
            _ => None,
        }
    }

    /// `None` for the whole file, which also answers several ranges or a malformed one. It is empty if
    /// the file has no such part.
    fn range(&self, tag: &ETag, modified: SystemTime, length: u64) -> Option<Range<u64>> {
        let range: headers::Range = self.0.typed_get()?;
        // A date must be the very one, since a file can be put back to an older version.
        let is_same =
            |it: IfRange| it == IfRange::date(modified) || !it.is_modified(Some(tag), None);
        if self.0.contains_key(IF_RANGE) && !self.0.typed_get().is_some_and(is_same) {
            return None;
        }
        // Against no length at all, a suffix that is longer than the file shows too.
        range
            .satisfiable_ranges(u64::MAX)
            .next()
            .filter(|_| range.satisfiable_ranges(u64::MAX).count() == 1)?;
        match range.satisfiable_ranges(length).next() {
            None => Some(0..length).filter(|all| !all.is_empty()),
            Some((Bound::Included(start), Bound::Unbounded)) => Some(start..length),
            Some((Bound::Included(start), Bound::Included(last))) if start <= last => {
                Some(start..length.min(last.saturating_add(1)))
            }
            Some(_) => None,
        }
    }
}
