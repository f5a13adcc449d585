//! Which request gets which connection.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::rc::Rc;

use super::fetch::Fetch;
use super::link::Link;
use super::message::Origin;
use super::{Client, ClientBuilder};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Kind, Loop, Role};
use crate::stream::Stream;

/// Over all hosts, so that a crawler does not run out of descriptors.
const MAX_IDLE: usize = 1024;

static CLIENT: Kind = Kind {
    pending: |lp, id| Client { id }.serve_waiters(lp),
    close: |lp, id, _| Client { id }.dismantle(lp),
    ..Kind::new("http client", Role::Service)
};

struct Pool {
    settings: Rc<ClientBuilder>,
    hosts: BTreeMap<Rc<Origin>, Host>,
    idle: usize,
    /// Hosts with waiters, for which a connection has come free.
    freed: Vec<Rc<Origin>>,
}

#[derive(Default)]
struct Host {
    connections: usize,
    /// The last is the likeliest to be alive, and taking it lets the others expire.
    idle: Vec<Link>,
    waiting: VecDeque<Fetch>,
}

impl Client {
    pub(super) fn start(lp: &mut Loop, site: Site, settings: ClientBuilder) -> Self {
        let settings = Rc::new(settings);
        let pool = Pool { settings, hosts: BTreeMap::new(), idle: 0, freed: Vec::new() };
        let id = lp.insert(&CLIENT, site, pool);
        lp.admit(id);
        Self { id }
    }

    fn pool(self, lp: &mut Loop) -> Option<&mut Pool> {
        if lp.is_open(self.id) { lp.object_mut(self.id) } else { None }
    }

    pub(super) fn settings(self, lp: &mut Loop) -> Option<Rc<ClientBuilder>> {
        self.pool(lp).map(|pool| Rc::clone(&pool.settings))
    }

    pub(super) fn submit(self, lp: &mut Loop, fetch: Fetch) {
        let Some(record) = fetch.record(lp) else { return };
        let (origin, is_resent) = (Rc::clone(&record.origin), record.is_resent);
        let Some(pool) = self.pool(lp) else { return fetch.fail_as(lp, ErrorKind::Closed) };
        let limit = pool.settings.max_waiting;
        let waiting = &mut pool.hosts.entry(Rc::clone(&origin)).or_default().waiting;
        if is_resent {
            waiting.push_front(fetch)
        } else {
            waiting.push_back(fetch)
        }
        self.serve(lp, &origin);
        let host = self.pool(lp).and_then(|pool| pool.hosts.get(&origin));
        if host.is_some_and(|host| host.waiting.len() > limit) {
            let error = Error::new(ErrorKind::QueueFull, "request", origin);
            fetch.fail(lp, error.detail(format_args!("{limit} wait for a connection")));
        }
    }

    pub(super) fn withdraw(self, lp: &mut Loop, origin: &Rc<Origin>, fetch: Fetch) {
        self.change_host(lp, origin, |host| {
            if let Some(place) = host.waiting.iter().position(|&other| other == fetch) {
                host.waiting.remove(place);
            }
        });
    }

    /// Takes a connection back, unless there is no room for it.
    pub(super) fn check_in(self, lp: &mut Loop, origin: &Rc<Origin>, link: Link) -> bool {
        let has_room = self.pool(lp).is_some_and(|pool| pool.idle < MAX_IDLE);
        if has_room {
            self.change_host(lp, origin, |host| host.idle.push(link));
        }
        has_room
    }

    /// Gives up the place of a connection that has gone, or could not be opened.
    pub(super) fn forget(self, lp: &mut Loop, origin: &Rc<Origin>, link: Option<Link>) {
        self.change_host(lp, origin, |host| {
            host.connections -= 1;
            host.idle.retain(|&other| Some(other) != link);
        });
    }

    /// Waiters are served in the pending phase, when what followed a response has been read.
    fn change_host(self, lp: &mut Loop, origin: &Rc<Origin>, change: impl FnOnce(&mut Host)) {
        let Some(pool) = self.pool(lp) else { return };
        let Some(host) = pool.hosts.get_mut(origin) else { return };
        pool.idle -= host.idle.len();
        change(host);
        pool.idle += host.idle.len();
        if !host.waiting.is_empty() {
            pool.freed.push(Rc::clone(origin));
            lp.queue_pending(self.id);
        } else if host.connections == 0 {
            pool.hosts.remove(origin);
        }
    }

    fn serve_waiters(self, lp: &mut Loop) {
        for origin in self.pool(lp).map(|pool| mem::take(&mut pool.freed)).unwrap_or_default() {
            self.serve(lp, &origin);
        }
    }

    fn serve(self, lp: &mut Loop, origin: &Rc<Origin>) {
        while let Some(pool) = self.pool(lp)
            && let Some(host) = pool.hosts.get_mut(origin)
            && let Some(&fetch) = host.waiting.front()
        {
            if let Some(link) = host.idle.pop() {
                pool.idle -= 1;
                if fetch.record(lp).is_some_and(|record| !record.is_resent) && link.is_usable(lp) {
                    self.withdraw(lp, origin, fetch);
                    link.carry(lp, fetch);
                    continue;
                }
                link.close(lp);
            }
            let Some(pool) = self.pool(lp) else { return };
            let limit = pool.settings.max_connections;
            let host = pool.hosts.get_mut(origin).filter(|host| host.connections < limit);
            let Some(host) = host else { return };
            host.connections += 1;
            host.waiting.pop_front();
            Link::open(lp, self, origin, fetch);
        }
    }

    /// Errors reach the stream's close callback.
    pub(super) fn dial(self, lp: &mut Loop, origin: &Origin) -> Result<Stream, Error> {
        if !origin.is_secure {
            return Ok(Stream::connect(lp, &origin.address, |_, _| {}));
        }
        #[cfg(feature = "tls")]
        if let Some(pool) = self.pool(lp) {
            let connector = match pool.settings.tls.clone() {
                Some(connector) => connector,
                // Loading the platform's roots is slow, so a plain client never does.
                None => {
                    let connector = crate::tls::Connector::new()?;
                    Rc::make_mut(&mut pool.settings).tls.insert(connector).clone()
                }
            };
            return Ok(connector.connect(lp, &origin.address, |_, _| {}));
        }
        Err(Error::new(ErrorKind::Unsupported, "request", origin)
            .detail("it needs the tls feature"))
    }

    fn dismantle(self, lp: &mut Loop) {
        let hosts = lp.object_mut::<Pool>(self.id).map(|pool| mem::take(&mut pool.hosts));
        lp.retire(self.id);
        for host in hosts.unwrap_or_default().into_values() {
            host.idle.into_iter().for_each(|link| link.close(lp));
            host.waiting.into_iter().for_each(|fetch| fetch.fail_as(lp, ErrorKind::Closed));
        }
    }
}
