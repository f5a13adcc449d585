//! Which tasks must wait for earlier ones, because they work on the same paths.
//!
//! Tasks on one path keep their order, unless both only read, and so does a change to a directory
//! with later tasks inside it. Only moving or listing a directory waits for tasks inside, since
//! whatever waits holds up all that must follow it.

use std::collections::{BTreeSet, HashMap};
use std::path::{self, Component, Path, PathBuf};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) struct Ticket(pub(super) u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// It also reads the names in the directory.
    List,
    Change,
    /// It changes all that is inside, too.
    Move,
}

impl Access {
    fn changes(self) -> bool {
        matches!(self, Self::Change | Self::Move)
    }
}

/// What a task does to a path, which is taken by its name: links are not followed.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) path: PathBuf,
    pub(crate) access: Access,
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

    /// The paths that it concerns, its use of each, and the earlier uses that it waits for there.
    fn uses(&self) -> impl Iterator<Item = (&Path, Use, &'static [Use])> {
        use Use::{Changes, ChangesEntry, Inside, Lists, Reads};
        self.path.ancestors().enumerate().map(|(up, path)| match (up, self.access) {
            (0, Access::Read) => (path, Reads, &[Changes][..]),
            (0, Access::List) => (path, Reads, &[Changes, ChangesEntry][..]),
            (0, Access::Change) => (path, Changes, &[Reads, Changes][..]),
            (0, Access::Move) => (path, Changes, &[Reads, Changes, ChangesEntry, Inside][..]),
            (1, Access::Change | Access::Move) => (path, ChangesEntry, &[Changes, Lists][..]),
            _ => (path, Inside, &[Changes][..]),
        })
    }
}

#[derive(Clone, Copy)]
enum Use {
    Reads,
    Changes,
    ChangesEntry,
    Inside,
    /// Only a listing that did not have to wait, or one slow write would hold up all beside it.
    Lists,
}

#[derive(Default)]
pub(super) struct Order {
    /// For each path and each [`Use`] of it, the tasks that have not left.
    users: HashMap<PathBuf, [BTreeSet<Ticket>; 5]>,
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
        for (path, how, _) in claims.iter().flat_map(Claim::uses) {
            self.users.entry(path.into()).or_default()[how as usize].insert(ticket);
        }
        let listed = claims.iter().find(|it| it.access == Access::List).map(|it| it.path.clone());
        self.tasks.insert(ticket, Place { claims, waiters: Vec::new() });
        let is_free = self.is_free(ticket);
        if let Some(users) = listed.filter(|_| is_free).and_then(|it| self.users.get_mut(&it)) {
            users[Use::Lists as usize].insert(ticket);
        }
        is_free
    }

    /// The task is done, or will never start. Gives those that may start now.
    pub(super) fn leave(&mut self, ticket: Ticket) -> Vec<Ticket> {
        let Some(Place { claims, mut waiters }) = self.tasks.remove(&ticket) else { return vec![] };
        for (path, ..) in claims.iter().flat_map(Claim::uses) {
            let Some(users) = self.users.get_mut(path) else { continue };
            users.iter_mut().for_each(|users| _ = users.remove(&ticket));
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

    pub(super) fn changes(&self, ticket: Ticket) -> bool {
        self.tasks.get(&ticket).is_some_and(|it| it.claims.iter().any(|it| it.access.changes()))
    }

    /// If it is not, it is put down to wait.
    fn is_free(&mut self, ticket: Ticket) -> bool {
        let Some(place) = self.tasks.get(&ticket) else { return false };
        let rivals = place.claims.iter().flat_map(Claim::uses).flat_map(|(path, _, awaited)| {
            let users = &self.users[path];
            awaited.iter().filter_map(|&other| users[other as usize].range(..ticket).next_back())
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

    /// `was_free` tells whether the earlier task could start at once.
    fn must_follow(later: &Claim, earlier: &Claim, was_free: bool) -> bool {
        let (is_same, [early, late]) = (later.path == earlier.path, [earlier.access, later.access]);
        let is_entry = |inner: &Claim, outer: &Claim| inner.path.parent() == Some(&*outer.path);
        (is_same && late.changes())
            || (later.path.starts_with(&earlier.path) && early.changes())
            || (earlier.path.starts_with(&later.path) && late == Access::Move)
            || (late == Access::List && early.changes() && is_entry(earlier, later))
            || (early == Access::List && was_free && late.changes() && is_entry(later, earlier))
    }

    #[test]
    fn a_task_is_free_exactly_when_no_earlier_one_clashes_with_it() {
        let paths = ["/", "/a", "/a/b", "/a/./c/../b", "/a/b/c", "/a/c", "/ab"].map(Path::new);
        for seed in 0..300 {
            let (mut order, mut rng) = (Order::default(), fastrand::Rng::with_seed(seed));
            let (mut present, mut free) =
                (Vec::<(Ticket, Vec<Claim>, bool)>::new(), BTreeSet::new());
            for ticket in (0..60).map(Ticket) {
                if rng.u8(..5) < 3 || present.is_empty() {
                    let claim = |which| {
                        let all = [Access::List, Access::Read, Access::Change, Access::Move];
                        Claim::new(all[rng.usize(which..4)], paths[rng.usize(..paths.len())])
                    };
                    let claims: Vec<_> = (0..1 + seed as usize % 2).map(claim).collect();
                    let is_free = order.enter(ticket, claims.clone());
                    free.extend(is_free.then_some(ticket));
                    present.push((ticket, claims, is_free));
                } else {
                    let (gone, ..) = present.remove(rng.usize(..present.len()));
                    free.remove(&gone);
                    free.extend(order.leave(gone));
                }
                for (place, (ticket, claims, _)) in present.iter().enumerate() {
                    let must_wait = present[..place].iter().any(|(_, earlier, was_free)| {
                        claims
                            .iter()
                            .any(|it| earlier.iter().any(|to| must_follow(it, to, *was_free)))
                    });
                    assert_eq!(free.contains(ticket), !must_wait, "seed {seed}");
                }
            }
            present.into_iter().for_each(|(ticket, ..)| drop(order.leave(ticket)));
            assert!(order.users.is_empty() && order.tasks.is_empty());
        }
    }
}
