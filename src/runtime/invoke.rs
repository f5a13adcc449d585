//! Calling a callback together with what follows it: failures, microtasks, flushes and scopes.
//!
//! All that waits until no callback is on the stack, so any of these may be used from anywhere.

use std::any::Any;
use std::mem;

use super::dispatch::Frame;
use super::queues::Lane;
use super::{
    Call, CallResult, Callee, Handler, Id, Loop, Loss, Manner, Notice, Object, Part, Scope,
};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;

impl Loop {
    pub(crate) fn invoke(&mut self, callee: Callee, call: impl Call) {
        self.guard(callee, call);
        self.follow_up();
    }

    /// Like [`Self::invoke`], unless the scope has exited.
    pub(crate) fn invoke_in(&mut self, scope: Scope, site: Site, call: impl Call) {
        if let Some(scope) = self.registry.scopes.find(scope) {
            self.invoke(Callee { scope, site, role: Part::Operation }, call);
        }
    }

    /// Like [`Self::invoke`], for a library, whose hook may have made another scope the current one.
    /// Tells whether `call` ran and succeeded.
    pub(crate) fn run_guarded(&mut self, callee: Callee, call: impl Call) -> bool {
        let mut has_succeeded = false;
        if !self.registry.scopes[callee.scope].status.is_cancelled() {
            self.guard(callee, |lp| call(lp).inspect(|()| has_succeeded = true));
        }
        if self.dispatch.frame().depth == 0 {
            let outer = self.dispatch.switch(Frame::LOOP);
            self.follow_up();
            self.dispatch.switch(outer);
        }
        has_succeeded
    }

    /// Calls one of a handle's last callbacks.
    pub(crate) fn invoke_cleanup(&mut self, id: Id, site: Site, call: impl Call) {
        if let Some(entry) = self.registry.get(id) {
            self.invoke(Callee { scope: entry.owner(), site, role: Part::Cleanup }, call);
        }
    }

    /// Lifts a handler out of its slot, calls it in the scope that owns `id`, and puts it back
    /// unless the slot has gone or has been filled meanwhile.
    #[inline]
    pub(crate) fn invoke_handler<F>(
        &mut self,
        id: Id,
        slot: impl Fn(&mut Loop) -> Option<&mut Option<Handler<F>>>,
        call: impl FnOnce(&mut Loop, &mut F) -> CallResult,
    ) {
        if let Some(callee) = self.callee(id) {
            self.invoke_handler_as(callee, slot, call);
        }
    }

    #[inline]
    pub(crate) fn invoke_handler_as<F>(
        &mut self,
        callee: Callee,
        slot: impl Fn(&mut Loop) -> Option<&mut Option<Handler<F>>>,
        call: impl FnOnce(&mut Loop, &mut F) -> CallResult,
    ) {
        let Some(mut handler) = slot(self).and_then(Option::take) else { return };
        self.guard(Callee { site: handler.site, ..callee }, |lp| call(lp, &mut handler.call));
        match slot(self) {
            Some(slot @ None) => *slot = Some(handler),
            _ => self.dispose(callee.scope, handler.site, handler),
        }
        self.follow_up();
    }

    /// The same, for a slot in the handle's own object.
    #[inline]
    pub(crate) fn invoke_field<T: Any, F>(
        &mut self,
        id: Id,
        field: fn(&mut T) -> &mut Option<Handler<F>>,
        call: impl FnOnce(&mut Loop, &mut F) -> CallResult,
    ) {
        self.invoke_handler(id, |lp| lp.object_mut(id).map(field), call);
    }

    /// Removes an entry and calls `call` with its object, as a callback in its owner's scope.
    pub(crate) fn consume<T: Any>(
        &mut self,
        id: Id,
        call: impl FnOnce(&mut Loop, Box<T>) -> CallResult,
    ) {
        let Some(entry) = self.registry.get_mut(id) else { return };
        let callee = Callee { scope: entry.owner(), site: entry.site, role: Part::Operation };
        let object = mem::replace(&mut entry.object, Object::Empty);
        self.remove(id);
        let Object::Boxed(object) = object else { return };
        let Ok(object) = object.downcast() else { return };
        self.invoke(callee, |lp| call(lp, object));
    }

    #[inline]
    pub(super) fn needs_follow_up(&self) -> bool {
        // Not short-circuited: one branch is cheaper than six.
        self.dispatch.has_faults()
            | self.queues.has_microtasks()
            | self.reactor.has_flushes()
            | self.registry.scopes.has_touched()
    }

    #[inline]
    pub(crate) fn follow_up(&mut self) {
        if self.needs_follow_up() {
            self.run_follow_up();
        }
    }

    #[inline(never)]
    fn run_follow_up(&mut self) {
        while self.dispatch.frame().depth == 0 {
            if self.dispatch.has_faults() {
                self.handle_faults();
            }
            if self.queues.has_microtasks() {
                self.drain_microtasks();
            }
            if self.reactor.notices().has_mail() {
                self.read_notices();
            }
            while let Some(id) = self.reactor.pop_unflushed() {
                if let Some(entry) = self.registry.get_mut(id) {
                    entry.source.begin_flush();
                    (entry.kind.flush)(self, id);
                }
            }
            if self.registry.scopes.has_touched() {
                self.settle_scopes();
            }
            if !self.needs_follow_up() || self.is_leaving() {
                break;
            }
        }
    }

    #[inline(never)]
    fn read_notices(&mut self) {
        while self.reactor.notices().has_mail() {
            for notice in self.reactor.notices().take() {
                match notice {
                    Notice::Dropped(id) => self.close_handle(id, Manner::Abort),
                    Notice::Abandoned(scope) => self.tell_keeper(scope, Loss::TokenDropped),
                    Notice::Woken(id) => self.queue_flush(id),
                }
            }
        }
    }

    #[inline(never)]
    fn drain_microtasks(&mut self) {
        let mut budget = self.config.microtask_budget;
        while self.queues.has_microtasks()
            && !self.is_leaving()
            && self.drain_lane(Lane::Ticks, &mut budget)
            && self.drain_lane(Lane::Microtasks, &mut budget)
        {}
        let ran = self.config.microtask_budget - budget;
        self.progress.effort = self.progress.effort.saturating_add(ran);
    }

    /// Returns whether it emptied the queue.
    #[inline(always)]
    fn drain_lane(&mut self, lane: Lane, budget: &mut usize) -> bool {
        while *budget > 0 {
            let Some(job) = self.queues.pop_lane(lane) else { return true };
            *budget -= 1;
            self.run_job(lane.name(), job);
            if self.dispatch.has_faults() && self.handle_faults() {
                return false;
            }
        }
        self.postpone(lane)
    }

    /// Puts the rest off for a turn. Returns whether this queue was empty anyway.
    #[cold]
    fn postpone(&mut self, lane: Lane) -> bool {
        let Some(next) = self.queues.pop_lane(lane) else { return true };
        let (site, budget) = (next.site, self.config.microtask_budget);
        if self.queues.postpone(lane, next) {
            let error = Error::new(ErrorKind::MicrotaskBudget, "drain", "ticks and microtasks");
            self.report_at(site, error.detail(format_args!("{budget} ran; the rest wait a turn")));
        }
        false
    }
}
