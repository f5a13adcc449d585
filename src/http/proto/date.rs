//! The text of the `Date` field, which is made once a second.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Instant;

/// As in `Sun, 06 Nov 1994 08:49:37 GMT`.
pub(crate) type Date = [u8; 29];

#[derive(Clone, Copy)]
pub(crate) struct DateCache {
    pub(crate) text: Date,
    pub(crate) expires: Instant,
}

impl DateCache {
    pub(crate) fn new(now: Instant, calendar: SystemTime) -> Self {
        let since_epoch = calendar.duration_since(UNIX_EPOCH).unwrap_or_default();
        let into_second = Duration::from_nanos(since_epoch.subsec_nanos().into());
        let text = httpdate::fmt_http_date(UNIX_EPOCH + since_epoch).into_bytes();
        let text = text.try_into().expect("a date has a fixed length");
        Self { text, expires: now + (Duration::from_secs(1) - into_second) }
    }
}
