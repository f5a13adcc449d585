//! Holds each change back until its path is quiet, so that the steps of one save become one change.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Change;
use super::hint::Key;

/// Longer than the pauses within a save, and too short for a person to notice.
const QUIET: Duration = Duration::from_millis(50);
/// A file that is never quiet, such as a log, is reported this often.
const LONGEST_HOLD: Duration = Duration::from_millis(250);
/// Past this many, the first are let go early.
const HELD_LIMIT: usize = 16_384;

/// When a change is due, and a number that keeps the order of those that are due together.
type Turn = (Instant, u64);

#[derive(Default)]
pub(super) struct Settling {
    queue: BTreeMap<Turn, (Key, Change)>,
    /// Since when each path has been held, and its place in the queue.
    held: HashMap<(Key, PathBuf), (Instant, Turn)>,
    count: u64,
}

impl Settling {
    /// Replaces any change that is held for the same path.
    pub(super) fn note(&mut self, key: Key, change: Change, now: Instant) {
        let name = (key, path_of(&change).to_owned());
        let since = self.held.get(&name).map_or(now, |(since, turn)| {
            self.queue.remove(turn);
            *since
        });
        let due = match change {
            // However long the path has been busy, this may be the middle of a save.
            Change::Removed(_) => now + QUIET,
            _ => (now + QUIET).min(since + LONGEST_HOLD),
        };
        self.count += 1;
        self.held.insert(name, (since, (due, self.count)));
        self.queue.insert((due, self.count), (key, change));
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.queue.first_key_value().map(|(&(due, _), _)| due)
    }

    pub(super) fn due(&self, now: Instant) -> impl Iterator<Item = (Key, &Path)> {
        self.queue.range(..=(now, u64::MAX)).map(|(_, (key, change))| (*key, path_of(change)))
    }

    pub(super) fn pop(&mut self, now: Instant) -> Option<(Key, Change)> {
        if self.next_due()? > now && self.queue.len() <= HELD_LIMIT {
            return None;
        }
        let (_, (key, change)) = self.queue.pop_first()?;
        self.held.remove(&(key, path_of(&change).to_owned()));
        Some((key, change))
    }
}

fn path_of(change: &Change) -> &Path {
    match change {
        Change::Changed(path) | Change::Removed(path) => path,
        Change::Rescan => Path::new(""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steps_of_a_save_become_its_last() {
        let (mut settling, start) = (Settling::default(), Instant::now());
        settling.note(1, Change::Removed("a".into()), start);
        settling.note(1, Change::Changed("a".into()), start + QUIET / 2);
        assert_eq!(settling.pop(start + QUIET), None);
        assert_eq!(settling.pop(start + QUIET * 2), Some((1, Change::Changed("a".into()))));
        assert_eq!(settling.next_due(), None);
    }

    #[test]
    fn a_path_that_is_never_quiet_is_reported_but_not_as_removed() {
        let (mut settling, start) = (Settling::default(), Instant::now());
        let late = start + LONGEST_HOLD;
        settling.note(1, Change::Changed("a".into()), start);
        settling.note(1, Change::Removed("a".into()), late);
        assert_eq!(settling.pop(late), None);
        settling.note(1, Change::Changed("a".into()), late);
        assert_eq!(settling.pop(late), Some((1, Change::Changed("a".into()))));
    }

    #[test]
    fn past_the_limit_the_first_go_early() {
        let (mut settling, now) = (Settling::default(), Instant::now());
        (0..=HELD_LIMIT)
            .for_each(|key| settling.note(key as Key, Change::Changed("a".into()), now));
        assert_eq!([(); 2].map(|()| settling.pop(now).map(|(key, _)| key)), [Some(0), None]);
    }
}
