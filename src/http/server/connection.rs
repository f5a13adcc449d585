//! A served connection, and how the loop is brought in line with its protocol.
//!
//! Any call on the loop may come back here, so no cell stays borrowed across one.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use http::Request;

use super::budget::Charge;
use super::exchange::{Carrier, Exchange, OnUpgrade, upload_error};
use super::service::{IDLE_LINGER, Service};
use crate::extend::Custom;
use crate::http::Site;
use crate::http::body::{Body, Source};
use crate::http::payload::send;
use crate::http::proto::server::{DISCARD_LIMIT, Intake, Next, ServerSide};
use crate::http::proto::wire::{Flaw, Output};
use crate::{Instant, Loop, Scope, Stream, StreamTimeout};

/// Less than this in the write queue is not counted, since that takes a callback when it has left.
const NOTABLE: usize = 4096;

pub(super) type Handle = Custom<Rc<Connection>>;

/// What only some requests have.
#[derive(Default)]
pub(super) struct Extras {
    /// A request that waits for its whole body, and the bytes that its head took.
    pub(super) arriving: Option<(Request<Vec<u8>>, usize)>,
    pub(super) body: Option<Body>,
    /// What that holds, or held when it was collected. The responder and the body share this.
    pub(super) body_charge: Option<Rc<Charge>>,
    /// The reply is a success, so the body is kept for whoever may yet read it.
    pub(super) reads_on: bool,
    pub(super) reply: Option<Body>,
    /// With the bytes that came early.
    pub(super) upgrade: Option<(Site, OnUpgrade, Vec<u8>)>,
}

pub(super) struct Connection {
    pub(super) handle: OnceCell<Handle>,
    pub(super) service: Rc<Service>,
    pub(super) stream: Stream,
    pub(super) scope: Scope,
    pub(super) machine: RefCell<ServerSide>,
    pub(super) exchange: RefCell<Option<Exchange>>,
    pub(super) extras: RefCell<Option<Box<Extras>>>,
    /// It is being given input, and settles afterwards.
    pub(super) is_receiving: Cell<bool>,
    charge: Charge,
    /// The alarm is moved only to an earlier time. One that rings too soon is set again.
    alarm: Cell<Option<Instant>>,
    is_paused: Cell<bool>,
    is_watching_queue: Cell<bool>,
    is_following_writes: Cell<bool>,
    has_offered_place: Cell<bool>,
}

impl Connection {
    pub(super) fn new(service: Rc<Service>, stream: Stream, scope: Scope) -> Self {
        Self {
            handle: OnceCell::new(),
            charge: service.total.charge(0),
            service,
            stream,
            scope,
            machine: ServerSide::new().into(),
            exchange: None.into(),
            extras: None.into(),
            is_receiving: false.into(),
            alarm: None.into(),
            is_paused: false.into(),
            is_watching_queue: false.into(),
            is_following_writes: false.into(),
            has_offered_place: false.into(),
        }
    }

    /// Calls `act` with the connection, if it is still there.
    #[inline]
    pub(super) fn with(lp: &mut Loop, handle: Handle, act: impl FnOnce(&mut Loop, &Rc<Self>)) {
        if let Some(this) = handle.get(lp).cloned() {
            act(lp, &this);
        }
    }

    /// The same, as a callback that does not keep the connection.
    pub(super) fn later(&self, act: fn(&Self, &mut Loop)) -> impl Fn(&mut Loop) + use<> {
        let handle = self.handle();
        move |lp| Self::with(lp, handle, |lp, this| act(this, lp))
    }

    #[inline]
    pub(super) fn handle(&self) -> Handle {
        *self.handle.get().expect("it is set before anything happens")
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut Extras) -> T) -> T {
        edit(self.extras.borrow_mut().get_or_insert_default())
    }

    #[inline]
    pub(super) fn peek<T>(&self, peek: impl FnOnce(&Extras) -> Option<T>) -> Option<T> {
        self.extras.borrow().as_deref().and_then(peek)
    }

    /// Sends what `write` has the protocol make.
    #[inline]
    pub(super) fn emit<'a, T>(
        &self,
        lp: &mut Loop,
        write: impl FnOnce(&mut ServerSide, &mut Output<'a>) -> T,
    ) -> T {
        let mut output = Output::reusing(self.service.scratch.take());
        let outcome = write(&mut self.machine.borrow_mut(), &mut output);
        send(lp, self.stream, &output);
        self.service.scratch.set(output.bytes);
        outcome
    }

    /// Brings reading, the alarm and the count of bytes in line. Call it after any change.
    pub(super) fn settle(&self, lp: &mut Loop) {
        if self.is_receiving.get() {
            return;
        }
        let is_body_full = self.follow_body(lp);
        let is_queue_full = self.measure(lp);
        let mut machine = self.machine.borrow_mut();
        // A body must flow while its reply is held up. Heads wait for the write queue instead.
        let intake = match (machine.is_reading_body(), machine.has_replied()) {
            (true, _) if !is_body_full => Intake::Open,
            (_, true) if self.peek(|extras| extras.body).is_some() => Intake::Lingering,
            (true, _) => Intake::Held,
            (false, true) if is_queue_full => Intake::Held,
            (false, _) => Intake::Open,
        };
        let next = machine.next(lp.now(), intake, &self.service.limits);
        let (must_pause, idle_since) =
            (intake != Intake::Open || machine.holds_input(), machine.idle_since());
        let may_probe =
            machine.has_hung_up() && matches!(next, Next::Wait(_)) && !self.would_lose_body(lp);
        let probe = if may_probe { machine.probe() } else { None };
        drop(machine);
        match next {
            Next::Wait(Some(at)) => self.ring_by(lp, at),
            Next::Wait(None) => {}
            Next::Refuse(flaw) => return self.refuse(lp, flaw),
            Next::Close => return self.close(lp),
        }
        probe.into_iter().for_each(|bytes| self.stream.write(lp, bytes));
        if must_pause != self.is_paused.get() {
            self.set_paused(lp, must_pause);
        }
        if let Some(since) = idle_since.filter(|_| !self.has_offered_place.get()) {
            self.offer_place(lp, since);
        }
    }

    #[inline]
    fn ring_by(&self, lp: &mut Loop, at: Instant) {
        if self.alarm.get().is_none_or(|alarm| at < alarm) {
            self.alarm.set(Some(at));
            self.handle().set_alarm(lp, at);
        }
    }

    pub(super) fn set_paused(&self, lp: &mut Loop, is_paused: bool) {
        self.is_paused.set(is_paused);
        if is_paused {
            self.stream.pause(lp);
            self.stream.on_hang_up(
                lp,
                self.later(|this, lp| {
                    this.machine.borrow_mut().on_hang_up();
                    // A stream that is reset would wait for its held input to be taken.
                    if !this.machine.borrow().is_reading_body() {
                        this.stream.set_timeout(lp, StreamTimeout::Flush, Duration::ZERO);
                    }
                    this.settle(lp);
                }),
            );
        } else {
            self.stream.set_timeout(lp, StreamTimeout::Flush, self.service.limits.stall_timeout);
            self.stream.resume(lp);
        }
    }

    /// Whether the end of the request's scope would take a body that its handler may yet read, as
    /// when a client sends its request and leaves.
    #[inline]
    fn would_lose_body(&self, lp: &Loop) -> bool {
        let has_work = || self.request().is_some_and(|scope| scope.has_work(lp));
        self.peek(|it| it.body?.held_bytes(lp)) > Some(0) && !has_work()
    }

    /// Follows what the handler has done with a streamed body. Tells whether that is full.
    #[inline]
    fn follow_body(&self, lp: &mut Loop) -> bool {
        self.peek(|extras| extras.body).is_some_and(|body| self.follow(lp, body))
    }

    fn follow(&self, lp: &mut Loop, body: Body) -> bool {
        let is_request_over = self.request().is_none();
        let held = body.held_bytes(lp).unwrap_or(0);
        if !body.is_closed(lp) {
            self.edit(|extras| extras.body_charge.iter().for_each(|charge| charge.set(held)));
        }
        if body.is_closed(lp) || (is_request_over && body.has_ended(lp)) {
            self.edit(|extras| extras.body = None);
            if self.machine.borrow().has_replied() {
                self.finish_exchange(lp);
            }
            return false;
        }
        if !body.has_lasting_reader(lp) && is_request_over {
            // One that may never be read must not hold up the next request.
            return held as u64 > DISCARD_LIMIT;
        } else if body.has_reader(lp) && !body.has_ended(lp) && self.machine.borrow().owes_reply() {
            self.emit(lp, ServerSide::write_continue);
        }
        body.is_full(lp)
    }

    /// Counts what the client makes it hold. Tells whether the write queue is full.
    #[inline]
    pub(super) fn measure(&self, lp: &mut Loop) -> bool {
        let queued = self.stream.queued_bytes(lp).filter(|&it| it >= NOTABLE).unwrap_or(0);
        let arriving = |it: &Extras| it.arriving.as_ref().map(|it| it.0.body().capacity() + it.1);
        let body = self.peek(arriving).unwrap_or(0);
        self.charge.set(queued + body + self.machine.borrow().held_bytes());
        queued > 0 && self.watch_queue(lp)
    }

    #[inline(never)]
    fn watch_queue(&self, lp: &mut Loop) -> bool {
        let is_full = self.stream.is_full(lp);
        if is_full {
            self.follow_writes(lp);
        }
        if !self.is_watching_queue.replace(true) {
            let look_again = self.later(|this, lp| {
                this.is_watching_queue.set(false);
                this.settle(lp);
            });
            self.scope.enter(lp, |lp| {
                self.stream
                    .write_then(lp, [], move |lp, sent| sent.iter().for_each(|()| look_again(lp)));
            });
        }
        is_full
    }

    /// A connection that sends only small replies is spared this. The idle timeout covers those.
    pub(super) fn follow_writes(&self, lp: &mut Loop) {
        if !self.is_following_writes.replace(true) {
            self.stream.on_drain(lp, self.later(Self::make_room));
            self.stream.set_timeout(lp, StreamTimeout::Write, self.service.limits.stall_timeout);
        }
    }

    fn make_room(&self, lp: &mut Loop) {
        self.peek(|extras| extras.reply).into_iter().for_each(|body| body.wake(lp));
        self.settle(lp);
    }

    #[cold]
    fn offer_place(&self, lp: &mut Loop, since: Instant) {
        self.has_offered_place.set(true);
        let handle = self.handle();
        self.stream.offer_place(lp, since, move |lp| {
            Self::with(lp, handle, |lp, this| {
                this.has_offered_place.set(false);
                let is_idle = this.machine.borrow().idle_since() == Some(since);
                let spared_until = this.machine.borrow().spared_until().filter(|&at| at > lp.now());
                if let Some(at) = spared_until {
                    // It offers again then.
                    this.ring_by(lp, at);
                } else if is_idle
                    && this.stream.queued_bytes(lp) == Some(0)
                    && !this.stream.has_news(lp)
                {
                    this.stream.set_timeout(lp, StreamTimeout::Linger, Duration::ZERO);
                    this.close(lp);
                } else if !is_idle {
                    this.settle(lp);
                }
            });
        });
    }

    pub(super) fn time_out(&self, lp: &mut Loop) {
        let Some(at) = self.alarm.take() else { return };
        let next = self.machine.borrow().on_timeout(at, &self.service.limits);
        match next {
            Some(Next::Refuse(flaw)) => self.refuse(lp, flaw),
            Some(_) if self.stream.queued_bytes(lp) == Some(0) => {
                self.stream.set_timeout(lp, StreamTimeout::Linger, IDLE_LINGER);
                self.close(lp);
            }
            Some(_) => self.close(lp),
            None => self.settle(lp),
        }
    }

    pub(super) fn reach_end(&self, lp: &mut Loop) {
        self.machine.borrow_mut().on_end();
        self.stream.set_timeout(lp, StreamTimeout::Idle, self.service.limits.stall_timeout);
        self.settle(lp);
    }

    /// The request has had its reply, and nobody reads its body.
    #[inline]
    pub(super) fn finish_exchange(&self, lp: &mut Loop) {
        self.machine.borrow_mut().discard_body();
        let extras = self.extras.take();
        self.finish_request(lp);
        extras.and_then(|it| it.body).into_iter().for_each(|body| body.outlast_request(lp));
    }

    #[inline]
    pub(super) fn finish_request(&self, lp: &mut Loop) {
        if let Some(Exchange { scope, .. }) = self.exchange.take() {
            self.handle().finish_request(lp, scope);
        }
    }

    /// Answers a bad request, unless it has had an answer, and closes.
    #[cold]
    pub(super) fn refuse(&self, lp: &mut Loop, flaw: Flaw) {
        if self.machine.borrow_mut().refuse() {
            self.write_error(lp, flaw.status, flaw.reason);
        }
        if let Some(body) = self.peek(|extras| extras.body) {
            body.end(lp, Err(upload_error(flaw)));
        }
        self.close(lp);
    }

    /// Closes the stream, which sends what is queued first.
    pub(super) fn close(&self, lp: &mut Loop) {
        if !self.handle().is_closed(lp) {
            self.scope.finish(lp);
        }
    }

    /// Its handle is closing. What is queued counts until the stream lets go of this.
    pub(super) fn dismantle(&self, lp: &mut Loop) {
        let is_cut = self.machine.borrow().is_replying();
        self.machine.borrow_mut().close();
        self.exchange.take();
        self.extras.take().and_then(|it| it.body).into_iter().for_each(|it| it.outlast_request(lp));
        self.charge.set(self.stream.queued_bytes(lp).unwrap_or(0));
        self.stream.set_timeout(lp, StreamTimeout::Flush, self.service.limits.stall_timeout);
        if is_cut { self.stream.break_off(lp) } else { self.stream.close(lp) }
    }
}

impl Source for Connection {
    fn wake(&self, lp: &mut Loop) {
        self.handle().wake(lp);
    }
}
