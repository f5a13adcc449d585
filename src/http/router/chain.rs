//! Handlers, and middleware around them.

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::rc::Rc;

use derive_where::derive_where;
use http::Request;

use crate::http::{Responder, Site};
use crate::{Failure, Loop, Outcome};

type Handler<B> = dyn FnMut(&mut Loop, Request<B>, Responder) -> Result<(), Failure>;
type Around<B> = dyn FnMut(&mut Loop, Request<B>, Responder, Next<B>) -> Result<(), Failure>;

enum Step<B> {
    Handler(Box<RefCell<Handler<B>>>),
    Middleware(Middleware<B>, Next<B>),
}

#[derive_where(Clone)]
pub(super) struct Middleware<B>(Site, Rc<RefCell<Around<B>>>);

impl<B: 'static> Middleware<B> {
    #[track_caller]
    pub(super) fn new<R: Outcome>(
        mut call: impl FnMut(&mut Loop, Request<B>, Responder, Next<B>) -> R + 'static,
    ) -> Self {
        let call = move |lp: &mut Loop, request, responder, next| {
            call(lp, request, responder, next).into_result()
        };
        Self(Location::caller(), Rc::new(RefCell::new(call)))
    }

    pub(super) fn around(&self, next: Next<B>) -> Next<B> {
        Next(self.0, Rc::new(Step::Middleware(self.clone(), next)))
    }
}

/// What comes after a piece of middleware: more of it, and in the end the handler.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Next, Request, Responder, Router, StatusCode};
///
/// fn staff_only(lp: &mut Loop, request: Request<Vec<u8>>, responder: Responder, next: Next) {
///     match request.headers().get("x-role").is_some_and(|role| role == "staff") {
///         true => next.run(lp, request, responder),
///         false => responder.text(lp, StatusCode::FORBIDDEN, "staff only"),
///     }
/// }
///
/// let router = Router::new().wrap(staff_only);
/// ```
#[derive_where(Clone)]
pub struct Next<B = Vec<u8>>(Site, Rc<Step<B>>);

impl<B: 'static> Next<B> {
    #[track_caller]
    pub(super) fn new<R: Outcome>(
        mut handler: impl FnMut(&mut Loop, Request<B>, Responder) -> R + 'static,
    ) -> Self {
        let call =
            move |lp: &mut Loop, request, responder| handler(lp, request, responder).into_result();
        Self(Location::caller(), Rc::new(Step::Handler(Box::new(RefCell::new(call)))))
    }

    /// Passes the request to the next middleware or to the handler. Middleware that has to wait for
    /// something can keep its arguments, and call this from a later callback or a future.
    ///
    /// The next step always runs in the request's scope, and if the step fails, that scope fails.
    /// If the scope has already exited, nothing runs.
    pub fn run(&self, lp: &mut Loop, request: Request<B>, responder: Responder) {
        responder.scope().run_at(lp, self.0, |lp| {
            match &*self.1 {
                Step::Handler(call) if let Ok(mut call) = call.try_borrow_mut() => {
                    return call(lp, request, responder);
                }
                Step::Middleware(it, next) if let Ok(mut call) = it.1.try_borrow_mut() => {
                    return call(lp, request, responder, next.clone());
                }
                _ => {}
            }
            // It is running already, as when one request's reply lets the next out of a queue.
            let this = self.clone();
            lp.next_tick(move |lp| this.run(lp, request, responder));
            Ok(())
        });
    }

    pub(super) fn site(&self) -> Site {
        self.0
    }
}

impl<B> fmt::Debug for Next<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Next").field(&self.0).finish()
    }
}
