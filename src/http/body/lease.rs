//! A request's hold on the body that it may yet send.

use super::handle::Body;
use crate::Loop;
use crate::extend::{DropToken, HandleKind};

static LEASE: HandleKind<Body> = HandleKind::<Body>::new("http upload").on_close(|lp, lease, _| {
    let Some(&body) = lease.get(lp) else { return };
    let is_last = body.pipe(lp).is_some_and(|pipe| {
        pipe.leases -= 1;
        pipe.leases == 0
    });
    if is_last && !body.has_reader(lp) {
        body.close(lp);
    }
});

impl Body {
    /// When the last of these is dropped, the body closes, unless something is reading it.
    pub(in crate::http) fn lease(self, lp: &mut Loop) -> Option<DropToken> {
        self.pipe(lp)?.leases += 1;
        let site = self.0.location(lp)?;
        Some(lp.shared(|lp| LEASE.open_at(lp, site, self)).drop_token(lp))
    }
}
