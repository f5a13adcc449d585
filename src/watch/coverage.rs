//! Who depends on which paths, and how a change to each comes to light: by the system's watch if
//! it can have one, and otherwise by polling.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use notify::RecursiveMode;

use super::hint::Key;
use super::stamp::{Inode, watchable};
use super::system::System;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// A name on the way. What else such a directory holds is of no interest.
    Step,
    /// Where the way ends.
    Target,
    /// A directory inside a recursive watch.
    Subdirectory,
}

pub(super) type User = (Role, Key);

pub(super) struct Coverage {
    system: System,
    users: BTreeMap<PathBuf, BTreeSet<User>>,
    watched: HashMap<PathBuf, Inode>,
    /// The reverse of `watched`. inotify has one watch for each inode, so others are polled.
    names: HashMap<Inode, PathBuf>,
    /// Those of `watched` for which writes are reported too. A step needs only changes of names.
    with_writes: HashSet<PathBuf>,
    polled: BTreeSet<(PathBuf, User)>,
    /// Whether the system has been deaf for a moment since the last poll.
    was_interrupted: bool,
    /// Those who were refused a watch because the system has no more.
    starved: BTreeSet<Key>,
}

impl Coverage {
    pub(super) fn new(system: System) -> Self {
        Self {
            system,
            users: BTreeMap::new(),
            watched: HashMap::new(),
            names: HashMap::new(),
            with_writes: HashSet::new(),
            polled: BTreeSet::new(),
            was_interrupted: false,
            starved: BTreeSet::new(),
        }
    }

    /// From now on `user` hears of `path`, at which it has just found `inode`. It may be repeated.
    pub(super) fn hold(&mut self, path: &Path, user: User, inode: Option<Inode>) {
        self.users.entry(path.to_owned()).or_default().insert(user);
        if self.watched.get(path) != inode.as_ref() || self.has_wrong_detail(path) {
            self.unwatch(path);
        }
        self.polled.remove(&(path.to_owned(), user));
        if let Some(inode) = inode
            && !self.watched.contains_key(path)
            && !self.watch(path, user, inode)
        {
            self.poll(path, user);
        }
    }

    /// Polls `path` for `user`, until it is held again.
    pub(super) fn poll(&mut self, path: &Path, user: User) {
        self.polled.insert((path.to_owned(), user));
    }

    pub(super) fn release(&mut self, path: &Path, user: User) {
        let Some(users) = self.users.get_mut(path) else { return };
        users.remove(&user);
        self.polled.remove(&(path.to_owned(), user));
        if users.is_empty() {
            self.users.remove(path);
            self.unwatch(path);
        } else if self.has_wrong_detail(path) {
            self.unwatch(path);
        }
    }

    /// Releases all but the steps that `key` holds at `top` and below.
    pub(super) fn release_tree(&mut self, top: &Path, key: Key) {
        for path in self.held_from(top) {
            self.release(&path, (Role::Target, key));
            self.release(&path, (Role::Subdirectory, key));
        }
    }

    /// Ends the watches at `top` and below, and gives the paths to look at again. They may be on
    /// inodes that have gone, whose numbers prove nothing, and the system may have dropped them
    /// unasked.
    pub(super) fn reset(&mut self, top: &Path) -> Vec<PathBuf> {
        let paths = self.held_from(top);
        paths.iter().for_each(|path| self.unwatch(path));
        paths
    }

    /// Those whom an event at `path` concerns. Others who pass through its directory cost nothing.
    pub(super) fn concerned(&self, path: &Path) -> impl Iterator<Item = Key> {
        let above = path.parent().and_then(|parent| self.users.get(parent));
        let listers = above.into_iter().flat_map(|users| users.range((Role::Target, 0)..));
        self.users.get(path).into_iter().flatten().chain(listers).map(|&(_, key)| key)
    }

    pub(super) fn needs_polling(&self) -> bool {
        self.was_interrupted || !self.polled.is_empty()
    }

    /// What a poll must look at, and for whom. A directory comes before what is in it.
    pub(super) fn unheard(&mut self) -> Vec<(PathBuf, User)> {
        if !mem::take(&mut self.was_interrupted) {
            return self.polled.iter().cloned().collect();
        }
        let all = self.users.iter();
        all.flat_map(|(path, users)| users.iter().map(|&user| (path.clone(), user))).collect()
    }

    pub(super) fn take_starved(&mut self) -> BTreeSet<Key> {
        mem::take(&mut self.starved)
    }

    fn needs_writes(&self, path: &Path) -> bool {
        self.users.get(path).and_then(BTreeSet::last).is_some_and(|&(role, _)| role != Role::Step)
    }

    fn has_wrong_detail(&self, path: &Path) -> bool {
        self.with_writes.contains(path) != self.needs_writes(path)
    }

    fn held_from(&self, top: &Path) -> Vec<PathBuf> {
        let onward = self.users.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        onward.map(|(path, _)| path).take_while(|path| path.starts_with(top)).cloned().collect()
    }

    /// Returns whether the system will report on `path`.
    fn watch(&mut self, path: &Path, (role, key): User, inode: Inode) -> bool {
        let with_writes = self.needs_writes(path);
        let outcome = match (&mut self.system, role) {
            (System::Subtrees(_), Role::Subdirectory) => return true,
            (System::Subtrees(_), Role::Step) | (System::Nothing, _) => return false,
            _ if self.names.contains_key(&inode) => return false,
            (System::Inodes(watcher), _) => watcher.watch(path, with_writes),
            (System::Subtrees(watcher), Role::Target) => {
                self.was_interrupted = true;
                watcher.watch(path, RecursiveMode::Recursive)
            }
        };
        if let Err(error) = outcome {
            if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) {
                self.starved.insert(key);
            }
            return false;
        }
        self.watched.insert(path.to_owned(), inode);
        self.names.insert(inode, path.to_owned());
        self.with_writes.extend(with_writes.then(|| path.to_owned()));
        let found = path.metadata().ok().as_ref().and_then(watchable);
        if found != Some(inode) {
            // It was replaced meanwhile, so this watch may have taken over that of another name.
            let other = found.and_then(|found| self.names.get(&found)).cloned();
            other.iter().for_each(|other| self.unwatch(other));
            self.unwatch(path);
        }
        found == Some(inode)
    }

    /// Whoever still holds `path` polls it, and so comes to hold it again.
    fn unwatch(&mut self, path: &Path) {
        let Some(inode) = self.watched.remove(path) else { return };
        self.names.remove(&inode);
        self.with_writes.remove(path);
        let users = self.users.get(path).into_iter().flatten();
        self.polled.extend(users.map(|&user| (path.to_owned(), user)));
        self.was_interrupted |= matches!(self.system, System::Subtrees(_));
        match &mut self.system {
            System::Inodes(watches) => watches.unwatch(path),
            // It fails if the directory has gone.
            System::Subtrees(watcher) => _ = watcher.unwatch(path),
            System::Nothing => {}
        }
    }
}
