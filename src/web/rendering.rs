//! The steps of a frame, and when the next is due.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::Instant;

const SIXTY_A_SECOND: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// The steps of a frame, in the order that they run. The hooks of `Paint` run in every frame, and
/// the hooks of any other step only if it was [invalidated](super::Window::invalidate).
///
/// ```
/// use phaseloop::web::{RenderStep, Window};
/// use phaseloop::{Loop, State};
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (window, ran) = (Window::new(lp), State::new(lp, Vec::new()));
/// for step in [RenderStep::Paint, RenderStep::Scroll, RenderStep::Resize] {
///     window.add_hook(lp, step, move |lp, _| lp[ran].push(step));
/// }
/// window.invalidate(lp, RenderStep::Resize);
/// lp.run()?;
/// assert_eq!(lp[ran], [RenderStep::Resize, RenderStep::Paint]);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RenderStep {
    /// The window has a new size.
    Resize,
    /// Something has scrolled.
    Scroll,
    /// A condition such as "narrow" or "dark" may have changed.
    MediaQueries,
    /// Animations move on.
    Animations,
    /// Fullscreen was entered or left.
    Fullscreen,
    /// Its hooks, then the callbacks of [`Window::request_frame`](super::Window::request_frame).
    FrameCallbacks,
    /// Layout is done, and parts have new sizes.
    ResizeObservers,
    /// Parts have come into view or left it.
    IntersectionObservers,
    /// The picture is drawn. This runs in every frame.
    Paint,
}

pub(super) const STEPS: [RenderStep; 9] = {
    use RenderStep::*;
    [
        Resize,
        Scroll,
        MediaQueries,
        Animations,
        Fullscreen,
        FrameCallbacks,
        ResizeObservers,
        IntersectionObservers,
        Paint,
    ]
};

/// The frame that is being drawn. Everything in one frame is given the same values.
///
/// ```
/// use phaseloop::{Loop, web::Window};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let window = Window::new(lp);
/// window.set_frame_interval(lp, Duration::from_millis(40))?;
/// window.request_frame(lp, move |lp, _| {
///     window.request_frame(lp, |_, next| {
///         assert_eq!((next.number, next.delta), (1, Duration::from_millis(40)));
///     })
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// How many frames the window drew before this one.
    pub number: u64,
    /// The last beat of the frame rate before it began.
    pub time: Instant,
    /// How far to move an animation on: the time since the last frame, or one frame interval if
    /// the window has slept since.
    pub delta: Duration,
}

/// A planned frame that nothing wants any more.
struct Withdrawn {
    due: Instant,
    loop_time: Option<Instant>,
}

pub(super) struct Rendering<Id> {
    pub(super) interval: Duration,
    /// The last frame's time. Beats are counted from it.
    beat: Instant,
    due: Option<Instant>,
    withdrawn: Option<Withdrawn>,
    is_drawing: bool,
    has_slept: bool,
    /// A task has run since the last frame, so the next may hold tasks up without starving them.
    pub(super) has_yielded: bool,
    drawn: u64,
    pub(super) invalid: BTreeSet<RenderStep>,
    pub(super) callbacks: BTreeSet<Id>,
}

impl<Id: Ord> Rendering<Id> {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            interval: SIXTY_A_SECOND,
            beat: now,
            due: None,
            withdrawn: None,
            is_drawing: false,
            has_slept: true,
            has_yielded: false,
            drawn: 0,
            invalid: BTreeSet::new(),
            callbacks: BTreeSet::new(),
        }
    }

    /// When the next frame is due, if one is needed. It is planned only after the current one has
    /// ended, so that a slow frame skips beats and leaves time for tasks.
    ///
    /// `loop_time` is the loop's cached time, or `None` outside a run. A request that is withdrawn
    /// and replaced before that moves keeps its frame, or busy tasks could put it off for ever.
    pub(super) fn plan(&mut self, now: Instant, loop_time: Option<Instant>) -> Option<Instant> {
        if self.is_drawing {
            return None;
        }
        if self.callbacks.is_empty() && self.invalid.is_empty() {
            if let Some(due) = self.due.take() {
                self.withdrawn = Some(Withdrawn { due, loop_time });
            }
        } else if self.due.is_none() {
            if let Some(old) = self.withdrawn.take() {
                let is_replaced = loop_time.is_some() && loop_time == old.loop_time;
                self.due = Some(old.due).filter(|&due| due > now || is_replaced);
                self.has_slept |= self.due.is_none();
            }
            self.due = self.due.or(Some(self.last_beat(now) + self.interval));
        }
        self.due
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// The next frame is planned afresh, unless it is overdue at both rates.
    pub(super) fn set_interval(&mut self, interval: Duration, now: Instant) {
        self.interval = interval;
        self.due = self.due.filter(|&due| due <= now && self.beat + interval <= now);
        self.has_slept |= self.withdrawn.take().is_some();
    }

    fn last_beat(&self, now: Instant) -> Instant {
        now - Duration::from_nanos_u128((now - self.beat).as_nanos() % self.interval.as_nanos())
    }

    pub(super) fn begin(&mut self, now: Instant) -> Option<Frame> {
        self.due.take_if(|due| *due <= now)?;
        let time = self.last_beat(now);
        let delta = if self.has_slept { self.interval } else { time - self.beat };
        let frame = Frame { number: self.drawn, time, delta };
        (self.beat, self.is_drawing, self.drawn) = (time, true, self.drawn + 1);
        self.invalid.insert(RenderStep::Paint);
        Some(frame)
    }

    pub(super) fn end(&mut self) {
        (self.is_drawing, self.has_yielded) = (false, false);
        self.has_slept = self.callbacks.is_empty() && self.invalid.is_empty();
    }
}
