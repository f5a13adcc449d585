//! Asking for frames, and running their hooks and callbacks.

use std::panic::Location;
use std::time::Duration;

use super::rendering::{Frame, RenderStep, Rendering, STEPS};
use super::scheduled::{Job, Work};
use super::tasks::Queue;
use super::{Scheduled, Window};
use crate::error::{Error, ErrorKind};
use crate::runtime::{CallResult, Handler, Id, Kind, Loop, Manner, Outcome, Role, handle_verbs};

static HOOK: Kind = Kind { close: close_hook, ..Kind::new("render hook", Role::Plain) };

/// A callback from [`Window::add_hook`]. It stays until it is closed, and never keeps the loop alive.
///
/// ```
/// use phaseloop::web::{RenderStep, Window};
/// use phaseloop::{Loop, State};
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (window, paints) = (Window::new(lp), State::new(lp, 0));
/// let hook = window.add_hook(lp, RenderStep::Paint, move |lp, _| lp[paints] += 1);
/// for _ in 0..2 {
///     window.invalidate(lp, RenderStep::Paint);
///     lp.run()?;
///     hook.close(lp);
/// }
/// assert_eq!(lp[paints], 1);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RenderHook {
    id: Id,
}

handle_verbs!(RenderHook);

type HookCall = Box<dyn FnMut(&mut Loop, Frame) -> CallResult>;

struct HookState {
    window: Window,
    step: RenderStep,
    handler: Option<Handler<HookCall>>,
}

impl Window {
    /// Sets the frame rate, as the time from one frame to the next.
    ///
    /// # Errors
    /// If `interval` is zero.
    pub fn set_frame_interval(self, lp: &mut Loop, interval: Duration) -> Result<(), Error> {
        if interval.is_zero() {
            let error = Error::new(ErrorKind::InvalidInput, "set the frame interval of", "window");
            return Err(error.detail("it must be more than zero"));
        }
        let now = lp.read_clock();
        if let Some(rendering) = self.rendering(lp).filter(|old| old.interval != interval) {
            rendering.set_interval(interval, now);
            self.update(lp);
        }
        Ok(())
    }

    /// Asks for a frame, and calls `callback` in it, as `requestAnimationFrame` does.
    ///
    /// One requested from a frame callback, or later in a frame, waits for the next frame.
    #[track_caller]
    pub fn request_frame<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Frame) -> R + 'static,
    ) -> Scheduled {
        let work = Work::Frame(Box::new(|lp, frame| callback(lp, frame).into_result()));
        Scheduled::new(lp, Some(self), work)
    }

    /// Adds a hook for each frame in which `step` has been [invalidated](Self::invalidate), or
    /// for every frame if it is [`RenderStep::Paint`]. Hooks run in the order added.
    ///
    /// ```
    /// use phaseloop::web::{RenderStep, Window};
    /// use phaseloop::{Loop, State};
    ///
    /// let lp = &mut Loop::builder().virtual_clock(true).build()?;
    /// let (window, paints) = (Window::new(lp), State::new(lp, 0));
    /// window.add_hook(lp, RenderStep::Paint, move |lp, _| lp[paints] += 1);
    /// window.invalidate(lp, RenderStep::Scroll);
    /// window.invalidate(lp, RenderStep::Resize);
    /// lp.run()?;
    /// assert_eq!(lp[paints], 1);
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn add_hook<R: Outcome>(
        self,
        lp: &mut Loop,
        step: RenderStep,
        mut hook: impl FnMut(&mut Loop, Frame) -> R + 'static,
    ) -> RenderHook {
        let call: HookCall = Box::new(move |lp, frame| hook(lp, frame).into_result());
        let state = HookState { window: self, step, handler: Some(Handler::new(call)) };
        let id = lp.insert(&HOOK, Location::caller(), state);
        match self.rendering(lp) {
            Some(rendering) => drop(rendering.hooks[step as usize].insert(id)),
            None => lp.free(id),
        }
        lp.admit(id);
        RenderHook { id }
    }

    /// Asks for a frame in which the hooks of `step` run once, however often this is called.
    ///
    /// During a frame, a step that is still to come runs in that frame; any other in the next.
    pub fn invalidate(self, lp: &mut Loop, step: RenderStep) {
        if let Some(rendering) = self.rendering(lp) {
            rendering.invalid.insert(step);
            self.update(lp);
        }
    }

    fn rendering(self, lp: &mut Loop) -> Option<&mut Rendering> {
        let is_open = lp.is_open(self.id);
        self.state(lp).filter(|_| is_open).map(|state| &mut state.rendering)
    }

    pub(super) fn render_if_due(self, lp: &mut Loop) {
        let now = lp.now();
        let Some(frame) = self.rendering(lp).and_then(|state| state.begin(now)) else { return };
        for step in STEPS {
            // Noted before the hooks, whose own requests must wait for the next frame.
            let rendering = self.rendering(lp).filter(|_| step == RenderStep::FrameCallbacks);
            let requested = rendering.map(|rendering| rendering.callbacks.clone());
            self.run_hooks(lp, step, frame);
            self.run_frame_callbacks(lp, requested.unwrap_or_default(), frame);
        }
        if let Some(rendering) = self.rendering(lp) {
            rendering.end();
        }
    }

    fn run_hooks(self, lp: &mut Loop, step: RenderStep, frame: Frame) {
        let Some(rendering) = self.rendering(lp) else { return };
        if !rendering.invalid.remove(&step) {
            return;
        }
        for id in rendering.hooks[step as usize].clone() {
            if lp.is_leaving() {
                // The step is left for the next run.
                return self.invalidate(lp, step);
            }
            if lp.is_open(id) {
                lp.invoke_field(
                    id,
                    |it: &mut HookState| &mut it.handler,
                    |lp, call| call(lp, frame),
                );
            }
        }
    }

    fn run_frame_callbacks(self, lp: &mut Loop, requested: Queue, frame: Frame) {
        for id in requested {
            if !lp.is_leaving() && self.rendering(lp).is_some_and(|r| r.callbacks.remove(&id)) {
                lp.consume(id, |lp, job: Box<Job>| match job.work {
                    Work::Frame(call) => call(lp, frame),
                    _ => unreachable!("only frame callbacks are put in this queue"),
                });
            }
        }
    }
}

fn close_hook(lp: &mut Loop, id: Id, _: Manner) {
    if let Some(&HookState { window, step, .. }) = lp.object(id)
        && let Some(state) = window.state(lp)
    {
        state.rendering.hooks[step as usize].remove(&id);
    }
    lp.retire(id);
}
