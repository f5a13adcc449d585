//! The handle table, and which scope each entry is a member of.

use std::collections::VecDeque;
use std::mem;

use super::entry::{Activity, Entry, Life, Object};
use super::kind::{Kind, Role};
use super::node::{Attention, Bond};
use super::serials::Serials;
use super::tree::Tree;
use crate::data::list::Links;
use crate::data::slots::Slots;
use crate::failure::Site;
use crate::runtime::id::{Id, ScopeKey, Serial};
use crate::runtime::reactor::Source;
use crate::time::Instant;

pub(crate) struct Registry<L: 'static> {
    serials: Serials,
    entries: Slots<Entry<L>>,
    /// How many entries keep the loop alive.
    holding: usize,
    pub(in crate::runtime) scopes: Tree<L>,
    /// Scopes that have stopped and are spent, for the close phase.
    pub(super) exits: VecDeque<ScopeKey>,
}

impl<L> Registry<L> {
    pub(in crate::runtime) fn new(site: Site) -> Self {
        let mut serials = Serials::default();
        let scopes = Tree::new([serials.next(), serials.next()], site);
        Self { serials, entries: Slots::default(), holding: 0, scopes, exits: VecDeque::new() }
    }

    #[inline]
    pub(crate) fn next_serial(&mut self) -> Serial {
        self.serials.next()
    }

    /// Where a state or a service was made, even if it is gone.
    pub(crate) fn birthplace(&self, id: Id) -> Option<Site> {
        self.serials.site_of(id.serial)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn next_slot(&self) -> u32 {
        self.entries.vacant_key()
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<&Entry<L>> {
        self.entries.get(id.slot).filter(|entry| entry.serial == { id.serial })
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: Id) -> Option<&mut Entry<L>> {
        self.entries.get_mut(id.slot).filter(|entry| entry.serial == { id.serial })
    }

    /// Whatever is in a slot now.
    #[inline]
    pub(crate) fn at(&self, slot: u32) -> Option<(Id, &Entry<L>)> {
        self.entries.get(slot).map(|entry| (Id { serial: entry.serial, slot }, entry))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Id, &Entry<L>)> {
        self.entries.iter().map(|(slot, entry)| (Id { serial: entry.serial, slot }, entry))
    }

    /// Newest first.
    pub(crate) fn members(&self, key: ScopeKey) -> impl Iterator<Item = (Id, &Entry<L>)> {
        self.scopes[key].members.iter(&self.entries).filter_map(|slot| self.at(slot))
    }

    pub(in crate::runtime) fn add_scope(
        &mut self,
        to: ScopeKey,
        site: Site,
        bond: Bond,
    ) -> ScopeKey {
        self.scopes.add(self.serials.next(), site, to, bond)
    }

    #[inline]
    pub(in crate::runtime) fn insert(
        &mut self,
        kind: &'static Kind<L>,
        site: Site,
        made: Instant,
        owner: ScopeKey,
        object: Object<L>,
    ) -> Id {
        let serial = match kind.role {
            Role::State | Role::Service => self.serials.next_at(site),
            _ => self.serials.next(),
        };
        let slot = self.entries.insert(Entry {
            serial,
            owner,
            links: Links::UNLINKED,
            activity: Activity::Idle,
            referenced: true,
            kind,
            site,
            object,
            made,
            life: Life::Open,
            source: Source::IDLE,
            is_pending: false,
            has_close_callbacks: false,
        });
        self.join(slot);
        Id { serial, slot }
    }

    #[inline]
    pub(in crate::runtime) fn remove(&mut self, id: Id) -> Option<Entry<L>> {
        self.holding -= usize::from(self.get(id)?.holds_loop());
        self.leave(id.slot);
        Some(self.entries.remove(id.slot))
    }

    pub(in crate::runtime) fn move_to(&mut self, id: Id, target: ScopeKey) {
        if self.get(id).is_some() {
            self.leave(id.slot);
            self.entries[id.slot].owner = target;
            self.join(id.slot);
        }
    }

    #[inline]
    fn join(&mut self, slot: u32) {
        let (owner, tally) = (self.entries[slot].owner, self.entries[slot].tally());
        let node = &mut self.scopes[owner];
        node.members.push(&mut self.entries, slot);
        tally.into_iter().for_each(|tally| node.tally[tally as usize] += 1);
        if node.attention == Attention::Surveyed {
            self.scopes.note_change(owner);
        }
    }

    #[inline]
    fn leave(&mut self, slot: u32) {
        let (owner, tally) = (self.entries[slot].owner, self.entries[slot].tally());
        let node = &mut self.scopes[owner];
        node.members.remove(&mut self.entries, slot);
        tally.into_iter().for_each(|tally| node.tally[tally as usize] -= 1);
        if node.attention != Attention::None {
            self.scopes.note_change(owner);
        }
    }

    #[inline]
    pub(in crate::runtime) fn holds_loop(&self) -> bool {
        self.holding > 0
    }

    #[inline]
    pub(in crate::runtime) fn set_activity(&mut self, id: Id, activity: Activity) {
        let Some(entry) = self.get_mut(id) else { return };
        let held = entry.holds_loop();
        entry.activity = activity;
        let holds = entry.holds_loop();
        self.holding = self.holding + usize::from(holds) - usize::from(held);
    }

    pub(in crate::runtime) fn set_referenced(&mut self, id: Id, referenced: bool) {
        let Some(entry) = self.get_mut(id) else { return };
        let (owner, held, before) = (entry.owner, entry.holds_loop(), entry.tally());
        entry.referenced = referenced;
        let (holds, after, role) = (entry.holds_loop(), entry.tally(), entry.kind.role);
        self.holding = self.holding + usize::from(holds) - usize::from(held);
        let node = &mut self.scopes[owner];
        if let Some((before, after)) = before.zip(after) {
            node.tally[before as usize] -= 1;
            node.tally[after as usize] += 1;
        }
        if role == Role::Future {
            node.bond = if referenced { Bond::Future } else { Bond::Child };
        }
        self.scopes.touch(owner);
    }

    /// Lists the root scope and every entry so far at `site`.
    pub(crate) fn attribute_to(&mut self, site: Site) {
        [ScopeKey::ROOT, ScopeKey::SHARED].into_iter().for_each(|key| self.scopes[key].site = site);
        for slot in self.entries.iter().map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.entries[slot].site = site;
        }
    }

    #[inline]
    pub(in crate::runtime) fn is_sparse(&self) -> bool {
        self.entries.is_sparse() | self.scopes.is_sparse()
    }

    pub(in crate::runtime) fn shrink(&mut self) {
        self.entries.shrink();
        self.scopes.shrink();
        self.exits.shrink_to_fit();
    }

    /// For the loop's own drop: the entries, and whatever else of the user's is held.
    pub(in crate::runtime) fn take_all(&mut self) -> (Slots<Entry<L>>, impl Sized + use<L>) {
        (mem::take(&mut self.entries), self.scopes.take_all())
    }
}
