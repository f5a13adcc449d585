//! The body of a server's request, which may be read after that request is over.

use std::any::Any;
use std::iter;
use std::rc::Rc;

use super::REQUEST_BODY;
use super::handle::{Body, kind};
use super::pipe::{Pipe, Reader, Source};
use crate::Loop;
use crate::extend::{HandleKind, Role};
use crate::http::Site;

/// It stays for the work that its handler has started, which may read it after the reply.
static INCOMING: HandleKind<Pipe> = kind(Role::Service);
/// A callback that reads such a body is work too, and ends when the client stops sending.
static READING: HandleKind<()> = HandleKind::new("http body reader").role(Role::Operation);

impl Body {
    /// It keeps `charge` until it has closed.
    pub(in crate::http) fn incoming(
        lp: &mut Loop,
        site: Site,
        remaining: Option<u64>,
        source: Rc<dyn Source>,
        charge: Rc<dyn Any>,
    ) -> Self {
        let (source, _charge) = (Some(source), Some(charge));
        let pipe = Pipe { name: REQUEST_BODY, remaining, source, _charge, ..Pipe::default() };
        Self(INCOMING.open_at(lp, site, pipe))
    }

    /// Whether it is open, and has a reader that means to read it to its end.
    pub(in crate::http) fn has_lasting_reader(self, lp: &Loop) -> bool {
        let may_stop = |pipe: &Pipe| matches!(pipe.reader, Reader::Puller(_));
        self.has_reader(lp) && !self.0.get(lp).is_some_and(may_stop)
    }

    /// No more will come. If it has all come, the work that the handler has left can still read it.
    pub(in crate::http) fn outlast_request(self, lp: &mut Loop) {
        match self.pipe(lp).is_some_and(|pipe| matches!(pipe.end, Some(Ok(())))) {
            true => self.hold_scope(lp),
            false => self.close(lp),
        }
    }

    /// Keeps a scope that has finished from exiting, for as long as a callback waits for the bytes.
    pub(in crate::http) fn hold_scope(self, lp: &mut Loop) {
        let (scope, site) = (self.scope(lp).filter(|it| !it.is_open(lp)), self.0.location(lp));
        let Some(((scope, site), pipe)) = scope.zip(site).zip(self.pipe(lp)) else { return };
        let mut is_awaited = pipe.is_flowing()
            || pipe.is_pulled()
            || matches!(pipe.reader, Reader::Collector { .. });
        let earlier = pipe.reading.take();
        // Between two reads, nothing here would keep it for a future that runs elsewhere.
        if let Reader::Puller(reader) = pipe.reader
            && reader.is_open(lp)
            && !iter::successors(Some(reader), |it| it.parent(lp)).any(|it| it == scope)
        {
            self.move_to(lp, reader);
            is_awaited = false;
        }
        if is_awaited {
            let reading = earlier.or_else(|| scope.enter(lp, |lp| READING.open_at(lp, site, ())));
            self.pipe(lp).into_iter().for_each(|pipe| pipe.reading = reading);
        } else {
            earlier.into_iter().for_each(|reading| reading.close(lp));
        }
    }
}
