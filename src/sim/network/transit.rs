//! Connections: the segments on their wires, and what each does when it arrives.
//!
//! A segment stays on its sender's wire until it gets through, so order needs no sequence numbers.

use std::collections::VecDeque;
use std::collections::btree_map::Entry;
use std::io::ErrorKind;
use std::time::Duration;

use super::records::{Connection, End, EndId, Life, Segment, Travelling};
use super::{Due, Network, Source};
use crate::sim::Schedule;
use crate::sim::trace::{Happening, Preview};
use crate::sys::{Endpoint, Ready};
use crate::time::Instant;

// Linux's defaults, rounded.
const FIRST_RETRY: Duration = Duration::from_millis(200);
const FIRST_CONNECT_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);
const CONNECT_PATIENCE: Duration = Duration::from_secs(127);
const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// The most that a fuzzed schedule puts between two segments, so that they are read apart.
const LONGEST_GAP: Duration = Duration::from_micros(200);

impl Network {
    /// Makes both ends, and gives the dialling one, which is held.
    pub(super) fn add_connection(&mut self, ends: [(usize, Endpoint); 2]) -> EndId {
        let buffer_bytes = self.link(ends[0].0, ends[1].0).buffer_bytes;
        let is_tcp = matches!(ends[0].1, Endpoint::Tcp(_));
        let mut ends = ends.map(|(host, address)| End {
            host,
            address,
            life: Life::Opening,
            is_held: false,
            resets_on_close: false,
            has_unsent: false,
            token: None,
            inbox: VecDeque::new(),
            has_sent_fin: false,
            has_got_fin: false,
            error: None,
            credit: buffer_bytes,
            owed: 0,
            keep_alive: None,
            is_keep_alive_due: false,
            wire: VecDeque::new(),
            is_wire_due: false,
            stuck_since: None,
        });
        ends[0].is_held = true;
        let number = self.next_number();
        for (side, end) in ends.iter().enumerate() {
            self.machines[end.host].ends.insert(EndId { number, side });
        }
        self.connections
            .insert(number, Box::new(Connection { ends, is_tcp, buffer_bytes, is_severed: false }));
        EndId { number, side: 0 }
    }

    pub(super) fn end(&mut self, id: EndId) -> Option<&mut End> {
        self.connections.get_mut(&id.number).map(|connection| &mut connection.ends[id.side])
    }

    pub(super) fn ends_on(&self, host: usize) -> Vec<EndId> {
        self.machines[host].ends.iter().copied().collect()
    }

    pub(super) fn send(&mut self, from: EndId, at: Instant, segment: Segment) {
        let Some(connection) = self.connections.get(&from.number) else { return };
        let (here, there) = (&connection.ends[from.side], &connection.ends[from.peer().side]);
        let (is_tcp, is_fuzzed) = (connection.is_tcp, self.schedule == Schedule::Fuzzed);
        let last_arrival = here.wire.back().map(|last| last.arrives);
        let is_data = matches!(segment, Segment::Data(_));
        if !is_tcp && !is_fuzzed && last_arrival.is_none() {
            return self.receive(from.peer(), segment);
        }
        let bytes = if let Segment::Data(bytes) = &segment { bytes.len() } else { 0 };
        let (leaves, mut arrives) =
            if is_tcp { self.travel(here.host, there.host, at, bytes) } else { (at, at) };
        arrives = arrives.max(last_arrival.unwrap_or(arrives));
        if is_fuzzed && is_data && !self.dice.one_in(4) {
            arrives += self.dice.up_to(LONGEST_GAP);
        }
        if let Some(end) = self.end(from) {
            end.wire.push_back(Travelling { segment, leaves, arrives });
        }
        self.schedule_wire(from);
    }

    fn schedule_wire(&mut self, from: EndId) {
        let now = self.now;
        if let Some(end) = self.end(from).filter(|end| !end.is_wire_due)
            && let Some(arrives) = end.wire.front().map(|first| first.arrives)
        {
            end.is_wire_due = true;
            self.agenda.add(arrives.max(now), Due::Segment(from));
        }
    }

    /// Delivers the first segment on a wire, or arranges to try again.
    pub(super) fn move_segment(&mut self, from: EndId) {
        let now = self.now;
        let Some(connection) = self.connections.get_mut(&from.number) else { return };
        let (is_tcp, is_severed) = (connection.is_tcp, connection.is_severed);
        let to = connection.ends[from.peer().side].host;
        let end = &mut connection.ends[from.side];
        end.is_wire_due = false;
        if let Some(first) = end.wire.front().filter(|first| first.arrives <= now) {
            let (host, is_syn) = (end.host, matches!(first.segment, Segment::Syn));
            let gets_through = !is_tcp
                || (!is_severed
                    && self.lets_through(host, to)
                    && !(is_syn && self.is_backlog_full(from.peer())));
            if !gets_through {
                self.lose_segment(from);
            } else if let Some(end) = self.end(from)
                && let Some(first) = end.wire.pop_front()
            {
                end.stuck_since = None;
                self.receive(from.peer(), first.segment);
            }
        }
        self.schedule_wire(from);
        self.remove_if_over(from);
    }

    fn lose_segment(&mut self, from: EndId) {
        let now = self.now;
        let Some(end) = self.end(from) else { return };
        let (host, stuck_for) = (end.host, now - *end.stuck_since.get_or_insert(now));
        let Some(first) = end.wire.front_mut() else { return };
        let (first_retry, patience) = match first.segment {
            Segment::Syn | Segment::SynAck => (FIRST_CONNECT_RETRY, CONNECT_PATIENCE),
            Segment::Abort => (FIRST_RETRY, Duration::ZERO),
            _ => (FIRST_RETRY, PATIENCE),
        };
        if stuck_for >= patience {
            if matches!(first.segment, Segment::SynAck) {
                self.end_with(from.peer(), ErrorKind::TimedOut);
            }
            self.record(host, Happening::Stream(from.number, "gives up sending"));
            return self.vanish(from, ErrorKind::TimedOut);
        }
        // Each wait is twice the one before.
        first.arrives = now + (stuck_for + first_retry).min(LONGEST_RETRY);
        self.record(host, Happening::Stream(from.number, "loses a packet"));
    }

    fn receive(&mut self, id: EndId, segment: Segment) {
        let now = self.now;
        let Some(connection) = self.connections.get_mut(&id.number) else { return };
        let (is_tcp, end) = (connection.is_tcp, &mut connection.ends[id.side]);
        let (what, ready) = match segment {
            Segment::Syn if end.life == Life::Opening => return self.receive_syn(id),
            Segment::Abort | Segment::Reset => return self.receive_reset(id),
            Segment::Credit(_) if end.life == Life::Dead => return,
            _ if end.life == Life::Dead && !is_tcp => return,
            _ if end.life == Life::Dead => return self.refuse(id, now, Segment::Reset),
            Segment::Data(_) | Segment::SynAck if !end.is_held => {
                return self.refuse(id, now, Segment::Reset);
            }
            Segment::Syn | Segment::Probe => return,
            Segment::Credit(bytes) => {
                let was_blocked = end.credit == 0;
                end.credit += bytes;
                if !was_blocked {
                    return;
                }
                (Happening::Stream(id.number, "has room again"), Ready::WRITE)
            }
            Segment::SynAck => {
                end.life = Life::Open;
                (Happening::Stream(id.number, "is connected"), Ready::WRITE)
            }
            Segment::Data(bytes) => {
                let what = Happening::StreamData(id.number, Preview::of(&bytes));
                if end.inbox.is_empty() {
                    end.inbox = bytes.into();
                } else {
                    end.inbox.extend(&bytes);
                }
                (what, Ready::READ)
            }
            Segment::Fin => {
                end.has_got_fin = true;
                (
                    Happening::Stream(id.number, "gets FIN"),
                    Ready::READ | Ready::IRREGULAR | Ready::HANG_UP,
                )
            }
            Segment::HangUp { had_unread } => {
                end.life = Life::Dead;
                end.error = had_unread.then_some(ErrorKind::ConnectionReset);
                (
                    Happening::Stream(id.number, "is hung up on"),
                    Ready::READ | Ready::WRITE | Ready::IRREGULAR | Ready::HANG_UP | Ready::ERROR,
                )
            }
        };
        let (host, token) = (end.host, end.token);
        self.record(host, what);
        self.notify(host, Source::Stream(id), token, ready);
    }

    fn receive_reset(&mut self, id: EndId) {
        let Some(end) = self.end(id).filter(|end| end.life != Life::Dead) else { return };
        let (what, error) = match end.life {
            Life::Opening => ("is refused", ErrorKind::ConnectionRefused),
            _ if end.has_got_fin => ("is reset", ErrorKind::BrokenPipe),
            _ => ("is reset", ErrorKind::ConnectionReset),
        };
        let host = end.host;
        self.record(host, Happening::Stream(id.number, what));
        self.end_with(id, error);
    }

    /// Ends this side, drops what has not left yet, and tells the peer.
    pub(super) fn refuse(&mut self, id: EndId, at: Instant, reset: Segment) {
        let Some(end) = self.end(id) else { return };
        end.life = Life::Dead;
        if end.stuck_since.take().is_some() {
            end.wire.clear();
        }
        // What follows a dropped segment must go too, or a FIN would make the cut look like an end.
        let sent = end.wire.iter().take_while(|travelling| travelling.leaves <= at).count();
        end.wire.truncate(sent);
        if !end.wire.back().is_some_and(|last| matches!(last.segment, Segment::Reset)) {
            self.send(id, at, reset);
        }
    }

    fn end_with(&mut self, id: EndId, error: ErrorKind) {
        let Some(end) = self.end(id) else { return };
        (end.wire, end.stuck_since) = (VecDeque::new(), None);
        if end.life != Life::Dead {
            (end.life, end.error) = (Life::Dead, Some(error));
            let (host, token) = (end.host, end.token);
            self.notify(
                host,
                Source::Stream(id),
                token,
                Ready::READ | Ready::WRITE | Ready::IRREGULAR | Ready::HANG_UP | Ready::ERROR,
            );
        }
    }

    /// Ends this side without a word to the peer.
    fn vanish(&mut self, id: EndId, error: ErrorKind) {
        self.end_with(id, error);
        // A peer that waits for its connection, or for room, keeps asking and so finds out.
        let Some(peer) = self.end(id.peer()) else { return };
        if peer.life == Life::Opening && peer.is_held && peer.wire.is_empty() {
            self.send(id.peer(), self.now, Segment::Syn);
        } else if peer.credit == 0 {
            self.probe(id.peer());
        }
    }

    fn probe(&mut self, id: EndId) {
        if self.end(id).is_some_and(|end| end.life == Life::Open && end.wire.is_empty()) {
            self.send(id, self.now, Segment::Probe);
        }
    }

    pub(super) fn keep_alive(&mut self, id: EndId) {
        if let Some(end) = self.end(id) {
            end.is_keep_alive_due = false;
            if end.keep_alive.is_some() && end.is_held {
                self.probe(id);
                self.schedule_keep_alive(id);
            }
        }
    }

    pub(super) fn schedule_keep_alive(&mut self, id: EndId) {
        if let Some(end) =
            self.end(id).filter(|end| end.life != Life::Dead && !end.is_keep_alive_due)
            && let Some(idle) = end.keep_alive
        {
            end.is_keep_alive_due = true;
            self.agenda.add(self.now + idle, Due::KeepAlive(id));
        }
    }

    pub(super) fn close_end(&mut self, id: EndId) {
        let Some(connection) = self.connections.get_mut(&id.number) else { return };
        let (is_tcp, end) = (connection.is_tcp, &mut connection.ends[id.side]);
        if !std::mem::take(&mut end.is_held) {
            return;
        }
        let (host, had_unread) = (end.host, !std::mem::take(&mut end.inbox).is_empty());
        let at = self.machines[host].clock.get();
        end.token = None;
        if let (0, Endpoint::Tcp(address)) = (id.side, &end.address) {
            self.machines[host].dialled_from.remove(&address.port());
        }
        let is_finished = end.has_sent_fin && end.has_got_fin && end.wire.is_empty();
        match end.life {
            Life::Dead => {}
            Life::Opening => self.end_with(id, ErrorKind::ConnectionAborted),
            Life::Open if !is_tcp => {
                end.life = Life::Dead;
                self.send(id, at, Segment::HangUp { had_unread });
            }
            Life::Open if (had_unread || end.resets_on_close) && !is_finished => {
                self.refuse(id, at, Segment::Abort)
            }
            Life::Open if !end.has_sent_fin => self.send(id, at, Segment::Fin),
            Life::Open => {}
        }
        self.forget_events(host, Source::Stream(id));
        self.remove_if_over(id);
    }

    fn remove_if_over(&mut self, id: EndId) {
        let is_over = |end: &End| !end.is_held && end.wire.is_empty();
        if let Entry::Occupied(entry) = self.connections.entry(id.number)
            && entry.get().ends.iter().all(is_over)
        {
            for (side, end) in entry.remove().ends.iter().enumerate() {
                self.machines[end.host].ends.remove(&EndId { side, ..id });
            }
        }
    }

    /// The host forgets its connections, and tells nobody.
    pub(in crate::sim) fn cut_power(&mut self, host: usize) {
        self.machines[host].has_power = false;
        for id in self.ends_on(host) {
            // An end that a SYN has not reached yet is not the host's to forget.
            if self.end(id).is_some_and(|end| id.side == 0 || end.life != Life::Opening) {
                self.vanish(id, ErrorKind::ConnectionAborted);
                self.remove_if_over(id);
            }
        }
    }

    /// The host's connections to other hosts go silent for good.
    pub(in crate::sim) fn sever_connections(&mut self, host: usize) {
        for id in &self.machines[host].ends {
            let Some(connection) = self.connections.get_mut(&id.number) else { continue };
            let [near, far] = &connection.ends;
            connection.is_severed |=
                (near.host == host) != (far.host == host) && far.life != Life::Opening;
        }
    }
}
