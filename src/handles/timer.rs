//! Timeouts, intervals and reusable timers.

use std::panic::Location;
use std::time::Duration;

use crate::data::inline::{InlineMut, InlineOnce};
use crate::failure::Site;
use crate::runtime::{
    Callee, Id, Kind, Loop, Object, Outcome, Part, Rhythm, Role, Serial, handle_verbs,
};
use crate::time::{Instant, Span};

const TIMEOUT: Kind = Kind { alarm: fire_once, ..Kind::new("timeout", Role::Timeout) };
const TIMER: Kind = Kind { alarm: fire, ..Kind::new("timer", Role::Plain) };

/// A one-shot timer from [`Loop::set_timeout`]. It frees itself when it fires.
///
/// It still fires after its scope has finished, unless it is [unreferenced](Self::unref).
///
/// ```
/// let lp = &mut phaseloop::Loop::builder().virtual_clock(true).build()?;
/// let (start, second) = (lp.now(), std::time::Duration::from_secs(1));
/// let quiet = lp.set_timeout(5 * second, |_| println!("five quiet seconds"));
/// lp.set_timeout(3 * second, move |lp| quiet.refresh(lp));
/// lp.run()?;
/// assert_eq!(lp.now() - start, 8 * second);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timeout {
    id: Id,
}

/// A timer that can be started, stopped and repeated. It lives until it is closed.
///
/// Delays count from the loop's cached time, [`Loop::now`], as libuv's do. One made by
/// [`Loop::set_interval`] reads the clock when it repeats and at [`again`](Self::again), as Node's does.
///
/// Deadlines are kept in nanoseconds. No timer fires early, and `Duration::MAX` means never. After
/// timers have fired, the loop waits 50 µs for each of them, up to 500 µs, before it wakes for the
/// next timer. Timers that are close together therefore fire in batches.
///
/// ```
/// let lp = &mut phaseloop::Loop::builder().virtual_clock(true).build()?;
/// let mut delays = [1, 2, 4].map(std::time::Duration::from_secs).into_iter();
/// let retry = phaseloop::Timer::new(lp, move |lp, retry| match delays.next() {
///     Some(delay) => retry.start(lp, delay),
///     None => retry.close(lp),
/// });
/// retry.start_at(lp, lp.now());
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timer {
    id: Id,
}

/// What a [`Timer`] does when it fires. It is restarted just before its callback.
///
/// ```
/// use phaseloop::{Loop, Repeat, Timer};
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (start, second) = (lp.now(), std::time::Duration::from_secs(1));
/// let timer = Timer::new(lp, move |lp, timer| {
///     // It is half a second late, and keeps its beat.
///     assert_eq!(timer.deadline(lp), Some(start + 2 * second));
///     timer.close(lp);
/// });
/// timer.set_repeat(lp, Repeat::FixedRate(second));
/// timer.start(lp, second);
/// lp.block_for(3 * second / 2);
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Repeat {
    /// It stops.
    #[default]
    Never,
    /// It fires again this long after the loop's cached time, so lateness adds up.
    Every(Duration),
    /// It fires again this long after its last deadline, skipping the ticks that it missed.
    FixedRate(Duration),
}

handle_verbs!(Timeout);
handle_verbs!(Timer);

impl Loop {
    /// Calls `callback` once, no sooner than `delay` from now by the clock.
    #[track_caller]
    pub fn set_timeout<R: Outcome>(
        &mut self,
        delay: Duration,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) -> Timeout {
        self.set_timeout_at(Location::caller(), delay, callback)
    }

    #[inline]
    pub(crate) fn set_timeout_at<R: Outcome>(
        &mut self,
        site: Site,
        delay: Duration,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) -> Timeout {
        let call = InlineOnce::new(move |lp, ()| callback(lp).into_result());
        let link = self.registry.scopes[self.current()].link.saturating_add(1);
        let object = Object::Timeout { delay: delay.into(), link, call };
        let id = self.insert_object(&TIMEOUT, site, self.current(), object);
        self.time.claim(id, true);
        self.time.start_timer(id.slot, self.read_clock() + delay);
        self.admit(id);
        Timeout { id }
    }

    /// Calls `callback` every `period`, counted each time by the clock.
    #[track_caller]
    pub fn set_interval<R: Outcome>(
        &mut self,
        period: Duration,
        callback: impl FnMut(&mut Loop, Timer) -> R + 'static,
    ) -> Timer {
        let timer = Timer::new(self, callback);
        if let Some((rhythm, span)) = timer.rhythm(self) {
            (*rhythm, *span) = (Rhythm::EveryByClock, period.into());
        }
        timer.start_at(self, self.read_clock() + period);
        timer
    }
}

fn fire_once(lp: &mut Loop, id: Id) {
    let Some(entry) = lp.remove(id) else { return };
    let callee = Callee { scope: entry.owner(), site: entry.site, role: Part::Operation };
    // Where a scope is left over, only a future's sleeps fire without being referenced.
    let is_sleep = !entry.is_referenced();
    let Object::Timeout { link, call, .. } = entry.object else { return };
    if lp.registry.scopes[callee.scope].is_left_over {
        lp.follow_link(callee, link, is_sleep, |lp| call.call(lp, ()));
    } else {
        lp.guard(callee, |lp| call.call(lp, ()));
    }
}

fn fire(lp: &mut Loop, id: Id) {
    let Some(entry) = lp.registry.get_mut(id) else { return };
    let callee = Callee { scope: entry.owner(), site: entry.site, role: Part::Handle(id) };
    let Object::Timer { rhythm, period, call } = &mut entry.object else { return };
    let Some(mut call) = call.take() else { return };
    let (rhythm, period) = (*rhythm, *period);
    if rhythm != Rhythm::Never {
        repeat(lp, id.slot, rhythm, period.into());
    }
    lp.guard(callee, |lp| call.call(lp, id));
    match lp.registry.get_mut(id).filter(|entry| entry.is_open()).map(|entry| &mut entry.object) {
        Some(Object::Timer { call: slot, .. }) => *slot = Some(call),
        _ => lp.dispose(callee.scope, callee.site, call),
    }
}

#[inline(never)]
fn repeat(lp: &mut Loop, slot: u32, rhythm: Rhythm, period: Duration) {
    let mut from = if rhythm == Rhythm::EveryByClock { lp.read_clock() } else { lp.now() };
    if rhythm == Rhythm::FixedRate {
        let late = (from - lp.time.fired_for(slot)).as_nanos().checked_rem(period.as_nanos());
        from -= Duration::from_nanos_u128(late.unwrap_or(0));
    }
    lp.time.start_timer(slot, from + period);
}

/// It takes the id in parts, which keeps the caller's copy in registers.
#[inline(never)]
fn start_first_time(lp: &mut Loop, serial: Serial, slot: u32, deadline: Instant) {
    let id = Id { serial, slot };
    let Some(entry) = lp.registry.get(id).filter(|entry| entry.is_open()) else { return };
    lp.time.claim(id, entry.is_referenced());
    lp.time.start_timer(slot, deadline);
}

impl Timeout {
    /// Starts its delay afresh, if it has not fired.
    pub fn refresh(self, lp: &mut Loop) {
        let entry = lp.registry.get(self.id).filter(|entry| entry.is_open());
        if let Some(&Object::Timeout { delay, .. }) = entry.map(|entry| &entry.object) {
            lp.time.start_timer(self.id.slot, lp.read_clock() + delay.into());
        }
    }

    /// When it is due, if it has not fired.
    pub fn deadline(self, lp: &Loop) -> Option<Instant> {
        lp.time.timer_deadline(self.id)
    }
}

impl Timer {
    /// Makes a stopped timer.
    #[inline]
    #[track_caller]
    pub fn new<R: Outcome>(
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, Timer) -> R + 'static,
    ) -> Self {
        let call = InlineMut::new(move |lp, id| callback(lp, Self { id }).into_result());
        let (rhythm, period) = (Rhythm::Never, Duration::ZERO.into());
        let timer = Object::Timer { rhythm, period, call: Some(call) };
        let id = lp.insert_object(&TIMER, Location::caller(), lp.current(), timer);
        lp.admit(id);
        Self { id }
    }

    /// Starts it, or moves its deadline, to fire `delay` after the loop's cached time.
    ///
    /// After slow work, call [`Loop::update_time`] first, or the delay counts from before that work.
    #[inline(always)]
    pub fn start(self, lp: &mut Loop, delay: Duration) {
        self.start_at(lp, lp.now() + delay);
    }

    /// Starts it, or moves its deadline, to fire at `deadline`.
    #[inline(always)]
    pub fn start_at(self, lp: &mut Loop, deadline: Instant) {
        if lp.time.has_claim_at_hand(self.id) {
            lp.time.start_timer(self.id.slot, deadline);
        } else {
            start_first_time(lp, self.id.serial, self.id.slot, deadline);
        }
    }

    /// Stops it. It can be started again.
    #[inline(always)]
    pub fn stop(self, lp: &mut Loop) {
        lp.time.stop_timer(self.id);
    }

    /// Restarts it with its repeat period. Does nothing if it has none or was never started.
    pub fn again(self, lp: &mut Loop) {
        let Some((&mut rhythm, &mut period)) = self.rhythm(lp) else { return };
        match rhythm {
            _ if !lp.time.has_claim(self.id) => {}
            Rhythm::Never => {}
            Rhythm::Every | Rhythm::FixedRate => self.start(lp, period.into()),
            Rhythm::EveryByClock => self.start_at(lp, lp.read_clock() + period.into()),
        }
    }

    /// Sets what happens each time that it fires. The current deadline stays.
    pub fn set_repeat(self, lp: &mut Loop, repeat: Repeat) {
        let Some((rhythm, span)) = self.rhythm(lp) else { return };
        (*rhythm, *span) = match (repeat, *rhythm) {
            (Repeat::Never, _) => (Rhythm::Never, *span),
            (Repeat::Every(period), Rhythm::EveryByClock) => (Rhythm::EveryByClock, period.into()),
            (Repeat::Every(period), _) => (Rhythm::Every, period.into()),
            (Repeat::FixedRate(period), _) => (Rhythm::FixedRate, period.into()),
        };
    }

    /// When it is due next, if it is started.
    pub fn deadline(self, lp: &Loop) -> Option<Instant> {
        lp.time.timer_deadline(self.id)
    }

    fn rhythm(self, lp: &mut Loop) -> Option<(&mut Rhythm, &mut Span)> {
        let entry = lp.registry.get_mut(self.id).filter(|entry| entry.is_open())?;
        let Object::Timer { rhythm, period, .. } = &mut entry.object else { return None };
        Some((rhythm, period))
    }
}
