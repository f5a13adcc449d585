//! HTTP for futures: async handlers, requests and bodies.

use std::future::pending;
use std::panic::Location;
use std::rc::Rc;

use super::Task;
use crate::error::Error;
use crate::failure::Failure;
use crate::http::{
    Body, BodyWriter, Client, Outgoing, Payload, Request, Responder, Response, Server, Waiter,
};
use crate::runtime::Loop;

impl Server {
    /// Like [`new`](Self::new), for a handler that is an async closure and returns its response.
    ///
    /// Each request runs as a [future](Loop::spawn) in the request's scope, so it goes on if the
    /// client leaves, unless its own scope is [unreferenced](crate::Scope::unref). That scope stays
    /// open until the reply has ended, for the intervals and futures that write a streamed body.
    ///
    /// An `Err` is reported, and answered as that of a callback is. The request's extensions hold an
    /// [`Interim`](crate::http::Interim) and, over TCP, the client's
    /// [`SocketAddr`](std::net::SocketAddr).
    ///
    /// ```
    /// use phaseloop::Loop;
    /// use phaseloop::http::{Client, Response, Server};
    /// use std::time::Duration;
    ///
    /// let lp = &mut Loop::builder().propagate_panics(true).build()?;
    /// let server = Server::new_async(async |task, request| {
    ///     task.sleep(Duration::from_millis(1)).await;
    ///     Ok(Response::new(format!("You asked for {}", request.uri())))
    /// });
    /// let address = server.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
    ///
    /// let client = Client::new(lp);
    /// lp.spawn(async move |task| {
    ///     let response = task.get(client, format!("http://{address}/tea")).await?;
    ///     assert_eq!(response.body(), b"You asked for /tea");
    ///     task.with(|lp| lp.stop()).await;
    ///     Ok(())
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn new_async<P: Payload + 'static>(
        handler: impl AsyncFn(&Task, Request<Vec<u8>>) -> Result<Response<P>, Failure> + 'static,
    ) -> Self {
        Self::new(spawning(handler))
    }

    /// Like [`new_async`](Self::new_async), and calls `handler` as soon as a request's head has
    /// arrived, as [`streaming`](Self::streaming) does.
    #[track_caller]
    pub fn streaming_async<P: Payload + 'static>(
        handler: impl AsyncFn(&Task, Request<Body>) -> Result<Response<P>, Failure> + 'static,
    ) -> Self {
        Self::streaming(spawning(handler))
    }
}

#[track_caller]
pub(super) fn spawning<B: 'static, P: Payload + 'static>(
    handler: impl AsyncFn(&Task, Request<B>) -> Result<Response<P>, Failure> + 'static,
) -> impl FnMut(&mut Loop, Request<B>, Responder) + 'static {
    let (site, handler) = (Location::caller(), Rc::new(handler));
    move |lp, mut request, responder| {
        let (handler, extensions) = (Rc::clone(&handler), request.extensions_mut());
        extensions.insert(responder.interim());
        responder.peer_addr(lp).into_iter().for_each(|peer| _ = extensions.insert(peer));
        let answer = async move |task: &Task| {
            let response = handler(task, request).await?;
            // Its scope now lasts as long as the request, for the sake of a streamed body. The
            // pause lets the futures that it has spawned begin.
            task.pause().await;
            task.reach(|lp| {
                lp.scope().unref(lp);
                responder.send(lp, response);
            })
            .await;
            pending::<Result<(), Failure>>().await
        };
        lp.spawn_at(site, answer, None);
    }
}

impl Task {
    /// Awaits [`Client::get`]. It needs the `http` feature.
    #[track_caller]
    pub fn get(
        &self,
        client: Client,
        url: impl AsRef<str>,
    ) -> impl Future<Output = Result<Response<Vec<u8>>, Error>> {
        self.wait_or_undo(
            move |lp, resume| client.fetch(lp, Outgoing::get(url.as_ref()), Waiter::whole(resume)),
            |lp, fetch| fetch.cancel(lp),
        )
    }

    /// Awaits [`Client::send`]. For a request under a policy, [`start`](Self::start) a
    /// [`Client::call`]. It needs the `http` feature.
    #[track_caller]
    pub fn send(
        &self,
        client: Client,
        request: Request<impl Payload>,
    ) -> impl Future<Output = Result<Response<Vec<u8>>, Error>> {
        self.wait_or_undo(
            move |lp, resume| client.fetch(lp, Outgoing::of(request), Waiter::whole(resume)),
            |lp, fetch| fetch.cancel(lp),
        )
    }

    /// Awaits [`Client::send_streaming`]. It needs the `http` feature.
    #[track_caller]
    pub fn send_streaming(
        &self,
        client: Client,
        request: Request<impl Payload>,
    ) -> impl Future<Output = Result<Response<Body>, Error>> {
        self.wait_or_undo(
            move |lp, resume| client.fetch(lp, Outgoing::of(request), Waiter::streamed(resume)),
            |lp, fetch| fetch.cancel(lp),
        )
    }

    /// Awaits [`Body::read`]. It needs the `http` feature.
    #[track_caller]
    pub fn read_body(&self, body: Body) -> impl Future<Output = Result<Option<Vec<u8>>, Error>> {
        self.wait_or_undo(
            move |lp, resume| body.read(lp, resume),
            move |lp, ()| body.stop_reading(lp),
        )
    }

    /// Awaits [`Body::collect`]. It needs the `http` feature.
    #[track_caller]
    pub fn collect(
        &self,
        body: Body,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<u8>, Error>> {
        self.wait_or_undo(
            move |lp, resume| body.collect(lp, limit, resume),
            move |lp, ()| body.stop_reading(lp),
        )
    }

    /// Awaits [`BodyWriter::write_then`]. If the body's reader has gone and the future returns that
    /// error, nothing is reported. It needs the `http` feature.
    #[track_caller]
    pub fn write_body(
        &self,
        writer: &BodyWriter,
        bytes: impl AsRef<[u8]>,
    ) -> impl Future<Output = Result<(), Error>> {
        let written = self.wait_for(|lp, resume| writer.write_then(lp, bytes, resume));
        self.excusing(written, |lp, _| writer.is_closed(lp))
    }

    /// Awaits [`EventStream::send_then`](crate::http::EventStream::send_then). If the stream has closed and
    /// the future returns that error, nothing is reported. It needs the `sse` feature.
    #[cfg(feature = "sse")]
    #[track_caller]
    pub fn send_event(
        &self,
        events: crate::http::EventStream,
        event: impl Into<crate::http::Event>,
    ) -> impl Future<Output = Result<(), Error>> {
        let sent = self.wait_for(move |lp, resume| events.send_then(lp, event, resume));
        self.excusing(sent, |_, _| true)
    }

    /// Awaits `operation`. If its error only says that the peer has gone, returning it is no failure.
    pub(super) async fn excusing<T>(
        &self,
        operation: impl Future<Output = Result<T, Error>>,
        is_departure: impl FnOnce(&Loop, &Error) -> bool,
    ) -> Result<T, Error> {
        operation.await.inspect_err(|error| {
            if self.lp(|lp| is_departure(lp, error)) {
                self.0.reads.borrow_mut().peer_gone = Some(error.clone());
            }
        })
    }
}
