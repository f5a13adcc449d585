//! The handle table, and which scope each entry is a member of.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::entry::{Activity, Entry, Host, Kind, Life, Object, Role};
use super::node::{Attention, Bond};
use super::scopes::Scopes;
use crate::data::list::Links;
use crate::data::serials::Serials;
use crate::data::slots::Slots;
use crate::failure::Site;
use crate::runtime::{Id, ScopeKey, Serial, Source};
use crate::time::Instant;

pub(crate) struct Registry<L: Host> {
    serials: Serials,
    pub(super) entries: Slots<Entry<L>>,
    /// How many entries keep the loop alive.
    holding: usize,
    pub(crate) scopes: Scopes<L>,
    /// Scopes that have stopped and are spent, for the close phase.
    pub(super) exits: VecDeque<ScopeKey>,
    /// The lines whose services have gone with a scope that nobody ended by hand, and whether
    /// anyone has asked since.
    pub(super) outlived: BTreeMap<Site, bool>,
}

impl<L: Host> Registry<L> {
    pub(crate) fn new(site: Site) -> Self {
        let (mut serials, entries) = (Serials::default(), Slots::default());
        let scopes = Scopes::new([serials.next(), serials.next()], site);
        Self { serials, entries, holding: 0, scopes, exits: [].into(), outlived: [].into() }
    }

    pub(crate) fn next_serial(&mut self) -> Serial {
        self.serials.next()
    }

    /// Where a state or a service was made, even if it is gone.
    pub(crate) fn birthplace(&self, id: Id) -> Option<Site> {
        self.serials.site_of(id.serial)
    }

    /// If that line's services have gone with their scope: whether this is the first to ask.
    pub(crate) fn was_outlived(&mut self, site: Site) -> Option<bool> {
        self.outlived.get_mut(&site).map(|was_asked| !mem::replace(was_asked, true))
    }

    pub(crate) fn entries(&self) -> &Slots<Entry<L>> {
        &self.entries
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<&Entry<L>> {
        self.entries.get(id.slot).filter(|entry| entry.serial == { id.serial })
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: Id) -> Option<&mut Entry<L>> {
        self.entries.get_mut(id.slot).filter(|entry| entry.serial == { id.serial })
    }

    /// The entry, and the deadline of its scope.
    #[inline]
    pub(crate) fn get_with_deadline(&mut self, id: Id) -> Option<(&mut Entry<L>, Instant)> {
        let entry = self.entries.get_mut(id.slot).filter(|entry| entry.serial == { id.serial })?;
        let deadline = self.scopes[entry.owner].deadline;
        Some((entry, deadline))
    }

    pub(crate) fn get_both_mut(&mut self, a: Id, b: Id) -> Option<(&mut Entry<L>, &mut Entry<L>)> {
        let both = self.entries.get_both_mut(a.slot, b.slot);
        both.filter(|both| (both.0.id(a.slot), both.1.id(b.slot)) == (a, b))
    }

    /// Whatever is in a slot now.
    pub(crate) fn at(&mut self, slot: u32) -> Option<(Id, &mut Entry<L>)> {
        self.entries.get_mut(slot).map(|entry| (entry.id(slot), entry))
    }

    /// Newest first.
    pub(crate) fn members(&self, key: ScopeKey) -> impl Iterator<Item = (Id, &Entry<L>)> {
        self.scopes[key].members.iter(&self.entries).map(|(slot, entry)| (entry.id(slot), entry))
    }

    #[inline(always)]
    pub(crate) fn add_scope(&mut self, parent: ScopeKey, site: Site, bond: Bond) -> ScopeKey {
        self.scopes.add(self.serials.next(), site, parent, bond)
    }

    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        (kind, site, made): (&'static Kind<L>, Site, Instant),
        owner: ScopeKey,
        object: Object<L>,
    ) -> Id {
        // With nothing to drop on unwinding, it stays in registers until it is in the entry.
        let object = mem::ManuallyDrop::new(object);
        let serial = match kind.role {
            Role::State | Role::Service => self.serials.next_at(site),
            _ => self.serials.next(),
        };
        let node = &mut self.scopes.tree[owner];
        node.count(kind.role.counts_as(true), 1);
        let entry = Entry {
            serial,
            owner,
            links: Links::UNLINKED,
            activity: Activity::Idle,
            referenced: true,
            counts_as: kind.role.counts_as(true),
            kind,
            site,
            object: mem::ManuallyDrop::into_inner(object),
            made,
            life: Life::Open,
            source: Source::default(),
            is_pending: false,
            has_close_callbacks: false,
        };
        let slot = node.members.insert(&mut self.entries, entry);
        if node.attention == Attention::Surveyed {
            self.scopes.touch(owner);
        }
        Id { serial, slot }
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) -> Option<Entry<L>> {
        let entry = self.get(id)?;
        let &Entry { owner, counts_as, links, .. } = entry;
        self.holding -= usize::from(entry.holds_loop());
        self.leave(owner, counts_as, links);
        Some(self.entries.remove(id.slot))
    }

    #[inline(always)]
    fn leave(&mut self, owner: ScopeKey, counts_as: Role, links: Links) {
        let node = &mut self.scopes.tree[owner];
        node.members = links.unlink(&mut self.entries).unwrap_or(node.members);
        node.count(counts_as, -1);
        if node.attention != Attention::None {
            self.scopes.touch(owner);
        }
    }

    pub(crate) fn move_to(&mut self, id: Id, target: ScopeKey) {
        let Some(entry) = self.get_mut(id) else { return };
        let &mut Entry { owner, counts_as, links, .. } = entry;
        entry.owner = target;
        self.leave(owner, counts_as, links);
        self.scopes.tree[target].members.push(&mut self.entries, id.slot);
        self.scopes.tree[target].count(counts_as, 1);
        self.scopes.touch(target);
    }

    pub(crate) fn holds_loop(&self) -> bool {
        self.holding > 0
    }

    #[inline]
    pub(crate) fn set_activity(&mut self, id: Id, activity: Activity) {
        let Some(entry) = self.get_mut(id) else { return };
        let held = entry.holds_loop();
        entry.activity = activity;
        let holds = entry.holds_loop();
        self.holding = self.holding + usize::from(holds) - usize::from(held);
    }

    pub(crate) fn set_referenced(&mut self, id: Id, referenced: bool) {
        let entry = self.entries.get_mut(id.slot).filter(|it| it.id(id.slot) == id);
        let Some(entry) = entry else { return };
        let (owner, held) = (entry.owner, entry.holds_loop());
        let node = &mut self.scopes.tree[owner];
        node.count(entry.counts_as, -1);
        entry.referenced = referenced;
        if entry.kind.role != Role::Service {
            entry.counts_as = entry.kind.role.counts_as(referenced);
        }
        node.count(entry.counts_as, 1);
        if entry.kind.role == Role::Future {
            node.bond = if referenced { Bond::Future } else { Bond::Child };
        }
        self.holding = self.holding + usize::from(entry.holds_loop()) - usize::from(held);
        self.scopes.touch(owner);
    }

    /// Makes the exit of its scope wait for it, even if it is a service.
    pub(crate) fn hold_scope(&mut self, id: Id) {
        let Some(entry) = self.get_mut(id).filter(|it| it.counts_as == Role::Service) else {
            return;
        };
        entry.counts_as = Role::Plain;
        let owner = entry.owner;
        self.scopes.tree[owner].count(Role::Plain, 1);
    }

    /// Lists the root scope and every entry so far at `site`.
    pub(crate) fn attribute_to(&mut self, site: Site) {
        self.scopes.tree[ScopeKey::ROOT].site = site;
        self.entries.values_mut().for_each(|entry| entry.site = site);
    }

    /// Lists at `site` the newest members and child scopes of a scope, for as long as they were
    /// made at lines that are `hidden`.
    pub(crate) fn attribute_newest(&mut self, key: ScopeKey, site: Site, hidden: fn(Site) -> bool) {
        let members = self.members(key).take_while(|(_, entry)| hidden(entry.site));
        for id in members.map(|(id, _)| id).collect::<Vec<_>>() {
            self.entries[id.slot].site = site;
        }
        let children = self.scopes.children(key).take_while(|&it| hidden(self.scopes[it].site));
        for child in children.collect::<Vec<_>>() {
            self.scopes.tree[child].site = site;
            self.attribute_newest(child, site, hidden);
        }
    }

    pub(crate) fn shrink(&mut self) {
        self.entries.shrink();
        self.scopes.tree.shrink();
        self.scopes.touched.shrink_to_fit();
        self.exits.shrink_to_fit();
    }

    /// For the loop's own drop.
    pub(crate) fn take_entries(&mut self) -> Slots<Entry<L>> {
        mem::take(&mut self.entries)
    }
}
