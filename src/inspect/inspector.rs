//! The loop's observer, which passes what it hears to the instruments that are on.

use std::any::Any;
use std::net::SocketAddr;
use std::time::Duration;

use super::client::{Client, PerClient};
use super::instruments::{Cause, Causes, Ledger, Timeline, Vitals, Watch};
use super::nesting::{Ended, Nesting};
use super::records::{DROP, Running, Stretch};
use super::site::users_site;
use super::steps::Recorder;
use crate::chain::Chain;
use crate::failure::Site;
use crate::runtime::{Id, Loop, Mark, Observer, Phase, Scope, Ticket, Trigger};
use crate::sys::Clock;
use crate::time::Instant;

/// Nearly every handle ends in a drop, so only one that takes this long, or fails, counts as a call.
const SLOW_DROP: Duration = Duration::from_millis(1);

enum Frame {
    Callback(Running),
    /// It is described only if it turns out to count, and is no step in a chain.
    Drop(Scope, Site),
}

#[derive(Default)]
pub(super) struct Inspector {
    pub(super) chain_depth: Option<usize>,
    pub(super) watch: Option<Watch>,
    pub(super) vitals: Option<Vitals>,
    pub(super) ledger: Option<Ledger>,
    pub(super) timeline: Option<Timeline>,
    causes: Causes,
    peers: PerClient<Option<SocketAddr>>,
    stack: Nesting<Frame>,
    callbacks: u64,
    stretch: Option<Stretch>,
}

impl Inspector {
    pub(super) fn of(lp: &Loop) -> Option<&Self> {
        (lp.dispatch.observer()? as &dyn Any).downcast_ref()
    }

    /// Switches instruments on or off. With none left on, the loop goes unobserved again.
    pub(super) fn change<T>(lp: &mut Loop, change: impl FnOnce(&mut Self, &Loop) -> T) -> T {
        let taken =
            lp.dispatch.swap_observer(None).and_then(|it| (it as Box<dyn Any>).downcast().ok());
        let mut inspector: Box<Self> = taken.unwrap_or_default();
        // So that nothing from before a start is counted, and nothing before a stop is lost.
        inspector.cut_stretch(lp, lp.phase());
        let result = change(&mut inspector, lp);
        if !inspector.needs_causes() {
            inspector.causes = Causes::default();
        }
        if inspector.needs_causes() || inspector.needs_times() {
            lp.dispatch.swap_observer(Some(inspector));
        }
        result
    }

    pub(super) fn records_steps(&self) -> bool {
        let recorder = self.timeline.as_ref().and_then(|timeline| timeline.recorder.as_ref());
        recorder.is_some_and(|recorder| !recorder.is_cut_short())
    }

    fn recorder(&mut self) -> Option<&mut Recorder> {
        self.timeline.as_mut()?.recorder.as_deref_mut().filter(|it| !it.is_cut_short())
    }

    pub(super) fn tell_recorder(lp: &mut Loop, tell: impl FnOnce(&mut Recorder, &Loop)) {
        let mut observer = lp.dispatch.swap_observer(None);
        let inspector = observer.as_deref_mut().and_then(|it| (it as &mut dyn Any).downcast_mut());
        if let Some(recorder) = inspector.and_then(Self::recorder) {
            tell(recorder, lp);
        }
        lp.dispatch.swap_observer(observer);
    }

    fn needs_causes(&self) -> bool {
        self.chain_depth.is_some() || self.timeline.is_some()
    }

    fn needs_times(&self) -> bool {
        self.watch.is_some()
            || self.vitals.is_some()
            || self.ledger.is_some()
            || self.timeline.is_some()
    }

    /// Chains alone are not worth a reading of the clock.
    fn now(&self, lp: &Loop) -> Instant {
        if self.needs_times() { lp.read_clock() } else { lp.now() }
    }

    fn end_stretch(&mut self, now: Instant) {
        let Some(ended) = self.stretch.take() else { return };
        if let Some(vitals) = &mut self.vitals {
            vitals.count_phase(ended, now);
        }
        // A slice must not end inside a callback that began in it.
        if let Some(timeline) = &mut self.timeline
            && ended.has_worked
            && self.stack.depth() == 0
        {
            timeline.record_stretch(ended, now);
        }
    }

    /// Ends the stretch and, in a run, begins the next.
    fn cut_stretch(&mut self, lp: &Loop, next: Option<Phase>) {
        let now = lp.read_clock();
        self.end_stretch(now);
        self.stretch = lp.is_running().then(|| Stretch::new(next, lp.turn(), now));
    }

    fn note_work(&mut self, waited: Duration) {
        if let Some(stretch) = &mut self.stretch {
            stretch.has_worked = true;
            stretch.waited += waited;
        }
    }

    /// Set-up code can call back, drop or mark before the run has begun, which opens its stretch.
    fn note_event(&mut self, lp: &Loop, began: Instant) {
        if self.stack.depth() == 0 {
            self.stretch.get_or_insert(Stretch::new(None, lp.turn(), began));
        }
        self.note_work(Duration::ZERO);
    }

    /// The innermost callback, whatever it may be dropping.
    fn running(&self) -> Option<&Running> {
        self.stack.innermost_first().find_map(|frame| match frame {
            Frame::Callback(running) => Some(running),
            Frame::Drop(..) => None,
        })
    }

    /// The cause of whatever is made now.
    fn present_cause(&self, lp: &Loop) -> Option<Cause> {
        match self.running() {
            Some(running) => Some(Cause::from(running)),
            None => self.causes.of_entry(lp.dispatch.served()?.slot),
        }
    }

    /// It gets the next number, without using it up, and the chain of its cause as it stands.
    fn describe(
        &mut self,
        lp: &Loop,
        kind: &'static str,
        scope: Scope,
        site: Site,
        cause: Option<Cause>,
    ) -> Running {
        let client = Client::of(lp, scope, &mut self.peers);
        Running {
            number: self.callbacks + 1,
            kind,
            site: users_site(lp, site, scope),
            scope,
            phase: lp.phase(),
            client,
            peer: client.and_then(|client| client.peer),
            depth: self.stack.depth(),
            caused_by: cause.as_ref().map(|cause| cause.number),
            chain: cause.and_then(|cause| cause.chain),
        }
    }

    fn describe_drop(&mut self, lp: &Loop, scope: Scope, site: Site) -> Running {
        self.describe(lp, DROP, scope, site, self.running().map(Cause::from))
    }

    fn drop_begins(&mut self, lp: &Loop, scope: Scope, site: Site) {
        let now = self.now(lp);
        if self.watch.is_some() {
            // The watchdog's thread cannot ask the loop later.
            let running = self.describe_drop(lp, scope, site);
            self.tell_watch(lp, &running, now);
        }
        self.stack.begin(Frame::Drop(scope, site), now);
    }

    fn tell_watch(&self, lp: &Loop, running: &Running, now: Instant) {
        let Some(watch) = &self.watch else { return };
        let Running { scope, site, .. } = *running;
        let scope_site = scope.location(lp).map_or(site, |site| users_site(lp, site, scope));
        let began = if lp.time.clock().is_virtual() { Clock::System.now() } else { now };
        watch.callback_begins(running, scope_site, began);
    }
}

impl Observer<Loop> for Inspector {
    fn callback_begins(&mut self, lp: &Loop, scope: Scope, site: Site, trigger: Trigger) {
        let (kind, served, cause) = match (trigger, self.running(), lp.dispatch.served()) {
            (Trigger::Drop, ..) => return self.drop_begins(lp, scope, site),
            (Trigger::Queue(name, ticket), ..) => (name, None, self.causes.redeem(ticket)),
            (Trigger::Served, None, Some(it)) => {
                (it.name, Some(it.slot), self.causes.of_entry(it.slot))
            }
            // Inside a callback, the entry that the loop serves is the outer one's.
            (Trigger::Served, outer, _) => ("callback", None, outer.map(Cause::from)),
        };
        let mut running = self.describe(lp, kind, scope, site, cause);
        self.callbacks = running.number;
        let (earlier, peer) = (running.chain.take(), running.peer);
        running.chain = (self.chain_depth)
            .map(|depth| Chain::extend(earlier.as_ref(), running.site, peer, depth));
        running.peer = peer.or_else(|| lp.peer_of(lp.registry.entries().get(served?)?.id(served?)));
        if self.needs_causes() {
            self.causes.adopt_connection(&running);
        }
        if let Some(recorder) = self.recorder() {
            recorder.callback_begins(lp, &running, trigger);
        }
        let now = lp.read_clock();
        self.tell_watch(lp, &running, now);
        self.stack.begin(Frame::Callback(running), now);
    }

    fn callback_ends(&mut self, lp: &mut Loop, failed: bool) {
        let now = self.now(lp);
        let ended = self.stack.end(now);
        if !matches!(ended, Some(Ended { what: Frame::Drop(..), .. }))
            && let Some(recorder) = self.recorder()
        {
            recorder.callback_ends(lp, failed);
        }
        let Some(Ended { what, began, own }) = ended else { return };
        if let Some((site, error)) =
            self.watch.as_ref().and_then(|it| it.callback_ends(now - began))
        {
            lp.report_at(site, error);
        }
        let running = match what {
            Frame::Callback(running) => running,
            Frame::Drop(..) if own < SLOW_DROP && !failed => return self.stack.give_back(own),
            Frame::Drop(scope, site) => {
                let running = self.describe_drop(lp, scope, site);
                self.callbacks = running.number;
                running
            }
        };
        self.note_event(lp, began);
        if let Some(vitals) = &mut self.vitals {
            vitals.count_callback(running.phase);
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.charge(&running, own);
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.record_callback(&running, began, now, failed);
        }
    }

    fn run_begins(&mut self, lp: &Loop) {
        let now = lp.read_clock();
        self.stretch.get_or_insert(Stretch::new(None, lp.turn(), now));
        if let Some(vitals) = &mut self.vitals {
            vitals.resume(now);
        }
        if let Some(recorder) = self.recorder() {
            recorder.run_begins(lp);
        }
    }

    fn phase_begins(&mut self, lp: &Loop, phase: Phase) {
        match &mut self.stretch {
            Some(stretch) if !stretch.has_worked => {
                (stretch.phase, stretch.turn) = (Some(phase), lp.turn());
            }
            _ if self.vitals.is_some() || self.timeline.is_some() => {
                self.cut_stretch(lp, Some(phase))
            }
            _ => {}
        }
    }

    fn run_ends(&mut self, lp: &Loop) {
        let now = lp.read_clock();
        self.end_stretch(now);
        if let Some(vitals) = &mut self.vitals {
            vitals.pause(now);
        }
    }

    fn run_returns(&mut self, lp: &mut Loop, patience: Duration) {
        if let Some(recorder) = self.recorder() {
            recorder.run_returns(lp);
        }
        if let Some((site, error)) = self.watch.as_ref().and_then(|it| it.await_hook(patience)) {
            lp.report_at(site, error);
        }
    }

    fn polled(&mut self, lp: &Loop, waited: Duration, events: usize) {
        if !lp.is_running() {
            // A simulation waits between runs, and that is no part of the set-up.
            self.end_stretch(lp.now() - waited);
        }
        self.note_work(waited);
        if let Some(vitals) = &mut self.vitals {
            vitals.count_poll(lp.now(), waited, events);
        }
        if let Some(timeline) = self.timeline.as_mut().filter(|_| !waited.is_zero()) {
            timeline.record_wait(lp.now() - waited, lp.now(), events);
        }
        if let Some(recorder) = self.recorder().filter(|_| !waited.is_zero()) {
            recorder.waited(lp, waited);
        }
    }

    fn entry_made(&mut self, lp: &Loop, id: Id) {
        if self.needs_causes() {
            let cause = self.present_cause(lp);
            self.causes.note_entry(id, cause, self.running().is_none());
        }
        if let Some(recorder) = self.recorder() {
            recorder.entry_made(id);
        }
    }

    fn keep_cause(&mut self, lp: &Loop, slot: Option<u32>) -> Option<Ticket> {
        if !self.needs_causes() {
            return None;
        }
        let cause = slot.map_or_else(|| self.present_cause(lp), |slot| self.causes.of_entry(slot));
        // An answered operation that has no cause must not be given that of whoever answered it.
        let ticket = self.causes.keep(cause);
        if let Some(recorder) = self.recorder() {
            recorder.job_made(lp, ticket, slot);
        }
        Some(ticket)
    }

    fn drop_cause(&mut self, ticket: Ticket) {
        self.causes.redeem(Some(ticket));
    }

    fn chain(&self, lp: &Loop) -> Option<Chain> {
        self.chain_depth.and_then(|_| self.present_cause(lp)?.chain)
    }

    fn mark(&mut self, lp: &Loop, mark: &dyn Fn(&Loop) -> Option<Mark>) {
        if let Some(timeline) = &mut self.timeline
            && let Some(mark) = mark(lp)
        {
            let now = lp.read_clock();
            if let Some(recorder) = timeline.recorder.as_mut().filter(|it| !it.is_cut_short()) {
                recorder.marked(lp, &mark);
            }
            timeline.record_mark(mark, now);
            self.note_event(lp, now);
        }
    }
}
