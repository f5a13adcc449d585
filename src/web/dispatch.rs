//! An event's journey down the tree and back.

use std::rc::Rc;

use super::event::Stop;
use super::listener::Hear;
use super::records::{Deliver, Leg, ListenerState, Work};
use super::{Event, Node, Scheduled, Window, overflow};
use crate::extend::Custom;
use crate::{Loop, Outcome};

/// Listeners that dispatch to each other without end must fail before the stack does.
const DEEPEST_DISPATCH: usize = 64;

#[derive(Default)]
struct Nesting {
    depth: usize,
    /// Nothing more is dispatched until the outermost dispatch returns.
    has_overflowed: bool,
}

impl<E: 'static> Event<E> {
    fn travel(&mut self, lp: &mut Loop, target: Node) {
        self.target = Some(target);
        let path: Vec<Node> = target.lineage(lp).collect();
        let down = path.iter().rev().map(|&node| (node, Leg::Capture));
        let way_up = if self.bubbles { &path[..] } else { &path[..1] };
        for (node, leg) in down.chain(way_up.iter().map(|&node| (node, Leg::Bubble))) {
            if self.stop.get() != Stop::No {
                break;
            }
            self.current_target = Some(node);
            // A copy, so that a listener added during the visit misses it.
            for listener in node.state(lp).map(|node| node.listeners.clone()).unwrap_or_default() {
                if self.stop.get() != Stop::Now && !lp.is_leaving() {
                    self.tell(lp, listener, leg);
                }
            }
        }
        self.current_target = None;
        self.stop.set(Stop::No);
    }

    fn tell(&self, lp: &mut Loop, listener: Custom<ListenerState>, leg: Leg) {
        let Some(state) = listener.get(lp).filter(|state| state.leg == leg) else { return };
        let Some(hear) = state.hear.downcast_ref::<Hear<E>>().map(Rc::clone) else { return };
        let once = state.once;
        listener.call(lp, move |lp| {
            if once {
                listener.close(lp);
            }
            hear(lp, self)
        });
    }
}

impl Node {
    /// Calls the listeners immediately, as `dispatchEvent` does, and returns the event. Microtasks
    /// that the listeners queue wait until the calling callback has returned.
    ///
    /// If a listener fails, the event continues to the other listeners. The failed listener's scope
    /// stops only when the calling callback has returned.
    ///
    /// A scope that nests more than 64 dispatches fails with
    /// [`QueueFull`](crate::ErrorKind::QueueFull).
    #[track_caller]
    pub fn dispatch<E: 'static>(self, lp: &mut Loop, mut event: Event<E>) -> Event<E> {
        let nesting = lp.local(|_| Nesting::default());
        if nesting.has_overflowed {
            return event;
        }
        if nesting.depth == DEEPEST_DISPATCH {
            nesting.has_overflowed = true;
            overflow(lp, "nested dispatches", DEEPEST_DISPATCH);
            return event;
        }
        nesting.depth += 1;
        event.travel(lp, self);
        let nesting = lp.local(|_| Nesting::default());
        nesting.depth -= 1;
        nesting.has_overflowed &= nesting.depth > 0;
        event
    }

    /// Queues the event as user input, at [`UserBlocking`](super::Priority::UserBlocking) priority.
    /// The loop calls each listener separately, so microtasks run between listeners.
    ///
    /// A listener that fails in the root scope ends the run. The event then reaches no further
    /// listeners, and its [default action](Self::input_then) does not run.
    #[track_caller]
    pub fn input<E: 'static>(self, lp: &mut Loop, event: Event<E>) -> Scheduled {
        self.input_then(lp, event, |_, _| ())
    }

    /// Like [`input`](Self::input), and gives the event to `callback` after the last listener.
    /// That is the place for a default action.
    #[track_caller]
    pub fn input_then<E: 'static, R: Outcome>(
        self,
        lp: &mut Loop,
        mut event: Event<E>,
        callback: impl FnOnce(&mut Loop, Event<E>) -> R + 'static,
    ) -> Scheduled {
        let deliver: Deliver = Box::new(move |lp| {
            event.travel(lp, self);
            Box::new(|lp, ()| callback(lp, event).into_result())
        });
        let window = self.state(lp).and_then(|state| state.window).map(Window);
        Scheduled::new(lp, window, Work::Input(Some(deliver)))
    }
}
