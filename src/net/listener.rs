//! Accepting connections.

use std::net::SocketAddr;
use std::os::fd::{OwnedFd, RawFd};
use std::panic::Location;
use std::path::Path;
use std::time::Duration;
use std::{io, mem};

use super::ListenOptions;
use super::address::{ToAddress, socket_addr};
use super::backlog::Backlog;
use super::offers::{Offer, Offers};
use crate::data::inline::InlineOnce;
use crate::error::{Error, ErrorKind};
use crate::runtime::{
    Activity, Bond, CallResult, Callee, Handler, Id, Kind, Loop, Manner, Object, Outcome, Role,
    handle_verbs,
};
use crate::stream::{Origin, Stream};
use crate::sys::{self, Acceptor, AnyTransport, Endpoint, Ready};
use crate::time::Instant;

/// A listener's share of one turn, so that a rush of clients cannot starve those it has.
const ACCEPTS_PER_TURN: usize = 64;
const REFUSALS_PER_TURN: usize = 1024;
/// No event says when descriptors or memory are back.
const RETRY: Duration = Duration::from_millis(100);

static LISTENER: Kind = Kind {
    ready: accept_waiting,
    alarm: |lp, id| {
        change(lp, id, |listener| listener.is_making_way = false);
        lp.mark_ready(id, Ready::READ);
    },
    release,
    close: |lp, id, _| {
        change(lp, id, |listener| listener.backlog = Backlog::new(None));
        let hold = lp.object_mut(id).and_then(|listener: &mut Listener| listener.hold.take());
        hold.into_iter().for_each(|hold| lp.free(hold));
        lp.retire(id);
    },
    describe: |lp, id, details| details.local = acceptor(lp, id).map(|it| it.local().to_string()),
    drain: begin_drain,
    ..Kind::new("listener", Role::Plain)
};

/// Holds a drain up for the clients that had connected before it began.
static LAST_CLIENTS: Kind = Kind::new("listener's backlog", Role::Operation);

type OnConnection = Box<dyn FnMut(&mut Loop, Stream) -> CallResult>;

struct Listener {
    backlog: Backlog,
    /// Its [`LAST_CLIENTS`] entry.
    hold: Option<Id>,
    handler: Option<Handler<OnConnection>>,
    paused: bool,
    connections: usize,
    max_connections: usize,
    half_close: bool,
    /// Accepting has failed, and the backlog has not been emptied since.
    in_trouble: bool,
    offers: Offers,
    /// An idle connection is closing for a client that waits.
    is_making_way: bool,
}

impl Listener {
    fn is_accepting(&self) -> bool {
        !self.paused && self.room() > 0
    }

    fn can_make_way(&self) -> bool {
        !(self.paused || self.is_making_way || self.offers.is_empty() || self.backlog.is_sealed())
    }

    fn room(&self) -> usize {
        self.max_connections.saturating_sub(self.connections)
    }
}

#[track_caller]
fn start<R: Outcome>(
    lp: &mut Loop,
    mut acceptor: Box<dyn Acceptor>,
    ListenOptions { max_connections, half_close, .. }: ListenOptions,
    mut callback: impl FnMut(&mut Loop, Stream) -> R + 'static,
) -> Result<Id, Error> {
    acceptor.watch(lp.next_token()).map_err(|error| Error::io("watch", acceptor.local(), error))?;
    let handler: OnConnection = Box::new(move |lp, stream| callback(lp, stream).into_result());
    let listener = Listener {
        backlog: Backlog::new(Some(acceptor)),
        hold: None,
        handler: Some(Handler::new(handler)),
        paused: false,
        connections: 0,
        max_connections,
        half_close,
        in_trouble: false,
        offers: Offers::default(),
        is_making_way: false,
    };
    let id = lp.insert(&LISTENER, Location::caller(), listener);
    change(lp, id, |_| {});
    lp.admit(id);
    Ok(id)
}

fn bind(lp: &mut Loop, at: &Endpoint, options: &ListenOptions) -> Result<Box<dyn Acceptor>, Error> {
    if options.max_connections == 0 {
        let error = Error::new(ErrorKind::InvalidInput, "bind", at);
        return Err(error.detail("max_connections must be at least 1"));
    }
    lp.reactor.driver.listen(at, options.bind).map_err(|error| Error::io("bind", at, error))
}

fn adopt(lp: &mut Loop, socket: OwnedFd) -> Result<Box<dyn Acceptor>, Error> {
    lp.reactor.driver.adopt_listener(socket).map_err(|error| Error::io("adopt", "listener", error))
}

fn change(lp: &mut Loop, id: Id, change: impl FnOnce(&mut Listener)) {
    let Some(listener) = lp.object_mut::<Listener>(id) else { return };
    change(listener);
    let is_accepting = listener.is_accepting() || listener.can_make_way();
    let is_active = !listener.paused && !listener.backlog.is_spent();
    lp.set_interest(id, Ready::READ.when(is_accepting));
    lp.set_activity(id, if is_active { Activity::Active } else { Activity::Idle });
}

pub(crate) fn pause_listener(lp: &mut Loop, id: Id, paused: bool) {
    change(lp, id, |listener| listener.paused = paused);
}

fn release(lp: &mut Loop, id: Id) {
    let mut stale = None;
    change(lp, id, |listener| {
        (listener.connections, listener.is_making_way) = (listener.connections - 1, false);
        stale =
            listener.offers.is_stale(listener.connections).then(|| mem::take(&mut listener.offers));
    });
    if let Some(mut offers) = stale {
        let gone = offers.sweep(lp);
        change(lp, id, |listener| listener.offers = offers);
        lp.dispose_for(id, gone);
    }
}

/// The listener is full, and a client may be waiting.
#[cold]
fn make_way(lp: &mut Loop, id: Id) {
    let Some(listener) = lp.object_mut::<Listener>(id) else { return };
    if !listener.backlog.acceptor.as_mut().is_some_and(|acceptor| acceptor.has_clients()) {
        return lp.clear_ready(id, Ready::READ);
    }
    let Some(Offer { stream, site, call, .. }) = listener.offers.take_oldest() else { return };
    match lp.callee(stream.id).filter(|_| lp.is_open(stream.id)) {
        Some(callee) => lp.invoke(Callee { site, ..callee }, |lp| call.call(lp, ())),
        None => lp.dispose_for(id, call),
    }
    // If that close drags on, another is asked.
    let is_closing = stream.is_closed(lp) && stream.transport(lp).is_some();
    if is_closing {
        lp.set_alarm(id, lp.read_clock() + RETRY);
    }
    change(lp, id, |listener| listener.is_making_way = is_closing);
}

impl Stream {
    /// Offers the place of an accepted connection that has been idle `since` then. When its listener
    /// is at its [limit](ListenOptions::max_connections) and a client waits, the callback of the
    /// oldest offer is called. It should close the stream if that is still idle.
    ///
    /// An offer is used once, and cannot be withdrawn. Make another only after it has been used.
    #[track_caller]
    pub fn offer_place<R: Outcome>(
        self,
        lp: &mut Loop,
        since: Instant,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        let call = InlineOnce::new(|lp, ()| callback(lp).into_result());
        let offer = Offer { since, stream: self, site: Location::caller(), call };
        if let Some(listener) = self.listener(lp) {
            change(lp, listener, |listener| listener.offers.add(offer));
        }
    }
}

fn acceptor(lp: &Loop, id: Id) -> Option<&dyn Acceptor> {
    lp.object::<Listener>(id)?.backlog.acceptor.as_deref()
}

fn begin_drain(lp: &mut Loop, id: Id) {
    let Some(Callee { scope, site, .. }) = lp.callee(id) else { return };
    let Some(listener) = lp.object_mut(id).filter(|it: &&mut Listener| it.hold.is_none()) else {
        return;
    };
    if !listener.paused {
        // An error is met again in the poll phase.
        let _ = listener.backlog.seal(listener.room());
    }
    if listener.paused || listener.backlog.is_spent() {
        return lp.close_handle(id, Manner::Graceful);
    }
    let hold = lp.insert_object(&LAST_CLIENTS, site, scope, Object::Empty);
    change(lp, id, |listener| listener.hold = Some(hold));
    lp.mark_ready(id, Ready::READ);
}

fn accept_waiting(lp: &mut Loop, id: Id) {
    for _ in 0..ACCEPTS_PER_TURN {
        if lp.is_leaving() {
            return;
        }
        let Some(listener) = lp.object_mut::<Listener>(id) else { return };
        if listener.can_make_way() && !listener.is_accepting() {
            return make_way(lp, id);
        } else if !listener.is_accepting() {
            return;
        }
        let client = listener.backlog.next(listener.room());
        let is_spent = listener.backlog.is_spent();
        match client {
            Ok(Some((transport, peer))) => hand_over(lp, id, transport, peer),
            Ok(None) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                listener.in_trouble = false;
                // Another process has taken the client, and the next try finds the backlog empty.
                if !listener.backlog.is_sealed() {
                    lp.clear_ready(id, Ready::READ);
                }
                return;
            }
            Err(error) => return back_off(lp, id, error),
        }
        if is_spent {
            return lp.close_handle(id, Manner::Graceful);
        }
    }
}

fn hand_over(lp: &mut Loop, id: Id, mut transport: AnyTransport, peer: Endpoint) {
    if lp.turns_away(peer.socket_addr()) {
        return transport.reset_on_drop();
    }
    let (Some(owner), Some(site)) = (lp.owner_of(id), lp.site_of(id)) else { return };
    let scope = lp.add_scope(owner.key, site, Bond::Client);
    let half_close = lp.object(id).is_some_and(|listener: &Listener| listener.half_close);
    change(lp, id, |listener| listener.connections += 1);
    let opened = Stream::open(lp, site, transport, peer, Some(Origin { scope, listener: id }));
    if let (Ok(stream), false) = (&opened, half_close) {
        stream.refuse_half_close(lp);
    }
    match opened {
        Ok(stream) if stream.is_closed(lp) => {}
        Ok(stream) => lp.invoke_handler(
            stream.id,
            |lp| lp.object_mut(id).map(|listener: &mut Listener| &mut listener.handler),
            |lp, on_connection| on_connection(lp, stream),
        ),
        Err(error) => {
            release(lp, id);
            scope.end(lp);
            lp.report_at(site, error);
        }
    }
}

#[cold]
fn back_off(lp: &mut Loop, id: Id, error: io::Error) {
    let Some(site) = lp.site_of(id) else { return };
    let Some(Listener { backlog, in_trouble, .. }) = lp.object_mut(id) else { return };
    let (is_sealed, Some(acceptor)) = (backlog.is_sealed(), &mut backlog.acceptor) else { return };
    // In a drain the connections are on their way out, and leave their descriptors to these.
    if sys::is_descriptor_limit(&error) && !is_sealed {
        acceptor.shed(REFUSALS_PER_TURN);
    }
    if !mem::replace(in_trouble, true) {
        let error = Error::io("accept on", acceptor.local(), error);
        lp.report_at(site, error);
    }
    lp.clear_ready(id, Ready::READ);
    lp.set_alarm(id, lp.read_clock() + RETRY);
}

/// Accepts TCP connections, and passes each to a callback in a new [`Scope`](crate::Scope).
///
/// Closing the listener leaves its connections open. When the process runs out of descriptors, the
/// listener reports that once to the [error hook](Loop::on_error), resets the clients that are
/// waiting, and retries every 100 ms.
///
/// ```
/// use phaseloop::{Loop, Stream, TcpListener};
///
/// let lp = &mut Loop::new()?;
/// let listener = TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| {
///     conn.write(lp, "welcome\n");
///     conn.close(lp);
/// })?;
/// let address = listener.local_addr(lp).unwrap();
/// Stream::connect(lp, address, |_, conn| Ok(conn.map(drop)?)).on_line(lp, 80, move |lp, line| {
///     assert_eq!(line, "welcome");
///     listener.close(lp);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TcpListener {
    pub(crate) id: Id,
}

/// Accepts connections on a Unix socket, as [`TcpListener`] does on a port.
///
/// Closing it removes the socket file that it made.
///
/// ```
/// use phaseloop::{Loop, Stream, UnixListener};
///
/// let directory = tempfile::tempdir()?;
/// let path = directory.path().join("control.sock");
///
/// let lp = &mut Loop::new()?;
/// let listener = UnixListener::bind(lp, &path, |lp, conn| {
///     conn.write(lp, "ready\n");
///     conn.close(lp);
/// })?;
/// let client = Stream::connect_unix(lp, &path, |_, conn| Ok(conn.map(drop)?));
/// client.on_line(lp, 80, move |lp, _| listener.close(lp));
/// lp.run()?;
/// assert!(!path.exists());
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnixListener {
    pub(crate) id: Id,
}

impl TcpListener {
    /// Listens on `address`. With port 0, [`local_addr`](Self::local_addr) tells the port.
    ///
    /// # Errors
    /// If the address is malformed, taken or not allowed, or the system has no descriptors left.
    #[track_caller]
    pub fn bind<R: Outcome>(
        lp: &mut Loop,
        address: impl ToAddress,
        callback: impl FnMut(&mut Loop, Stream) -> R + 'static,
    ) -> Result<Self, Error> {
        Self::bind_with(lp, address, ListenOptions::new(), callback)
    }

    /// Like [`bind`](Self::bind), with options.
    ///
    /// # Errors
    /// Also if an option makes no sense or is not supported.
    #[track_caller]
    pub fn bind_with<R: Outcome>(
        lp: &mut Loop,
        address: impl ToAddress,
        options: ListenOptions,
        callback: impl FnMut(&mut Loop, Stream) -> R + 'static,
    ) -> Result<Self, Error> {
        let acceptor = bind(lp, &Endpoint::Tcp(socket_addr("bind", &address)?), &options)?;
        Ok(Self { id: start(lp, acceptor, options, callback)? })
    }

    /// The address that it listens on.
    pub fn local_addr(self, lp: &Loop) -> Option<SocketAddr> {
        acceptor(lp, self.id)?.local().socket_addr()
    }
}

impl UnixListener {
    /// Makes a socket file at `path` and listens on it. On Linux, a leading NUL makes `path` an
    /// abstract name. A socket file that nothing listens on, as a crash leaves it, is replaced.
    ///
    /// # Errors
    /// If the path is otherwise taken, is too long or is not allowed, or the system has no
    /// descriptors left.
    #[track_caller]
    pub fn bind<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        callback: impl FnMut(&mut Loop, Stream) -> R + 'static,
    ) -> Result<Self, Error> {
        Self::bind_with(lp, path, ListenOptions::new(), callback)
    }

    /// Like [`bind`](Self::bind), with options.
    ///
    /// # Errors
    /// Also if an option makes no sense or is not supported.
    #[track_caller]
    pub fn bind_with<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        options: ListenOptions,
        callback: impl FnMut(&mut Loop, Stream) -> R + 'static,
    ) -> Result<Self, Error> {
        let acceptor = bind(lp, &Endpoint::Unix(path.as_ref().into()), &options)?;
        Ok(Self { id: start(lp, acceptor, options, callback)? })
    }
}

macro_rules! listener_verbs {
    ($name:ident, $std:ty) => {
        handle_verbs!($name);

        impl $name {
            /// Takes over a listening socket, and makes it non-blocking.
            ///
            /// # Errors
            /// If the loop watches its descriptor already.
            #[track_caller]
            pub fn from_std<R: Outcome>(
                lp: &mut Loop,
                listener: $std,
                callback: impl FnMut(&mut Loop, Stream) -> R + 'static,
            ) -> Result<Self, Error> {
                let acceptor = adopt(lp, listener.into())?;
                Ok(Self { id: start(lp, acceptor, ListenOptions::new(), callback)? })
            }

            /// Leaves new clients in the backlog until [`resume`](Self::resume). Meanwhile it
            /// does not keep the loop alive.
            pub fn pause(self, lp: &mut Loop) {
                pause_listener(lp, self.id, true);
            }

            /// Undoes [`pause`](Self::pause).
            pub fn resume(self, lp: &mut Loop) {
                pause_listener(lp, self.id, false);
            }

            /// Changes the limit of [`ListenOptions::max_connections`]. Open connections stay.
            pub fn set_max_connections(self, lp: &mut Loop, connections: usize) {
                change(lp, self.id, |listener| listener.max_connections = connections);
            }

            /// How many of the connections that it accepted are still open.
            pub fn connections(self, lp: &Loop) -> Option<usize> {
                lp.object::<Listener>(self.id).map(|listener| listener.connections)
            }

            /// The descriptor, if it has one. It stays the loop's: do not accept on it or close it.
            pub fn raw_fd(self, lp: &Loop) -> Option<RawFd> {
                acceptor(lp, self.id)?.raw_fd()
            }
        }
    };
}

listener_verbs!(TcpListener, std::net::TcpListener);
listener_verbs!(UnixListener, std::os::unix::net::UnixListener);
