//! The calendar time, for `Date` and `Retry-After`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::runtime::Loop;
use crate::time::Instant;

/// From 1970 to 2000, where a virtual clock's calendar starts so that a run repeats exactly.
const VIRTUAL_EPOCH: Duration = Duration::from_secs(946_684_800);

pub(super) fn calendar_time(lp: &Loop) -> SystemTime {
    match lp.time.clock().is_virtual() {
        true => UNIX_EPOCH + VIRTUAL_EPOCH + (lp.now() - Instant::ZERO),
        false => SystemTime::now(),
    }
}

/// The text of the `Date` field, which is made once a second.
#[derive(Default)]
pub(super) struct DateCache {
    text: String,
    expires: Option<Instant>,
}

impl DateCache {
    pub(super) fn text(&mut self, lp: &Loop) -> &str {
        if self.expires.is_none_or(|expires| expires <= lp.now()) {
            let since_epoch = calendar_time(lp).duration_since(UNIX_EPOCH).unwrap_or_default();
            let into_second = Duration::from_nanos(since_epoch.subsec_nanos().into());
            self.text = httpdate::fmt_http_date(UNIX_EPOCH + since_epoch);
            self.expires = Some(lp.now() + (Duration::from_secs(1) - into_second));
        }
        &self.text
    }
}
