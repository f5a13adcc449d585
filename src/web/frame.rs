//! Asking for frames, and running their hooks and callbacks.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::records::{HookState, Job, Queue, Work};
use super::rendering::{Frame, RenderStep, Rendering, STEPS};
use super::{Scheduled, Window};
use crate::extend::{Closing, Custom, HandleKind};
use crate::{Error, ErrorKind, Loop, Outcome, handle_verbs};

static HOOK: HandleKind<HookState> = HandleKind::new("render hook").on_close(remove_hook);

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
pub struct RenderHook(Custom<HookState>);

handle_verbs!(RenderHook, 0);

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
    /// A callback that is added by another frame callback, or later in a frame, waits for the next
    /// frame.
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
        let handler = move |lp: &mut Loop, frame| hook(lp, frame).into_result();
        let handler = Rc::new(RefCell::new(handler));
        let hook = HOOK.open(lp, HookState { window: self.0, step, handler });
        let is_open = !(hook.is_closed(lp) || self.is_closed(lp));
        match self.state(lp).filter(|_| is_open) {
            Some(state) => drop(state.hooks.entry(step).or_default().insert(hook)),
            None => hook.close(lp),
        }
        RenderHook(hook)
    }

    /// Asks for a frame in which the hooks of `step` run once, however often this is called.
    ///
    /// If this is called during a frame, a step that has not begun runs in that frame. Any other
    /// step runs in the next frame.
    pub fn invalidate(self, lp: &mut Loop, step: RenderStep) {
        if let Some(rendering) = self.rendering(lp) {
            rendering.invalid.insert(step);
            self.update(lp);
        }
    }

    fn rendering(self, lp: &mut Loop) -> Option<&mut Rendering<Custom<Job>>> {
        let is_open = !self.is_closed(lp);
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
        let hooks = self.state(lp).and_then(|state| state.hooks.get(&step).cloned());
        for hook in hooks.unwrap_or_default() {
            if lp.is_leaving() {
                // The step is left for the next run.
                return self.invalidate(lp, step);
            }
            if let Some(handler) = hook.get(lp).map(|hook| Rc::clone(&hook.handler)) {
                hook.call(lp, move |lp| handler.borrow_mut()(lp, frame));
            }
        }
    }

    fn run_frame_callbacks(self, lp: &mut Loop, requested: Queue<Job>, frame: Frame) {
        for job in requested {
            if !lp.is_leaving() && self.rendering(lp).is_some_and(|r| r.callbacks.remove(&job)) {
                Scheduled(job).run(lp, |lp, work| match work {
                    Work::Frame(call) => call(lp, frame),
                    _ => unreachable!("only frame callbacks are put in this queue"),
                });
            }
        }
    }
}

fn remove_hook(lp: &mut Loop, hook: Custom<HookState>, _: Closing) {
    if let Some(&HookState { window, step, .. }) = hook.get(lp)
        && let Some(hooks) = window.get_mut(lp).and_then(|state| state.hooks.get_mut(&step))
    {
        hooks.remove(&hook);
    }
}
