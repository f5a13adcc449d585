//! A hierarchical timing wheel that fires in exact (deadline, start order).
//!
//! Each key has one alarm. The wheel's buckets hold *markers*: reminders to look at a key no later
//! than its deadline. Cancelling an alarm or moving it later leaves the marker where it is, so both
//! touch only the alarm; the marker is dropped or filed again when its time comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::cold_path;
use std::mem;

use super::scattered::Scattered;
use super::slots::{KEPT_ROOM, SPARSE};
use crate::time::Instant;

/// A bucket of the lowest level spans 2^18 ns, about a quarter of a millisecond.
const TICK_BITS: u32 = 18;
const LEVEL_BITS: u32 = 6;
const SLOTS: usize = 1 << LEVEL_BITS;
const LEVELS: usize = (u64::BITS - TICK_BITS).div_ceil(LEVEL_BITS) as usize;
/// Below this many, superseded markers are not worth a sweep.
const SWEEP_FLOOR: usize = 1024;
/// Alarms are added this many at a time, so that a run of new keys seldom leaves the fast path.
const GROWTH: usize = 64;
/// Emptied buckets' lists are kept for reuse, up to this many of up to this many markers. If each
/// bucket kept its own, memory would creep up for hours, as time reached one after another.
const SPARE_LISTS: usize = 16;
const SPARE_CAPACITY: usize = 256;

/// What the wheel's user keeps beside an alarm, where reading it costs no second cache miss.
pub(crate) trait Tag: Copy + Default + PartialEq {
    /// Whether the alarm is one of those that [`Wheel::holds`] asks about.
    fn holds(self) -> bool;
}

impl Tag for () {
    fn holds(self) -> bool {
        false
    }
}

/// Aligned so that none lies across two cache lines.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Alarm<T> {
    deadline: Instant,
    /// The start order, or zero while the alarm is off.
    order: u64,
    /// The time of the one marker that counts for this key, or `NEVER`.
    marked_at: Instant,
    tag: T,
}

impl<T: Tag> Alarm<T> {
    fn off() -> Self {
        Self { deadline: Instant::NEVER, order: 0, marked_at: Instant::NEVER, tag: T::default() }
    }

    #[inline]
    fn holds(&self) -> bool {
        (self.order != 0) & self.tag.holds()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Marker {
    at: Instant,
    key: u32,
}

struct Bucket {
    markers: Vec<Marker>,
    earliest: Instant,
}

impl Bucket {
    #[inline(always)]
    fn add(&mut self, marker: Marker) {
        self.markers.push(marker);
        self.earliest = self.earliest.min(marker.at);
    }
}

impl Default for Bucket {
    fn default() -> Self {
        Self { markers: Vec::new(), earliest: Instant::NEVER }
    }
}

/// An alarm whose time has come. It is void if the key was armed or disarmed since.
#[derive(Clone, Copy)]
struct Due {
    deadline: Instant,
    order: u64,
    key: u32,
}

impl Due {
    /// One wide number compares without a branch, where a pair would not.
    #[inline]
    fn rank(&self) -> u128 {
        u128::from(self.deadline.as_nanos()) << 64 | u128::from(self.order)
    }
}

/// Each key's alarm. A few keys far past the rest do not make room for all between.
#[derive(Default)]
struct Alarms<T> {
    dense: Vec<Alarm<T>>,
    stragglers: Scattered<Alarm<T>>,
}

impl<T: Tag> Alarms<T> {
    #[inline(always)]
    fn get(&self, key: u32) -> Option<&Alarm<T>> {
        self.dense.get(key as usize).or_else(|| {
            cold_path();
            self.stragglers.get(key as usize)
        })
    }

    #[inline(always)]
    fn get_mut(&mut self, key: u32) -> Option<&mut Alarm<T>> {
        self.dense.get_mut(key as usize).or_else(|| {
            cold_path();
            self.stragglers.get_mut(key as usize)
        })
    }

    #[inline(always)]
    fn get_or_add(&mut self, key: u32) -> &mut Alarm<T> {
        if (key as usize) < self.dense.len() {
            &mut self.dense[key as usize]
        } else {
            self.add(key)
        }
    }

    #[cold]
    fn add(&mut self, key: u32) -> &mut Alarm<T> {
        let gap = key as usize - self.dense.len();
        if gap > KEPT_ROOM && gap / (SPARSE * SPARSE) > self.stragglers.len() {
            return self.stragglers.get_or_insert(key as usize, Alarm::off());
        }
        let added = self.dense.len()..(key as usize + 1).next_multiple_of(GROWTH);
        if self.stragglers.len() == 0 {
            self.dense.resize(added.end, Alarm::off());
        } else {
            self.dense.extend(added.map(|key| self.stragglers.remove(key).unwrap_or(Alarm::off())));
        }
        &mut self.dense[key as usize]
    }

    fn len(&self) -> usize {
        self.dense.len() + self.stragglers.len()
    }

    fn iter(&self) -> impl Iterator<Item = (u32, &Alarm<T>)> {
        (0..).zip(&self.dense).chain(self.stragglers.iter().map(|(key, alarm)| (key as u32, alarm)))
    }
}

#[derive(Default)]
pub(crate) struct Wheel<T = ()> {
    alarms: Alarms<T>,
    /// `LEVELS * SLOTS` of them, from the first marker on.
    buckets: Vec<Bucket>,
    occupied: [u64; LEVELS],
    /// The tick that the buckets are laid out from. No marker is filed before it.
    cursor: u64,
    /// The markers of a tick that keeps being looked at, which would otherwise be filed each time.
    near: BinaryHeap<Reverse<Marker>>,
    refiled_tick: u64,
    /// The time of the earliest marker, if there is one.
    earliest: Option<Instant>,
    /// In the order that they fire, from `fired` on.
    due: Vec<Due>,
    fired: usize,
    spares: Vec<Vec<Marker>>,
    armed: usize,
    holding: usize,
    markers: usize,
    starts: u64,
}

impl<T: Tag> Wheel<T> {
    /// Sets the key's alarm, replacing any earlier one. This counts as a new start.
    #[inline(always)]
    pub(crate) fn arm(&mut self, key: u32, deadline: Instant) {
        let alarm = self.alarms.get_or_add(key);
        if alarm.order == 0 {
            self.armed += 1;
            self.holding += usize::from(alarm.tag.holds());
        }
        self.starts += 1;
        alarm.order = self.starts;
        alarm.deadline = deadline;
        if deadline < alarm.marked_at {
            alarm.marked_at = deadline;
            self.mark(key, deadline);
        }
    }

    #[inline]
    pub(crate) fn disarm(&mut self, key: u32) {
        self.disarm_if(key, |_| true);
    }

    #[inline(always)]
    pub(crate) fn disarm_if(&mut self, key: u32, is_meant: impl FnOnce(T) -> bool) {
        if let Some(alarm) = self.alarms.get_mut(key).filter(|alarm| is_meant(alarm.tag))
            && mem::take(&mut alarm.order) != 0
        {
            self.armed -= 1;
            self.holding -= usize::from(alarm.tag.holds());
        }
    }

    /// Switches off the key's alarm, and drops its tag.
    #[inline]
    pub(crate) fn release(&mut self, key: u32) {
        if let Some(alarm) = self.alarms.get_mut(key) {
            self.holding -= usize::from(alarm.holds());
            self.armed -= usize::from(mem::take(&mut alarm.order) != 0);
            alarm.tag = T::default();
        }
    }

    #[inline]
    pub(crate) fn tag(&self, key: u32) -> Option<T> {
        self.alarms.get(key).map(|alarm| alarm.tag)
    }

    /// The [tag](Self::tag), if that takes no search.
    #[inline]
    pub(crate) fn tag_at_hand(&self, key: u32) -> Option<T> {
        self.alarms.dense.get(key as usize).map(|alarm| alarm.tag)
    }

    #[inline]
    pub(crate) fn set_tag(&mut self, key: u32, tag: T) {
        let alarm = self.alarms.get_or_add(key);
        self.holding -= usize::from(alarm.holds());
        alarm.tag = tag;
        self.holding += usize::from(alarm.holds());
    }

    /// Whether any alarm is on whose tag [holds](Tag::holds).
    #[inline]
    pub(crate) fn holds(&self) -> bool {
        self.holding > 0
    }

    #[inline]
    pub(crate) fn deadline(&self, key: u32) -> Option<Instant> {
        self.alarms.get(key).filter(|alarm| alarm.order != 0).map(|alarm| alarm.deadline)
    }

    /// Alarms that are on fire in the order of this.
    pub(crate) fn rank(&self, key: u32) -> Option<(Instant, u64)> {
        self.alarms.get(key).filter(|it| it.order != 0).map(|it| (it.deadline, it.order))
    }

    /// The deadline that the key was last armed with, even if its alarm is off now.
    pub(crate) fn last_deadline(&self, key: u32) -> Instant {
        self.alarms.get(key).map_or(Instant::NEVER, |alarm| alarm.deadline)
    }

    /// A time that is not after the earliest deadline, and is that deadline unless its alarm moved.
    #[inline]
    pub(crate) fn next_check(&self) -> Instant {
        if self.armed == 0 {
            return Instant::NEVER;
        }
        let filed = self.earliest.unwrap_or(Instant::NEVER);
        self.due.get(self.fired).map_or(filed, |due| due.deadline.min(filed))
    }

    #[inline]
    pub(crate) fn has_due(&mut self, now: Instant) -> bool {
        if self.next_check() > now {
            return false;
        }
        self.collect(now);
        self.skip_void().is_some()
    }

    /// Starts a batch: takes out every alarm that is due by `now`, for [`Self::pop`].
    #[inline]
    pub(crate) fn collect(&mut self, now: Instant) {
        if self.next_check() <= now {
            self.empty_buckets(now);
        }
    }

    /// Switches off the batch's next alarm that is due by `now`, and gives its key.
    #[inline]
    pub(crate) fn pop(&mut self, now: Instant) -> Option<u32> {
        loop {
            let due = *self.due.get(self.fired).filter(|due| due.deadline <= now)?;
            self.fired += 1;
            if let Some(alarm) = self.alarms.get_mut(due.key).filter(|it| it.order == due.order) {
                alarm.order = 0;
                self.armed -= 1;
                self.holding -= usize::from(alarm.tag.holds());
                return Some(due.key);
            }
        }
    }

    /// Up to `count` of the keys that [`Self::pop`] will give next, unless they change.
    pub(crate) fn upcoming(&self, count: usize) -> impl Iterator<Item = u32> {
        self.due[self.fired..]
            .iter()
            .take(count)
            .filter(|due| self.is_valid(due))
            .map(|due| due.key)
    }

    #[inline]
    fn is_valid(&self, due: &Due) -> bool {
        self.alarms.get(due.key).is_some_and(|alarm| alarm.order == due.order)
    }

    #[inline]
    fn skip_void(&mut self) -> Option<Due> {
        while let Some(&due) = self.due.get(self.fired) {
            if self.is_valid(&due) {
                return Some(due);
            }
            self.fired += 1;
        }
        None
    }

    #[inline(never)]
    fn empty_buckets(&mut self, now: Instant) {
        if self.fired >= self.due.len() / 2 {
            self.due.drain(..mem::take(&mut self.fired));
        }
        let already_due = self.due.len();
        while let Some(index) =
            self.first_bucket().filter(|&index| self.buckets[index].earliest <= now)
        {
            let Bucket { mut markers, earliest } = mem::take(&mut self.buckets[index]);
            self.occupied[index / SLOTS] &= !(1 << (index % SLOTS));
            self.cursor = self.cursor.max(earliest.as_nanos() >> TICK_BITS);
            self.markers -= markers.len();
            let is_again =
                index < SLOTS && mem::replace(&mut self.refiled_tick, self.cursor) == self.cursor;
            let first_new = self.due.len();
            for marker in markers.drain(..) {
                match marker.at <= now {
                    true => self.visit(marker, now),
                    false if is_again => self.near.push(Reverse(marker)),
                    false => self.file(marker),
                }
            }
            // A bucket at a time costs less, and as a rule leaves the last sort nothing to do.
            self.due[first_new..].sort_unstable_by_key(Due::rank);
            if markers.capacity() <= SPARE_CAPACITY && self.spares.len() < SPARE_LISTS {
                self.spares.push(markers);
            }
        }
        while let Some(&Reverse(marker)) = self.near.peek().filter(|first| first.0.at <= now) {
            self.near.pop();
            self.visit(marker, now);
        }
        self.find_earliest();
        self.sort_due_from(already_due);
    }

    fn find_earliest(&mut self) {
        let filed = self.first_bucket().map(|bucket| self.buckets[bucket].earliest);
        self.earliest = filed.into_iter().chain(self.near.peek().map(|first| first.0.at)).min();
    }

    /// Newcomers nearly always belong behind what is left of the last batch, which then stays put.
    fn sort_due_from(&mut self, first_new: usize) {
        let rank = Due::rank;
        let (old, new) = self.due[self.fired..].split_at(first_new - self.fired);
        let is_behind = old.last().is_none_or(|last| new.iter().all(|due| rank(due) > rank(last)));
        self.due[if is_behind { first_new } else { self.fired }..].sort_unstable_by_key(rank);
    }

    #[inline]
    fn visit(&mut self, Marker { at, key }: Marker, now: Instant) {
        let Some(alarm) = self.alarms.get_mut(key).filter(|alarm| alarm.marked_at == at) else {
            return;
        };
        alarm.marked_at = Instant::NEVER;
        let Alarm { deadline, order, .. } = *alarm;
        if order == 0 || deadline == Instant::NEVER {
            return;
        }
        if deadline <= now {
            self.due.push(Due { deadline, order, key });
        } else {
            alarm.marked_at = deadline;
            self.file(Marker { at: deadline, key });
        }
    }

    #[inline(never)]
    fn mark(&mut self, key: u32, at: Instant) {
        if self.markers + self.near.len() >= 2 * self.alarms.len() + SWEEP_FLOOR {
            // It files this key's marker with all the others.
            return self.sweep();
        }
        self.earliest = Some(self.earliest.map_or(at, |other| other.min(at)));
        self.file(Marker { at, key });
    }

    /// The only call comes last, so the usual path saves no registers.
    #[inline(always)]
    fn file(&mut self, marker: Marker) {
        let tick = (marker.at.as_nanos() >> TICK_BITS).max(self.cursor);
        let level = ((tick ^ self.cursor) | 1).ilog2() / LEVEL_BITS;
        let slot = (tick >> (level * LEVEL_BITS)) as usize % SLOTS;
        self.occupied[level as usize % LEVELS] |= 1 << slot;
        self.markers += 1;
        let index = level as usize * SLOTS + slot;
        match self.buckets.get_mut(index) {
            Some(bucket) if bucket.markers.len() != bucket.markers.capacity() => bucket.add(marker),
            _ => self.grow_and_add(index, marker),
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_and_add(&mut self, index: usize, marker: Marker) {
        self.buckets.resize_with(LEVELS * SLOTS, Bucket::default);
        let bucket = &mut self.buckets[index];
        if bucket.markers.is_empty() {
            bucket.markers = self.spares.pop().unwrap_or_default();
        }
        bucket.add(marker);
    }

    /// Drops the markers that earlier ones superseded, which keeps memory in step with the keys.
    #[cold]
    fn sweep(&mut self) {
        self.buckets.fill_with(Bucket::default);
        self.occupied = [0; LEVELS];
        (self.markers, self.near) = (0, BinaryHeap::new());
        let alarms = mem::take(&mut self.alarms);
        for (key, alarm) in alarms.iter().filter(|(_, alarm)| alarm.marked_at != Instant::NEVER) {
            self.file(Marker { at: alarm.marked_at, key });
        }
        self.alarms = alarms;
        self.find_earliest();
    }

    /// Gives back the room of the keys that are not in use.
    pub(crate) fn shrink(&mut self) {
        let is_used = |(_, alarm): &(u32, &Alarm<T>)| alarm.order != 0 || alarm.tag != T::default();
        if self.alarms.len() > KEPT_ROOM
            && self.alarms.iter().filter(is_used).count() < self.alarms.len() / SPARSE
        {
            for (key, &alarm) in mem::take(&mut self.alarms).iter().filter(is_used) {
                self.alarms.stragglers.get_or_insert(key as usize, alarm);
            }
            self.sweep();
            self.due = self.due.split_off(mem::take(&mut self.fired));
        }
    }

    #[inline]
    fn first_bucket(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        Some(level * SLOTS + self.occupied[level].trailing_zeros() as usize)
    }
}
