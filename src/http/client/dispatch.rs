//! Doing what the pool answers: pairing requests with connections, and dialling more.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use super::fetch::{Fetch, Holder};
use super::link::{self, Link, OnConnect, Report};
use super::message::Message;
use super::settings::ClientBuilder;
use crate::http::Site;
use crate::http::proto::pool::{Answer, Place, Pool};
use crate::http::proto::request::Origin;
use crate::{Error, ErrorKind, Loop, Stream};

/// What is behind a client. Its connections share it, so requests can finish after it has closed.
pub(super) struct Dispatcher {
    site: Site,
    pub(super) settings: Rc<ClientBuilder>,
    pool: RefCell<Pool<Origin, link::Handle, Fetch>>,
    is_open: Cell<bool>,
    /// Loading the platform's roots is slow, so a plain client never does.
    #[cfg(feature = "tls")]
    default_tls: RefCell<Option<crate::tls::Connector>>,
}

type Dial = Box<dyn FnOnce(&mut Loop, OnConnect) -> Stream>;

impl Dispatcher {
    pub(super) fn new(site: Site, settings: ClientBuilder) -> Self {
        Self {
            site,
            pool: Pool::new(settings.max_connections, settings.max_waiting).into(),
            settings: Rc::new(settings),
            is_open: true.into(),
            #[cfg(feature = "tls")]
            default_tls: None.into(),
        }
    }

    pub(super) fn submit(self: &Rc<Self>, lp: &mut Loop, origin: &Origin, fetch: Fetch) {
        let Some(record) = fetch.record(lp) else { return };
        let has_deadline = record.deadline.is_some();
        let Some(place) = self.pool.borrow_mut().submit(origin, fetch) else {
            let why = format!("{} wait for a connection", self.settings.max_waiting);
            return fetch.fail(lp, Error::new(ErrorKind::QueueFull, "request", "").detail(why));
        };
        (record.place, record.holder) = (place, Some(Rc::clone(self) as _));
        if !has_deadline && self.settings.timeout != Duration::MAX {
            fetch.set_deadline(lp, lp.read_clock() + self.settings.timeout);
        }
        self.serve(lp, origin);
        if self.pool.borrow().is_crowded(origin) {
            fetch.note_held_up(lp, true);
        }
    }

    fn serve(self: &Rc<Self>, lp: &mut Loop, origin: &Origin) {
        loop {
            let answer = self.pool.borrow_mut().next(origin);
            match answer {
                Answer::Use(link, fetch) => Link::with(lp, link, |link, lp| link.carry(lp, fetch)),
                Answer::Dial => {
                    if let Err(error) = self.dial(lp, origin) {
                        let first = self.pool.borrow_mut().take_first(origin);
                        first.into_iter().for_each(|fetch| fetch.fail(lp, error.clone()));
                    }
                }
                Answer::Wait => return,
            }
        }
    }

    fn dial(self: &Rc<Self>, lp: &mut Loop, origin: &Origin) -> Result<(), Error> {
        let (dial, place) = (self.way_to(origin)?, Rc::new(Cell::new(Place::default())));
        let (this, host, own_place) = (Rc::clone(self), origin.clone(), Rc::clone(&place));
        let report =
            move |lp: &mut Loop, link, report| this.hear(lp, &host, own_place.get(), link, report);
        let settings = Rc::clone(&self.settings);
        let link = lp.shared(|lp| Link::open(lp, self.site, settings, dial, Box::new(report)));
        let link = link.ok_or_else(|| {
            Error::new(ErrorKind::Closed, "connect", "").detail("the loop is stopping")
        })?;
        place.set(self.pool.borrow_mut().add_dial(origin, link));
        Ok(())
    }

    fn way_to(&self, origin: &Origin) -> Result<Dial, Error> {
        let address = origin.address();
        if !origin.is_secure {
            return Ok(Box::new(|lp, then| Stream::connect(lp, address, then)));
        }
        #[cfg(feature = "tls")]
        {
            let known = self.settings.tls.clone().or(self.default_tls.take());
            let connector = known.map_or_else(crate::tls::Connector::new, Ok)?;
            self.default_tls.replace(Some(connector.clone()));
            Ok(Box::new(move |lp, then| connector.connect(lp, address, then)))
        }
        #[cfg(not(feature = "tls"))]
        Err(Error::new(ErrorKind::Unsupported, "request", "").detail("it needs the tls feature"))
    }

    fn hear(
        self: &Rc<Self>,
        lp: &mut Loop,
        origin: &Origin,
        place: Place,
        link: link::Handle,
        report: Report,
    ) {
        let mut pool = self.pool.borrow_mut();
        let mut unwanted = Vec::new();
        match report {
            Report::Free if pool.check_in(origin, place, link, self.is_open.get()) => {}
            Report::Free => unwanted.push(link),
            Report::Gone(error) => {
                if let Some((fetch, error)) = pool.remove(origin, place, error.is_some()).zip(error)
                {
                    fetch.note_held_up(lp, false);
                    fetch.fail(lp, error);
                }
            }
            Report::Returned { fetch, was_sent } => {
                pool.remove(origin, place, false);
                if let Some(record) = fetch.record(lp) {
                    record.holder = Some(Rc::clone(self) as _);
                    record.is_resent |= was_sent;
                    pool.resubmit(origin, record.place, fetch);
                }
                if was_sent {
                    unwanted = pool.take_idle(origin);
                }
            }
        }
        drop(pool);
        close_all(lp, unwanted);
        self.serve(lp, origin);
        let needless = self.pool.borrow_mut().take_needless_dials(origin);
        close_all(lp, needless);
    }

    pub(super) fn close(&self, lp: &mut Loop) {
        self.is_open.set(false);
        let (idle, waiting) = self.pool.borrow_mut().close();
        for fetch in waiting {
            fetch.fail(lp, Error::new(ErrorKind::Closed, "request", ""));
        }
        close_all(lp, idle);
    }
}

fn close_all(lp: &mut Loop, links: impl IntoIterator<Item = link::Handle>) {
    links.into_iter().for_each(|link| Link::with(lp, link, |link, lp| link.close(lp)));
}

impl Holder for Dispatcher {
    fn release(self: Rc<Self>, lp: &mut Loop, message: &Message, place: Place) {
        let dial =
            message.origin().and_then(|origin| self.pool.borrow_mut().withdraw(origin, place));
        close_all(lp, dial);
    }
}
