//! Events, and what a listener can do to one.

use std::cell::Cell;

use super::Node;

/// Something that happened at a [`Node`]. The type of its detail selects the listeners that are
/// called.
///
/// ```
/// use phaseloop::web::{Event, ListenerOptions, Window};
///
/// struct Quit;
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let app = Window::new(lp).create_node(lp);
/// let button = app.create_child(lp);
/// app.listen_with(lp, ListenerOptions::new().capture(true), |_, quit: &Event<Quit>| {
///     quit.prevent_default();
/// });
/// assert!(button.dispatch(lp, Event::new(Quit)).is_default_prevented());
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Event<E> {
    detail: E,
    pub(super) bubbles: bool,
    pub(super) target: Option<Node>,
    pub(super) current_target: Option<Node>,
    pub(super) stop: Cell<Stop>,
    is_default_prevented: Cell<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stop {
    No,
    AfterThisVisit,
    Now,
}

impl<E> Event<E> {
    /// Makes an event that bubbles.
    pub fn new(detail: E) -> Self {
        let (stop, is_default_prevented) = (Cell::new(Stop::No), Cell::new(false));
        Self {
            detail,
            bubbles: true,
            target: None,
            current_target: None,
            stop,
            is_default_prevented,
        }
    }

    /// Stops the event from bubbling up from its target. Capturing listeners are still called on
    /// the way down.
    #[must_use]
    pub fn without_bubbling(self) -> Self {
        Self { bubbles: false, ..self }
    }

    /// What it was made with.
    pub fn detail(&self) -> &E {
        &self.detail
    }

    /// The node that it was sent to; `None` before it is sent.
    pub fn target(&self) -> Option<Node> {
        self.target
    }

    /// The node whose listeners are being called; `None` outside a dispatch.
    pub fn current_target(&self) -> Option<Node> {
        self.current_target
    }

    /// Lets the current node's listeners for this direction finish, and goes no further.
    pub fn stop_propagation(&self) {
        self.stop.set(self.stop.get().max(Stop::AfterThisVisit));
    }

    /// Calls no more listeners.
    pub fn stop_immediate_propagation(&self) {
        self.stop.set(Stop::Now);
    }

    /// Asks the sender to skip its default action. The remaining listeners are still called.
    pub fn prevent_default(&self) {
        self.is_default_prevented.set(true);
    }

    /// Whether a listener has called [`prevent_default`](Self::prevent_default).
    pub fn is_default_prevented(&self) -> bool {
        self.is_default_prevented.get()
    }
}
