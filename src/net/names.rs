//! Turning host names into addresses.

use std::io;
use std::net::IpAddr;
use std::rc::Rc;

use crate::error::{Error, ErrorKind};
use crate::handles::Callback;
use crate::runtime::{CallResult, Kind, Loop, Operation, Outcome, Role};
use crate::sys;
use crate::work::Pool;

static LOOKUP: Kind = Kind::new("lookup", Role::Operation);

type Found = Result<Vec<IpAddr>, Error>;
type Resolver = Rc<dyn Fn(&mut Loop, &str, Callback<io::Result<Vec<IpAddr>>>) -> CallResult>;

#[derive(Default)]
struct CustomResolver(Option<Resolver>);

impl Loop {
    /// Looks up a host's addresses with the system's resolver, on the [name pool](Pool::for_names).
    /// The result has at least one address, and is in the system's order of preference. The error
    /// is [`ErrorKind::NotFound`] if the name has no address, and [`ErrorKind::TryAgain`] for a
    /// temporary failure.
    ///
    /// ```
    /// let lp = &mut phaseloop::Loop::new()?;
    /// lp.lookup("localhost", |_, found| assert!(found.unwrap()[0].is_loopback()));
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn lookup<R: Outcome>(
        &mut self,
        host: &str,
        callback: impl FnOnce(&mut Loop, Result<Vec<IpAddr>, Error>) -> R + 'static,
    ) {
        let host = host.trim().to_ascii_lowercase();
        match (host.parse(), self.singleton::<CustomResolver>().0.clone()) {
            (Ok(address), _) => {
                Operation::new(self, &LOOKUP, callback).answer_later(self, Ok(vec![address]))
            }
            (Err(_), Some(resolver)) => ask_custom(self, resolver, host, callback),
            (Err(_), None) => ask_system(self, host, callback),
        }
    }

    /// Replaces the resolver of [`lookup`](Self::lookup) and
    /// [`Stream::connect`](crate::Stream::connect).
    ///
    /// `resolver` runs in the scope of the lookup. It gets the name in lower case, and a
    /// [`Callback`] that it can call now or later, so a test can make a lookup slow or make it
    /// fail. To produce [`ErrorKind::TryAgain`], answer with [`io::ErrorKind::WouldBlock`].
    ///
    /// ```
    /// use std::net::Ipv4Addr;
    ///
    /// let lp = &mut phaseloop::Loop::new()?;
    /// lp.set_resolver(|lp, _host, answer| answer.call(lp, Ok(vec![Ipv4Addr::LOCALHOST.into()])));
    /// lp.lookup("db.test", |_, found| assert_eq!(found.unwrap(), [Ipv4Addr::LOCALHOST]));
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    pub fn set_resolver<R: Outcome>(
        &mut self,
        resolver: impl Fn(&mut Loop, &str, Callback<io::Result<Vec<IpAddr>>>) -> R + 'static,
    ) {
        let resolver: Resolver =
            Rc::new(move |lp, host, answer| resolver(lp, host, answer).into_result());
        self.singleton::<CustomResolver>().0 = Some(resolver);
    }
}

fn tidy(host: &str, found: io::Result<Vec<IpAddr>>) -> Found {
    let found = found.map_err(|error| {
        let may_pass = error.kind() == io::ErrorKind::WouldBlock;
        let error = Error::io("look up", format_args!("{host:?}"), error);
        if may_pass { error.with_kind(ErrorKind::TryAgain) } else { error }
    })?;
    let mut addresses = Vec::new();
    for address in found {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    if addresses.is_empty() {
        Err(Error::new(ErrorKind::NotFound, "look up", format_args!("{host:?}")))
    } else {
        Ok(addresses)
    }
}

#[track_caller]
fn ask_system<R: Outcome>(
    lp: &mut Loop,
    host: String,
    callback: impl FnOnce(&mut Loop, Found) -> R + 'static,
) {
    let name = host.clone();
    let resolve = move |_: &_| sys::resolve(&name);
    #[cfg(feature = "sim")]
    let resolve = super::Directory::in_place_of(lp, &host, resolve);
    Pool::for_names(lp).run(lp, resolve, move |lp, found| {
        let found = found.map_err(|error| error.about("look up", format_args!("{host:?}")));
        callback(lp, found.and_then(|found| tidy(&host, found)))
    });
}

#[track_caller]
fn ask_custom<R: Outcome>(
    lp: &mut Loop,
    resolver: Resolver,
    host: String,
    callback: impl FnOnce(&mut Loop, Found) -> R + 'static,
) {
    let name = host.clone();
    let answer = Callback::new(lp, move |lp, found| callback(lp, tidy(&name, found)));
    lp.next_tick(move |lp| resolver(lp, &host, answer));
}
