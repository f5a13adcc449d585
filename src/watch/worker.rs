//! The thread that does all the looking, so that no walk of a tree holds up the loop.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Change;
use super::coverage::Coverage;
use super::hint::{Hint, Key, Reason};
use super::inbox::{Inbox, Order};
use super::outbox::Outbox;
use super::settling::Settling;
use super::system::System;
use super::view::View;

/// The time between polls of what the system cannot watch.
const FALLBACK_PAUSE: Duration = Duration::from_millis(250);
/// It grows to this many times the length of a poll, so that a large tree cannot fill a core.
const FALLBACK_REST: u32 = 10;

/// The hints for each watcher that is to look.
type Agenda = BTreeMap<Key, Vec<Hint>>;

pub(super) struct Worker {
    coverage: Coverage,
    watchers: HashMap<Key, (View, Arc<Outbox>)>,
    last_key: Key,
    settling: Settling,
    poll_every: Option<Duration>,
    next_poll: Option<Instant>,
}

impl Worker {
    pub(super) fn new(system: System, poll_every: Option<Duration>) -> Self {
        Self {
            coverage: Coverage::new(system),
            watchers: HashMap::new(),
            last_key: 0,
            settling: Settling::default(),
            poll_every,
            next_poll: None,
        }
    }

    pub(super) fn run(mut self, inbox: &Inbox) {
        loop {
            let mail = inbox.take(self.next_poll.into_iter().chain(self.settling.next_due()).min());
            if matches!(mail.orders.last(), Some(Order::Quit)) {
                return;
            }
            self.follow_hints(mail.hints);
            if mail.has_lost_hints {
                self.start_over();
            }
            mail.orders.into_iter().for_each(|order| self.obey(order));
            self.post_settled();
            self.poll_if_due();
            for key in self.coverage.take_starved() {
                self.watchers.get(&key).inspect(|(_, outbox)| outbox.post_shortage());
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(subject, outbox, reply) => {
                self.last_key += 1;
                let view = View::new(self.last_key, subject, &mut self.coverage);
                self.watchers.insert(self.last_key, (view, outbox));
                let _ = reply.send(self.last_key);
            }
            Order::Close(key) => {
                if let Some((view, _)) = self.watchers.remove(&key) {
                    view.close(&mut self.coverage);
                }
            }
            Order::Quit => {}
        }
    }

    fn follow_hints(&mut self, hints: Vec<Hint>) {
        let mut agenda = Agenda::new();
        for hint in hints {
            let below = match hint.reason {
                Reason::Rebound => self.coverage.reset(&hint.path),
                Reason::Doubted | Reason::Written => Vec::new(),
            };
            for hint in [hint].into_iter().chain(below.into_iter().map(Hint::doubt)) {
                for key in self.coverage.concerned(&hint.path) {
                    agenda.entry(key).or_default().push(hint.clone());
                }
            }
        }
        self.look(agenda);
    }

    fn start_over(&mut self) {
        self.follow_hints(vec![Hint { path: "/".into(), reason: Reason::Rebound }]);
        // A lost write may have left no trace in the metadata.
        self.watchers.values().for_each(|(_, outbox)| outbox.post(Change::Rescan));
    }

    fn post_settled(&mut self) {
        let (now, mut agenda) = (Instant::now(), Agenda::new());
        // Where nothing reports, only another look shows whether a path has been quiet.
        for (key, shown) in self.settling.due(now) {
            let path = self.watchers.get(&key).and_then(|it| it.0.locate(shown));
            agenda.entry(key).or_default().extend(path.map(Hint::doubt));
        }
        self.look(agenda);
        while let Some((key, change)) = self.settling.pop(now) {
            self.watchers.get(&key).inspect(|(_, outbox)| outbox.post(change));
        }
    }

    fn poll_if_due(&mut self) {
        let began = Instant::now();
        if self.next_poll.take_if(|due| *due <= began).is_some() {
            let mut agenda = Agenda::new();
            for (path, (_, key)) in self.coverage.unheard() {
                agenda.entry(key).or_default().push(Hint::doubt(path));
            }
            self.look(agenda);
        }
        if self.next_poll.is_none() && self.coverage.needs_polling() {
            let fallback = FALLBACK_PAUSE.max(began.elapsed() * FALLBACK_REST);
            self.next_poll = Instant::now().checked_add(self.poll_every.unwrap_or(fallback));
        }
    }

    fn look(&mut self, agenda: Agenda) {
        for (key, hints) in agenda {
            let Some((view, _)) = self.watchers.get_mut(&key) else { continue };
            let (changes, now) = (view.look(&hints, &mut self.coverage), Instant::now());
            changes.into_iter().for_each(|change| self.settling.note(key, change, now));
        }
    }
}
