//! An HTTP/2 connection: its socket, its lanes and its time limits.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use h2::Reason;
use slab::Slab;

use super::engine::{Arrival, Engine, MOST_RESETS};
use super::heads::LatestHost;
use super::lane::{Lane, Parent};
use super::progress::Progress;
use super::signals::{Backlog, News};
use crate::extend::Custom;
use crate::http::proto::server::FIRST_REQUEST_GRACE;
use crate::http::server::budget::Charge;
use crate::http::server::exchange::Carrier;
use crate::http::server::service::{IDLE_LINGER, Service};
use crate::{Instant, Loop, Scope, Stream, StreamTimeout};

/// How much output one round may make. It is more than fills a stream, so a drain follows.
const ROOM: usize = 256 * 1024;
/// The time in which a client may make [`MOST_RESETS`].
const RESET_PERIOD: Duration = Duration::from_secs(10);

type Round = Box<dyn Fn(&mut Loop, &Rc<Session>)>;

/// Where a lane is found. Its key may have gone to a later one.
#[derive(Clone, Copy, Debug)]
pub(in crate::http::server) struct Place(pub(super) Custom<Rc<Session>>, pub(super) u32);

impl Place {
    /// The lane, if `request` waits there for its answer.
    pub(in crate::http::server) fn carrier(
        self,
        lp: &Loop,
        request: Scope,
    ) -> Option<Rc<dyn Carrier>> {
        Some(self.0.get(lp)?.lane(self.1 as usize).filter(|lane| lane.awaits(request))?)
    }
}

pub(super) struct Session {
    pub(super) handle: OnceCell<Custom<Rc<Session>>>,
    pub(super) service: Rc<Service>,
    pub(super) stream: Stream,
    pub(super) engine: RefCell<Engine>,
    pub(super) lanes: RefCell<Slab<Rc<Lane>>>,
    pub(super) news: News,
    /// One for each key that has been used, for the next lane that has it.
    backlogs: RefCell<Vec<Rc<Backlog>>>,
    pub(super) latest_host: LatestHost,
    /// It is in a round, and will look at everything before that ends.
    pub(super) is_busy: Cell<bool>,
    /// Runs a round with the handler. It is kept here for the hooks, which have only the handle.
    pub(super) round: Round,
    has_input_ended: Cell<bool>,
    scope: Scope,
    pub(super) progress: Progress,
    pub(super) idle_since: Cell<Option<Instant>>,
    /// The alarm is moved only to an earlier time. One that rings too soon is set again.
    alarm: Cell<Option<Instant>>,
    /// How many there have been, and until when they count.
    resets: Cell<(usize, Instant)>,
    is_paused: Cell<bool>,
    is_timing_writes: Cell<bool>,
    has_offered_place: Cell<bool>,
    charge: Charge,
}

impl Session {
    /// The current scope is the connection's own.
    pub(super) fn new(lp: &Loop, service: Rc<Service>, stream: Stream, round: Round) -> Self {
        Self {
            handle: OnceCell::new(),
            engine: Engine::new(&service.limits).into(),
            charge: service.total.charge(0),
            service,
            stream,
            lanes: Slab::new().into(),
            news: News::default(),
            backlogs: RefCell::default(),
            latest_host: LatestHost::default(),
            is_busy: false.into(),
            round,
            has_input_ended: false.into(),
            scope: lp.scope(),
            progress: Progress::new(lp.now()),
            idle_since: None.into(),
            alarm: None.into(),
            resets: (0, lp.now()).into(),
            is_paused: false.into(),
            is_timing_writes: false.into(),
            has_offered_place: false.into(),
        }
    }

    pub(super) fn handle(&self) -> Custom<Rc<Self>> {
        *self.handle.get().expect("it is set before anything happens")
    }

    pub(super) fn lane(&self, key: usize) -> Option<Rc<Lane>> {
        self.lanes.borrow().get(key).cloned()
    }

    pub(super) fn backlog(&self, key: usize) -> Rc<Backlog> {
        let mut backlogs = self.backlogs.borrow_mut();
        for key in backlogs.len()..=key {
            backlogs.push(Backlog::new(self.news.waker(key), self.service.total.charge(0)));
        }
        Rc::clone(&backlogs[key])
    }

    pub(super) fn lane_of(&self, request: Scope) -> Option<Rc<Lane>> {
        let lanes = self.lanes.borrow();
        lanes.iter().map(|(_, lane)| lane).find(|lane| lane.request() == Some(request)).cloned()
    }

    fn all_lanes(&self) -> Vec<Rc<Lane>> {
        self.lanes.borrow().iter().map(|(_, lane)| Rc::clone(lane)).collect()
    }

    /// Polls the engine, and writes what it has for the socket.
    pub(super) fn poll(&self, lp: &mut Loop, arrivals: Option<&mut Vec<Arrival>>) {
        self.poll_with(lp, if self.stream.is_full(lp) { 0 } else { ROOM }, arrivals);
    }

    fn poll_with(&self, lp: &mut Loop, room: usize, arrivals: Option<&mut Vec<Arrival>>) {
        let mut output = self.service.scratch.take();
        output.clear();
        self.engine.borrow_mut().poll(&mut output, room, arrivals);
        if !output.is_empty() && !self.stream.is_closed(lp) {
            self.stream.write(lp, &output);
            self.progress.note_written(output.len());
        }
        self.service.scratch.set(output);
    }

    pub(super) fn count_reset(&self, lp: &mut Loop) {
        let (count, until) = Some(self.resets.get())
            .filter(|&(_, until)| until > lp.now())
            .unwrap_or((0, lp.now() + RESET_PERIOD));
        self.resets.set((count + 1, until));
        if count >= MOST_RESETS {
            self.close(lp, Reason::ENHANCE_YOUR_CALM);
        }
    }

    pub(super) fn begin_draining(&self, lp: &mut Loop) {
        self.idle_since.take();
        self.engine.borrow_mut().wind_down();
        self.wake(lp);
    }

    /// A client that has only finished sending still gets its replies. If it has gone, the farewell
    /// brings a reset.
    pub(super) fn reach_end(&self, lp: &mut Loop) {
        self.has_input_ended.set(true);
        self.stream.set_timeout(lp, StreamTimeout::Idle, self.service.limits.stall_timeout);
        self.wake(lp);
    }

    /// Brings reading, the time limits and the count of bytes in line, at the end of a round.
    pub(super) fn settle(&self, lp: &mut Loop) {
        let (is_over, unread) = (self.engine.borrow().is_over(), self.engine.borrow().unread());
        let is_all_read = self.has_input_ended.get() && unread == 0;
        if is_over || (is_all_read && self.lanes.borrow().is_empty()) {
            return self.close(lp, Reason::NO_ERROR);
        } else if is_all_read && !self.engine.borrow().is_winding_down() {
            self.begin_draining(lp);
        }
        match (self.is_paused.replace(unread > 0), unread > 0) {
            (false, true) => self.stream.pause(lp),
            (true, false) => self.stream.resume(lp),
            _ => {}
        }
        let queued = self.stream.queued_bytes(lp).filter(|_| self.stream.is_full(lp));
        self.charge.set(unread + queued.unwrap_or(0));
        // Timing every write would slow small replies, which the idle timeout covers.
        if queued.is_some() && !self.is_timing_writes.replace(true) {
            self.stream.set_timeout(lp, StreamTimeout::Write, self.service.limits.stall_timeout);
        }
        let since = self.idle_since.get().or(Some(lp.now()));
        self.idle_since.set(since.filter(|_| self.lanes.borrow().is_empty()));
        self.ring_by(lp, self.idle_deadline());
        if let Some(since) = self.idle_since.get().filter(|_| !self.has_offered_place.get()) {
            self.offer_place(lp, since);
        }
    }

    fn idle_deadline(&self) -> Option<Instant> {
        let (engine, limits) = (self.engine.borrow(), &self.service.limits);
        let patience = match (engine.is_winding_down(), engine.is_greeting()) {
            // A client that is there answers the farewell sooner, and then h2 ends the connection.
            (true, _) => FIRST_REQUEST_GRACE,
            (false, true) => limits.head_timeout,
            (false, false) => limits.idle_timeout,
        };
        Some(self.idle_since.get()? + patience)
    }

    pub(super) fn ring_by(&self, lp: &mut Loop, at: Option<Instant>) {
        if at.is_some_and(|at| self.alarm.get().is_none_or(|alarm| at < alarm)) {
            self.alarm.set(at);
            self.handle().set_alarm(lp, at);
        }
    }

    /// The lanes have been tended, so what has arrived is counted.
    pub(super) fn time_out(&self, lp: &mut Loop) {
        let Some(now) = self.alarm.take() else { return };
        if self.idle_deadline().is_some_and(|deadline| deadline <= now) {
            return self.close_idle(lp, IDLE_LINGER);
        }
        self.progress.note_untaken(self.stream.untaken_bytes(lp).unwrap_or(0), now);
        for lane in self.all_lanes() {
            lane.time_out(lp, now, &self.progress);
            self.ring_by(lp, lane.deadline());
        }
        self.wake(lp);
    }

    fn offer_place(&self, lp: &mut Loop, since: Instant) {
        self.has_offered_place.set(true);
        let handle = self.handle();
        self.stream.offer_place(lp, since, move |lp| {
            let Some(this) = handle.get(lp).cloned() else { return };
            let spared_until = Some(since + FIRST_REQUEST_GRACE).filter(|&at| at > lp.now());
            this.has_offered_place.set(false);
            if this.idle_since.get() != Some(since) {
                this.wake(lp);
            } else if spared_until.is_some() {
                // Its next request may be on its way. It offers again then.
                this.ring_by(lp, spared_until);
            } else if this.stream.queued_bytes(lp) == Some(0) && !this.stream.has_news(lp) {
                this.close_idle(lp, Duration::ZERO);
            }
        });
    }

    fn close_idle(&self, lp: &mut Loop, linger: Duration) {
        if self.stream.queued_bytes(lp) == Some(0) {
            self.stream.set_timeout(lp, StreamTimeout::Linger, linger);
        }
        self.close(lp, Reason::NO_ERROR);
    }

    fn close(&self, lp: &mut Loop, reason: Reason) {
        if !self.handle().is_closed(lp) {
            // The end of an upload that has had its reply may have come with the client's farewell.
            for lane in self.all_lanes().iter().filter(|lane| lane.has_replied()) {
                lane.tend(lp, &self.progress);
            }
            self.say_farewell(lp, reason);
            self.scope.finish(lp);
        }
    }

    /// Sends as much of the replies as the client's windows allow, and then a GOAWAY.
    fn say_farewell(&self, lp: &mut Loop, reason: Reason) {
        self.stream.set_write_limit(lp, usize::MAX);
        self.poll_with(lp, usize::MAX, None);
        self.engine.borrow_mut().end(reason);
        self.poll_with(lp, usize::MAX, None);
        self.service.scratch.take();
    }

    /// Its handle is closing.
    pub(super) fn dismantle(&self, lp: &mut Loop) {
        self.say_farewell(lp, Reason::NO_ERROR);
        self.lanes.take().into_iter().for_each(|(_, lane)| lane.dismantle(lp));
        self.charge.set(self.stream.queued_bytes(lp).unwrap_or(0));
        self.stream.set_timeout(lp, StreamTimeout::Flush, self.service.limits.stall_timeout);
        self.stream.close(lp);
    }
}

impl Parent for Session {
    fn wake(&self, lp: &mut Loop) {
        if !self.is_busy.get() {
            self.handle().wake(lp);
        }
    }

    fn flush(&self, lp: &mut Loop) {
        if !self.is_busy.get() {
            self.poll(lp, None);
        }
    }

    fn finish_request(&self, lp: &mut Loop, request: Scope) {
        self.handle().finish_request(lp, request);
    }
}
