//! A stream's addresses, options, time limits and close.

use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::time::Duration;

use super::connection::{Connection, OnClose, Stream};
use super::machine::{Stage, StreamTimeout};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Handler, Id, Loop, Outcome};
use crate::sys::{SocketOption, Transport};

impl Stream {
    /// The address of the other end, if this is a TCP stream.
    pub fn peer_addr(self, lp: &Loop) -> Option<SocketAddr> {
        self.get(lp)?.peer.socket_addr()
    }

    /// The address of this end, if this is a TCP stream that is not closed.
    pub fn local_addr(self, lp: &Loop) -> Option<SocketAddr> {
        self.transport(lp)?.local().socket_addr()
    }

    /// The descriptor, if it has one. It stays the loop's: do not read, write or close it.
    pub fn raw_fd(self, lp: &Loop) -> Option<RawFd> {
        self.transport(lp)?.raw_fd()
    }

    /// Sets `TCP_NODELAY`. It is on by default, because the loop already combines the writes of each
    /// callback. Adopted sockets, and the connections of adopted listeners, keep their own setting.
    ///
    /// # Errors
    /// If the stream is closed, or is not TCP.
    pub fn set_nodelay(self, lp: &mut Loop, on: bool) -> Result<(), Error> {
        self.set_option(lp, "set nodelay on", SocketOption::NoDelay(on))
    }

    /// Sends keep-alive probes after this much silence, in whole seconds; `None` sends none.
    ///
    /// # Errors
    /// If the stream is closed or is not TCP, or the system refuses the time.
    pub fn set_keepalive(
        self,
        lp: &mut Loop,
        idle: impl Into<Option<Duration>>,
    ) -> Result<(), Error> {
        self.set_option(lp, "set keepalive on", SocketOption::KeepAlive(idle.into()))
    }

    fn set_option(self, lp: &mut Loop, at: &'static str, to: SocketOption) -> Result<(), Error> {
        let Some(Connection { transport: Some(transport), peer, .. }) = self.get_mut(lp) else {
            return Err(Self::closed(at));
        };
        transport.set_option(to).map_err(|error| Error::io(at, peer, error))
    }

    /// Sets a time limit, which starts afresh now; `None` switches it off.
    pub fn set_timeout(
        self,
        lp: &mut Loop,
        which: StreamTimeout,
        limit: impl Into<Option<Duration>>,
    ) {
        self.change(lp, |it| it.limits().set(which, limit.into().unwrap_or(Duration::MAX)));
    }

    /// Calls `callback` in the close phase after the stream has closed, with the error if there
    /// was one. `Ok` means that every byte written was handed to the system, and that the peer's
    /// system has them all or the peer has finished sending.
    ///
    /// Without this, an error that no other callback was given goes to the
    /// [error hook](Loop::on_error), except for a hang-up, abort or cancellation that lost no bytes.
    /// Bytes lost after another callback was told are reported too. If the stream is reset because
    /// its scope failed, that failure is the only report.
    #[track_caller]
    pub fn on_close<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        let Some(hook) = self.in_time_for_close(lp, callback) else { return };
        self.stored_mut(lp).into_iter().zip([hook]).for_each(|(it, hook)| it.on_close = Some(hook));
    }

    /// Like [`on_close`](Self::on_close), but it replaces nothing and nothing replaces it, so a
    /// library can watch a stream that its users hold too. These hooks run first, in the order added.
    /// The hook is told the stream's error in place of the error hook, so pass that on or
    /// [`report`](Loop::report) it.
    #[track_caller]
    pub fn add_close_hook<R: Outcome>(
        self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        if let Some(hook) = self.in_time_for_close(lp, hook)
            && let Some(connection) = self.get_mut(lp)
        {
            let hooks = &mut connection.hooks.edit().close_hooks;
            // There is seldom a second.
            hooks.reserve_exact(usize::from(hooks.is_empty()));
            hooks.push(hook);
        }
    }

    /// One that comes too late is told so instead.
    #[track_caller]
    fn in_time_for_close<R: Outcome>(
        self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) -> Option<Handler<OnClose>> {
        if self.get(lp).is_none_or(|it| it.machine.stage() == Stage::Finalizing) {
            self.close_then(lp, |lp| hook(lp, Err(Self::closed("watch"))));
            return None;
        }
        Some(Handler::new(Box::new(|lp, result| hook(lp, result).into_result())))
    }

    /// Closes it at once, dropping what is queued. A TCP peer sees a reset.
    pub fn abort(self, lp: &mut Loop) {
        if let Some(connection) = self.get(lp) {
            self.fail(lp, connection.error(ErrorKind::Aborted, "close"));
        }
    }

    /// The listener that accepted it.
    pub(crate) fn listener(self, lp: &Loop) -> Option<Id> {
        self.get(lp)?.origin.map(|origin| origin.listener)
    }

    pub(crate) fn transport(self, lp: &Loop) -> Option<&dyn Transport> {
        self.get(lp)?.transport.as_deref()
    }
}
