//! The owner of the driver, the buffers, and the lists of what is ready and what is to be flushed.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::{io, mem};

use super::{Buffers, Id, Scope};
use crate::data::mailbox::Mailbox;
use crate::sys::{Driver, Event, Ready, Wait};

/// Where a `Drop` or a waker, with no loop at hand, leaves word for a handle. The loop reads it
/// when the current callback has ended. It does not interrupt a poll, as a [`Bell`] does.
pub(crate) type Notices = Arc<Mailbox<Notice>>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice {
    /// What would have completed the handle was dropped, so it is aborted.
    Dropped(Id),
    /// The same for the work of a scope, whose keeper is told.
    Abandoned(Scope),
    /// The handle is flushed.
    Woken(Id),
}

/// Lets another thread make one handle ready in both directions. Ring it once for each time that
/// the handle has run dry. It is weak, so that it does not keep a dropped loop's descriptor open.
#[derive(Clone)]
pub(crate) struct Bell(Weak<(Mailbox<Id>, Waker)>, Id);

impl Bell {
    pub(crate) fn ring(&self) {
        if let Some(door) = self.0.upgrade().filter(|door| door.0.post(self.1)) {
            door.1.wake_by_ref();
        }
    }
}

/// What the reactor knows of one handle. It is kept in the handle's entry, to save a lookup.
#[derive(Default)]
pub(crate) struct Source {
    ready: Ready,
    interest: Ready,
    on_ready_list: bool,
    on_flush_list: bool,
}

impl Source {
    pub(super) fn can_progress(&self) -> bool {
        self.ready.intersects(self.interest)
    }

    pub(super) fn begin_flush(&mut self) {
        self.on_flush_list = false;
    }
}

/// One handle's side of the reactor, for as long as it is borrowed.
pub(crate) struct Port<'a> {
    id: Id,
    source: &'a mut Source,
    pub(crate) reactor: &'a mut Reactor,
}

impl Port<'_> {
    pub(crate) fn readiness(&self) -> Ready {
        self.source.ready
    }

    pub(crate) fn mark_ready(&mut self, ready: Ready) {
        self.source.ready = self.source.ready | ready;
        self.enlist();
    }

    pub(crate) fn clear_ready(&mut self, ready: Ready) {
        self.source.ready = self.source.ready.without(ready);
    }

    pub(crate) fn set_interest(&mut self, interest: Ready) {
        self.source.interest = interest;
        self.enlist();
    }

    /// It stayed listed while it was served, so that it is not listed again for what it used up.
    pub(super) fn relist(&mut self) {
        self.source.on_ready_list = false;
        self.enlist();
    }

    fn enlist(&mut self) {
        if self.source.can_progress() && !mem::replace(&mut self.source.on_ready_list, true) {
            self.reactor.ready.push_back(self.id);
        }
    }

    /// Calls the handle's `flush` when the current callback has ended.
    pub(crate) fn queue_flush(&mut self) {
        if !mem::replace(&mut self.source.on_flush_list, true) {
            self.reactor.unflushed.push_back(self.id);
        }
    }

    /// Whether the source that is being served has more messages, so that a flush can wait.
    pub(crate) fn is_gathering(&self) -> bool {
        self.reactor.is_gathering
    }

    /// Calls the handle's `flush` again when the gathering is over.
    #[inline(always)]
    pub(crate) fn flush_later(&mut self) {
        self.reactor.gathered.push(self.id);
    }
}

pub(crate) struct Reactor {
    events: Vec<Event>,
    /// Events are edges, so a source stays here for as long as it can use its readiness.
    ready: VecDeque<Id>,
    unflushed: VecDeque<Id>,
    is_gathering: bool,
    gathered: Vec<Id>,
    door: Arc<(Mailbox<Id>, Waker)>,
    notices: Notices,
    pub(crate) buffers: Buffers,
    pub(crate) driver: Box<dyn Driver>,
}

impl Reactor {
    pub(super) fn new(driver: Box<dyn Driver>) -> Self {
        Self {
            events: Vec::new(),
            ready: VecDeque::new(),
            unflushed: VecDeque::new(),
            is_gathering: false,
            gathered: Vec::new(),
            door: Arc::new((Mailbox::default(), driver.waker())),
            notices: Notices::default(),
            buffers: Buffers::default(),
            driver,
        }
    }

    pub(crate) fn notices(&self) -> &Notices {
        &self.notices
    }

    pub(crate) fn bell(&self, id: Id) -> Bell {
        Bell(Arc::downgrade(&self.door), id)
    }

    pub(crate) fn port<'a>(&'a mut self, id: Id, source: &'a mut Source) -> Port<'a> {
        Port { id, source, reactor: self }
    }

    /// Lends the events, to be given back [emptied](Self::reuse).
    pub(super) fn poll(&mut self, wait: Wait) -> (Vec<Event>, io::Result<()>) {
        let outcome = self.driver.poll(wait, &mut self.events);
        (mem::take(&mut self.events), outcome)
    }

    pub(super) fn reuse(&mut self, events: Vec<Event>) {
        self.events = events;
    }

    pub(super) fn answer_door(&self) -> Vec<Id> {
        self.door.0.take()
    }

    pub(super) fn ready(&self) -> &VecDeque<Id> {
        &self.ready
    }

    pub(super) fn pop_ready(&mut self) -> Option<Id> {
        self.ready.pop_front()
    }

    #[inline]
    pub(super) fn has_flushes(&self) -> bool {
        !self.unflushed.is_empty() | self.notices.has_mail()
    }

    pub(super) fn pop_unflushed(&mut self) -> Option<Id> {
        self.unflushed.pop_front()
    }

    /// A source says before each callback whether `more` messages follow in this turn, so that
    /// the replies to all of them leave together.
    #[inline(always)]
    pub(crate) fn gather(&mut self, more: bool) {
        self.is_gathering = more;
        if !more && !self.gathered.is_empty() {
            std::hint::cold_path();
            self.unflushed.extend(self.gathered.drain(..));
        }
    }

    pub(super) fn shrink(&mut self) {
        self.events.shrink_to_fit();
        self.ready.shrink_to_fit();
        self.unflushed.shrink_to_fit();
    }
}
