//! Describing the routes.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::{fmt, mem};

use http::{Method, Request, StatusCode};

use super::chain::{Middleware, Next};
use super::table::{Claim, Route, Table};
use crate::http::{Body, Responder, Server, Trailers};
use crate::{Error, Loop, Outcome};

/// Gives each request to the handler for its method and path. It needs the `router` feature.
///
/// In a path, `{name}` matches one segment and `{*name}` matches the remainder, which must not be
/// empty. [`param`](crate::http::RequestExt::param) reads their values. A fixed segment takes
/// priority over `{name}`, and `{name}` over `{*name}`. Paths are compared after percent-decoding,
/// and a trailing slash is significant.
///
/// A `GET` route also handles `HEAD`, unless the path has a `HEAD` route. A path that has routes
/// only for other methods gets 405 with an `Allow` header. An unknown path gets 404.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, RequestExt, Router, StatusCode};
///
/// let lp = &mut Loop::new()?;
/// let users = Router::new().get("/{id}", |lp, request, responder| {
///     let id: u32 = request.param("id")?;
///     responder.text(lp, StatusCode::OK, format!("user {id}"));
///     Ok(())
/// });
/// let server = Router::new().nest("/users", users).into_server()?;
/// let address = server.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
///
/// Client::new(lp).get(lp, format!("http://{address}/users/7"), |lp, response| {
///     assert_eq!(response.unwrap().body(), b"user 7");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[must_use = "a router does nothing until `into_server`"]
pub struct Router<B = Vec<u8>> {
    routes: Vec<Route<B>>,
    /// Where the routes of the latest call begin.
    latest: usize,
    /// From the outside in.
    middleware: Vec<Middleware<B>>,
    /// For its files at `/`, which have been through its middleware by the time that they need this.
    fallback: Rc<OnceCell<Next<B>>>,
}

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("Adds a [route](Self::route) for `", stringify!($method), "`.")]
        #[track_caller]
        pub fn $name<R: Outcome>(
            self,
            path: &str,
            handler: impl FnMut(&mut Loop, Request<B>, Responder) -> R + 'static,
        ) -> Self {
            self.route(Method::$method, path, handler)
        }
    )*};
}

impl Router {
    /// A router whose handlers get whole bodies, as those of [`Server::new`] do.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the server, whose limits can then be set.
    ///
    /// # Errors
    /// If a path is malformed, or two routes claim the same requests. It names the line.
    #[track_caller]
    pub fn into_server(self) -> Result<Server, Error> {
        let table = Table::new(self.into_routes())?;
        Ok(Server::new(move |lp, request, responder| table.dispatch(lp, request, responder)))
    }

    /// Lets this router be [nested](Router::nest) in a [streaming](Router::streaming) one. Each request's
    /// body is collected before this router's middleware runs, and more than `limit` bytes gets 413.
    #[track_caller]
    pub fn collecting(self, limit: usize) -> Router<Body> {
        let convert = |route: Route<_>| route.convert(|next| collector(limit, next));
        Router {
            routes: self.into_routes().into_iter().map(convert).collect(),
            ..Router::default()
        }
    }
}

fn collector(limit: usize, next: Next) -> Next<Body> {
    Next::new(move |lp, request: Request<Body>, responder| {
        let (next, (mut head, body)) = (next.clone(), request.into_parts());
        let trailers = Rc::new(Cell::new(None));
        let found = Rc::clone(&trailers);
        body.on_trailers(lp, move |_, fields| found.set(Some(Trailers(fields))));
        body.collect(lp, limit, move |lp, bytes| {
            trailers.take().into_iter().for_each(|it| _ = head.extensions.insert(it));
            match bytes {
                Ok(bytes) => next.run(lp, Request::from_parts(head, bytes), responder),
                // For any other error, the server has answered already.
                Err(_) => {
                    responder.text(lp, StatusCode::PAYLOAD_TOO_LARGE, "the body is too large\n")
                }
            }
        });
    })
}

impl Router<Body> {
    /// A router whose handlers get streamed bodies, as those of [`Server::streaming`] do.
    pub fn streaming() -> Self {
        Self::default()
    }

    /// Makes the server, whose limits can then be set.
    ///
    /// # Errors
    /// If a path is malformed, or two routes claim the same requests. It names the line.
    #[track_caller]
    pub fn into_server(self) -> Result<Server, Error> {
        let table = Table::new(self.into_routes())?;
        Ok(Server::streaming(move |lp, request, responder| table.dispatch(lp, request, responder)))
    }
}

impl<B: 'static> Router<B> {
    /// Has `handler` answer the requests for `path` that have this method.
    #[track_caller]
    pub fn route<R: Outcome>(
        self,
        method: Method,
        path: &str,
        handler: impl FnMut(&mut Loop, Request<B>, Responder) -> R + 'static,
    ) -> Self {
        self.add([Route::new(Claim::Method(method), path, Next::new(handler))])
    }

    methods!(get GET, post POST, put PUT, patch PATCH, delete DELETE);

    /// Has `handler` answer the requests for `path` whose method has no route there.
    #[track_caller]
    pub fn any<R: Outcome>(
        self,
        path: &str,
        handler: impl FnMut(&mut Loop, Request<B>, Responder) -> R + 'static,
    ) -> Self {
        self.add([Route::new(Claim::AnyMethod, path, Next::new(handler))])
    }

    /// Has `handler` answer in place of this router's 404, and of those nested in it. Under this
    /// router's prefix, it wins over an outer router's `{*rest}` and files.
    #[track_caller]
    pub fn fallback<R: Outcome>(
        self,
        handler: impl FnMut(&mut Loop, Request<B>, Responder) -> R + 'static,
    ) -> Self {
        self.add([Route::new(Claim::Fallback, "/", Next::new(handler))])
    }

    /// Adds the routes of `inner` under `prefix`, which may have parameters, or be `/`. Its route `/`
    /// becomes the prefix itself, as written. Its handlers see the whole URI.
    #[track_caller]
    pub fn nest(self, prefix: &str, inner: Self) -> Self {
        self.add(inner.into_routes().into_iter().map(|route| {
            let pattern = match &*route.pattern {
                "/" if !prefix.is_empty() => prefix.to_owned(),
                path if path.starts_with('/') => format!("{}{path}", prefix.trim_end_matches('/')),
                malformed => malformed.to_owned(),
            };
            Route { pattern, ..route }
        }))
    }

    /// Puts `middleware` around all that this router answers, its 404 and 405 too, whether the routes
    /// were added before or after. The middleware that was added first sees a request first.
    #[track_caller]
    pub fn wrap<R: Outcome>(
        mut self,
        middleware: impl FnMut(&mut Loop, Request<B>, Responder, Next<B>) -> R + 'static,
    ) -> Self {
        self.middleware.push(Middleware::new(middleware));
        self
    }

    /// Puts `middleware` around only the route, the files or the nested router that was added last,
    /// outside any that is there. It may also see the 405 of that path.
    ///
    /// # Panics
    /// If nothing has been added.
    #[track_caller]
    pub fn with<R: Outcome>(
        mut self,
        middleware: impl FnMut(&mut Loop, Request<B>, Responder, Next<B>) -> R + 'static,
    ) -> Self {
        assert!(!self.routes.is_empty(), "`with` follows a route; `wrap` is for a whole router");
        let middleware = Middleware::new(middleware);
        self.routes[self.latest..].iter_mut().for_each(|route| route.wrap(&middleware));
        self
    }

    /// Adds `handler` for `GET` on `prefix` and all under it. It is given the rest of the path.
    #[cfg(feature = "static-files")]
    #[track_caller]
    pub(in crate::http) fn get_under(
        self,
        prefix: &str,
        handler: impl Fn(&mut Loop, &str, &Request<()>, Responder) + 'static,
    ) -> Self {
        // At `/` it would leave the fallback no `GET` at all.
        let fallback = if prefix == "/" { Rc::clone(&self.fallback) } else { Rc::default() };
        let next = Next::new(move |lp, request: Request<B>, mut responder| {
            let (head, body) = request.into_parts();
            if let Some(fallback) = fallback.get().cloned() {
                let request = Request::from_parts(head.clone(), body);
                responder.intercept(move |lp, response, responder| match response.status() {
                    StatusCode::NOT_FOUND => fallback.run(lp, request, responder),
                    _ => responder.send(lp, response),
                });
            }
            let request = Request::from_parts(head, ());
            let params = request.extensions().get::<super::paths::Params>();
            // An escaped slash would reach a folder by a path that the routes have not seen as such.
            if params.and_then(|it| it.raw(super::table::REST)).is_some_and(|it| it.contains("%2F"))
            {
                return not_found(lp, request, responder);
            }
            let rest = params.and_then(|it| it.get(super::table::REST));
            handler(lp, &rest.unwrap_or_default(), &request, responder);
        });
        self.add([Route::new(Claim::Folder, prefix, next)])
    }

    fn add(mut self, routes: impl IntoIterator<Item = Route<B>>) -> Self {
        self.latest = self.routes.len();
        self.routes.extend(routes);
        self
    }

    /// The last is its 404.
    #[track_caller]
    fn into_routes(mut self) -> Vec<Route<B>> {
        if let Some(own) =
            self.routes.iter().find(|it| it.claim == Claim::Fallback && it.pattern == "/")
        {
            self.fallback.get_or_init(|| own.handler.clone());
        }
        self.routes.push(Route::new(Claim::NotFound, "/", Next::new(not_found)));
        for middleware in mem::take(&mut self.middleware).iter().rev() {
            self.routes.iter_mut().for_each(|route| route.wrap(middleware));
        }
        self.routes
    }
}

fn not_found<B>(lp: &mut Loop, _: Request<B>, responder: Responder) {
    responder.text(lp, StatusCode::NOT_FOUND, "Not Found\n");
}

impl<B> Default for Router<B> {
    fn default() -> Self {
        Self { routes: Vec::new(), latest: 0, middleware: Vec::new(), fallback: Rc::default() }
    }
}

impl<B> fmt::Debug for Router<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.routes.iter().map(|route| &route.pattern)).finish()
    }
}
