//! What one watcher's path gave when it was last looked at, and how that differs from now.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{io, mem};

use super::Change;
use super::coverage::{Coverage, Role};
use super::hint::{Hint, Key, Reason};
use super::route::Route;
use super::stamp::{Evidence, Stamp, watchable};

/// What is to be watched, and how closely.
pub(super) struct Subject {
    /// As the user gave it.
    pub(super) shown: PathBuf,
    pub(super) route: Route,
    pub(super) recursive: bool,
    pub(super) evidence: Evidence,
}

struct Node {
    stamp: Stamp,
    /// `Some` for a directory that is looked into.
    entries: Option<BTreeMap<OsString, Node>>,
}

impl Node {
    fn find(&mut self, inner: &Path) -> Option<&mut Self> {
        inner.iter().try_fold(self, |node, name| node.entries.as_mut()?.get_mut(name))
    }
}

pub(super) struct View {
    key: Key,
    subject: Subject,
    steps: BTreeSet<PathBuf>,
    target: Option<PathBuf>,
    root: Option<Node>,
}

impl View {
    pub(super) fn new(key: Key, subject: Subject, coverage: &mut Coverage) -> Self {
        let mut view = Self { key, subject, steps: BTreeSet::new(), target: None, root: None };
        view.look(&[], coverage);
        view
    }

    pub(super) fn close(self, coverage: &mut Coverage) {
        self.target.iter().for_each(|target| coverage.release_tree(target, self.key));
        self.steps.iter().for_each(|step| coverage.release(step, (Role::Step, self.key)));
    }

    /// Where the path of a change leads.
    pub(super) fn locate(&self, shown: &Path) -> Option<PathBuf> {
        Some(joined(self.target.as_ref()?, shown.strip_prefix(&self.subject.shown).ok()?))
    }

    /// Resolves the path again, and compares what is at and below each hint.
    pub(super) fn look(&mut self, hints: &[Hint], coverage: &mut Coverage) -> Vec<Change> {
        let has_moved = self.resolve(coverage);
        let (key, subject, target) = (self.key, &self.subject, self.target.as_deref());
        let mut walk = Walk { key, subject, target, coverage, changes: Vec::new() };
        let top = Path::new("");
        let is_same_directory = !has_moved && self.root.as_ref().is_some_and(|it| walk.is_top(it));
        let hinted = hints.iter().filter_map(|hint| {
            Some((hint.path.strip_prefix(target?).ok()?, hint.reason == Reason::Written))
        });
        let mut compared = HashSet::new();
        for (inner, is_written) in
            (!is_same_directory).then_some((top, false)).into_iter().chain(hinted)
        {
            if !inner.ancestors().any(|above| compared.contains(above)) {
                compared.insert(inner);
                walk.compare_in(&mut self.root, inner);
            }
            if is_written && self.root.as_mut().and_then(|root| root.find(inner)).is_some() {
                walk.changes.push(Change::Changed(joined(&subject.shown, inner)));
            }
        }
        walk.changes
    }

    /// Returns whether the path leads to another place than it did.
    fn resolve(&mut self, coverage: &mut Coverage) -> bool {
        let (user, former_steps) = ((Role::Step, self.key), mem::take(&mut self.steps));
        let target = self.subject.route.follow(|step, inode| {
            coverage.hold(step, user, inode);
            self.steps.insert(step.to_owned());
        });
        former_steps.difference(&self.steps).for_each(|step| coverage.release(step, user));
        if target == self.target {
            return false;
        }
        if let Some(former) = mem::replace(&mut self.target, target) {
            coverage.release_tree(&former, self.key);
        }
        true
    }
}

/// One comparison. Each `inner` is a path from the target down.
struct Walk<'a> {
    key: Key,
    subject: &'a Subject,
    target: Option<&'a Path>,
    coverage: &'a mut Coverage,
    changes: Vec<Change>,
}

impl Walk<'_> {
    /// Whether the target is still the directory that `node` stands for.
    fn is_top(&self, node: &Node) -> bool {
        let stamp = |path: &Path| Some(Stamp::of(path, &path.metadata().ok()?, Evidence::Metadata));
        node.entries.is_some() && self.target.and_then(stamp) == Some(node.stamp)
    }

    fn compare_in(&mut self, root: &mut Option<Node>, inner: &Path) {
        let Some((parent, name)) = inner.parent().zip(inner.file_name()) else {
            return *root = self.compare(root.take(), inner, true);
        };
        if let Some(entries) = root.as_mut().and_then(|root| root.find(parent)?.entries.as_mut())
            && let Some(node) = self.compare(entries.remove(name), inner, true)
        {
            entries.insert(name.to_owned(), node);
        }
    }

    /// Gives what is at `inner` now. What was below a former directory cannot exist, even if a
    /// link in that directory's place leads to something of the same name.
    fn compare(&mut self, old: Option<Node>, inner: &Path, can_exist: bool) -> Option<Node> {
        let (old_stamp, old_entries) = old.map_or((None, None), |it| (Some(it.stamp), it.entries));
        let (stamp, listing) = match self.target {
            Some(target) if can_exist => self.read(&joined(target, inner), inner).unzip(),
            _ => (None, None),
        };
        if stamp.is_some() && stamp != old_stamp {
            self.changes.push(Change::Changed(joined(&self.subject.shown, inner)));
        }
        let (listing, was_open) = (listing.flatten(), old_entries.is_some());
        let is_open = listing.is_some();
        let mut old_entries = old_entries.unwrap_or_default();
        let mut names = listing.unwrap_or_default();
        names.extend(old_entries.keys().cloned());
        let mut entries = BTreeMap::new();
        for name in names {
            let node = self.compare(old_entries.remove(&name), &inner.join(&name), is_open);
            entries.extend(node.map(|node| (name, node)));
        }
        if let Some(target) = self.target.filter(|_| was_open && !is_open) {
            self.coverage.release(&joined(target, inner), (Role::Subdirectory, self.key));
        }
        if stamp.is_none() && old_stamp.is_some() {
            self.changes.push(Change::Removed(joined(&self.subject.shown, inner)));
        }
        Some(Node { stamp: stamp?, entries: is_open.then_some(entries) })
    }

    /// A directory is held before it is listed, so each entry is in the listing or makes an event.
    fn read(&mut self, path: &Path, inner: &Path) -> Option<(Stamp, Option<BTreeSet<OsString>>)> {
        let metadata = path.symlink_metadata().ok()?;
        let role = if inner == Path::new("") { Role::Target } else { Role::Subdirectory };
        let is_open = metadata.is_dir() && (role == Role::Target || self.subject.recursive);
        if is_open || role == Role::Target {
            self.coverage.hold(path, (role, self.key), watchable(&metadata));
        }
        let listing = is_open.then(|| {
            list(path)
                .inspect_err(|_| self.coverage.poll(path, (role, self.key)))
                .unwrap_or_default()
        });
        Some((Stamp::of(path, &metadata, self.subject.evidence), listing))
    }
}

fn list(directory: &Path) -> io::Result<BTreeSet<OsString>> {
    directory.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Unlike `Path::join`, it adds no slash if `inner` is empty.
fn joined(top: &Path, inner: &Path) -> PathBuf {
    top.iter().chain(inner).collect()
}
