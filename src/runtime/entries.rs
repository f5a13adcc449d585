//! What a handle type asks of the loop: to make its entry, reach it, wait for it and close it.

use std::any::Any;
use std::mem;

use super::queues::Queued;
use super::{Activity, Entry, Id, Kind, Life, Loop, Manner, Object, Port, Role, Scope, ScopeKey};
use crate::failure::Site;
use crate::sys::{Ready, Token};
use crate::time::Instant;

impl Kind {
    pub(crate) const fn new(name: &'static str, role: Role) -> Self {
        let nothing: fn(&mut Loop, Id) = |_, _| {};
        Self {
            name,
            role,
            close: |lp, id, _| lp.retire(id),
            flush: nothing,
            ready: nothing,
            pending: nothing,
            alarm: nothing,
            drain: nothing,
            finalize: None,
            release: nothing,
            catch: |_, _, _, failure| Some(failure),
            lose: |_, _, _, _| {},
            last_call: nothing,
            describe: |_, _, _| {},
            peer: |_, _| None,
        }
    }
}

impl Loop {
    pub(crate) fn current(&self) -> ScopeKey {
        self.dispatch.frame().scope
    }

    /// Puts an idle handle in the current scope. Set it up, then call [`Self::admit`].
    pub(crate) fn insert(&mut self, kind: &'static Kind, site: Site, object: impl Any) -> Id {
        self.insert_object(kind, site, self.current(), Object::Boxed(Box::new(object)))
    }

    #[inline(always)]
    pub(crate) fn insert_object(
        &mut self,
        kind: &'static Kind,
        site: Site,
        owner: ScopeKey,
        object: Object<Self>,
    ) -> Id {
        let id = self.registry.insert((kind, site, self.now()), owner, object);
        self.observe(move |observer, lp| observer.entry_made(lp, id));
        id
    }

    /// Closes a new handle at once if its scope, or the table, takes no more.
    #[inline]
    pub(crate) fn admit(&mut self, id: Id) {
        let Some(entry) = self.registry.get(id) else { return };
        if self.registry.entries().len() > self.config.queue_limit {
            // The owner, since a connection is accepted while the root is the current scope.
            self.overflow(entry.owner(), entry.site, "handle table");
            self.close_handle(id, Manner::Abort);
        } else if self.registry.scopes[entry.owner()].is_winding_down() {
            self.follow_owner(id);
        }
    }

    /// The same, where it is known whether the scope is winding down.
    #[inline]
    pub(crate) fn admit_to(&mut self, id: Id, is_winding_down: bool) {
        if is_winding_down || self.registry.entries().len() > self.config.queue_limit {
            std::hint::cold_path();
            self.admit(id);
        }
    }

    /// Does to a newcomer what has been done to the rest of its scope.
    fn follow_owner(&mut self, id: Id) {
        let Some(entry) = self.registry.get(id) else { return };
        let owner = &self.registry.scopes[entry.owner()];
        match owner.fate(entry) {
            Some(manner) => self.close_handle(id, manner),
            None if owner.is_draining => (entry.kind.drain)(self, id),
            None => {}
        }
    }

    pub(crate) fn move_handle(&mut self, id: Id, scope: Scope) {
        if let Some(target) = self.registry.scopes.find(scope) {
            self.registry.move_to(id, target);
            self.follow_owner(id);
        }
    }

    /// An abort cuts a graceful close short; otherwise only the first call counts.
    pub(crate) fn close_handle(&mut self, id: Id, manner: Manner) {
        let Some(entry) = self.registry.get_mut(id) else { return };
        if let (Life::Open, _) | (Life::Closing, Manner::Abort) = (entry.life, manner) {
            entry.life = Life::Closing;
            (entry.kind.close)(self, id, manner);
        }
    }

    /// For a handle that has begun to close by itself.
    pub(crate) fn note_closing(&mut self, id: Id) {
        if let Some(entry) = self.registry.get_mut(id).filter(|entry| entry.is_open()) {
            entry.life = Life::Closing;
        }
    }

    /// Ends a handle's work. Only its part in the close phase is left.
    #[inline]
    pub(crate) fn retire(&mut self, id: Id) {
        let Some(entry) = self.registry.get_mut(id) else { return };
        if entry.kind.finalize.is_none() && !entry.has_close_callbacks {
            self.free(id);
        } else if mem::replace(&mut entry.life, Life::Retired) != Life::Retired {
            self.reactor.port(id, &mut entry.source).set_interest(Ready::NONE);
            self.registry.set_activity(id, Activity::Idle);
            self.time.forget(id.slot);
            self.queues.push_closing(Queued::Handle(id));
        }
    }

    /// Removes an entry, without its close callbacks, and hands over what is left of it.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) -> Option<Entry<Self>> {
        let entry = self.registry.remove(id)?;
        self.time.forget(id.slot);
        Some(entry)
    }

    pub(crate) fn free(&mut self, id: Id) {
        if let Some(entry) = self.remove(id).filter(|it| !matches!(it.object, Object::Empty)) {
            self.dispose(entry.owner(), entry.site, entry.object);
        }
    }

    /// Drops a value of the user's. If that panics, the owner of `id` fails.
    pub(crate) fn discard<T>(&mut self, id: Id, site: Site, value: T) {
        self.dispose(self.registry.get(id).map_or(self.current(), Entry::owner), site, value);
    }

    /// Drops something of the user's that was taken out of a handle.
    pub(crate) fn dispose_for<T>(&mut self, id: Id, value: T) {
        if let Some(site) = self.site_of(id) {
            self.discard(id, site, value);
        }
    }

    pub(crate) fn object<T: Any>(&self, id: Id) -> Option<&T> {
        let Object::Boxed(object) = &self.registry.get(id)?.object else { return None };
        object.downcast_ref()
    }

    pub(crate) fn object_mut<T: Any>(&mut self, id: Id) -> Option<&mut T> {
        self.registry.get_mut(id)?.object.downcast()
    }

    /// Gives the entry's earlier object, or this one back if the entry has gone.
    pub(crate) fn swap_object(&mut self, id: Id, object: Object<Self>) -> Object<Self> {
        let Some(entry) = self.registry.get_mut(id) else { return object };
        mem::replace(&mut entry.object, object)
    }

    pub(crate) fn is_open(&self, id: Id) -> bool {
        self.registry.get(id).is_some_and(Entry::is_open)
    }

    pub(crate) fn is_active(&self, id: Id) -> bool {
        self.registry.get(id).is_some_and(Entry::is_active)
            || self.time.timer_deadline(id).is_some()
    }

    pub(crate) fn is_referenced(&self, id: Id) -> bool {
        self.registry.get(id).is_some_and(Entry::is_referenced)
    }

    pub(crate) fn owner_of(&self, id: Id) -> Option<Scope> {
        self.registry.get(id).map(|entry| self.registry.scopes.handle(entry.owner()))
    }

    pub(crate) fn site_of(&self, id: Id) -> Option<Site> {
        self.registry.get(id).map(|entry| entry.site)
    }

    pub(crate) fn set_activity(&mut self, id: Id, activity: Activity) {
        self.registry.set_activity(id, activity);
    }

    /// In a scope that has finished, a timeout that is unreferenced closes.
    pub(crate) fn set_referenced(&mut self, id: Id, referenced: bool) {
        self.registry.set_referenced(id, referenced);
        if self.time.has_claim(id) {
            self.time.claim(id, referenced);
        }
        if self.registry.get(id).is_some_and(|entry| entry.kind.role == Role::Timeout) {
            self.follow_owner(id);
        }
    }

    /// Calls the handle's [`Kind::alarm`] after a poll that began at `at` or later.
    /// This replaces its earlier alarm, and [`Instant::NEVER`] clears it.
    pub(crate) fn set_alarm(&mut self, id: Id, at: Instant) {
        if self.registry.get(id).is_some_and(|entry| entry.life != Life::Retired) {
            self.time.set_alarm(id.slot, at);
        }
    }

    /// Both, for a handle that is known to be at work.
    #[inline]
    pub(crate) fn set_alarm_and_activity(&mut self, id: Id, at: Instant, activity: Activity) {
        self.time.set_alarm(id.slot, at);
        self.registry.set_activity(id, activity);
    }

    /// Calls the handle's [`Kind::pending`] in the next pending round.
    #[inline]
    pub(crate) fn queue_pending(&mut self, id: Id) {
        if self.registry.get_mut(id).is_some_and(|it| !mem::replace(&mut it.is_pending, true)) {
            self.queues.push_pending(Queued::Handle(id));
        }
    }

    /// The token for the events of the next handle to be inserted.
    pub(crate) fn next_token(&self) -> Token {
        Token(self.registry.entries().vacant_key())
    }

    pub(crate) fn port(&mut self, id: Id) -> Option<Port<'_>> {
        let entry = self.registry.get_mut(id).filter(|entry| entry.life != Life::Retired)?;
        Some(self.reactor.port(id, &mut entry.source))
    }

    pub(crate) fn mark_ready(&mut self, id: Id, ready: Ready) {
        self.port(id).into_iter().for_each(|mut port| port.mark_ready(ready));
    }

    pub(crate) fn clear_ready(&mut self, id: Id, ready: Ready) {
        self.port(id).into_iter().for_each(|mut port| port.clear_ready(ready));
    }

    pub(crate) fn set_interest(&mut self, id: Id, interest: Ready) {
        self.port(id).into_iter().for_each(|mut port| port.set_interest(interest));
    }

    pub(crate) fn queue_flush(&mut self, id: Id) {
        self.port(id).into_iter().for_each(|mut port| port.queue_flush());
    }
}
