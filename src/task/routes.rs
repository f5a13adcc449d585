//! Async handlers for a router.

use super::Task;
use super::http::spawning;
use crate::failure::Failure;
use crate::http::{Method, Payload, Request, Response, Router};

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("Adds an [async route](Self::route_async) for `", stringify!($method), "`.")]
        #[track_caller]
        pub fn $name<P: Payload + 'static>(
            self,
            path: &str,
            handler: impl AsyncFn(&Task, Request<B>) -> Result<Response<P>, Failure> + 'static,
        ) -> Self {
            self.route_async(Method::$method, path, handler)
        }
    )*};
}

impl<B: 'static> Router<B> {
    /// Like [`route`](Self::route), for an async closure that returns its response, as that of
    /// [`Server::new_async`](crate::http::Server::new_async) does.
    #[track_caller]
    pub fn route_async<P: Payload + 'static>(
        self,
        method: Method,
        path: &str,
        handler: impl AsyncFn(&Task, Request<B>) -> Result<Response<P>, Failure> + 'static,
    ) -> Self {
        self.route(method, path, spawning(handler))
    }

    methods!(get_async GET, post_async POST, put_async PUT, patch_async PATCH, delete_async DELETE);
}
