//! Which line of the user's stands for a piece of work.

use std::iter;

use crate::failure::Site;
use crate::runtime::{Loop, Scope};

const OUR_SOURCES: &str = file!().split_at(file!().len() - "inspect/site.rs".len()).0;
/// This is asked at every callback, so its cost must not grow with the depth of the scopes.
const MOST_SCOPES: usize = 16;

pub(super) fn is_users(site: &Site) -> bool {
    !site.file().starts_with(OUR_SOURCES)
}

/// This crate schedules a few callbacks for its own ends. They go under the line that made
/// their scope, which the user can find.
pub(super) fn users_site(lp: &Loop, site: Site, scope: Scope) -> Site {
    if is_users(&site) {
        return site;
    }
    let scopes = iter::successors(Some(scope), |scope| scope.parent(lp)).take(MOST_SCOPES);
    scopes.filter_map(|scope| scope.location(lp)).find(is_users).unwrap_or(site)
}
