//! What all the connections of a server share.

use std::cell::Cell;
use std::time::Duration;

use super::budget::Total;
use crate::Loop;
use crate::http::Site;
use crate::http::proto::date::{Date, DateCache};
use crate::http::proto::server::Limits;

/// An idle client may not be looking, and has no reply in flight that a reset could destroy.
pub(super) const IDLE_LINGER: Duration = Duration::from_millis(100);

pub(super) struct Service {
    pub(super) site: Site,
    pub(super) limits: Limits,
    pub(super) max_buffered: usize,
    pub(super) adopts_deadline: bool,
    pub(super) total: Total,
    pub(super) scratch: Cell<Vec<u8>>,
    pub(super) date: Cell<DateCache>,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<crate::tls::Acceptor>,
}

impl Service {
    /// Whether this many more bytes would be too many.
    #[inline]
    pub(super) fn is_short_of(&self, bytes: usize) -> bool {
        self.total.get().saturating_add(bytes) > self.max_buffered
    }

    #[inline]
    pub(super) fn date(&self, lp: &Loop) -> Date {
        if self.date.get().expires <= lp.now() {
            self.date.set(DateCache::new(lp.now(), lp.system_time()));
        }
        self.date.get().text
    }

    /// Room is taken as the bytes come, so that announcing a large body costs the server nothing.
    /// Returns whether there was any.
    pub(super) fn append(&self, body: &mut Vec<u8>, data: &[u8], to_come: Option<u64>) -> bool {
        let needed = body.len() + data.len();
        if needed > body.capacity() {
            let most = to_come.and_then(|it| needed.checked_add(it.try_into().ok()?));
            let capacity = (2 * body.capacity()).min(most.unwrap_or(usize::MAX)).max(needed);
            if self.is_short_of(capacity - body.capacity()) {
                return false;
            }
            body.reserve_exact(capacity - body.len());
        }
        body.extend_from_slice(data);
        true
    }
}
