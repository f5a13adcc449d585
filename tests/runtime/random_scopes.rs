//! Random operations on handles and scopes, from inside callbacks, against what is promised.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use phaseloop::{
    Callback, Channel, Check, ErrorKind, Exit, Failure, Idle, Immediate, Loop, Phase, Prepare,
    Scope, State, Stream, Timeout, Timer,
};

use crate::helpers::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Promise {
    /// A handle's callback, or an operation that may be withdrawn or moved.
    Maybe,
    /// It runs in the scope that made it, unless that is cancelled.
    Operation(Scope),
    /// It runs in the close phase whatever happens.
    Cleanup,
    /// The first exit hook of a scope with this parent.
    Exit(Scope),
}

struct Record {
    promise: Promise,
    calls: u32,
}

#[derive(Clone, Copy)]
enum Handle {
    Timeout(Timeout),
    Timer(Timer),
    Idle(Idle),
    Prepare(Prepare),
    Check(Check),
    State(State<Ticket>),
    Stream(Stream),
    Channel(Channel),
    Immediate(Immediate),
}

macro_rules! any_handle {
    ($handle:expr, $name:ident => $body:expr) => {
        any_handle!($handle, $name, $body, Timeout Timer Idle Prepare Check State Stream Channel Immediate)
    };
    ($handle:expr, $name:ident, $body:expr, $($kind:ident)*) => {
        match $handle { $(Handle::$kind($name) => $body,)* }
    };
}

#[derive(Debug, thiserror::Error)]
#[error("injected")]
struct Injected;

struct World {
    rng: RefCell<Rng>,
    steps_left: Cell<u32>,
    records: RefCell<Vec<Record>>,
    handles: RefCell<Vec<Handle>>,
    scopes: RefCell<Vec<Scope>>,
    waiters: RefCell<Vec<Callback<()>>>,
}

/// What a callback captures. Its count on the world shows a capture that was never dropped.
struct Ticket {
    world: Rc<World>,
    record: usize,
}

impl Ticket {
    fn run(&self, lp: &mut Loop) -> Result<(), Failure> {
        let promise = {
            let record = &mut self.world.records.borrow_mut()[self.record];
            record.calls += 1;
            record.promise
        };
        let is_cancelled = lp.scope().stop_reason(lp).is_some_and(|exit| exit != Exit::Ended);
        match promise {
            Promise::Maybe => assert!(!is_cancelled),
            Promise::Operation(maker) => assert!(!is_cancelled && lp.scope() == maker),
            Promise::Cleanup | Promise::Exit(_) => assert_eq!(lp.phase(), Some(Phase::Close)),
        }
        self.world.take_steps(lp, 4);
        match self.world.below(30) {
            0 => Err(Injected.into()),
            // This way of panicking prints nothing.
            1 => panic::resume_unwind(Box::new(Injected)),
            _ => Ok(()),
        }
    }
}

/// The callback of a handle that is called until the steps run out.
macro_rules! repeating {
    ($world:ident, $kind:ident) => {{
        let ticket = $world.ticket(Promise::Maybe);
        move |lp: &mut Loop, handle: $kind| {
            assert_eq!((handle.is_closed(lp), handle.scope(lp)), (false, Some(lp.scope())));
            if ticket.world.steps_left.get() == 0 || ticket.world.below(4) == 0 {
                handle.close(lp);
            }
            ticket.run(lp)
        }
    }};
}

impl World {
    fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().usize(..limit)
    }

    fn delay(&self) -> Duration {
        ms(self.below(6) as u64)
    }

    /// One of the last few, since older ones are mostly stale.
    fn pick<T: Copy>(&self, list: &RefCell<Vec<T>>) -> Option<T> {
        let list = list.borrow();
        list.iter().rev().nth(self.below(list.len().clamp(1, 10))).copied()
    }

    fn pick_scope(&self, lp: &Loop) -> Scope {
        let other = self.pick(&self.scopes);
        match self.below(40) {
            0 => lp.root_scope(),
            1..10 if lp.scope() != lp.root_scope() => lp.scope(),
            _ => other.expect("the first step makes a scope"),
        }
    }

    fn ticket(self: &Rc<Self>, promise: Promise) -> Ticket {
        let mut records = self.records.borrow_mut();
        records.push(Record { promise, calls: 0 });
        Ticket { world: Rc::clone(self), record: records.len() - 1 }
    }

    fn once(
        self: &Rc<Self>,
        promise: Promise,
    ) -> impl FnOnce(&mut Loop) -> Result<(), Failure> + use<> {
        let ticket = self.ticket(promise);
        move |lp| ticket.run(lp)
    }

    fn take_steps(self: &Rc<Self>, lp: &mut Loop, most: usize) {
        for _ in 0..=self.below(most) {
            let Some(left) = self.steps_left.get().checked_sub(1) else { return };
            self.steps_left.set(left);
            match self.below(10) {
                0..2 => self.make_handle(lp),
                2..4 => self.use_handle(lp),
                4..6 => self.make_operation(lp),
                6..8 => self.make_scope(lp),
                _ => self.use_scope(lp),
            }
        }
    }

    fn make_handle(self: &Rc<Self>, lp: &mut Loop) {
        let handle = match self.below(9) {
            0 => Handle::Timeout(lp.set_timeout(self.delay(), self.once(Promise::Maybe))),
            1 => Handle::Timer(lp.set_interval(self.delay(), repeating!(self, Timer))),
            2 => Handle::Idle(Idle::start(lp, repeating!(self, Idle))),
            3 => Handle::Prepare(Prepare::start(lp, repeating!(self, Prepare))),
            4 => Handle::Check(Check::start(lp, repeating!(self, Check))),
            5 => Handle::State(State::new(lp, self.ticket(Promise::Maybe))),
            6 => Handle::Immediate(lp.set_immediate(self.once(Promise::Maybe))),
            7 => {
                let ticket = self.ticket(Promise::Maybe);
                let (channel, sender) = Channel::open(lp, 2, move |lp, ()| ticket.run(lp)).unwrap();
                let sent = [sender.send(()), sender.send(())];
                assert_eq!(sent.map(|sent| sent.is_err()), [channel.is_closed(lp); 2]);
                channel.on_close(lp, self.once(Promise::Cleanup));
                Handle::Channel(channel)
            }
            _ => {
                let (ours, theirs) = Stream::pair(lp).unwrap();
                for stream in [ours, theirs] {
                    let (data, close) = (repeating!(self, Stream), self.once(Promise::Cleanup));
                    stream.on_data(lp, move |lp, _| data(lp, stream));
                    stream.on_close(lp, |lp, _| close(lp));
                }
                ours.write(lp, "x");
                self.handles.borrow_mut().push(Handle::Stream(theirs));
                Handle::Stream(ours)
            }
        };
        self.handles.borrow_mut().push(handle);
    }

    fn use_handle(self: &Rc<Self>, lp: &mut Loop) {
        let Some(handle) = self.pick(&self.handles) else { return };
        let target = self.pick_scope(lp);
        match (self.below(10), handle) {
            (0, _) => any_handle!(handle, h => h.close(lp)),
            (1, _) => any_handle!(handle, h => h.unref(lp)),
            (2, _) => any_handle!(handle, h => h.reref(lp)),
            (3 | 4, _) => any_handle!(handle, h => h.move_to(lp, target)),
            (5, Handle::Stream(stream)) => stream.abort(lp),
            (6, Handle::Stream(stream)) => stream.shutdown(lp),
            (7 | 8, Handle::Stream(stream)) => {
                let written = self.once(Promise::Operation(lp.scope()));
                stream.write_then(lp, "x", |lp, _| written(lp));
            }
            (5, Handle::Timer(timer)) => timer.stop(lp),
            (6 | 7, Handle::Timer(timer)) => timer.start(lp, self.delay()),
            (5 | 6, Handle::Timeout(timeout)) => timeout.refresh(lp),
            (5, Handle::Idle(idle)) => idle.stop(lp),
            (6 | 7, Handle::Idle(idle)) => idle.resume(lp),
            _ => any_handle!(handle, h => h.close_then(lp, self.once(Promise::Cleanup))),
        }
    }

    fn make_operation(self: &Rc<Self>, lp: &mut Loop) {
        let operation = Promise::Operation(lp.scope());
        match self.below(8) {
            0 => lp.next_tick(self.once(operation)),
            1 => lp.queue_microtask(self.once(operation)),
            2 => _ = lp.set_immediate(self.once(operation)),
            3 => lp.set_immediate(self.once(operation)).unref(lp),
            4 => {
                let call = self.once(Promise::Maybe);
                let made = match self.below(3) {
                    0 => vec![Callback::new(lp, |lp, ()| call(lp))],
                    1 => Callback::join(lp, 2, |lp, _| call(lp)),
                    _ => Callback::race(lp, 2, |lp, ()| call(lp)),
                };
                self.waiters.borrow_mut().extend(made);
            }
            choice => {
                let waiter = self.waiters.borrow_mut().pop();
                if let Some(waiter) = waiter.filter(|_| choice > 5) {
                    waiter.call(lp, ());
                }
            }
        }
    }

    fn make_scope(self: &Rc<Self>, lp: &mut Loop) {
        match self.below(4) {
            0 => lp.detached(|lp| self.fill_scope(lp)),
            1 => Scope::with_timeout(lp, self.delay()).enter(lp, |lp| self.fill_scope(lp)).unwrap(),
            _ => Scope::new(lp).enter(lp, |lp| self.fill_scope(lp)).unwrap(),
        }
    }

    fn fill_scope(self: &Rc<Self>, lp: &mut Loop) {
        let scope = lp.scope();
        let state = State::new(lp, ());
        let ticket = self.ticket(Promise::Exit(scope.parent(lp).unwrap()));
        scope.on_exit(lp, move |lp, exit| {
            assert_eq!((lp.scope(), scope.stop_reason(lp)), (scope, Some(exit)));
            assert!(state.get(lp).is_some(), "state was freed first");
            assert!(lp.handles().all(|handle| handle.scope != scope || handle.kind == "state"));
            for record in ticket.world.records.borrow().iter().filter(|record| record.calls == 0) {
                assert_ne!(record.promise, Promise::Exit(scope), "a child is left");
                assert!(exit != Exit::Ended || record.promise != Promise::Operation(scope));
            }
            ticket.run(lp)
        });
        self.scopes.borrow_mut().push(scope);
        self.take_steps(lp, 3);
    }

    fn use_scope(self: &Rc<Self>, lp: &mut Loop) {
        let scope = self.pick_scope(lp);
        let exists = scope.location(lp).is_some();
        match self.below(9) {
            0 => scope.end(lp),
            1 => scope.cancel(lp),
            2 => scope.drain(lp, self.delay()),
            3 => scope.set_deadline(lp, (self.below(3) > 0).then(|| lp.now() + self.delay())),
            4 => scope.on_shutdown(lp, self.once(Promise::Maybe)),
            5 if exists => {
                let hook = self.once(Promise::Cleanup);
                scope.on_exit(lp, |lp, _| hook(lp));
            }
            _ => assert_eq!(scope.enter(lp, |lp| self.take_steps(lp, 3)).is_some(), exists),
        }
    }
}

/// Runs on through injected failures and deadlines. Anything else fails the test.
fn run_through_failures(lp: &mut Loop, duration: Duration) {
    loop {
        match panic::catch_unwind(AssertUnwindSafe(|| lp.run_for(duration))) {
            Ok(Ok(())) => return,
            Ok(Err(error)) if error.kind() == ErrorKind::TimedOut => {}
            Ok(Err(_)) => assert!(lp.take_failure().unwrap().downcast_ref::<Injected>().is_some()),
            Err(payload) if payload.is::<Injected>() => {}
            Err(payload) => panic::resume_unwind(payload),
        }
    }
}

#[test]
fn every_promise_is_kept_and_nothing_is_left() {
    let calls = Cell::new(0);
    for_each_seed(300, |seed| {
        let builder = Loop::builder().virtual_clock(true).propagate_panics(seed % 2 == 0);
        let lp = &mut builder.microtask_budget(if seed % 3 == 0 { 2 } else { 99 }).build().unwrap();
        // A failed assertion has text, and so leaves `run` from here.
        lp.on_error(|_, failure| {
            assert!(!failure.is_panic() || failure.to_string().contains("not text"), "{failure}");
        });
        let world = Rc::new(World {
            rng: Rng::with_seed(seed).into(),
            steps_left: Cell::new(0),
            records: RefCell::default(),
            handles: RefCell::default(),
            scopes: RefCell::default(),
            waiters: RefCell::default(),
        });
        for _ in 0..4 {
            world.steps_left.set(100);
            world.make_scope(lp);
            world.take_steps(lp, 12);
            run_through_failures(lp, world.delay());
        }
        world.steps_left.set(0);
        // The first run may be cut short by a stop of the root that was under way.
        for _ in 0..2 {
            lp.root_scope().drain(lp, ms(10));
            run_through_failures(lp, ms(20));
        }
        assert_nothing_left(lp);
        for record in world.records.borrow().iter() {
            if let Promise::Cleanup | Promise::Exit(_) = record.promise {
                assert_eq!(record.calls, 1, "{:?}", record.promise);
            }
            calls.set(calls.get() + record.calls);
        }
        for handle in world.handles.take() {
            if let Handle::State(state) = handle {
                state.close(lp);
            }
        }
        assert_eq!(Rc::strong_count(&world), 1, "a capture was never dropped");
    });
    assert!(calls.get() > 1000, "only {} callbacks ran", calls.get());
}
