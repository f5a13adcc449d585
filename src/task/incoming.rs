//! Accepting connections in a future.

use std::cell::Cell;
use std::fmt;
use std::net::SocketAddr;
use std::panic::Location;
use std::path::Path;
use std::rc::{Rc, Weak};

use super::Task;
use super::runner::note_accepted;
use super::slot::{Filler, Slot};
use crate::error::Error;
use crate::net::{self, ListenOptions, TcpListener, ToAddress, UnixListener};
use crate::runtime::{Bond, DropToken, Id, Loop};
use crate::stream::Stream;
use crate::sys;

/// The token resets a client that nobody takes.
type Client = (Stream, DropToken);
/// The listener, and where its next client goes.
type Door = Cell<Option<(Id, Filler<Client>)>>;
type OnConnection = Box<dyn FnMut(&mut Loop, Stream)>;

/// A listener from [`Task::listen`], whose clients wait in the backlog until they are accepted.
///
/// Dropping it closes the listener. Its connections stay open, even after its future has returned.
///
/// ```
/// use phaseloop::Loop;
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// lp.spawn(async |task| {
///     let mut incoming = task.listen("127.0.0.1:0").await?;
///     let client = task.connect(incoming.local_addr().unwrap()).await?;
///     let conn = incoming.accept().await.ok_or("it has closed")?;
///     task.spawn(async move |task| Ok(task.write(conn, "welcome\n").await?));
///     assert_eq!(task.read_line(client, 80).await?.unwrap(), "welcome");
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct Incoming {
    listener: DropToken,
    address: Option<SocketAddr>,
    /// The listener's callback holds it, so it is gone once that has closed.
    door: Weak<Door>,
    next: Option<Slot<Client>>,
}

impl Task {
    /// Listens as [`TcpListener::bind`] does.
    #[track_caller]
    pub fn listen(&self, address: impl ToAddress) -> impl Future<Output = Result<Incoming, Error>> {
        self.listen_with(address, ListenOptions::new())
    }

    /// Listens as [`TcpListener::bind_with`] does.
    #[track_caller]
    pub fn listen_with(
        &self,
        address: impl ToAddress,
        options: ListenOptions,
    ) -> impl Future<Output = Result<Incoming, Error>> {
        self.incoming(|lp, on_connection| {
            let listener = TcpListener::bind_with(lp, address, options, on_connection)?;
            Ok((listener.id, listener.local_addr(lp)))
        })
    }

    /// Listens as [`UnixListener::bind`] does.
    #[track_caller]
    pub fn listen_unix(
        &self,
        path: impl AsRef<Path>,
    ) -> impl Future<Output = Result<Incoming, Error>> {
        self.incoming(|lp, on_connection| {
            Ok((UnixListener::bind(lp, path, on_connection)?.id, None))
        })
    }

    #[track_caller]
    fn incoming(
        &self,
        bind: impl FnOnce(&mut Loop, OnConnection) -> Result<(Id, Option<SocketAddr>), Error>,
    ) -> impl Future<Output = Result<Incoming, Error>> {
        let site = Location::caller();
        self.reach_from(site, move |lp| {
            let door = Rc::<Door>::default();
            let weak = Rc::downgrade(&door);
            let on_connection = Box::new(move |lp: &mut Loop, conn: Stream| {
                let Some((listener, filler)) = door.take() else { return };
                net::pause_listener(lp, listener, true);
                filler.fill((conn, DropToken::new(lp, conn.id)));
            });
            // The scope of the connections, which must not finish with the future.
            let home = lp.add_scope(lp.current(), Location::caller(), Bond::Detached);
            let (listener, address) = bind(&mut lp.enter(home.key), on_connection)?;
            let listener = DropToken::new(lp, listener);
            let mut incoming = Incoming { listener, address, door: weak, next: None };
            incoming.admit_one(lp);
            Ok(incoming)
        })
    }
}

impl Incoming {
    /// The next connection, or `None` once a drain has closed the listener. If this is dropped
    /// unfinished, no client is lost.
    ///
    /// Until the next `accept`, or until this future reads the connection itself, [`Task::spawn`]
    /// starts futures in the connection's scope, as if a listener's callback had spawned them.
    ///
    /// # Panics
    /// If it is not awaited by a future on the loop.
    pub async fn accept(&mut self) -> Option<Stream> {
        if self.next.is_none() {
            sys::borrow_lent(|lp| self.admit_one(lp))
                .expect("`accept` must be awaited on its loop");
        }
        let client = self.next.as_ref()?.take().await;
        self.next = None;
        let (conn, mut token) = client?;
        token.disarm();
        sys::borrow_lent(|lp| note_accepted(lp, conn));
        Some(conn)
    }

    /// The address that it listens on, if that is a TCP one.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.address
    }

    fn admit_one(&mut self, lp: &mut Loop) {
        let Some((door, listener)) = self.door.upgrade().zip(self.listener.id()) else { return };
        let (slot, filler) = Slot::new();
        door.set(Some((listener, filler)));
        self.next = Some(slot);
        net::pause_listener(lp, listener, false);
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("address", &self.address).finish_non_exhaustive()
    }
}
