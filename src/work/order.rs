//! Which tasks must wait for earlier ones, because they work on the same paths.
//!
//! Two tasks clash if one of them changes a path that is, holds or lies in a path of the other's.

use std::collections::{BTreeSet, HashMap};
use std::path::{self, Component, Path, PathBuf};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) struct Ticket(pub(super) u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Change,
}

/// What a task does to a path, which is taken by its name: links are not followed.
#[derive(Clone)]
pub(crate) struct Claim {
    path: PathBuf,
    access: Access,
}

impl Claim {
    pub(crate) fn new(access: Access, path: &Path) -> Self {
        let mut plain = PathBuf::new();
        // Where this fails, so will the task.
        for part in path::absolute(path).unwrap_or_default().components() {
            if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
        }
        Self { path: plain, access }
    }

    pub(crate) fn with(&self, access: Access) -> Self {
        Self { path: self.path.clone(), access }
    }

    fn uses(&self) -> impl Iterator<Item = (&Path, Use)> {
        let (own, above) = match self.access {
            Access::Read => (Use::Reads, Use::ReadsInside),
            Access::Change => (Use::Changes, Use::ChangesInside),
        };
        self.path
            .ancestors()
            .enumerate()
            .map(move |(up, it)| (it, if up == 0 { own } else { above }))
    }
}

#[derive(Clone, Copy)]
enum Use {
    Reads,
    Changes,
    ReadsInside,
    ChangesInside,
}

impl Use {
    fn clashes(self) -> &'static [Self] {
        match self {
            Self::Reads => &[Self::Changes, Self::ChangesInside],
            Self::Changes => &[Self::Reads, Self::Changes, Self::ReadsInside, Self::ChangesInside],
            Self::ReadsInside => &[Self::Changes],
            Self::ChangesInside => &[Self::Reads, Self::Changes],
        }
    }
}

#[derive(Default)]
pub(super) struct Order {
    /// For each path and each [`Use`] of it, the tasks that have not left.
    users: HashMap<PathBuf, [BTreeSet<Ticket>; 4]>,
    tasks: HashMap<Ticket, Place>,
}

struct Place {
    claims: Vec<Claim>,
    /// Each waits for just one task, the last before it that it clashes with, and then looks again.
    waiters: Vec<Ticket>,
}

impl Order {
    /// Tickets must rise. Returns whether the task may start.
    pub(super) fn enter(&mut self, ticket: Ticket, claims: Vec<Claim>) -> bool {
        if claims.is_empty() {
            return true;
        }
        for (path, how) in claims.iter().flat_map(Claim::uses) {
            self.users.entry(path.into()).or_default()[how as usize].insert(ticket);
        }
        self.tasks.insert(ticket, Place { claims, waiters: Vec::new() });
        self.is_free(ticket)
    }

    /// The task is done, or will never start. Gives those that may start now.
    pub(super) fn leave(&mut self, ticket: Ticket) -> Vec<Ticket> {
        let Some(Place { claims, mut waiters }) = self.tasks.remove(&ticket) else { return vec![] };
        for (path, how) in claims.iter().flat_map(Claim::uses) {
            let Some(users) = self.users.get_mut(path) else { continue };
            users[how as usize].remove(&ticket);
            if users.iter().all(BTreeSet::is_empty) {
                self.users.remove(path);
            }
        }
        if self.tasks.is_empty() && self.users.capacity() > 1024 {
            *self = Self::default();
        }
        waiters.retain(|&waiter| self.is_free(waiter));
        waiters
    }

    pub(super) fn only_reads(&self, ticket: Ticket) -> bool {
        let reads = |place: &Place| place.claims.iter().all(|it| it.access == Access::Read);
        self.tasks.get(&ticket).is_some_and(reads)
    }

    /// If it is not, it is put down to wait.
    fn is_free(&mut self, ticket: Ticket) -> bool {
        let Some(place) = self.tasks.get(&ticket) else { return false };
        let rivals = place.claims.iter().flat_map(Claim::uses).flat_map(|(path, how)| {
            let users = &self.users[path];
            how.clashes()
                .iter()
                .filter_map(|&other| users[other as usize].range(..ticket).next_back())
        });
        let last = rivals.max().copied();
        last.and_then(|rival| self.tasks.get_mut(&rival))
            .map(|it| it.waiters.push(ticket))
            .is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clash(one: &Claim, other: &Claim) -> bool {
        (one.path.starts_with(&other.path) || other.path.starts_with(&one.path))
            && [one.access, other.access].contains(&Access::Change)
    }

    #[test]
    fn a_task_is_free_exactly_when_no_earlier_one_clashes_with_it() {
        let paths = ["/", "/a", "/a/b", "/a/./c/../b", "/a/b/c", "/a/c", "/ab"].map(Path::new);
        for seed in 0..300 {
            let (mut order, mut rng) = (Order::default(), fastrand::Rng::with_seed(seed));
            let (mut present, mut free) = (Vec::<(Ticket, Vec<Claim>)>::new(), BTreeSet::new());
            for ticket in (0..60).map(Ticket) {
                if rng.u8(..5) < 3 || present.is_empty() {
                    let claim = |_| {
                        let access = if rng.bool() { Access::Read } else { Access::Change };
                        Claim::new(access, paths[rng.usize(..paths.len())])
                    };
                    let claims: Vec<_> = (0..1 + seed % 2).map(claim).collect();
                    free.extend(order.enter(ticket, claims.clone()).then_some(ticket));
                    present.push((ticket, claims));
                } else {
                    let (gone, _) = present.remove(rng.usize(..present.len()));
                    free.remove(&gone);
                    free.extend(order.leave(gone));
                }
                for (place, (ticket, claims)) in present.iter().enumerate() {
                    let mut earlier = present[..place].iter().flat_map(|(_, claims)| claims);
                    let must_wait = earlier.any(|one| claims.iter().any(|other| clash(one, other)));
                    assert_eq!(free.contains(ticket), !must_wait, "seed {seed}");
                }
            }
            present.into_iter().for_each(|(ticket, _)| drop(order.leave(ticket)));
            assert!(order.users.is_empty() && order.tasks.is_empty());
        }
    }
}
