//! Handles that are called once in every turn: idle, prepare and check.

use std::panic::Location;

use crate::data::inline::InlineMut;
use crate::runtime::{
    Activity, CallResult, Handler, Id, Kind, Loop, Outcome, Role, Serial, Watch, handle_verbs,
};

struct Watcher {
    watch: Watch,
    started: Option<Serial>,
    handler: Option<Handler<InlineMut<Loop, Id, CallResult>>>,
}

const fn kind(name: &'static str) -> Kind {
    let close = |lp: &mut Loop, id, _| {
        stop(lp, id);
        lp.retire(id);
    };
    let ready = |lp: &mut Loop, id| {
        lp.invoke_field(id, |it: &mut Watcher| &mut it.handler, |lp, call| call.call(lp, id));
    };
    Kind { close, ready, ..Kind::new(name, Role::Plain) }
}

static KINDS: [Kind; 3] = [kind("idle"), kind("prepare"), kind("check")];

#[track_caller]
fn start(lp: &mut Loop, watch: Watch, call: InlineMut<Loop, Id, CallResult>) -> Id {
    let watcher = Watcher { watch, started: None, handler: Some(Handler::new(call)) };
    let id = lp.insert(&KINDS[watch as usize], Location::caller(), watcher);
    resume(lp, id);
    lp.admit(id);
    id
}

fn resume(lp: &mut Loop, id: Id) {
    let (serial, is_open) = (lp.registry.next_serial(), lp.is_open(id));
    if let Some(watcher) = lp.object_mut::<Watcher>(id).filter(|_| is_open)
        && let Watcher { watch, started: None, .. } = *watcher
    {
        watcher.started = Some(serial);
        lp.queues.watchers_mut(watch).insert(serial, id);
        lp.set_activity(id, Activity::Active);
    }
}

fn stop(lp: &mut Loop, id: Id) {
    if let Some(watcher) = lp.object_mut::<Watcher>(id)
        && let (watch, Some(serial)) = (watcher.watch, watcher.started.take())
    {
        lp.queues.watchers_mut(watch).remove(&serial);
        lp.set_activity(id, Activity::Idle);
    }
}

macro_rules! watcher {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name {
            id: Id,
        }

        handle_verbs!($name);

        impl $name {
            /// Calls `callback` once in every turn. The handle started last is called first.
            #[track_caller]
            pub fn start<R: Outcome>(
                lp: &mut Loop,
                mut callback: impl FnMut(&mut Loop, $name) -> R + 'static,
            ) -> Self {
                let call = InlineMut::new(move |lp, id| callback(lp, Self { id }).into_result());
                Self { id: start(lp, Watch::$name, call) }
            }

            /// Stops the calls, and keeps the handle.
            pub fn stop(self, lp: &mut Loop) {
                stop(lp, self.id);
            }

            /// Starts the calls again, if it is stopped.
            pub fn resume(self, lp: &mut Loop) {
                resume(lp, self.id);
            }
        }
    };
}

watcher! {
    /// A callback for every turn, which also keeps the loop from waiting.
    ///
    /// ```
    /// # let lp = &mut phaseloop::Loop::new()?;
    /// let mut chores = vec!["sweep", "dust"];
    /// phaseloop::Idle::start(lp, move |lp, idle| match chores.pop() {
    ///     Some(chore) => println!("{chore}"),
    ///     None => idle.close(lp),
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    Idle
}

watcher! {
    /// A callback for just before every poll.
    ///
    /// ```
    /// # let lp = &mut phaseloop::Loop::new()?;
    /// // Unreferenced, it runs for as long as something else keeps the loop alive.
    /// phaseloop::Prepare::start(lp, |lp, _| println!("turn {} polls", lp.turn())).unref(lp);
    /// lp.set_timeout(std::time::Duration::from_millis(1), |_| {});
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    Prepare
}

watcher! {
    /// A callback for just after every poll.
    ///
    /// ```
    /// # let lp = &mut phaseloop::Loop::new()?;
    /// let check = phaseloop::Check::start(lp, |lp, check| check.close(lp));
    /// lp.set_immediate(move |lp| assert!(check.is_closed(lp), "immediates come after it"));
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    Check
}
