//! The user's handler, and how a request of either protocol is given to it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use derive_where::derive_where;
use http::Request;

use super::responder::Responder;
use super::service::Service;
use crate::http::DEADLINE_HEADER;
use crate::http::body::Body;
use crate::http::proto::wire::parse_decimal;
use crate::{Failure, Loop, Outcome};

/// It joins the head and the body itself, which spares the request a few moves.
type Call<B> = dyn FnMut(&mut Loop, Box<Request<()>>, B, Responder) -> Result<(), Failure>;

#[derive(Clone)]
pub(super) enum Handler {
    Whole(Shared<Vec<u8>>),
    Streaming(Shared<Body>),
}

#[derive_where(Clone)]
pub(super) struct Shared<B>(Rc<RefCell<Call<B>>>);

impl<B> Shared<B> {
    pub(super) fn new<R: Outcome>(
        mut handler: impl FnMut(&mut Loop, Request<B>, Responder) -> R + 'static,
    ) -> Self {
        Self(Rc::new(RefCell::new(
            move |lp: &mut Loop, head: Box<Request<()>>, body, responder| {
                handler(lp, head.map(|()| body), responder).into_result()
            },
        )))
    }

    /// Calls it in the request's scope, in which `body` runs first.
    #[inline]
    pub(super) fn call(
        &self,
        lp: &mut Loop,
        service: &Service,
        request: Box<Request<()>>,
        body: impl FnOnce(&mut Loop) -> B,
        responder: Responder,
    ) {
        let scope = responder.scope();
        if service.adopts_deadline
            && let Some(value) = request.headers().get(DEADLINE_HEADER)
            && let Some(millis) = parse_decimal(value.as_bytes())
        {
            scope.set_deadline(lp, lp.now() + Duration::from_millis(millis));
        }
        scope.run_at(lp, service.site, |lp| {
            let body = body(lp);
            self.0.borrow_mut()(lp, request, body, responder)
        });
    }
}
