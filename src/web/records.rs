//! What the loop keeps for each of this module's handles. They all point at each other.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::idling::{IdleDeadline, Idling};
use super::rendering::{Frame, RenderStep, Rendering};
use super::tasks::{Priority, TaskQueues};
use crate::extend::Custom;
use crate::{Failure, Instant, Loop, Scope};

/// Handles sort by age, so this is first in, first out, and can also forget any member.
pub(super) type Queue<T> = BTreeSet<Custom<T>>;
pub(super) type Call<T> = Box<dyn FnOnce(&mut Loop, T) -> Result<(), Failure>>;
/// Shared with its call, during which its handle may close.
pub(super) type Handler<T> = Rc<RefCell<dyn FnMut(&mut Loop, T) -> Result<(), Failure>>>;
/// Calls an input's listeners, each as a callback of its own, and gives what is to follow them.
pub(super) type Deliver = Box<dyn FnOnce(&mut Loop) -> Call<()>>;
/// A node, and the attribute of it that has changed.
pub(super) type Change = (Custom<NodeState>, &'static str);

pub(super) struct WindowState {
    pub(super) tasks: TaskQueues<Custom<Job>>,
    pub(super) rendering: Rendering<Custom<Job>>,
    pub(super) idling: Idling<Custom<Job>>,
    pub(super) hooks: BTreeMap<RenderStep, Queue<HookState>>,
    /// The nodes that have no parent.
    pub(super) roots: Queue<NodeState>,
}

pub(super) struct Job {
    pub(super) window: Option<Custom<WindowState>>,
    pub(super) work: Work,
}

pub(super) enum Work {
    Task(Priority, Call<()>),
    Input(Option<Deliver>),
    Frame(Call<Frame>),
    Idle { timeout: Instant, call: Call<IdleDeadline> },
}

pub(super) struct HookState {
    pub(super) window: Custom<WindowState>,
    pub(super) step: RenderStep,
    pub(super) handler: Handler<Frame>,
}

#[derive(Default)]
pub(super) struct NodeState {
    pub(super) window: Option<Custom<WindowState>>,
    pub(super) parent: Option<Custom<Self>>,
    pub(super) children: Queue<Self>,
    pub(super) listeners: Queue<ListenerState>,
    /// Each with whether it watches the nodes below too.
    pub(super) observers: BTreeMap<Custom<ObserverState>, bool>,
}

/// Which half of an event's journey.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Leg {
    Capture,
    #[default]
    Bubble,
}

pub(super) struct ListenerState {
    pub(super) node: Custom<NodeState>,
    pub(super) leg: Leg,
    pub(super) once: bool,
    /// A `Hear<E>`, whose type says which events it is for.
    pub(super) hear: Box<dyn Any>,
}

pub(super) struct ObserverState {
    pub(super) notify: Handler<Vec<Change>>,
    pub(super) nodes: Queue<NodeState>,
    pub(super) records: Vec<Change>,
    /// Who has been told that this batch is full. Once is enough.
    pub(super) overflowed_in: Option<Scope>,
}
