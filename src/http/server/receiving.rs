//! Taking a connection's input, and handing each request to the handler.

use std::rc::Rc;

use http::{HeaderMap, Request, StatusCode};

use super::budget::{Charges, OVERLOADED};
use super::connection::Connection;
use super::exchange::{Carrier, Exchange};
use super::handler::{Handler, Shared};
use super::responder::{Responder, Via};
use super::service::Service;
use crate::extend::HandleKind;
use crate::http::body::Body;
use crate::http::payload::Trailers;
use crate::http::proto::server::{Event, ServerSide};
use crate::http::proto::wire::{BYTES_PER_FIELD, Framing, size_of_fields};
use crate::{Decoded, Decoder, Loop, Stream};

static CONNECTION: HandleKind<Rc<Connection>> =
    HandleKind::<Rc<Connection>>::new("http connection")
        .on_wake(|lp, it| Connection::with(lp, it, |lp, it| it.settle(lp)))
        .on_alarm(|lp, it| Connection::with(lp, it, |lp, it| it.time_out(lp)))
        .on_ready(|lp, it| Connection::with(lp, it, |lp, it| it.hand_over(lp)))
        .on_shutdown(|lp, it| {
            Connection::with(lp, it, |lp, it| {
                it.machine.borrow_mut().begin_draining();
                it.settle(lp);
            });
        })
        .on_request_failure(|lp, it, request, failure| {
            it.get(lp).is_some_and(|it| it.note_failure(request, failure))
        })
        .on_request_lost(|lp, it, request| {
            Connection::with(lp, it, |lp, it| it.abandon(lp, request))
        })
        .on_close(|lp, it, _| Connection::with(lp, it, |lp, it| it.dismantle(lp)));

struct Events(Rc<Connection>);

impl Decoder for Events {
    type Message<'a> = Event<'a>;

    #[inline]
    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<Event<'a>> {
        Ok(self.0.machine.borrow_mut().read(input, &self.0.service.limits))
    }

    /// The protocol hears of the end afterwards, and knows what is missing.
    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Decoded<Event<'a>> {
        self.decode(input)
    }

    /// The protocol has limits of its own.
    fn limit(&self) -> usize {
        usize::MAX
    }
}

/// The current scope is the connection's own.
pub(super) fn serve(lp: &mut Loop, service: Rc<Service>, handler: Handler, stream: Stream) {
    let (scope, site) = (lp.scope(), service.site);
    if !scope.is_open(lp) {
        return stream.close(lp);
    }
    let this = Rc::new(Connection::new(service, stream, scope));
    this.handle.get_or_init(|| CONNECTION.open_at(lp, site, Rc::clone(&this)));
    stream.set_auto_pause(lp, false);
    stream.on_end(lp, this.later(Connection::reach_end));
    this.settle(lp);
    stream.on_message(lp, Events(Rc::clone(&this)), move |lp, event| {
        #[cfg(feature = "http2")]
        if let Event::Preface = event {
            this.handle().take(lp);
            return super::http2::serve(lp, Rc::clone(&this.service), handler.clone(), this.stream);
        }
        this.is_receiving.set(true);
        this.receive(lp, &handler, event);
        this.is_receiving.set(false);
        this.settle(lp);
    });
}

impl Connection {
    #[inline]
    fn receive(self: &Rc<Self>, lp: &mut Loop, handler: &Handler, event: Event) {
        match event {
            Event::Head(..) if self.service.is_short_of(0) => self.refuse(lp, OVERLOADED),
            Event::Head(request, length, framing) => {
                let size = length + BYTES_PER_FIELD * request.headers().len();
                match handler {
                    Handler::Whole(handler) if framing == Framing::Length(0) => {
                        self.dispatch(lp, handler, request, self.charge_for(size), |_| Vec::new());
                    }
                    _ => self.begin_body(lp, handler, request, size, framing),
                }
            }
            Event::Data(data) => _ = self.take_data(lp, data),
            Event::End(data, trailers) => {
                if self.take_data(lp, data) {
                    self.end_body(lp, handler, trailers);
                }
            }
            Event::Flaw(flaw) => self.refuse(lp, flaw),
            Event::Pending => {
                if self.machine.borrow().is_reading_head() && self.service.is_short_of(0) {
                    self.refuse(lp, OVERLOADED);
                }
            }
            Event::Preface => unreachable!("HTTP/2 has taken the connection"),
            Event::Early(bytes) => {
                self.edit(|it| it.upgrade.iter_mut().for_each(|it| it.2.extend_from_slice(bytes)));
            }
        }
    }

    #[inline(never)]
    fn begin_body(
        self: &Rc<Self>,
        lp: &mut Loop,
        handler: &Handler,
        request: Box<Request<()>>,
        size: usize,
        framing: Framing,
    ) {
        let Handler::Streaming(handler) = handler else {
            self.edit(|extras| extras.arriving = Some((request.map(|()| Vec::new()), size)));
            return self.emit(lp, ServerSide::write_continue);
        };
        let body_charge = Rc::new(self.service.total.charge(0));
        let charges = (self.service.total.charge(size), Some(Rc::clone(&body_charge)));
        self.dispatch(lp, handler, request, charges, |lp| {
            let (source, charge) = (Rc::clone(self), Rc::clone(&body_charge));
            let body = Body::incoming(lp, self.service.site, framing.length(), source, charge);
            self.edit(|extras| (extras.body, extras.body_charge) = (Some(body), Some(body_charge)));
            if framing == Framing::Length(0) {
                body.end(lp, Ok(()));
            }
            body
        });
    }

    /// Returns whether the request goes on.
    #[inline(never)]
    fn take_data(&self, lp: &mut Loop, data: &[u8]) -> bool {
        let to_come = self.machine.borrow().announced();
        let has_room = match self.peek(|extras| extras.body) {
            // What passes straight through takes no room.
            Some(body) if body.held_bytes(lp) > Some(0) && self.service.is_short_of(data.len()) => {
                false
            }
            Some(body) => {
                body.push(lp, data);
                true
            }
            None => (self.extras.borrow_mut().as_mut().and_then(|it| it.arriving.as_mut()))
                .is_none_or(|(request, _)| self.service.append(request.body_mut(), data, to_come)),
        };
        if !has_room {
            self.refuse(lp, OVERLOADED);
        }
        has_room
    }

    #[inline(never)]
    fn end_body(&self, lp: &mut Loop, handler: &Handler, trailers: Option<Box<HeaderMap>>) {
        if let Some(body) = self.peek(|extras| extras.body) {
            body.set_trailers(lp, trailers);
            body.end(lp, Ok(()));
        } else if let Handler::Whole(handler) = handler
            && let Some((request, size)) = self.extras.take().and_then(|extras| extras.arriving)
        {
            let (mut head, bytes) = request.into_parts();
            let size = size + bytes.len() + trailers.as_deref().map_or(0, size_of_fields);
            trailers.into_iter().for_each(|fields| _ = head.extensions.insert(Trailers(*fields)));
            self.measure(lp);
            self.dispatch(
                lp,
                handler,
                Request::from_parts(head, ()).into(),
                self.charge_for(size),
                |_| bytes,
            );
        }
    }

    #[inline]
    fn charge_for(&self, size: usize) -> Charges {
        (self.service.total.charge(size), None)
    }

    /// Calls the handler in a new scope, in which `body` runs first.
    #[inline]
    fn dispatch<B>(
        &self,
        lp: &mut Loop,
        handler: &Shared<B>,
        request: Box<Request<()>>,
        charges: Charges,
        body: impl FnOnce(&mut Loop) -> B,
    ) {
        let (handle, service) = (self.handle(), &self.service);
        let Some((scope, token)) = handle.open_request(lp) else {
            return self.give_up(lp, &StatusCode::SERVICE_UNAVAILABLE.into());
        };
        self.exchange.replace(Some(Exchange::new(scope)));
        let responder = Responder::new(Via::Http1(handle), scope, token, charges);
        handler.call(lp, service, request, body, responder);
    }
}
