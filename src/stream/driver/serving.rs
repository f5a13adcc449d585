//! What a stream does at each point where the loop calls on it.

use std::panic::Location;
use std::time::Duration;

use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Details, Exit, Kind, Loop, Manner, Object, Operation, Outcome, Role};
use crate::stream::connection::{Connection, Context, Opening, Origin, Stream};
use crate::stream::driver::dialing::CONNECT;
use crate::stream::driver::latecomers::Cause;
use crate::stream::driver::leaving::LAST_PATIENCE;
use crate::stream::machine::{Machine, Stage, StreamTimeout};
use crate::sys::{AnyTransport, Endpoint, Ready, Shape};

static STREAM: Kind = Kind {
    close: |lp, id, manner| Stream { id }.begin_close(lp, manner),
    flush: |lp, id| Stream { id }.flush(lp, true),
    ready: |lp, id| Stream { id }.use_readiness(lp),
    pending: |lp, id| Stream { id }.run_pending(lp),
    alarm: |lp, id| Stream { id }.weigh_limits(lp),
    drain: |lp, id| lp.queue_pending(id),
    last_call: |lp, id| Stream { id }.take_leave(lp),
    finalize: Some(|lp, id| Stream { id }.finalize(lp)),
    describe: |lp, id, details| Stream { id }.describe(lp, details),
    peer: |lp, id| Stream { id }.get(lp)?.peer.socket_addr(),
    ..Kind::new("stream", Role::Connection)
};

/// A drain does not wait for a terminal, a pipe or a file.
static LOCAL_STREAM: Kind = Kind { role: Role::Plain, ..STREAM };

impl Stream {
    /// Makes a stream of a connected transport, in the current scope or that of its origin.
    pub(crate) fn open(
        lp: &mut Loop,
        site: Site,
        transport: impl Into<AnyTransport>,
        peer: Endpoint,
        origin: Option<Origin>,
    ) -> Result<Self, Error> {
        let mut transport = transport.into();
        transport.watch(lp.next_token()).map_err(|error| Error::io("watch", &peer, error))?;
        let shape = transport.shape();
        let machine = Machine::new(Stage::Open, shape);
        let mut connection = Connection::new(machine, Some(transport), peer);
        (connection.origin, connection.machine.auto_pause) = (origin, origin.is_some());
        let kind = if shape == Shape::Socket { &STREAM } else { &LOCAL_STREAM };
        let scope = origin.map_or(lp.scope(), |origin| origin.scope);
        let owner = lp.registry.scopes.find(scope).ok_or_else(|| Self::closed("open"))?;
        let id = lp.insert_object(kind, site, owner, Object::Stream(connection.into()));
        if origin.is_some() {
            lp.registry.scopes.dedicate(owner, id);
        }
        // A transport on a thread gives no event until it has been tried.
        lp.mark_ready(id, Ready::WRITE | Ready::READ.when(shape != Shape::Socket));
        lp.admit(id);
        Ok(Self { id })
    }

    /// Makes a stream that waits for [`dial`](Self::dial). Even an immediate failure comes through
    /// `callback`.
    #[track_caller]
    pub(crate) fn connecting<R: Outcome>(
        lp: &mut Loop,
        peer: Endpoint,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) -> Self {
        let operations = vec![Operation::new(lp, &CONNECT, callback)];
        let machine = Machine::new(Stage::Dialing, Shape::Socket);
        let mut connection = Connection::new(machine, None, peer);
        connection.hooks.edit().opening =
            Some(Box::new(Opening { operations, ..Opening::default() }));
        let object = Object::Stream(connection.into());
        let id = lp.insert_object(&STREAM, Location::caller(), lp.current(), object);
        Self { id }.sync(lp);
        lp.admit(id);
        Self { id }
    }

    fn use_readiness(self, lp: &mut Loop) {
        let Some((it, mut port, _)) = self.parts(lp) else { return };
        match it.machine.stage() {
            Stage::Dialing => return self.check_attempts(lp),
            Stage::Handshaking => return self.ask_for_handshake_step(lp),
            _ => it.machine.is_served = true,
        }
        let ready = port.readiness();
        if it.machine.is_layer_blocked && it.send_for_layer() {
            port.clear_ready(Ready::WRITE);
        } else if it.machine.has_unsent() {
            self.flush(lp, false);
        }
        if ready.intersects(Ready::READ) {
            self.receive(lp);
        }
        if ready.intersects(Ready::ERROR | Ready::HANG_UP) {
            self.notice_leaving(lp, ready);
        }
        self.sync(lp);
    }

    #[cold]
    fn notice_leaving(self, lp: &mut Loop, ready: Ready) {
        if ready.intersects(Ready::ERROR) {
            self.notice_reset(lp);
        }
        let is_awaited = self.get(lp).is_some_and(|it| it.machine.awaits_hang_up());
        if is_awaited && ready.intersects(Ready::HANG_UP) && !lp.is_leaving() {
            self.hear_hang_up(lp);
        }
    }

    fn notice_reset(self, lp: &mut Loop) {
        let is_asked = |it: &&mut Connection| it.machine.interest().intersects(Ready::ERROR);
        let Some(connection) = self.get_mut(lp).filter(is_asked) else { return };
        let error = connection.transport.as_mut().and_then(|transport| transport.take_error());
        lp.clear_ready(self.id, Ready::ERROR);
        if let Some(error) = error {
            self.stop_sending(lp, "read", error);
            self.flush(lp, false);
        }
    }

    fn run_pending(self, lp: &mut Loop) {
        self.catch_up(lp);
        self.deliver_completions(lp);
        if lp.is_leaving() {
            lp.queue_pending(self.id);
        } else if self.get_mut(lp).is_some_and(|connection| connection.machine.take_drained()) {
            self.notify(lp, |it| &mut it.connection.hooks.edit().on_drain);
        }
        self.close_if_replied(lp);
    }

    /// A shutdown hook must not take a client for idle because its request has not been read yet.
    fn catch_up(self, lp: &mut Loop) {
        let Some((it, _, Context { owner, .. })) = self.parts(lp) else { return };
        if it.origin.is_some() && it.machine.is_hungry() && lp.registry.scopes[owner].is_draining {
            lp.mark_ready(self.id, Ready::READ);
            self.use_readiness(lp);
        }
    }

    fn weigh_limits(self, lp: &mut Loop) {
        let (now, polled_from) = (lp.now(), lp.time.polled_from());
        let Some(it) = self.get_mut(lp) else { return };
        let limits = it.machine.limits();
        let is_time_to_wake = limits.on_alarm(now);
        limits.excuse_stall(now);
        let has_passed = limits.passed(polled_from).is_some() || limits.close_deadline() <= now;
        if has_passed || limits.is_time_to_look(now) {
            it.look(now);
        }
        if !is_time_to_wake && !has_passed {
            return self.sync(lp);
        }
        // The kernel reports room only when there is much of it, so a slow reader's progress
        // shows only when a write is tried.
        if it.machine.is_connected() && it.machine.queued() > 0 {
            lp.mark_ready(self.id, Ready::WRITE);
        } else if is_time_to_wake {
            self.try_next_address(lp);
        }
        self.flush(lp, false);
        self.close_if_replied(lp);
        let Some(it) = self.live(lp) else { return };
        match it.machine.verdict(polled_from, &it.peer) {
            None => {}
            Some(Ok(())) => self.finish(lp),
            Some(Err(error)) => self.fail(lp, error),
        }
    }

    fn begin_close(self, lp: &mut Loop, manner: Manner) {
        let (Some(owner), now) = (lp.owner_of(self.id), lp.read_clock()) else { return };
        let is_unattended = !owner.is_open(lp) && !lp.is_referenced(self.id);
        let is_overdue = lp.is_overdue(owner);
        let has_failed = owner.stop_reason(lp) == Some(Exit::Failed) && !is_overdue;
        let is_record =
            self.get(lp).is_some_and(|it| it.hooks.is_record && it.machine.takes_writes());
        if is_record && !owner.is_open(lp) {
            self.note_closed_by(lp, Cause::Scope);
        }
        let Some(it) = self.live(lp) else { return };
        let is_connecting = !it.machine.is_connected();
        let is_owed = !is_connecting && (it.origin.is_some() || it.machine.error().is_some());
        if is_overdue && it.hooks.is_record {
            // A log is not at fault, and may hold the report of what was.
            it.machine.limits().set(StreamTimeout::Flush, LAST_PATIENCE);
            return self.break_off(lp);
        } else if manner == Manner::Abort && has_failed && is_owed {
            // The callback that failed loses its own bytes, and no others.
            it.machine.drop_unsealed();
            return self.break_off_as(lp, ErrorKind::Cancelled);
        } else if manner == Manner::Abort || (is_connecting && it.machine.queued() == 0) {
            let operation = if is_connecting { "connect" } else { "close" };
            let error = it.error(ErrorKind::Cancelled, operation);
            return self.fail(lp, if is_connecting { lp.explain_stopped(error) } else { error });
        } else if it.machine.error().is_some() {
            return self.finish(lp);
        } else if manner == Manner::Cut && it.is_socket() && it.machine.takes_writes() {
            return self.cut_as(lp, ErrorKind::Aborted, "close", "its client's input was cut");
        }
        it.machine.begin_close(it.is_socket(), now);
        if is_unattended {
            it.machine.limits().set(StreamTimeout::Linger, Duration::ZERO);
        }
        let origin = it.origin;
        self.leave_sink(lp, ErrorKind::Closed);
        self.shutdown(lp);
        self.sync(lp);
        origin.into_iter().for_each(|origin| origin.scope.finish(lp));
    }

    /// The close phase: each operation is answered, then the close callback runs.
    fn finalize(self, lp: &mut Loop) {
        let Some(it) = self.get_mut(lp) else { return };
        it.machine.begin_finalizing();
        if let Some(opening) = it.hooks.take(|it| &mut it.opening) {
            let error = it.machine.result(&it.peer).err();
            let error = error.unwrap_or_else(|| it.error(ErrorKind::Closed, "handshake with"));
            opening.operations.into_iter().for_each(|it| self.answer(lp, it, Err(error.clone())));
        }
        self.fail_pull(lp, ErrorKind::Closed);
        self.deliver_completions(lp);
        let (Some(scope), Some(site)) = (lp.owner_of(self.id), lp.site_of(self.id)) else { return };
        let scope_failed = lp.has_reported_stop(scope);
        let on_close = self.stored_mut(lp).and_then(|it| it.on_close.take());
        let Some(it) = self.get_mut(lp) else { return };
        let (result, hooks) =
            (it.machine.result(&it.peer), it.hooks.take(|it| &mut it.close_hooks));
        let is_unheard = hooks.is_empty() && on_close.is_none();
        if let Err(error) = &result
            && is_unheard
            && it.machine.is_news(error, scope_failed)
        {
            lp.report_at(site, error.clone());
        }
        for hook in hooks.into_iter().chain(on_close) {
            lp.invoke_cleanup(self.id, hook.site, |lp| hook.call.into_inner()(lp, result.clone()));
        }
    }

    fn describe(self, lp: &Loop, details: &mut Details) {
        let Some(connection) = self.get(lp) else { return };
        let text = |end: &Endpoint| (!matches!(end, Endpoint::Unnamed)).then(|| end.to_string());
        details.local = connection.transport.as_ref().and_then(|it| text(&it.local()));
        details.peer = text(&connection.peer);
        details.queued_bytes = Some(connection.machine.queued());
    }
}
