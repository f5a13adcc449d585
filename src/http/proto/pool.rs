//! Which request gets which connection.
//!
//! A request is not tied to the connection that is dialled for it. It takes the first that is free.

use std::collections::BTreeMap;
use std::mem;

/// Over all hosts, so that a crawler does not run out of descriptors.
const MAX_IDLE: usize = 1024;

/// Where a request or a connection stands in the pool. They are numbered as they come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

#[derive(Debug, PartialEq)]
pub(crate) enum Answer<Link, Request> {
    Use(Link, Request),
    /// Open a connection, and say that it is [dialling](Pool::add_dial).
    Dial,
    Wait,
}

struct Host<Link, Request> {
    /// In use, idle or dialling.
    connections: usize,
    dialing: BTreeMap<Place, Link>,
    /// The last is the likeliest to be alive, and taking it lets the others expire.
    idle: Vec<(Place, Link)>,
    waiting: BTreeMap<Place, Request>,
    /// A connection in use has gone, and none has finished a request since.
    is_in_doubt: bool,
}

pub(crate) struct Pool<Key, Link, Request> {
    max_connections: usize,
    max_waiting: usize,
    hosts: BTreeMap<Key, Host<Link, Request>>,
    idle: usize,
    last_place: u64,
}

impl<Key: Ord + Clone, Link: Copy, Request: Copy> Pool<Key, Link, Request> {
    pub(crate) fn new(max_connections: usize, max_waiting: usize) -> Self {
        Self { max_connections, max_waiting, hosts: BTreeMap::new(), idle: 0, last_place: 0 }
    }

    fn new_place(&mut self) -> Place {
        self.last_place += 1;
        Place(self.last_place)
    }

    fn change<T>(&mut self, key: &Key, change: impl FnOnce(&mut Host<Link, Request>) -> T) -> T {
        let host = match self.hosts.get_mut(key) {
            Some(host) => host,
            None => self.hosts.entry(key.clone()).or_insert(Host {
                connections: 0,
                dialing: BTreeMap::new(),
                idle: Vec::new(),
                waiting: BTreeMap::new(),
                is_in_doubt: false,
            }),
        };
        self.idle -= host.idle.len();
        let outcome = change(host);
        self.idle += host.idle.len();
        if host.connections == 0 && host.waiting.is_empty() {
            self.hosts.remove(key);
        }
        outcome
    }

    /// Puts a request last in line, unless too many wait for a connection that is in use.
    pub(crate) fn submit(&mut self, key: &Key, request: Request) -> Option<Place> {
        let (place, Self { max_connections, max_waiting, .. }) = (self.new_place(), &*self);
        let most = max_connections.saturating_add(*max_waiting);
        self.change(key, |host| {
            let in_use = host.connections - host.dialing.len() - host.idle.len();
            (in_use + host.waiting.len() < most).then(|| host.waiting.insert(place, request))?;
            Some(place)
        })
    }

    /// Puts a request back where it stood.
    pub(crate) fn resubmit(&mut self, key: &Key, place: Place, request: Request) {
        self.change(key, |host| host.waiting.insert(place, request));
    }

    /// Takes a request out of the line. Gives a dial that nobody needs any more.
    pub(crate) fn withdraw(&mut self, key: &Key, place: Place) -> Option<Link> {
        self.change(key, |host| {
            host.waiting.remove(&place)?;
            let own = host.dialing.range(place..).next().or(host.dialing.last_key_value());
            own.filter(|_| host.dialing.len() > host.waiting.len()).map(|(_, &link)| link)
        })
    }

    /// What can be done for the first in line. After any change, ask until it is to wait.
    pub(crate) fn next(&mut self, key: &Key) -> Answer<Link, Request> {
        let Some(host) = self.hosts.get_mut(key) else { return Answer::Wait };
        if !host.idle.is_empty()
            && let Some((_, request)) = host.waiting.pop_first()
            && let Some((_, link)) = host.idle.pop()
        {
            self.idle -= 1;
            Answer::Use(link, request)
        } else if host.waiting.len() > host.dialing.len() && host.connections < self.max_connections
        {
            Answer::Dial
        } else {
            Answer::Wait
        }
    }

    /// Whether those in line wait only because this side is using all the connections that it may
    /// have, and not because the host is slow to connect or to answer.
    pub(crate) fn is_crowded(&self, key: &Key) -> bool {
        let host = self.hosts.get(key);
        host.is_some_and(|it| !it.waiting.is_empty() && it.dialing.is_empty() && !it.is_in_doubt)
    }

    pub(crate) fn add_dial(&mut self, key: &Key, link: Link) -> Place {
        let place = self.new_place();
        self.change(key, |host| {
            host.connections += 1;
            host.dialing.insert(place, link);
        });
        place
    }

    /// Takes a connection that has just connected, or has finished a request. Returns `false` if
    /// there is no room for it, or no use.
    pub(crate) fn check_in(
        &mut self,
        key: &Key,
        place: Place,
        link: Link,
        keeps_idle: bool,
    ) -> bool {
        let has_room = keeps_idle && self.idle < MAX_IDLE;
        self.change(key, |host| {
            host.is_in_doubt &= host.dialing.remove(&place).is_some();
            let is_wanted = has_room || !host.waiting.is_empty();
            host.idle.extend(is_wanted.then_some((place, link)));
            is_wanted
        })
    }

    /// Forgets a connection. If its dial `has_failed`, this gives the request that is to hear of that:
    /// the first in line, unless that came later or another dial will do for it.
    pub(crate) fn remove(&mut self, key: &Key, place: Place, has_failed: bool) -> Option<Request> {
        self.change(key, |host| {
            host.connections -= 1;
            let was_idle = host.idle.extract_if(.., |it| it.0 == place).count() > 0;
            host.is_in_doubt |= !was_idle;
            host.dialing.remove(&place)?;
            let is_short = has_failed && host.waiting.len() > host.dialing.len();
            host.waiting
                .first_entry()
                .filter(|it| is_short && *it.key() < place)
                .map(|it| it.remove())
        })
    }

    /// For a dial that could not even begin.
    pub(crate) fn take_first(&mut self, key: &Key) -> Option<Request> {
        self.change(key, |host| host.waiting.pop_first()).map(|(_, request)| request)
    }

    pub(crate) fn take_idle(&mut self, key: &Key) -> Vec<Link> {
        self.change(key, |host| mem::take(&mut host.idle)).into_iter().map(|it| it.1).collect()
    }

    /// The dials of a host at which nothing waits or is in use. They would keep the loop alive.
    pub(crate) fn take_needless_dials(&mut self, key: &Key) -> Vec<Link> {
        let is_at_rest = |host: &&mut Host<Link, Request>| {
            host.waiting.is_empty() && host.connections == host.idle.len() + host.dialing.len()
        };
        let dials = self.hosts.get_mut(key).filter(is_at_rest).map(|it| mem::take(&mut it.dialing));
        dials.unwrap_or_default().into_values().collect()
    }

    /// Gives the idle connections, and the requests that no dial is for.
    pub(crate) fn close(&mut self) -> (Vec<Link>, Vec<Request>) {
        let (mut links, mut requests) = (Vec::new(), Vec::new());
        for host in self.hosts.values_mut() {
            links.extend(host.idle.drain(..).map(|(_, link)| link));
            if let Some(&first) = host.waiting.keys().nth(host.dialing.len()) {
                requests.extend(host.waiting.split_off(&first).into_values());
            }
        }
        self.idle = 0;
        (links, requests)
    }
}
