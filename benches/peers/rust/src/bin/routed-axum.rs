//! A JSON route on axum, on one thread.

use axum::extract::Path;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use peers::routes::{OTHER_ROUTES, USER_ROUTE, User};
use peers::tokio_server::listen;
use tokio::runtime::Builder;

async fn user(Path(id): Path<String>) -> Json<User> {
    Json(User { id })
}

fn main() -> std::io::Result<()> {
    let mut router = Router::new().route(USER_ROUTE, get(user));
    for route in OTHER_ROUTES {
        router = router.route(route, get(route));
    }
    Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = listen()?.tap_io(|stream| stream.set_nodelay(true).expect("it is TCP"));
        // The handlers are made into routes once, here, and not for each connection.
        axum::serve(listener, router.into_make_service()).await
    })
}
