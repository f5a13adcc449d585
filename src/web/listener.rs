//! Adding and removing listeners.

use std::rc::Rc;

use super::records::{Leg, ListenerState};
use super::{Event, Node};
use crate::extend::{Closing, Custom, HandleKind};
use crate::{Failure, Loop, Outcome, handle_verbs};

static LISTENER: HandleKind<ListenerState> = HandleKind::new("event listener").on_close(remove);

/// A callback on a [`Node`]. Closing it removes it, even from a dispatch that is under way.
/// It never keeps the loop alive.
///
/// ```
/// use phaseloop::web::{Event, Window};
/// use phaseloop::{Loop, State};
///
/// struct Click;
///
/// let lp = &mut Loop::new()?;
/// let (button, clicks) = (Window::new(lp).create_node(lp), State::new(lp, 0));
/// let listener = button.listen(lp, move |lp, _: &Event<Click>| lp[clicks] += 1);
/// button.dispatch(lp, Event::new(Click));
/// listener.close(lp);
/// button.dispatch(lp, Event::new(Click));
/// assert_eq!(lp[clicks], 1);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Listener(Custom<ListenerState>);

handle_verbs!(Listener, 0);

/// The settings for [`Node::listen_with`].
///
/// ```
/// use phaseloop::web::{Event, ListenerOptions, Window};
/// use phaseloop::{Loop, State};
///
/// struct Click;
///
/// let lp = &mut Loop::new()?;
/// let (page, heard) = (Window::new(lp).create_node(lp), State::new(lp, Vec::new()));
/// let button = page.create_child(lp);
/// button.listen(lp, move |lp, _: &Event<Click>| lp[heard].push("button"));
/// let options = ListenerOptions::new().capture(true).once(true);
/// page.listen_with(lp, options, move |lp, _: &Event<Click>| lp[heard].push("page"));
/// button.dispatch(lp, Event::new(Click));
/// button.dispatch(lp, Event::new(Click));
/// assert_eq!(lp[heard], ["page", "button", "button"]);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ListenerOptions {
    leg: Leg,
    once: bool,
}

impl ListenerOptions {
    /// Listens at the target and on the way up, until it is closed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Listens on the way down instead, before any listener that does not capture.
    pub fn capture(self, on: bool) -> Self {
        Self { leg: if on { Leg::Capture } else { Leg::Bubble }, ..self }
    }

    /// Closes the listener just before its first call.
    pub fn once(self, on: bool) -> Self {
        Self { once: on, ..self }
    }
}

pub(super) type Hear<E> = Rc<dyn Fn(&mut Loop, &Event<E>) -> Result<(), Failure>>;

impl Node {
    /// Adds a listener for the events whose detail is an `E`, at this node or bubbling through it.
    ///
    /// Closures cannot be compared, so unlike in a browser, adding the same one twice adds two
    /// listeners. The callback is `Fn` because an event that it dispatches may call it again before
    /// it returns.
    #[track_caller]
    pub fn listen<E: 'static, R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl Fn(&mut Loop, &Event<E>) -> R + 'static,
    ) -> Listener {
        self.listen_with(lp, ListenerOptions::new(), callback)
    }

    /// Like [`listen`](Self::listen), to capture or to listen once.
    #[track_caller]
    pub fn listen_with<E: 'static, R: Outcome>(
        self,
        lp: &mut Loop,
        options: ListenerOptions,
        callback: impl Fn(&mut Loop, &Event<E>) -> R + 'static,
    ) -> Listener {
        let hear: Hear<E> = Rc::new(move |lp, event| callback(lp, event).into_result());
        let (ListenerOptions { leg, once }, hear) = (options, Box::new(hear));
        let listener = LISTENER.open(lp, ListenerState { node: self.0, leg, once, hear });
        let is_open = !listener.is_closed(lp);
        match self.state_mut(lp).filter(|_| is_open) {
            Some(node) => drop(node.listeners.insert(listener)),
            None => listener.close(lp),
        }
        Listener(listener)
    }
}

fn remove(lp: &mut Loop, listener: Custom<ListenerState>, _: Closing) {
    if let Some(&ListenerState { node, .. }) = listener.get(lp)
        && let Some(node) = node.get_mut(lp)
    {
        node.listeners.remove(&listener);
    }
}
