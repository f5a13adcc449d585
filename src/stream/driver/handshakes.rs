//! Sharing the loop's time between handshakes, which are costly, and everything else.

use std::collections::VecDeque;
use std::panic::Location;

use crate::runtime::{Id, Kind, Loop, Object, Role, ScopeKey};
use crate::stream::connection::Stream;
use crate::sys::Ready;

/// For all the streams of a loop together. A step takes up to a millisecond or so, for a signature.
const STEPS_PER_TURN: usize = 16;

/// It is ready for as long as any stream waits.
static USHER: Kind = Kind { ready: admit_next, ..Kind::new("handshakes", Role::Internal) };

#[derive(Default)]
struct Line {
    waiting: VecDeque<Stream>,
    usher: Option<Id>,
    /// A turn, and the steps that were taken in it.
    spent: (u64, usize),
}

impl Line {
    fn take_step(&mut self, turn: u64) -> bool {
        self.spent = (turn, if self.spent.0 == turn { self.spent.1 + 1 } else { 1 });
        self.spent.1 <= STEPS_PER_TURN
    }
}

impl Stream {
    pub(super) fn ask_for_handshake_step(self, lp: &mut Loop) {
        let (turn, now) = (lp.turn(), lp.now());
        let line = lp.singleton::<Line>();
        if line.waiting.is_empty() && line.take_step(turn) {
            return self.continue_handshake(lp);
        }
        lp.clear_ready(self.id, Ready::READ | Ready::WRITE);
        // The wait is not the peer's fault.
        if self.get_mut(lp).is_some_and(|it| it.machine.limits().suspend_handshake(now)) {
            lp.singleton::<Line>().waiting.push_back(self);
            let usher = usher(lp);
            lp.mark_ready(usher, Ready::READ);
        }
    }
}

fn usher(lp: &mut Loop) -> Id {
    lp.singleton::<Line>().usher.unwrap_or_else(|| {
        let usher = lp.insert_object(&USHER, Location::caller(), ScopeKey::ROOT, Object::Empty);
        lp.set_interest(usher, Ready::READ);
        *lp.singleton::<Line>().usher.insert(usher)
    })
}

fn admit_next(lp: &mut Loop, usher: Id) {
    let (turn, now) = (lp.turn(), lp.now());
    while !lp.is_leaving() && lp.singleton::<Line>().take_step(turn) {
        let Some(stream) = lp.singleton::<Line>().waiting.pop_front() else {
            return lp.clear_ready(usher, Ready::READ);
        };
        stream.change(lp, |machine| machine.limits().resume_handshake(now));
        stream.continue_handshake(lp);
    }
}
