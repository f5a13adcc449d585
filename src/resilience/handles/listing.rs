//! Finding all of a loop's guards.

use std::rc::Rc;

use super::policy::PolicyGuard;
use crate::resilience::Snapshot;
use crate::resilience::call::{BreakerGuard, BulkheadGuard, LimiterGuard, ShedderGuard};
use crate::runtime::Loop;

fn open<G: 'static>(lp: &Loop) -> impl Iterator<Item = &Rc<G>> {
    let open = lp.registry.entries().iter().filter(|(_, entry)| entry.is_open());
    open.filter_map(|(slot, entry)| lp.object(entry.id(slot)))
}

/// Returns the metrics of every open policy and guard, sorted by name and kind.
///
/// The guards that a policy created for itself are listed too, under the policy's name.
pub fn snapshots(lp: &Loop) -> Vec<Snapshot> {
    let mut all = Vec::new();
    all.extend(open::<PolicyGuard>(lp).map(|guard| guard.snapshot(lp)));
    all.extend(open::<ShedderGuard>(lp).map(|guard| guard.snapshot(lp)));
    all.extend(open::<BreakerGuard>(lp).map(|guard| guard.snapshot(lp)));
    all.extend(open::<LimiterGuard>(lp).map(|guard| guard.snapshot(lp)));
    all.extend(open::<BulkheadGuard>(lp).map(|guard| guard.snapshot(lp)));
    all.sort_by(|a, b| (&a.name, a.kind).cmp(&(&b.name, b.kind)));
    all
}
