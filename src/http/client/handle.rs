//! The client's handle.

use std::panic::Location;
use std::rc::Rc;

use http::{Request, Response};

use super::dispatch::Dispatcher;
use super::fetch::{Fetch, Waiter, Watcher};
use super::message::Message;
use super::settings::ClientBuilder;
use crate::extend::{Custom, HandleKind, Role};
use crate::http::Site;
use crate::http::body::Body;
use crate::http::payload::Payload;
use crate::{Error, ErrorKind, Loop, Outcome, handle_verbs};

static CLIENT: HandleKind<Rc<Dispatcher>> = HandleKind::<Rc<Dispatcher>>::new("http client")
    .role(Role::Service)
    .on_close(|lp, client, _| client.get(lp).cloned().into_iter().for_each(|it| it.close(lp)));

/// An HTTP/1.1 client, with a pool of keep-alive connections for each host.
///
/// A response with any status is `Ok`. Redirects are followed only if the builder enables that. A
/// request belongs to the scope that makes it, so cancelling that scope stops the request and
/// closes its connection.
///
/// Just before it reuses a pooled connection, the client checks that the server has not closed it.
/// If the connection still closes before any of the response arrives, the client resends the
/// request once. It does so only if the method is idempotent, the body is not streamed, and the
/// request is not part of an [`at_most_once`](crate::resilience::Call::at_most_once) call.
///
/// The client sends a body without waiting for `100 Continue`. If the server responds with a 2xx
/// before it has the whole request, the client sends the rest, and the response ends only after
/// that. Any other early status stops the upload.
///
/// To receive 1xx responses, use [`on_interim`](super::on_interim). If a request with
/// `Connection: upgrade` gets a 101, the connection is in the response's
/// [`Upgraded`](super::Upgraded) extension.
///
/// Idle connections do not keep the loop alive. Closing the client closes its idle connections and
/// fails the requests that are queued for a connection. Requests in progress complete.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Request, Response, Server};
///
/// let lp = &mut Loop::new()?;
/// let echo = Server::new(|lp, request, responder| {
///     responder.send(lp, Response::new(request.into_body()));
/// });
/// let address = echo.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
///
/// let request = Request::post(format!("http://{address}/")).body("ping")?;
/// Client::new(lp).send(lp, request, |lp, response| {
///     assert_eq!(response?.body(), b"ping");
///     lp.stop();
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Client(Custom<Rc<Dispatcher>>);

handle_verbs!(Client, 0);

impl Client {
    /// Makes a client with the default settings.
    #[track_caller]
    pub fn new(lp: &mut Loop) -> Self {
        Self::start(lp, Location::caller(), Self::builder())
    }

    /// Starts the settings for a client.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::new()
    }

    /// Fetches `url`, and calls `callback` with the whole response.
    #[track_caller]
    pub fn get<R: Outcome>(
        self,
        lp: &mut Loop,
        url: impl AsRef<str>,
        callback: impl FnOnce(&mut Loop, Result<Response<Vec<u8>>, Error>) -> R + 'static,
    ) {
        self.fetch(lp, Message::get(url.as_ref()), Waiter::whole(callback));
    }

    /// Sends `request`, whose URI is absolute, and calls `callback` with the whole response.
    ///
    /// The client writes `Content-Length` or `Transfer-Encoding`, and `Host` if it is missing.
    #[track_caller]
    pub fn send<R: Outcome>(
        self,
        lp: &mut Loop,
        request: Request<impl Payload>,
        callback: impl FnOnce(&mut Loop, Result<Response<Vec<u8>>, Error>) -> R + 'static,
    ) {
        self.fetch(lp, Message::of(request), Waiter::whole(callback));
    }

    /// Like [`send`](Self::send), but calls `callback` as soon as the response's head has arrived.
    /// The [`Body`] occupies the connection until you read it to its end or close it, or its scope
    /// finishes.
    #[track_caller]
    pub fn send_streaming<R: Outcome>(
        self,
        lp: &mut Loop,
        request: Request<impl Payload>,
        callback: impl FnOnce(&mut Loop, Result<Response<Body>, Error>) -> R + 'static,
    ) {
        self.fetch(lp, Message::of(request), Waiter::streamed(callback));
    }

    fn start(lp: &mut Loop, site: Site, settings: ClientBuilder) -> Self {
        Self(CLIENT.open_at(lp, site, Rc::new(Dispatcher::new(site, settings))))
    }

    #[track_caller]
    pub(crate) fn fetch(self, lp: &mut Loop, message: Message, waiter: Waiter) -> Fetch {
        message.lease(lp);
        self.submit(lp, Location::caller(), Rc::new(message), waiter, None)
    }

    pub(super) fn submit(
        self,
        lp: &mut Loop,
        site: Site,
        message: Rc<Message>,
        waiter: Waiter,
        watcher: Option<Rc<dyn Watcher>>,
    ) -> Fetch {
        let fetch = Fetch::open(lp, site, Rc::clone(&message), waiter, watcher);
        match (message.check(lp), self.0.get(lp).cloned()) {
            (Err(error), _) => fetch.fail(lp, error),
            (Ok(origin), Some(dispatcher)) => dispatcher.begin(lp, origin, fetch),
            (Ok(_), None) => {
                let error = message.error(ErrorKind::Closed).detail("the client is closed");
                let error = self.0.explain_closed(lp, error);
                fetch.fail(lp, error);
            }
        }
        fetch
    }
}

impl ClientBuilder {
    /// Makes the client, in the current scope.
    ///
    /// # Errors
    /// If `max_connections` is zero.
    #[track_caller]
    pub fn build(self, lp: &mut Loop) -> Result<Client, Error> {
        if self.max_connections == 0 {
            let error = Error::new(ErrorKind::InvalidInput, "build", "HTTP client");
            return Err(error.detail("max_connections must be at least 1"));
        }
        Ok(Client::start(lp, Location::caller(), self))
    }
}
